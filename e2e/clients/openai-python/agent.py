"""A tool loop on the OpenAI SDK. Usage: agent.py chat|responses whole|stream TURN..."""

import json
import sys
from pathlib import Path
from typing import Any

from openai import OpenAI

api, delivery, *turns = sys.argv[1:]
client = OpenAI(max_retries=0)
TOOL = {
    "name": "read_note",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
        "additionalProperties": False,
    },
}


def read_note(path: str) -> str:
    return Path(path).read_text()


def chat_step(history: list[Any]) -> str | None:
    """Call the model and then its tools. Return its answer, if it called none."""
    request = {"model": "scripted", "messages": history, "tools": [{"type": "function", "function": TOOL}]}
    if delivery == "stream":
        with client.chat.completions.stream(**request) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = client.chat.completions.create(**request).choices[0].message
    history.append(message)
    for call in message.tool_calls or []:
        note = read_note(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": note})
    return None if message.tool_calls else message.content or ""


def responses_step(history: list[Any]) -> str | None:
    request = {"model": "scripted", "input": history, "tools": [{"type": "function", **TOOL}]}
    if delivery == "stream":
        with client.responses.stream(**request) as stream:
            response = stream.get_final_response()
    else:
        response = client.responses.create(**request)
    history.extend(response.output)
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        note = read_note(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": note})
    return None if calls else response.output_text


step = chat_step if api == "chat" else responses_step
conversation: list[Any] = []
for turn in turns:
    conversation.append({"role": "user", "content": turn})
    while (answer := step(conversation)) is None:
        pass
    print(answer)
