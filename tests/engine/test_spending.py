"""What a run pays: its limit, its forecast, and the tapes that it may use."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.provider import Provider, Said
from support.repos import Repo

import fairgate

COSTS = "def answer(text): return {'output': text, 'usage': {'cost': 0.25}}"


@pytest.mark.parametrize(("limit", "graded"), [(0.5, 2), (1, 4)])
def test_max_spend_stops_a_run_that_has_more_to_do(sandbox, limit, graded):
    result = sandbox.project(COSTS, list("abcd"), top={"max_spend": limit}).fairgate("run")
    assert list(result.outcomes.values()) == ["pass"] * graded + ["cancelled"] * (4 - graded)
    assert (result.code, result.report["verdict"]) == (0, "pass" if graded == 4 else "ungraded")
    assert ("max_spend" in result.comment) == (graded < 4)


def test_validate_forecasts_cost_from_the_baseline(sandbox):
    Repo.create(sandbox.project(COSTS, list("abcd")).path, {})
    assert "$" not in sandbox.fairgate("validate").stdout
    sandbox.fairgate("record")
    said = sandbox.project(COSTS, list("abcdef"), trials=2).fairgate("validate").stdout
    assert "about $3.00 for a pull request and $3.00 for a merge" in said


def test_a_recording_refreshes_a_tape_that_is_a_week_old_and_a_pull_request_does_not(sandbox):
    with Provider() as provider:
        agent = {"openai": {"model": "m", "base_url": f"{provider.url}/v1", "api_key": "${KEY}"}}
        sandbox.project("", ["a"], top={"agent": agent | {"gateway": "openai"}}, trials=3)
        repo = Repo.create(sandbox.path, {})

        def calls_of(command):
            before = provider.calls
            key = {"KEY": provider.environment["OPENAI_API_KEY"]}
            assert sandbox.fairgate(command, env=key).outcomes == {"a": "pass"}
            return provider.calls - before

        assert calls_of("record") == 3
        repo.commit()
        assert calls_of("record") == 0
        record = json.loads(repo.note(repo.head))
        week_ago = datetime.now(UTC) - timedelta(days=7)
        record["suites"][0]["cases"][0]["tape"]["recorded_at"] = week_ago.isoformat()
        repo.add_note(repo.head, json.dumps(record))
        repo.commit()
        assert (calls_of("run"), calls_of("record")) == (0, 3)


def test_a_saved_report_brings_its_tapes_to_the_python_api(tmp_path):
    with Provider() as provider:
        key = provider.environment["OPENAI_API_KEY"]
        model = fairgate.OpenAI(model="m", base_url=f"{provider.url}/v1", api_key=key)
        suite = fairgate.Suite(
            name="s",
            agent=fairgate.OpenAIAgent(model, gateway="openai"),
            cases=[fairgate.Case("a", "hello")],
            assertions=[fairgate.Contains("hello")],
        )
        fairgate.save_report(fairgate.run(suite), tmp_path / "base.json")
        base = fairgate.load_report(tmp_path / "base.json")
        assert (fairgate.run(suite, baseline=base).verdict, provider.calls) == ("pass", 1)
        assert (fairgate.run(suite, baseline=base, live=True).verdict, provider.calls) == (
            "pass",
            2,
        )


def test_a_whole_replay_is_no_new_sample_when_its_judge_is_asked_something_new(sandbox):
    with Provider() as provider, Provider(lambda asked: Said('{"score": 1}')) as judge:
        key = {"KEY": provider.environment["OPENAI_API_KEY"]}

        def record(rubric):
            agent, grader = (
                {"openai": {"model": "m", "base_url": f"{each.url}/v1", "api_key": "${KEY}"}}
                for each in (provider, judge)
            )
            top = {"agent": agent | {"gateway": "openai"}, "judge": grader}
            checks = {"assert": ["non_empty", {"judge": rubric}]}
            sandbox.project("", ["a"], top=top, policy="regression", trials=2, **checks)
            repo.commit()
            before = provider.calls, judge.calls
            assert sandbox.fairgate("record", env=key).code == 0
            return provider.calls - before[0], judge.calls - before[1]

        repo = Repo.create(sandbox.path)
        assert record("polite") == (8, 8)
        assert record("brief") == (0, 1)
        assert record("brief") == (0, 0)
