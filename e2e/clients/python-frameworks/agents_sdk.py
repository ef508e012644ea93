"""A streamed agent on the OpenAI Agents SDK. Usage: agents_sdk.py chat|responses TURN..."""

import asyncio
import sys

from agents import Agent, Runner, TResponseInputItem, function_tool, set_default_openai_api, set_tracing_disabled
from notes import read_note


async def main(api: str, *turns: str) -> None:
    set_tracing_disabled(True)
    if api == "chat":
        set_default_openai_api("chat_completions")
    agent = Agent(name="reader", instructions="You read notes.", model="scripted", tools=[function_tool(read_note)])
    history: list[TResponseInputItem] = []
    for turn in turns:
        result = Runner.run_streamed(agent, [*history, {"role": "user", "content": turn}], max_turns=100)
        async for _ in result.stream_events():
            pass
        print(result.final_output)
        history = result.to_input_list()


asyncio.run(main(*sys.argv[1:]))
