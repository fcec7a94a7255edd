from concurrent.futures import ThreadPoolExecutor

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
    ToolCallPart,
    ToolFailed,
)
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from tools import Order, client, crash, envelope, hang, lookup


def broken() -> str:
    raise ModelRetry("no such order")


def reworded() -> str:
    raise ToolFailed("Please try later.")


def risky() -> str:
    return "wiped"


async def delegate() -> str:
    return (await agent.run('lookup {"id": "B2"}')).output


def threaded() -> str:
    helper = Agent(OpenAIChatModel("scripted", provider=provider()), tools=[lookup])
    with ThreadPoolExecutor() as pool:
        return pool.submit(helper.run_sync, 'lookup {"id": "B2"}').result().output


async def script(context: RunContext) -> dict:
    return await context.tool_manager.handle_call(ToolCallPart("lookup", {"id": "B2"}))


def whose(context: RunContext) -> dict:
    return context.deps


def provider():
    return OpenAIProvider(openai_client=client())


model = OpenAIChatModel("scripted", provider=provider())
agent = Agent(
    model,
    system_prompt="Be brief.",
    tools=[
        lookup,
        broken,
        reworded,
        envelope,
        crash,
        hang,
        delegate,
        threaded,
        script,
        whose,
        Tool(risky, requires_approval=True),
    ],
    output_type=[str, DeferredToolRequests],
)
structured = Agent(model, output_type=Order)
hosted = Agent(OpenAIResponsesModel("scripted", provider=provider()))
with_deps = agent
histories = {}


async def wrapper(input, context):
    result = await agent.run(input, message_history=histories.get(context.session))
    histories[context.session] = result.all_messages()
    return result


async def bare(input):
    return (await agent.run(input)).output


async def streaming(input):
    async with agent.run_stream_events(input) as events:
        async for event in events:
            if event.event_kind == "agent_run_result":
                yield event.result
            elif event.event_kind == "part_start":
                yield getattr(event.part, "content", None)


async def run_stream(input):
    async with agent.run_stream(input) as result:
        async for text in result.stream_text(delta=True):
            yield text
