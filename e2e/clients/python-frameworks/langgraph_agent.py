"""An agent on LangGraph, with a checkpointer. Usage: langgraph_agent.py TURN..."""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from notes import read_note

model = ChatOpenAI(model="scripted", max_retries=0)
agent = create_agent(model, [read_note], system_prompt="You read notes.", checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": "notes"}, "recursion_limit": 200}
for turn in sys.argv[1:]:
    state = agent.invoke({"messages": [{"role": "user", "content": turn}]}, config)
    print(state["messages"][-1].text)
