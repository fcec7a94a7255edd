"""A grading model that is down costs only its own assertions, and little time."""

import pytest
from support.evaluating import ending, openai_at, trials_of
from support.servers import HANG, Reply, Server, api_error, openai_stream

from fairgate.assertions.judge import Judge
from fairgate.assertions.text import Contains
from fairgate.llm import outage

pytestmark = pytest.mark.usefixtures("short_waits")

PASS = openai_stream("PASS")
DOWN = Reply("down", 500)


async def echo(input):
    return input


def judge(server, **options):
    return Judge("Polite", reply="verdict", model=openai_at(server, model=server.url), **options)


def judged(server, cases, **options):
    trials = trials_of(echo, cases, judge(server), **options)
    return [ending(trial.assertions[1]) for trial in trials]


def test_a_dead_judge_skips_only_its_own_assertions():
    with Server(DOWN) as dead, Server(PASS) as alive:
        trials = trials_of(echo, 40, judge(dead), judge(alive, required=True), Contains("q"))
    endings = {tuple(map(ending, [trial, *trial.assertions[1:]])) for trial in trials}
    assert endings == {("pass", "judge", "pass", "pass")}
    assert (len(dead.requests), len(alive.requests)) == (outage.FAILURES_IN_A_ROW, 40)
    assert trials[-1].assertions[1].feedback == "the model endpoint answered 500: down"


def test_a_spent_quota_stops_it_for_good(monkeypatch):
    monkeypatch.setattr(outage, "PAUSE_SECONDS", 0)
    with Server(PASS, api_error(429, "Pay up", type="insufficient_quota"), PASS) as server:
        assert judged(server, 10) == ["pass", *["judge"] * 9]
    assert len(server.requests) == 2


def test_it_is_tried_again_after_the_pause(monkeypatch):
    monkeypatch.setattr(outage, "PAUSE_SECONDS", 0)
    with Server(*[DOWN] * 6, PASS) as server:
        assert judged(server, 8) == [*["judge"] * 6, "pass", "pass"]


@pytest.mark.parametrize("reply", [openai_stream("Maybe"), api_error(400, "prompt too long")])
def test_bad_replies_and_refused_requests_are_no_outage(reply):
    with Server(*[reply] * 8, PASS) as server:
        assert judged(server, 9) == [*["judge"] * 8, "pass"]


def test_scattered_failures_are_no_outage():
    with Server(*[DOWN, DOWN, DOWN, PASS] * 3) as server:
        assert judged(server, 12).count("pass") == 3


def test_a_silent_judge_stops_costing_a_deadline_a_case(monkeypatch):
    monkeypatch.setattr(outage, "SILENCE_SECONDS", 0.05)
    with Server(HANG) as server:
        endings = judged(server, 40, timeout=0.5, concurrency=8)
    assert set(endings) == {"timeout", "judge"}
    assert len(server.requests) < 20


def test_an_injected_judge_whose_service_is_down_is_left_alone():
    asked = []

    async def model(messages):
        asked.append(messages)
        raise ConnectionError("no route")

    trials = trials_of(echo, 20, Judge("Polite", model=model))
    assert {ending(trial.assertions[1]) for trial in trials} == {"judge"}
    assert len(asked) == outage.FAILURES_IN_A_ROW
