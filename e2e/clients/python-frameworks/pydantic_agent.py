"""An agent on PydanticAI. Usage: pydantic_agent.py openai-chat|openai-responses TURN..."""

import sys

from notes import read_note
from pydantic_ai import Agent, ModelMessage

provider, *turns = sys.argv[1:]
agent = Agent(f"{provider}:scripted", instructions="You read notes.", tools=[read_note])
history: list[ModelMessage] = []
for turn in turns:
    result = agent.run_sync(turn, message_history=history)
    print(result.output)
    history = result.all_messages()
