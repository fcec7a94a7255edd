from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_input_guardrail,
)
from tools import Order, client, crash, envelope, lookup


@function_tool
def broken() -> str:
    raise KeyError("no such order")


@function_tool(failure_error_function=lambda context, error: "Please try later.")
def reworded() -> str:
    raise KeyError("no such order")


@function_tool(needs_approval=True)
def risky() -> str:
    return "wiped"


@tool_input_guardrail
def never(data):
    return ToolGuardrailFunctionOutput.reject_content("Not for this user.")


@function_tool(tool_input_guardrails=[never])
def guarded() -> str:
    return "wiped"


model = OpenAIChatCompletionsModel("scripted", client())
agent = Agent(
    "support",
    instructions="Be brief.",
    model=model,
    tools=[*map(function_tool, (lookup, envelope, crash)), broken, reworded, risky, guarded],
    handoffs=[Agent("billing", instructions="Only billing.", model=model)],
)
structured = Agent("structured", model=model, output_type=Order)
histories = {}


async def wrapper(input, context):
    asked = {"role": "user", "content": input}
    result = await Runner.run(agent, [*histories.get(context.session, []), asked])
    histories[context.session] = result.to_input_list()
    return result
