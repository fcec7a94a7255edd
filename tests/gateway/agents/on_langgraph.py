from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop import STREAM, SYSTEM, TOOLS

model = ChatOpenAI(model="gpt-4o", streaming=STREAM, stream_usage=True)
graph = create_agent(model, list(TOOLS.values()), system_prompt=SYSTEM)


def answer(text):
    return graph.invoke({"messages": [("user", text)]})["messages"][-1].content
