"""Secrets, builds and outages: what stands between a manifest and its first case."""

import pytest

ECHO = "def answer(text): return text"


def test_a_build_runs_once_before_the_agent_is_imported(sandbox):
    build = "echo built >> builds; echo 'WORD = \"made\"' > made.py"
    code = "import made\ndef answer(text): return made.WORD"
    result = sandbox.project(code, list("abc"), agent={"build": build}, concurrency=3).fairgate(
        "run"
    )
    assert result.report["verdict"] == "pass"
    assert sandbox.lines("builds") == ["built"]


@pytest.mark.parametrize(
    ("agent", "cause", "said"),
    [
        ({"build": "echo no network; exit 1"}, "build", "no network"),
        ({"build": "sleep 600", "build_timeout": 0.2}, "build", "took more than 0.2 s"),
        ({"secrets": ["EMPTY_ONE"], "build": "touch built"}, "secret", "EMPTY_ONE"),
        ({"command": ["echo", "${UNSET_ONE}"]}, "secret", "UNSET_ONE"),
        ({"interpreter": "/no/python"}, "build", "/no/python"),
    ],
)
def test_an_agent_that_cannot_start_is_not_graded(sandbox, agent, cause, said):
    result = sandbox.project(ECHO, ["a", "b"], agent=agent).fairgate("run", env={"EMPTY_ONE": ""})
    assert (result.outcomes, result.code) == ({"a": cause, "b": cause}, 0)
    assert said in result.cases["a"]["message"]
    assert result.report["suites"][0]["graded_score"] is None
    assert not (sandbox.path / "built").exists()
    assert not sandbox.processes()


def test_min_graded_makes_missing_results_block(sandbox):
    sandbox.project(ECHO, ["a"], agent={"build": "false"}, min_graded=0.5)
    result = sandbox.fairgate("run")
    assert (result.report["verdict"], result.code) == ("ungraded", 3)


FAILING = """
    class RateLimitError(Exception): status_code = 429
    def answer(number):
        with open("calls", "a") as log: print(number, file=log)
        if int(number) in DOWN: raise RateLimitError(MESSAGE)
        return number
"""


def test_a_spent_quota_stops_the_run_early_and_keeps_what_was_graded(sandbox):
    code = FAILING.replace("DOWN", "range(50, 200)").replace("MESSAGE", "'insufficient_quota'")
    result = sandbox.project(code, map(str, range(200))).fairgate("run")
    assert list(result.outcomes.values()) == ["pass"] * 50 + ["unavailable"] * 150
    assert len(sandbox.lines("calls")) < 60


def test_a_run_of_cases_whose_own_service_is_down_does_not_stop_the_others(sandbox):
    code = FAILING.replace("DOWN", "range(15)").replace("MESSAGE", "")
    result = sandbox.project(code, map(str, range(40))).fairgate("run")
    assert list(result.outcomes.values()) == ["unavailable"] * 15 + ["pass"] * 25
    assert len(sandbox.lines("calls")) == 40
