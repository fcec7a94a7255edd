"""Which requests are sent again, after how long, and when fairgate stops asking."""

import time
from email.utils import formatdate

import httpx
import pytest
from support.evaluating import ending, trial_of, trials_of
from support.servers import DROP, HANG, Reply, Server, api_error, refusing_url, silent_url

from fairgate.agents.http import HttpAgent
from fairgate.net import endpoint
from fairgate.net.endpoint import Answer

pytestmark = pytest.mark.usefixtures("short_waits")


@pytest.fixture
def pauses(monkeypatch):
    """The waits between retries, which are noted and skipped."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr(endpoint, "sleep", note)
    return noted


@pytest.mark.parametrize("status", [429, 503, 529])
def test_a_busy_endpoint_is_asked_again(status):
    with Server(Reply("busy", status), Reply("busy", status), "fine") as server:
        assert trial_of(HttpAgent(server.url)).output == "fine"
    assert len(server.requests) == 3
    assert len({request.body for request in server.requests}) == 1


def test_retries_run_out():
    with Server(Reply("slow down", 429)) as server:
        trial = trial_of(HttpAgent(server.url))
    assert trial.message == "the agent's endpoint answered 429: slow down"
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "reply",
    [
        *(Reply("no", status) for status in (400, 401, 408, 500, 502, 504)),
        Reply({"output": None, "status": "error"}, 503),
        Reply("a long answer", cut=True),
        DROP,
    ],
)
def test_a_request_that_may_have_run_is_never_repeated(reply):
    with Server(reply, "fine") as server:
        assert trial_of(HttpAgent(server.url)).outcome != "pass"
    assert len(server.requests) == 1


def test_nothing_is_repeated_after_a_timeout():
    with Server(HANG, "fine") as server:
        assert ending(trial_of(HttpAgent(server.url), timeout=0.5)) == "timeout"
    assert len(server.requests) == 1


def test_latency_is_that_of_the_request_that_was_answered():
    busy = Reply("busy", 429, {"retry-after": "0.3"})
    with Server(busy, Reply("fine", delay=0.05)) as server:
        start = time.perf_counter()
        trial = trial_of(HttpAgent(server.url))
        whole_ms = (time.perf_counter() - start) * 1000
    assert 50 <= trial.latency_ms <= whole_ms - 300


def test_a_wait_that_would_pass_the_deadline_is_not_begun(pauses):
    with Server(Reply("busy", 429, {"retry-after": "3600"}), "fine") as server:
        assert ending(trial_of(HttpAgent(server.url))) == "unavailable"
    assert pauses == []


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "soon"}, 0),
        ({}, 0),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, seconds):
    assert Answer(429, httpx.Headers(headers), "", "", 0).retry_after() == seconds


SPENT = "You exceeded your current quota, please check your plan."
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7s"}


@pytest.mark.parametrize(
    "reply",
    [
        api_error(429, SPENT, details=[RETRY_INFO]),
        Reply([{"error": {"message": f"{SPENT} Please retry in 7000ms."}}], 429),
        api_error(402, "Insufficient credits", {"retry-after": "7"}),
    ],
)
def test_a_limit_that_says_when_it_ends_is_waited_out(reply, pauses):
    with Server(reply, "fine") as server:
        assert trial_of(HttpAgent(server.url)).run.output == "fine"
    assert pauses == [7]


def test_a_402_that_names_no_wait_lasts():
    with Server(api_error(402, "Insufficient credits"), "fine") as server:
        fault = trial_of(HttpAgent(server.url)).fault
    assert (fault.evidence, fault.lasting, len(server.requests)) == ("quota", True, 1)


def test_a_wait_given_as_a_date():
    headers = httpx.Headers({"retry-after": formatdate(time.time() + 600, usegmt=True)})
    assert 500 < Answer(429, headers, "", "", 0).retry_after() <= 600


def test_an_agent_that_refuses_connections_is_waited_for_once(pauses):
    with refusing_url() as url:
        trials = trials_of(HttpAgent(url), 1000)
    assert {ending(trial) for trial in trials} == {"unavailable"}
    assert {trial.message for trial in trials} == {
        f"the agent's endpoint cannot be reached at {url}/: Connection refused"
    }
    assert len(pauses) == len(endpoint.CONNECT_WAITS)
    assert sum(trial.ran for trial in trials) < 20


def test_an_agent_that_only_answers_503_is_waited_for_once(pauses):
    with Server(Reply("down", 503)) as server:
        trials = trials_of(HttpAgent(server.url), 1000)
    assert {ending(trial) for trial in trials} == {"unavailable"}
    assert len(pauses) == len(endpoint.BUSY_WAITS)
    assert len(server.requests) < 20


def test_retries_come_back_with_the_first_answer():
    down = Reply("down", 503)
    with Server(*[down] * 4, "fine", down, "fine") as server:
        trials = trials_of(HttpAgent(server.url), 3)
    assert [ending(trial) for trial in trials] == ["unavailable", "pass", "pass"]


def test_a_host_that_never_accepts_is_waited_for_once(monkeypatch):
    attempts = []
    send = httpx.AsyncClient.send
    monkeypatch.setattr(
        httpx.AsyncClient, "send", lambda *a, **k: attempts.append(a) or send(*a, **k)
    )
    monkeypatch.setattr(endpoint, "CONNECT_SECONDS", 0.2)
    with silent_url() as url:
        trials = trials_of(HttpAgent(url), 100)
    assert all(trial.message.endswith("the connection timed out") for trial in trials)
    assert len(attempts) < 5


def test_an_endpoint_that_only_refuses_is_not_waited_for_without_end(pauses):
    with Server("fine", Reply("slow down", 429)) as server:
        trials_of(HttpAgent(server.url), 9)
    assert len(pauses) == endpoint.WAITS_IN_VAIN * len(endpoint.BUSY_WAITS)
