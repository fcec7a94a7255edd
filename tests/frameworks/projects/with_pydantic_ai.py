from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool, ToolFailed
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from tools import Order, client, crash, envelope, lookup


def broken() -> str:
    raise ModelRetry("no such order")


def reworded() -> str:
    raise ToolFailed("Please try later.")


def risky() -> str:
    return "wiped"


model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client()))
agent = Agent(
    model,
    system_prompt="Be brief.",
    tools=[lookup, broken, reworded, envelope, crash, Tool(risky, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
)
structured = Agent(model, output_type=Order)
histories = {}


async def wrapper(input, context):
    result = await agent.run(input, message_history=histories.get(context.session))
    histories[context.session] = result.all_messages()
    return result
