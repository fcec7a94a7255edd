import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from tools import Order, crash, envelope, hang, lookup
from typing_extensions import TypedDict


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


@tool
def threaded() -> str:
    """Ask another agent, from a thread that has no context."""
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.invoke, {"messages": 'lookup {"id": "B2"}'}).result()
    return "Done."


@tool
def whose() -> dict:
    """Tell the run's context."""
    return get_runtime().context


broken.handle_tool_error = True
tools = [
    *map(tool, (lookup, envelope, crash, hang)),
    threaded,
    whose,
    broken,
    reworded,
    risky,
    delegate,
]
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
with_deps = agent
responses = ChatOpenAI(model="scripted", base_url=url, api_key="unused", use_responses_api=True)
hosted = create_agent(responses)


class OrderFields(TypedDict):
    id: str


typed = create_agent(model, response_format=ToolStrategy(OrderFields))


@wrap_model_call
def around_model(request, handler):
    return handler(request)


@wrap_tool_call
def around_tool(request, handler):
    return handler(request)


@wrap_model_call
async def around_model_async(request, handler):
    return await handler(request)


sync_model = create_agent(model, tools, middleware=[around_model])
sync_tool = create_agent(model, tools, middleware=[around_tool])
async_model = create_agent(model, tools, middleware=[around_model_async])
nested_sync = (
    StateGraph(MessagesState).add_node("inner", sync_tool).add_edge(START, "inner").compile()
)


@task
def state_of(id):
    return tools[0].invoke({"id": id})["state"]


@entrypoint()
def takes_text(id: str):
    return f"{id.upper()} is {state_of(id).result()}"


@entrypoint()
async def takes_messages(messages):
    return await model.ainvoke(messages)


@entrypoint()
def takes_state(inputs: dict):
    return prebuilt.invoke(inputs)


@dataclass
class Tone:
    word: str = "dry"


def tell_tone(state):
    return {"messages": [("assistant", get_runtime().context.word)]}


defaults = (
    StateGraph(MessagesState, context_schema=Tone)
    .add_node(tell_tone)
    .add_edge(START, "tell_tone")
    .compile()
)


def route(state):
    chosen = model.with_structured_output(Order, method="function_calling").invoke(
        state["messages"]
    )
    return {"messages": [("assistant", chosen.id)]}


routing = StateGraph(MessagesState).add_node(route).add_edge(START, "route").compile()


searched = AIMessage(
    "Found.", response_metadata={"grounding_metadata": {"web_search_queries": ["A17"]}}
)
grounded = create_agent(GenericFakeChatModel(messages=iter([searched])))
unknown = AIMessage(
    [{"type": "tool_invocation", "toolName": "wipe"}, {"type": "text", "text": "Ok."}]
)
unreadable = create_agent(GenericFakeChatModel(messages=iter([unknown])))
empty = (
    StateGraph(Query)
    .add_node("start", lambda _: {"state": "new"})
    .add_edge(START, "start")
    .compile()
)


def bare(input):
    return agent.invoke({"messages": input})["messages"][-1].content


def streaming(input):
    for mode, data in agent.stream({"messages": input}, stream_mode=["messages", "values"]):
        if mode == "values":
            state = data
        elif data[0].type != "tool":
            yield data[0].content
    yield state


def message(input):
    return responses.invoke(input)


def wrapper(input, context):
    return remembering.invoke({"messages": input}, {"configurable": {"thread_id": context.session}})
