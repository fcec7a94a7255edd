"""What the control and the gateway must do in both shipped actions."""

import json
import re

import pytest
from support.packages import package
from support.servers import Server

WORDS = ["refund", "parcel", "hello"]
AGENT = "from helper import reply\n\ndef answer(text):\n    return reply(text)\n"
SERVER = """\
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from agent import answer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, "up")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            self.reply(200, json.dumps({"output": answer(body["input"])}))
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
            self.reply(500, "Internal Server Error")

    def reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
ASKS_A_MODEL = """\
import json, os, urllib.request

def reply(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    url = os.environ["MODEL_URL"] + "/chat/completions"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
SERVED = {"http": "http://127.0.0.1:${FAIRGATE_PORT}", "serve": "python server.py ${FAIRGATE_PORT}"}


def helper(statement):
    return {"helper.py": f"def reply(text):\n    {statement}\n"}


def project(**agent):
    cases = [{"id": word, "input": word, "assert": [{"contains": word}]} for word in WORDS]
    agent = agent if "http" in agent else {"python": "agent:answer", **agent}
    manifest = {"agent": agent, "suites": [{"name": "s", "timeout": "3s", "cases": cases}]}
    files = {"agent.py": AGENT, "server.py": SERVER, "build.sh": "echo built"}
    return files | helper("return text") | {"fairgate.yml": json.dumps(manifest)}


BREAKS = {
    "a deleted module": ({}, {"agent.py": None}, "No module named 'agent'"),
    "a forgotten git add": ({}, {"helper.py": "from new import reply"}, "No module named 'new'"),
    "a broken build": ({"build": "sh build.sh"}, {"build.sh": "echo no rule; exit 2"}, "no rule"),
    "an endless loop": ({}, helper("while True: pass"), "3 s"),
    "a segfault": ({}, helper("import ctypes; ctypes.string_at(0)"), "Segmentation fault"),
    "a NameError in the server": (SERVED, helper("return txet"), "txet"),
}


class Model(Server):
    """It repeats what it is sent, until it has `drifted`."""

    drifted = False

    def __init__(self):
        super().__init__(self.answer)

    def answer(self, request):
        text = request.json["messages"][0]["content"]
        message = {
            "role": "assistant",
            "content": "?" if self.drifted and text == "hello" else text,
        }
        return {"model": "m", "choices": [{"message": message, "finish_reason": "stop"}]}

    def project(self, **agent):
        return project(gateway={"MODEL_URL": f"{self.url}/v1"}, **agent) | {
            "helper.py": ASKS_A_MODEL
        }


class Scenarios:
    """A subclass has the fixture `gate`, which runs a job and gives its exit code, report and log.

    With `editable`, an earlier step of the job has installed the checkout.
    """

    @pytest.fixture
    def model(self):
        with Model() as model:
            yield model

    @pytest.mark.parametrize("name", BREAKS)
    def test_a_break_is_red_beside_the_base(self, actions, gate, name):
        agent, change, words = BREAKS[name]
        actions.push(project(**agent))
        code, report, log = gate(actions.pull_request(change))
        assert (code, report["verdict"]) == (1, "fail"), log
        comment = actions.github.comments[0].body
        assert re.search(r"(\d+) of \1 on `main`, 0 of \d+ here", comment), comment
        assert words in comment, comment

    @pytest.mark.parametrize("name", ["a broken build", "a segfault"])
    def test_the_same_fault_on_both_sides_is_neutral(self, actions, gate, name):
        agent, change, _ = BREAKS[name]
        actions.push(project(**agent) | change)
        code, report, log = gate(actions.pull_request({"notes.md": "Harmless"}))
        assert (code, report["verdict"]) == (0, "ungraded"), log
        assert actions.github.checks[0]["conclusion"] == "neutral"

    def test_a_refactor_replays_and_calls_no_model(self, actions, gate, model):
        assert gate(actions.push(model.project()))[0] == 0
        calls = len(model.requests)
        code, report, log = gate(actions.pull_request({"agent.py": f"# Tidied\n{AGENT}"}))
        assert (code, report["verdict"], len(model.requests)) == (0, "pass", calls), log

    @pytest.mark.parametrize("install", ["none", "in the build", "in an earlier step"])
    def test_drift_is_excused_unless_the_base_has_the_checkout(self, actions, gate, model, install):
        build = {"build": "pip install -e ."} if install == "in the build" else {}
        editable = install == "in an earlier step"
        files = model.project(**build) | package("shop", "base")
        files["agent.py"] += "import shop\n" * (install != "none")
        assert gate(actions.push(files), editable=editable)[0] == 0
        model.drifted = True
        change = {"helper.py": ASKS_A_MODEL.replace('"m", ', '"m", "seed": 1, ')}
        code, report, log = gate(actions.pull_request(change), editable=editable)
        assert (code, report["verdict"]) == ((1, "fail") if editable else (0, "ungraded")), log
        causes = [case["cause"] for case in report["suites"][0]["cases"]]
        assert causes == [None, None, None if editable else "environment"], log
        assert ("editable install" in actions.github.comments[0].body) == editable
