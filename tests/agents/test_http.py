"""The `http` agent, against real servers on loopback."""

import base64
import os
import socket
import sys
import threading
import time
from dataclasses import replace

import pytest
from pydantic import ValidationError
from support.evaluating import ending, report_of, trial_of, trials_of
from support.servers import DROP, HANG, Reply, Server, api_error, events

from fairgate.agents.http import HttpAgent
from fairgate.assertions.limits import ExpectError
from fairgate.assertions.text import Contains
from fairgate.evals.case import Case
from fairgate.model.case_data import Context
from fairgate.resources import Resources

pytestmark = pytest.mark.usefixtures("short_waits")

JSON = {"content-type": "application/json"}


def answered(reply, *assertions, **settings):
    with Server(reply) as server:
        return trial_of(HttpAgent(server.url, **settings), *assertions)


@pytest.mark.parametrize(
    "input",
    ["Explain {# this #}, {{input}} and ${HOME}", [{"type": "image", "data": "AA=="}], 0, None],
)
def test_input_and_options_arrive_unchanged(input):
    with Server("fine") as server:
        trial_of(HttpAgent(server.url), case=Case("c", input, options={"tier": 2}, session="one"))
    request = server.requests[0]
    assert request.json == {"input": input, "session": "one", "options": {"tier": 2}}
    assert request.headers["content-type"] == "application/json"


def test_a_body_is_filled_in_once_and_keeps_types():
    body = {
        "q": "{{input.text}}",
        "n": "{{ input.n }}",
        "tag": ["${TEAM}/{{case_id}}#{{trial}}", 1],
    }
    case = Case("c", {"text": '"{{session}}" ${TEAM}', "n": 3})
    with Server("fine") as server:
        trial_of(HttpAgent(server.url, body=body), case=case, environment={"TEAM": "red"})
    assert server.requests[0].json == {"q": case.input["text"], "n": 3, "tag": ["red/c#1", 1]}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"http": "localhost:8000"}, "starts with http://"),
        ({"body": {"q": "{{prompt}}"}}, "`{{prompt}}` is not one of input"),
        ({"headers": {"a b": "c"}}, "cannot set a header"),
        ({"headers": {"Content-Length": "1"}}, "cannot set a header"),
    ],
)
def test_bad_settings_are_refused_at_load(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        HttpAgent(**{"http": "${URL}"} | settings)


@pytest.mark.parametrize(
    ("reply", "selector", "output"),
    [
        ("42", None, "42"),
        (Reply("42", headers=JSON), None, 42),
        ({"total": 3}, None, {"total": 3}),
        ({"output": "hi"}, None, "hi"),
        ('{"output": "hi"}', None, "hi"),
        (Reply("", 204, JSON), None, ""),
        ({"data": [{"text": "hi"}]}, "data[0].text", "hi"),
        ({"answer": ""}, "answer", ""),
        ({"answer": "hi"}, "{output: answer}", "hi"),
    ],
)
def test_the_output_of_a_reply(reply, selector, output):
    with Server(reply) as server:
        trial = trial_of(HttpAgent(server.url, reply=selector))
    assert (trial.outcome, trial.output) == ("pass", output)


def test_a_run_record_gives_calls_and_usage():
    usage = {"input_tokens": 3, "output_tokens": 4}
    trial = answered({"output": "hi", "tool_calls": [{"name": "find"}], "usage": usage})
    assert ([call.name for call in trial.tool_calls], trial.usage.tokens) == (["find"], 7)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("bad", 400), "fail"),
        (Reply({"detail": [{"msg": "missing"}]}, 422), "fail"),
        ({"output": None, "status": "error", "error": "KeyError"}, "fail"),
        ({"output": "half", "status": "stopped"}, "fail"),
        (Reply({"output": None, "status": "error", "error": "KeyError"}, 500), "fail"),
        (Reply({"output": None, "status": "unavailable"}, 500), "unavailable"),
        ({"output": None, "status": "unavailable"}, "unavailable"),
        *((Reply("no", code), "unavailable") for code in (401, 403, 404, 408, 429, 500, 502, 503)),
        (api_error(500, "oops"), "unavailable"),
        (Reply({"success": False, "errors": ["down"], "messages": []}, 502), "unavailable"),
        (Reply({"messages": ["upstream is down"]}, 500), "unavailable"),
        (Reply({"messages": [], "status": "error", "error": "KeyError", "id": 1}, 500), "fail"),
        (Reply({"messages": [], "error": "KeyError"}, 500), "fail"),
        (Reply({"events": []}, 502), "fail"),
        (Reply({"messages": [], "status": "unavailable"}, 503), "unavailable"),
        (api_error(404, "No", code="model_not_found"), "fail"),
        (api_error(400, "Insufficient funds for this transfer"), "fail"),
        (Reply({"events": [{"type": "run_failed"}]}, 500), "fail"),
        (api_error(400, "You have reached your spend limit"), "unavailable"),
        (Reply("", 302, {"location": "/login"}), "unavailable"),
        (Reply({"output": "hi"}, cut=True), "unavailable"),
        (
            Reply(b'HTTP/1.0 200 OK\r\ncontent-type: text/json\r\n\r\n{"out', raw=True),
            "unavailable",
        ),
        (DROP, "unavailable"),
    ],
)
def test_what_each_ending_means(reply, expected):
    assert ending(answered(reply)) == expected


def test_a_5xx_never_passes_whatever_its_record_says():
    trial = answered(Reply({"output": "Sorry, something broke"}, 500), Contains("Sorry"))
    assert trial.outcome == "fail"
    assert "answered 500" in trial.assertions[0].feedback


def test_errors_can_be_left_ungraded():
    assert ending(answered(Reply("bad", 400), errors="ungraded")) == "agent_error"


def test_only_the_agents_own_error_is_an_expected_one():
    assert ending(answered({"output": None, "status": "error"}, ExpectError())) == "pass"
    assert ending(answered(Reply("bad", 400), ExpectError())) == "fail"
    assert ending(answered(Reply("down", 500), ExpectError())) == "unavailable"


@pytest.mark.parametrize(
    ("reply", "selector", "feedback"),
    [
        ({"text": "hi"}, "answer", '`reply: answer` finds nothing in the reply: {"text": "hi"}'),
        ("<html>", "answer", "the reply is not JSON"),
        (Reply("{oops", headers=JSON), None, "the reply is not JSON"),
        ({"a": "x", "b": 1}, "a > b", "`reply: a > b` fails"),
        (events({"error": "overloaded"}), None, "a stream of events"),
    ],
)
def test_a_reply_that_breaks_the_settings_promise_fails(reply, selector, feedback):
    with Server(reply) as server:
        trial = trial_of(HttpAgent(server.url, reply=selector))
    assert trial.outcome == "fail"
    assert feedback in trial.assertions[0].feedback


def test_a_selector_makes_no_record_of_a_gateways_error():
    selector = "{output: answer, status: state}"
    with Server(api_error(502, "gateway"), Reply({"state": "error"}, 500)) as server:
        trials = trials_of(HttpAgent(server.url, reply=selector), 2)
    assert [ending(trial) for trial in trials] == ["unavailable", "fail"]


@pytest.mark.parametrize("environment", [{}, {"KEY": " "}, {"KEY": "two\nlines"}])
def test_a_variable_that_cannot_be_used_sends_nothing(environment):
    with Server("fine") as server:
        agent = HttpAgent(server.url, headers={"x-key": "${KEY}"})
        assert ending(trial_of(agent, environment=environment)) == "secret"
    assert server.requests == []


def test_an_address_from_the_environment_is_checked():
    assert ending(trial_of(HttpAgent("${URL}"), environment={"URL": "nonsense"})) == "secret"


def test_credentials_that_an_error_repeats_stay_out_of_the_report():
    def repeat(request):
        token = request.headers["authorization"].split()[1]
        return Reply(f"no such token {token} or {request.headers['cookie']} at {request.path}", 400)

    headers = {"Authorization": "Bearer ${A}", "Cookie": "sid=cookievalue"}
    with Server(repeat) as server:
        agent = HttpAgent(f"{server.url}/?key=queryvalue", headers=headers)
        report = repr(report_of(agent, 1, environment={"A": "bearervalue"}))
    assert "no such token [redacted]" in report
    assert not any(value in report for value in ("bearervalue", "cookievalue", "queryvalue"))


def test_a_login_in_the_address_becomes_a_header():
    with Server(Reply("", 404)) as server:
        trial = trial_of(HttpAgent(server.url.replace("//", "//me:open%20sesame@")))
    assert base64.b64decode(server.requests[0].headers["authorization"][6:]) == b"me:open sesame"
    assert trial.message.endswith(f"answered 404 to a POST to {server.url}/")


def test_cases_run_at_once():
    together = threading.Barrier(128, timeout=20)
    with Server(lambda request: together.wait()) as server:
        trials = trials_of(HttpAgent(server.url), 128, concurrency=128)
    assert sorted(trial.output for trial in trials) == list(range(128))


@pytest.mark.parametrize("status", [400, 429])
def test_a_spend_limit_stops_the_run_and_keeps_what_was_graded(status):
    spent = api_error(status, "Limit hit", code="project_spend_limit_exceeded")
    with Server("yes", "no", spent) as server:
        trials = trials_of(HttpAgent(server.url), 200, Contains("yes"))
    assert [ending(trial) for trial in trials] == ["pass", "fail", *["unavailable"] * 198]
    assert {trial.message for trial in trials[2:]} == {
        f"the agent's endpoint answered {status} (out of quota): Limit hit"
    }
    assert len(server.requests) < 12


def test_each_case_has_a_fresh_session():
    with Server("fine") as server:
        trials_of(HttpAgent(server.url), 3, trials=2)
    assert len({request.json["session"] for request in server.requests}) == 6


def test_a_session_runs_in_order_and_can_carry_its_history():
    cases = [Case(text, text, session="s") for text in ("one", "two")]
    with Server(Reply("first", delay=0.05), "second") as server:
        trials_of(HttpAgent(server.url, body="{{messages}}"), cases, concurrency=2)
    assert [turn["content"] for turn in server.requests[1].json] == ["one", "first", "two"]


def test_a_session_that_timed_out_is_not_used_again():
    cases = [Case("a", 1, session="s", timeout=0.5), Case("b", 2, session="s"), Case("c", 3)]
    with Server(HANG, "fine") as server:
        trials = trials_of(HttpAgent(server.url), cases)
    assert [ending(trial) for trial in trials] == ["timeout", "session", "pass"]
    assert [request.json["input"] for request in server.requests] == [1, 3]


SERVER = """
import http.server, os, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        if b"q1" in self.rfile.read(int(self.headers["content-length"])):
            print("out of memory", flush=True)
            os._exit(7)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(os.getpid()).encode())
time.sleep(0.2)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def port():
    """Held for the whole test, so that nothing else takes it, yet free for `serve` to bind."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield str(held.getsockname()[1])


def served(port, program=SERVER, **settings):
    serve = [sys.executable, "-c", program, port]
    return HttpAgent(f"http://127.0.0.1:{port}", serve=serve, **settings)


def test_serve_is_waited_for_and_then_stopped(port):
    trial = trial_of(served(port))
    with pytest.raises(ProcessLookupError):
        os.kill(int(trial.output), 0)


def test_a_server_that_dies_says_how(port):
    trials = trials_of(served(port), 30)
    assert [ending(trial) for trial in trials] == ["pass", *["unavailable"] * 29]
    assert any("out of memory" in trial.message for trial in trials[1:])


ANSWERS = """
import http.server, json, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        self.send_error(asked or undefined_name)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_the_errors_of_a_server_that_fairgate_started_are_not_external(port):
    cases = [Case(f"c{status}", status) for status in (0, 404, 500, 503, 429)]
    evidence = [trial.fault.evidence for trial in trials_of(served(port, ANSWERS), cases)]
    assert evidence == [*["own_server"] * 4, "service_error"]


@pytest.mark.parametrize("reply", [Reply("no", 404), Reply("no", 500), DROP])
def test_those_of_any_other_server_are(reply):
    assert answered(reply).fault.is_external


@pytest.mark.anyio
async def test_the_contexts_headers_and_history_go_with_that_request_alone():
    history = [{"role": "user", "content": "before"}]
    plain = Context("s", "c", 1, "id", {}, time.time() + 60)
    resources = Resources(environment={})
    with Server("fine") as server:
        slot = HttpAgent(server.url).open_slot(resources)
        await slot.run("hi", replace(plain, headers={"traceparent": "00-1"}, history=history))
        await slot.run("hi", plain)
        await resources.aclose()
    sent = [(each.headers["traceparent"], each.json.get("history")) for each in server.requests]
    assert sent == [("00-1", history), (None, None)]


@pytest.mark.parametrize(
    ("program", "seconds", "message"),
    [("exit('no config')", 60, "no config"), ("import time; time.sleep(60)", 0.3, "no answer")],
)
def test_a_server_that_does_not_come_up(port, program, seconds, message):
    trial = trial_of(served(port, program, start_timeout=seconds))
    assert ending(trial) == "build"
    assert message in trial.message


def test_another_server_on_the_port_is_not_graded_in_its_place():
    with Server("stale") as server:
        trial = trial_of(HttpAgent(server.url, serve=[sys.executable, "-c", ""]))
    assert ending(trial) == "build"
    assert [request.method for request in server.requests] == ["GET"]
