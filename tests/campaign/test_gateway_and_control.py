"""Seeded pull requests, while the provider, the tapes and the base commit all misbehave.

`FAIRGATE_CAMPAIGN=500 ./scripts/test tests/campaign` runs the whole campaign.
"""

import json
import os
import random
import shutil
import signal
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import pytest
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.forked import PATH, Forked
from support.repos import Repo
from support.sandbox import wait_for
from support.servers import DROP, Pieces, Reply, Server, api_error, openai_stream, refusing_url

CASES = ["c0", "c1", "c2", "c3"]
AGENT = """\
import _socket, json, os, sys
PROMPT, BREAK, VICTIM = json.load(open("settings.json"))
if BREAK == "import": import forgotten

def ask(text):
    address, _, path = os.environ["OPENAI_BASE_URL"][len("http://"):].partition("/")
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    body = json.dumps({"model": "m", "stream": True, "messages": messages})
    connection = _socket.socket()
    connection.connect((address.split(":")[0], int(address.split(":")[1])))
    connection.sendall(
        f"POST /{path}/chat/completions HTTP/1.0\\r\\nhost: {address}\\r\\n"
        "content-type: application/json\\r\\n"
        f"content-length: {len(body)}\\r\\n\\r\\n{body}".encode()
    )
    reply = b"".join(iter(lambda: connection.recv(65536), b""))
    connection.close()
    return "good" if b"good" in reply and b"[DONE]" in reply else "Sorry, I cannot help."

def answer(text):
    if os.environ.get("STALL") == "run": os.system("sh stall.sh")
    how = BREAK if text == VICTIM else None
    if how == "killed": os.kill(os.getpid(), 9)
    said = ask(text)
    if how == "raises": raise KeyError(text)
    return "bad" if how == "wrong" else said

if sys.argv[1:] == ["once"]: print(answer(sys.stdin.read()))
for line in sys.stdin if sys.argv[1:] == ["persistent"] else ():
    try: reply = {"output": answer(json.loads(line)["input"])}
    except KeyError: reply = {"output": None, "status": "error"}
    print(json.dumps(reply), flush=True)
if sys.argv[1:2] == ["serve"]:
    import socket
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    while True:
        with listener.accept()[0] as client, client.makefile("rb") as request:
            head = b"".join(iter(request.readline, b"\\r\\n")).lower()
            size = int((head.partition(b"content-length:")[2] or b"0").split()[0])
            said = answer(json.loads(request.read(size))["input"]) if size else ""
            client.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{said}".encode())
"""
STALL = """\
case "$PWD" in "$TMPDIR"/*)
    touch litter "$STALLED"
    setsid sleep 600 &
    sleep 600
esac
"""
BUILD = 'test "$STALL" != build || sh stall.sh\necho built > built\n'
SLOW_GIT = """\
#!/bin/sh
case "$*" in *read-tree*) touch "$STALLED"; exec sleep 600; esac
exec {git} "$@"
"""
GOOD = openai_stream("good")
OUTAGES = {
    "overloaded": api_error(503, "overloaded"),
    "limited": api_error(429, "slow down"),
    "key refused": api_error(401, "Incorrect API key provided.", code="invalid_api_key"),
    "dropped": DROP,
    "cut": Reply(Pieces(GOOD[:2]), cut=True),
    "error inside": Reply(Pieces([GOOD[0], 'data: {"error": {"type": "server_error"}}\n\n'])),
}
SPOILT = {"garbled": "not a tape", "emptied": "", "lost": None}
NO_ANSWER = ("build", "import", "killed")
NOTES = "refs/notes/fairgate/default"
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT]


@dataclass
class Story:
    """What happens to one pull request. The right result follows from this alone."""

    agent: str
    policy: str
    concurrency: int
    in_action: bool
    builds: bool
    baseline: str | None
    """What became of its tapes."""
    edits_prompt: bool
    breaks: str | None
    on_main_too: bool
    """The break was merged after the baseline was recorded."""
    victim: str
    outage: str | None
    drifted: str | None
    stall: str | None
    """What the base is doing when a signal comes."""

    @classmethod
    def draw(cls, seed):
        draw = random.Random(seed)
        stall = ["folder", "build", "run"][seed // 4 % 3] if seed % 4 == 3 else None
        agent = draw.choice(["python", "python", "once", "persistent", "own port", "fixed port"])
        ways = ["wrong", "wrong", "prompt", *NO_ANSWER] + ["raises"] * ("port" not in agent)
        breaks = draw.choice(ways + [None, None] * (not stall))
        victim, other = draw.sample(CASES, 2)
        weather = None if stall else draw.choice([None, None, "outage", "drift"])
        # With no baseline, `strict` blocks a failure at once, and no base is there to stall.
        baselines = ["sound"] * 4 + ["off", *SPOILT, stall and "sound"]
        return cls(
            agent,
            policy=draw.choice(["strict", "regression"]),
            concurrency=draw.choice([1, 2, 4]),
            in_action=draw.random() < 0.25,
            builds="build" in (breaks, stall) or draw.random() < 0.15,
            baseline=draw.choice(baselines),
            edits_prompt=draw.random() < 0.25,
            breaks=breaks,
            on_main_too=not stall and draw.random() < 0.35,
            victim=victim,
            outage=draw.choice(list(OUTAGES)) if weather == "outage" else None,
            drifted=other if weather == "drift" else None,
            stall=stall,
        )

    @property
    def replays(self):
        return self.baseline == "sound" and not self.edits_prompt and self.breaks != "prompt"

    def right_result(self, case):
        """`pass`, `blocks`, or `neither`."""
        is_broken = self.breaks in ("build", "import") or (self.breaks and case == self.victim)
        if is_broken and self.breaks in NO_ANSWER:
            # With no model, a base can show that it starts, but not that it gets through a case.
            in_a_case = self.breaks == "killed" or (self.breaks, self.agent) == ("import", "once")
            is_shown = not (self.outage and in_a_case)
            return "blocks" if is_shown and not self.on_main_too else "neither"
        if self.outage and not self.replays:
            return "neither"
        if is_broken and not self.on_main_too:
            return "blocks"
        if is_broken or (case == self.drifted and not self.replays):
            return "blocks" if self.policy == "strict" and not self.baseline else "neither"
        return "pass"

    def files(self, port):
        run = [sys.executable, "-S", "agent.py"]
        port = port if self.agent == "fixed port" else "${FAIRGATE_PORT}"
        agent = {
            "python": {"python": "agent:answer"},
            "once": {"command": [*run, "once"]},
            "persistent": {"command": [*run, "persistent"], "persistent": True},
        }.get(self.agent, {"http": f"http://127.0.0.1:{port}/", "serve": [*run, "serve", port]})
        agent |= {"gateway": "openai"} | ({"build": "sh build.sh"} if self.builds else {})
        suite = {"name": "s", "policy": self.policy, "concurrency": self.concurrency}
        suite |= {"baseline_trials": 4} if self.policy == "regression" else {}
        suite |= {"timeout": 300, "assert": [{"contains": "good"}]}
        suite["cases"] = [{"id": name, "input": name} for name in CASES]
        manifest = {"version": 1, "agent": agent, "replay": self.baseline != "off"}
        return {
            ".gitignore": "built\n__pycache__",
            "agent.py": AGENT,
            "build.sh": BUILD,
            "stall.sh": STALL,
            "fairgate.yml": json.dumps(manifest | {"suites": [suite]}, indent=1),
        } | self.change(breaks=None, edits_prompt=False)

    def change(self, breaks, edits_prompt):
        prompt = "Help." + " Be kind." * edits_prompt
        prompt += f" Refuse {self.victim}." * (breaks == "prompt")
        return {
            "settings.json": json.dumps([prompt, breaks, self.victim]),
            "build.sh": "echo no rule for it; exit 2" if breaks == "build" else BUILD,
        }


def model(outage=None, drifted=None):
    def reply(request):
        prompt, text = (each["content"] for each in request.json["messages"])
        if outage:
            return OUTAGES[outage]
        return openai_stream("no") if text == drifted or f"Refuse {text}" in prompt else GOOD

    return reply


def spoil_tapes(repo, content):
    """Those in its notes, and those that a recording left in its folder. None deletes them."""
    paths = repo.git("ls-tree", "-r", "--name-only", NOTES, "tapes").split()
    assert paths
    script = f"commit {NOTES}\ncommitter Test <test@example.invalid> now\ndata 0\nfrom {NOTES}^0\n"
    for path in paths:
        write = f"M 100644 inline {path}\ndata {len(content or '')}\n{content}\n"
        script += f"D {path}\n" if content is None else write
    repo.git("fast-import", "--quiet", "--date-format=now", stdin=script)
    repo.write(dict.fromkeys(repo.path.glob(".fairgate/tapes/*"), content))


def git_state(folder):
    files = {file: file.read_bytes() for file in (folder / ".git").rglob("*") if file.is_file()}
    return files, Repo(folder).git("--no-optional-locks", "status", "--short")


def processes_of(folder):
    """Those that work there, or whose variables or arguments name it."""
    return [
        process.info["cmdline"]
        for process in psutil.process_iter(["cwd", "cmdline", "environ", "status"])
        if process.info["status"] != "zombie" and f"{folder}/" in str(process.info)
    ]


class Developer:
    """Runs the command line in a clone."""

    def __init__(self, folder, files):
        self.repo = self.notes = Repo.create(folder / "clone", files)

    def record(self):
        return ["record"], self.repo.path, {}

    def merge(self, files):
        self.repo.commit(files)

    def pull_request(self, files):
        self.repo.switch("change", "main")
        self.repo.commit(files)
        return ["run"], self.repo.path, {}


class Workflow:
    """Runs the Action, in checkouts of depth 1."""

    def __init__(self, github, folder, files):
        self.actions = Actions(github, folder, files)
        self.notes, self.merge = self.actions.origin, self.actions.push

    def record(self):
        return ["action"], *self.actions.prepare(self.actions.push())

    def pull_request(self, files):
        return ["action"], *self.actions.prepare(self.actions.pull_request(files))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAIRGATE_CAMPAIGN", 12))))
def test_no_one_is_wrongly_blamed_or_excused(seed, tmp_path):
    story, folder = Story.draw(seed), tmp_path.resolve()
    print(story)
    temporary, stalled = folder / "tmp", folder / "stalled"
    temporary.mkdir()
    with refusing_url() as unused:
        files = story.files(port=unused.rpartition(":")[2])
    with ExitStack() as stack:
        provider = stack.enter_context(Server(model()))
        user = (
            Workflow(stack.enter_context(FakeGitHub()), folder, files)
            if story.in_action
            else Developer(folder, files)
        )
        environment = os.environ | {"PATH": PATH, "TMPDIR": str(temporary), "STALLED": str(stalled)}
        environment |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "sk-loopback"}
        if story.baseline:
            arguments, workspace, variables = user.record()
            recording = Forked(arguments, workspace, environment | variables)
            log = recording.communicate()
            assert recording.returncode == 0, log
        if story.baseline in SPOILT:
            spoil_tapes(user.notes, SPOILT[story.baseline])
        if story.on_main_too:
            user.merge(story.change(story.breaks, edits_prompt=False) | {"merged": ""})
        arguments, workspace, variables = user.pull_request(
            story.change(story.breaks, story.edits_prompt)
        )

        provider.script, provider.requests = [model(story.outage, story.drifted)], []
        if story.stall == "folder":
            Repo(folder).write({"bin/git": SLOW_GIT.format(git=shutil.which("git"))})
            (folder / "bin/git").chmod(0o755)
            environment["PATH"] = f"{folder / 'bin'}:{environment['PATH']}"
        before = git_state(workspace)
        gate = Forked(arguments, workspace, environment | variables | {"STALL": story.stall or ""})
        ending = story.stall and SIGNALS[seed // 4 % len(SIGNALS)]
        if ending:
            wait_for(stalled.exists, seconds=120)
            gate.send_signal(ending)
        log = "".join(gate.communicate())
        print(log)

    assert "this is a bug" not in log
    assert "fairgate/engine/" not in log, "a traceback of our own"
    wait_for(lambda: not processes_of(folder) and not any(temporary.iterdir()))
    assert git_state(workspace) == before
    if ending == signal.SIGKILL:
        assert not (workspace / ".fairgate/report.json").exists()
        return

    report = json.loads((workspace / ".fairgate/report.json").read_text())
    right = {case: story.right_result(case) for case in CASES}
    if ending and (story.policy == "regression" or story.breaks in NO_ANSWER):
        right = {case: result.replace("blocks", "neither") for case, result in right.items()}
    results = {
        case["id"]: "blocks"
        if case["blocking"]
        else "pass" * (case["outcome"] == "pass") or "neither"
        for case in report["suites"][0]["cases"]
    }
    if story.breaks == "killed" and "port" in story.agent:
        # The cases that came after the server's death got no answer.
        right |= {
            case: "neither" for case in CASES if (right[case], results[case]) == ("pass", "neither")
        }
    assert results == right
    seen = set(right.values())
    verdict = "fail" if "blocks" in seen else "ungraded" if "neither" in seen else "pass"
    assert report["verdict"] == verdict
    assert (gate.returncode == 1) == (verdict == "fail")
    if story.replays and not story.breaks:
        assert not provider.requests, "a call was paid for that its tape holds"
