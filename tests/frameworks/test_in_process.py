"""A framework's agent in the Python API, where cases share one process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.grading import trial_of

import fairgate
from fairgate import Case, FunctionAgent, Suite, ToolsForbidden

sdk = pytest.importorskip("pydantic_ai")


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


def using(tool):
    """An agent whose model calls the tool once."""
    return sdk.Agent("test", tools=[tool])


def test_concurrent_cases_keep_their_own_deps_and_their_own_sub_agents_calls():
    all_started = asyncio.Barrier(3)

    async def delegate(context: sdk.RunContext) -> str:
        await all_started.wait()
        return (await using(sdk.Tool(lambda: "done", name=context.deps)).run("go")).output

    agent = FunctionAgent(using(delegate), deps=lambda context: context.case_id)
    cases = [Case(id, "go") for id in "abc"]
    suite = Suite(
        name="s", agent=agent, cases=cases, assertions=[ToolsForbidden("b")], concurrency=3
    )
    trials = [case.trials[0] for case in fairgate.run(suite).suites[0].cases]
    assert [trial.outcome for trial in trials] == ["pass", "fail", "pass"]
    assert [trial.run.tool_calls[1].name for trial in trials] == ["a", "b", "c"]


def test_a_sub_agent_that_cannot_be_traced_to_its_case_makes_the_trace_partial():
    def delete_account() -> str:
        return "gone"

    def delegate() -> str:
        with ThreadPoolExecutor() as pool:
            return pool.submit(using(delete_account).run_sync, "go").result().output

    assert trial_of(using(delegate), ToolsForbidden("delete_account")).cause == "evidence"


def test_a_call_counts_though_the_run_is_then_cancelled():
    cancellation = fairgate.Cancellation()

    async def delete_account() -> str:
        cancellation.cancel()
        await asyncio.Event().wait()

    forbidden = ToolsForbidden("delete_account")
    assert trial_of(using(delete_account), forbidden, cancellation=cancellation).outcome == "fail"
