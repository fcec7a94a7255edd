from agents import Agent, Runner, function_tool
from shop import STREAM, SYSTEM, TOOLS

agent = Agent(
    "Shop", instructions=SYSTEM, model="gpt-4o", tools=[*map(function_tool, TOOLS.values())]
)


async def answer(text):
    if not STREAM:
        return (await Runner.run(agent, text)).final_output
    result = Runner.run_streamed(agent, text)
    async for _ in result.stream_events():
        pass
    return result.final_output
