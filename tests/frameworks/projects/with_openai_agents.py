import json
from concurrent.futures import ThreadPoolExecutor

from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunContextWrapper,
    RunHooks,
    Runner,
    ToolGuardrailFunctionOutput,
    function_tool,
    output_guardrail,
    tool_input_guardrail,
)
from tools import Order, client, crash, envelope, hang, lookup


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


@function_tool
async def delegate() -> str:
    return (await Runner.run(agent, 'lookup {"id": "B2"}')).final_output


@function_tool
def threaded() -> str:
    own_model = OpenAIChatCompletionsModel("scripted", client())
    helper = Agent("helper", model=own_model, tools=[function_tool(lookup)])
    with ThreadPoolExecutor() as pool:
        return pool.submit(Runner.run_sync, helper, 'lookup {"id": "B2"}').result().final_output


@function_tool
def whose(context: RunContextWrapper) -> str:
    return json.dumps(context.context)


@output_guardrail
def trip(context, agent, output):
    return GuardrailFunctionOutput(None, tripwire_triggered=True)


model = OpenAIChatCompletionsModel("scripted", client())
agent = Agent(
    "support",
    instructions="Be brief.",
    model=model,
    tools=[
        *map(function_tool, (lookup, envelope, crash, hang)),
        delegate,
        threaded,
        whose,
        broken,
        reworded,
        risky,
        guarded,
    ],
    handoffs=[Agent("billing", instructions="Only billing.", model=model)],
)
structured = Agent("structured", model=model, output_type=Order)
agent.tools.append(agent.clone().as_tool("colleague", "Ask a colleague."))
hosted = Agent("hosted", model=OpenAIResponsesModel("scripted", client()))
tripping = agent.clone(output_guardrails=[trip])
with_deps = agent
histories = {}


async def wrapper(input, context):
    asked = {"role": "user", "content": input}
    result = await Runner.run(agent, [*histories.get(context.session, []), asked])
    histories[context.session] = result.to_input_list()
    return result


async def bare(input):
    return (await Runner.run(agent, input)).final_output


async def streaming(input):
    result = Runner.run_streamed(agent, input)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            yield event.data.delta
    yield result


class Counting(RunHooks):
    tools = 0

    async def on_tool_start(self, context, agent, tool):
        self.tools += 1


async def hooked(input):
    await Runner.run(agent, input, hooks=(hooks := Counting()))
    return {"output": hooks.tools, "tool_calls": []}


async def sdk_reply(input):
    return await client().responses.create(model="scripted", input=input)
