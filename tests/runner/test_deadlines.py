"""One case's hang, crash or flood costs only itself."""

UNRULY = """
    import ctypes, os, signal, subprocess, sys, time

    def answer(how):
        with open("calls", "a") as log: print(how, file=log)
        if how == "spins":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            while True: pass
        if how == "exits": os._exit(1)
        if how == "leaves-child": subprocess.Popen(["sleep", "600"])
        if how == "escapes": subprocess.Popen(["sleep", "600"], start_new_session=True)
        if how == "child-holds-pipe":
            subprocess.Popen(["sleep", "600"])
            time.sleep(600)
        if how == "blocked-in-c": ctypes.PyDLL(None).sleep(600)
        if how == "floods":
            while True: print("x" * 10_000)
        if how == "huge": return "x" * 40_000_000
        return how
"""


def test_unruly_cases_cost_only_themselves(sandbox):
    expected = {"spins": "timeout", "exits": "crash", "leaves-child": "pass"}
    expected |= {f"calm-{number}": "pass" for number in range(30)}
    result = sandbox.project(UNRULY, expected, concurrency=6, timeout=2).fairgate("run")
    assert result.outcomes == expected
    assert (result.report["verdict"], result.code) == ("ungraded", 0)
    assert sorted(sandbox.lines("calls")) == sorted(expected)
    assert not sandbox.processes()


def test_the_next_case_runs_after_each_kind_of_hang(sandbox):
    hangs = ["child-holds-pipe", "blocked-in-c", "floods"]
    cases = [*({"id": how, "input": how, "timeout": 0.5} for how in hangs), "huge", "escapes", "ok"]
    result = sandbox.project(UNRULY, cases).fairgate("run")
    others = {"huge": "crash", "escapes": "pass", "ok": "pass"}
    assert result.outcomes == dict.fromkeys(hangs, "timeout") | others
    assert len(result.cases["floods"]["trials"][0]["log"]) <= 8000
    assert not sandbox.processes()


def test_importing_counts_against_no_deadline_or_latency(sandbox):
    code = "import time; time.sleep(1.5)\ndef answer(text): return text"
    result = sandbox.project(code, ["a"], timeout=1.4).fairgate("run")
    assert result.cases["a"]["trials"][0]["latency_ms"] < 1400
    assert result.outcomes == {"a": "pass"}


def test_a_slow_case_holds_up_no_other_slot(sandbox):
    code = """
        import os, time
        def answer(text):
            while text == "slow" and not os.path.exists("last"): time.sleep(0.01)
            open(text, "w").close()
            return text
    """
    result = sandbox.project(code, ["slow", "a", "b", "c", "last"], concurrency=2).fairgate("run")
    assert list(result.outcomes.items()) == [(n, "pass") for n in ["slow", "a", "b", "c", "last"]]


def test_a_failure_in_hand_survives_a_scorer_that_hangs(sandbox):
    code = "def answer(text): return text\ndef hang(case, run):\n    while True: pass"
    checks = [{"contains": "good"}, {"python": "agent:hang"}]
    sandbox.project(code, ["good", "bad"], timeout=1, concurrency=2, **{"assert": checks})
    result = sandbox.fairgate("run")
    assert result.outcomes == {"good": "timeout", "bad": "fail"}
    assert result.cases["good"]["trials"][0]["output"] == "good"


def test_max_time_ends_the_run_with_the_rest_cancelled(sandbox):
    code = (
        "import time\ndef answer(text):\n    time.sleep(600 * (text != 'quick'))\n    return text"
    )
    sandbox.project(code, ["quick", "slow", "never"], timeout=600, top={"max_time": 3})
    result = sandbox.fairgate("run")
    assert result.outcomes == {"quick": "pass", "slow": "cancelled", "never": "cancelled"}
    assert "max_time" in result.cases["slow"]["message"]
