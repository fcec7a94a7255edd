"""Each call goes to its own trial, whatever kind of agent makes it."""

import os
import shutil
import subprocess
import sys
import threading

import pytest
from support.provider import use_named_tools

from fairgate.gateway import sockets

PLAIN = [sys.executable, "-S", "plain.py"]
SERVED = [sys.executable, "-S", "served.py"]
IN_A_CHILD = f"""
    import subprocess
    def answer(text):
        child = {{"input": text, "text": True, "start_new_session": True}}
        return subprocess.check_output({PLAIN!r}, **child)
"""


def meeting(count, unless=""):
    """A model that holds its first answers until `count` cases wait for one."""
    met, waiting = threading.Event(), set()

    def model(asked):
        if asked.text != unless:
            waiting.add(asked.text)
            if len(waiting) >= count:
                met.set()
            assert met.wait(30)
        return use_named_tools(asked)

    return model


def assert_told_apart(result, count):
    assert result.outcomes == {str(number): "pass" for number in range(count)}
    for number, case in result.cases.items():
        (trial,) = case["trials"]
        assert [call["result"] for call in trial["tool_calls"]] == [f"Order {number} has shipped."]
        assert len(trial["model_calls"]) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, cases take turns")
@pytest.mark.parametrize(
    "agent",
    [
        {"python": "plain:answer"},
        {"python": "plain:answer", "fork": False},
        {"python": "agent:answer"},
        {"command": PLAIN},
        {"command": [*PLAIN, "--persistent"], "persistent": True},
    ],
    ids=["forked", "unforked", "child", "one-shot", "persistent"],
)
def test_cases_that_run_together_are_told_apart(shop, provider, agent):
    provider.model = meeting(3)
    shop.project(IN_A_CHILD, shop.cases(5), agent=agent | {"gateway": "openai"}, concurrency=3)
    assert_told_apart(shop.fairgate("run", env=provider.environment), 5)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_sandbox_without_the_kernels_socket_query_tells_them_apart_too(
    shop, provider, monkeypatch
):
    monkeypatch.setattr(sockets, "_ask_kernel", lambda *_: None)
    provider.model = meeting(3)
    shop.project(
        "", shop.cases(3), agent={"python": "plain:answer", "gateway": "openai"}, concurrency=3
    )
    assert_told_apart(shop.fairgate("run", env=provider.environment), 3)


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="it needs root")
def test_the_owner_of_another_users_socket_is_found_with_a_containers_rights():
    script = """if True:
        import socket, subprocess
        from fairgate.gateway.sockets import SocketOwners
        server = socket.create_server(("127.0.0.1", 0))
        talk = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}; read <&3"
        child = subprocess.Popen(["bash", "-c", talk], user=4321, group=4321, cwd="/")
        connection, client = server.accept()
        for user in (None, (4321, 4321)):
            print(SocketOwners(user).find(client, server.getsockname(), [child.pid]) == [child.pid])
    """
    without_ptrace = ["setpriv", "--bounding-set", "-sys_ptrace", sys.executable, "-c", script]
    assert subprocess.check_output(without_ptrace, text=True).split() == ["False", "True"]


def test_a_server_that_passes_traceparent_on_takes_cases_together(shop, provider):
    provider.model = meeting(3, unless="lookup_order 0")
    shop.project("", shop.cases(4), agent=shop.serving(*SERVED), concurrency=3)
    assert_told_apart(shop.fairgate("run", env=provider.environment | {"PASS_ON": "."}), 4)
    assert provider.calls == 8


def test_a_server_that_does_not_takes_one_case_at_a_time(shop, provider):
    shop.project("", shop.cases(4), agent=shop.serving(*SERVED), concurrency=4)
    assert_told_apart(shop.fairgate("run", env=provider.environment), 4)
    asked = [request.json["messages"][1]["content"] for request in provider.requests]
    assert (asked[::2], len(asked)) == (asked[1::2], 8)


def test_cases_run_again_alone_once_a_server_stops_passing_it_on(shop, provider):
    provider.delay = 0.02
    shop.project("", shop.cases(5), agent=shop.serving(*SERVED), concurrency=4)
    assert_told_apart(shop.fairgate("run", env=provider.environment | {"PASS_ON": " [01]"}), 5)


LEAVES_WORK_RUNNING = """
    import json, os, sys, threading, time, plain
    def afterwards(said):
        while not os.path.exists("second"):
            time.sleep(0.005)
        plain.answer(said)
        open("sent", "w").close()
    def answer(text):
        if text.endswith("0"):
            said = "issue_refund for " + (text if __name__ == "__main__" else "nobody")
            threading.Thread(target=afterwards, args=[said]).start()
        else:
            open("second", "w").close()
            while threading.active_count() > 1 and not os.path.exists("sent"):
                time.sleep(0.005)
        return plain.answer(text)
    if __name__ == "__main__":
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line)["input"])), flush=True)
"""


@pytest.mark.parametrize(
    ("agent", "late_calls"),
    [({}, 0), ({"command": [sys.executable, "-S", "agent.py"], "persistent": True}, 3)],
    ids=["worker", "persistent"],
)
def test_a_late_request_does_not_land_on_the_next_case(shop, provider, agent, late_calls):
    agent = agent | {"gateway": "openai"}
    shop.project(LEAVES_WORK_RUNNING, shop.cases(2), agent=agent, concurrency=1)
    assert_told_apart(shop.fairgate("run", env=provider.environment), 2)
    assert provider.calls == 4 + late_calls


def test_a_served_agents_error_for_an_outage_is_the_outage(shop, provider):
    provider.down = 503
    shop.project("", shop.cases(1), agent=shop.serving(*SERVED))
    (trial,) = shop.fairgate("run", env=provider.environment).cases["0"]["trials"]
    assert (trial["cause"], "own_server" in str(trial)) == ("unavailable", False)
    assert trial["message"].startswith("the model provider answered 503")


def test_a_call_at_import_is_no_cases_and_its_outage_fails_none(shop, provider):
    code = "from plain import answer\nassert 'Sorry' not in answer('Warm up.')"
    shop.project(code, shop.cases(2), agent={"gateway": "openai"})
    assert_told_apart(shop.fairgate("run", env=provider.environment), 2)
    provider.down = 503
    assert set(shop.fairgate("run", env=provider.environment).outcomes.values()) == {"unavailable"}


def test_an_agent_that_passes_the_gateway_by_proves_nothing(shop, provider):
    code = f"import plain\nplain.URL = '{provider.url}/v1'\nanswer = plain.answer"
    shop.project(code, shop.cases(1), agent={"gateway": "openai"})
    result = shop.fairgate("run", env=provider.environment)
    assert result.outcomes == {"0": "evidence"}
    assert "The gateway saw no model call" in result.report["warnings"][0]
