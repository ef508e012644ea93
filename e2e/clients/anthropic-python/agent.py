"""A tool loop on the Anthropic SDK. Usage: agent.py whole|stream TURN..."""

import sys
from pathlib import Path
from typing import Any

from anthropic import Anthropic
from anthropic.types import Message

delivery, *turns = sys.argv[1:]
client = Anthropic(max_retries=0)
TOOL = {
    "name": "read_note",
    "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def ask(history: list[Any]) -> Message:
    request = {
        "model": "scripted",
        "max_tokens": 4096,
        "system": "Be brief.",
        "thinking": {"type": "adaptive"},
        "cache_control": {"type": "ephemeral"},
        "tools": [TOOL],
        "messages": history,
    }
    if delivery == "stream":
        with client.messages.stream(**request) as stream:
            return stream.get_final_message()
    return client.messages.create(**request)


def step(history: list[Any]) -> str | None:
    """Call the model and then its tools. Return its answer, if it called none."""
    message = ask(history)
    history.append({"role": "assistant", "content": message.content})
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": Path(block.input["path"]).read_text()}
        for block in message.content
        if block.type == "tool_use"
    ]
    if not results:
        return "".join(block.text for block in message.content if block.type == "text")
    history.append({"role": "user", "content": results})
    return None


conversation: list[Any] = []
for turn in turns:
    conversation.append({"role": "user", "content": turn})
    while (answer := step(conversation)) is None:
        pass
    print(answer)
