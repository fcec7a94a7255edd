import os
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from tools import Order, crash, envelope, lookup


@tool
def broken() -> str:
    """Fail in a way that the tool itself handles."""
    raise ToolException("no such order")


@tool
def reworded() -> str:
    """Fail in a way that the graph handles."""
    raise KeyError("no such order")


@tool
def risky() -> str:
    """Wait for approval."""
    return interrupt("May I?")


@tool
def delegate() -> str:
    """Ask another agent."""
    return agent.invoke({"messages": 'lookup {"id": "B2"}'})["messages"][-1].content


broken.handle_tool_error = True
tools = [*map(tool, (lookup, envelope, crash)), broken, reworded, risky, delegate]
url = os.environ["MODEL_URL"]
model = ChatOpenAI(model="scripted", base_url=url, api_key="unused", max_retries=0)


def think(state):
    return {
        "messages": model.bind_tools(tools).invoke([("system", "Be brief."), *state["messages"]])
    }


def by_hand(state):
    (call,) = state["messages"][-1].tool_calls
    try:
        content = str({each.name: each for each in tools}[call["name"]].invoke(call["args"]))
    except KeyError:
        content = "Please try later."
    return {"messages": {"role": "tool", "content": content, "tool_call_id": call["id"]}}


def loop(act, **options):
    graph = StateGraph(MessagesState).add_node(think).add_node("tools", act)
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    return graph.add_edge("tools", "think").compile(**options)


class Query(TypedDict, total=False):
    order: str
    state: str


def find(query):
    return {"state": tools[0].invoke({"id": query["order"]})["state"]}


node = ToolNode(tools, handle_tool_errors="Please try later.")
agent = loop(node)
remembering = loop(node, checkpointer=InMemorySaver())
pausing = loop(node, checkpointer=InMemorySaver(), interrupt_before=["tools"])
handwritten = loop(by_hand)
prebuilt = create_agent(model, tools)
structured = create_agent(model, response_format=ToolStrategy(Order))
pipeline = StateGraph(Query).add_node(find).add_edge(START, "find").compile()


def wrapper(input, context):
    return remembering.invoke({"messages": input}, {"configurable": {"thread_id": context.session}})
