"""A stand-in for the Actions runner: it runs the real `fairgate action` as a step of a job.

Each step gets a depth-1 checkout of a real repository, an event file, command files and the
runner's variables. What it prints and writes is read back by the runner's rules.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support import github_shapes as shapes
from support.fake_github import FORK, REPOSITORY, Pull
from support.forked import Forked
from support.repos import Repo

_ESCAPES = {"%0D": "\r", "%0A": "\n", "%25": "%"}


@dataclass
class Command:
    name: str
    message: str
    properties: dict


def commands_in(log):
    """The workflow commands that the runner would obey."""
    found, resume = [], None
    for line in re.split(r"\r\n|\r|\n", log):
        match = re.match(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line)
        match = match or re.search(r"##\[([\w-]+)(?: (.*?))?\](.*)", line)
        if not match:
            continue
        if resume:
            resume = None if match[1] == resume else resume
        elif match[1] == "stop-commands":
            resume = match[3]
        else:
            pairs = (each.partition("=") for each in (match[2] or "").split(",") if each)
            properties = {k: _unescape(v, {"%3A": ":", "%2C": ","}) for k, _, v in pairs}
            found.append(Command(match[1], _unescape(match[3], {}), properties))
    assert resume is None, "commands were left stopped"
    return found


def _unescape(text, more):
    for escape, character in (more | _ESCAPES).items():
        text = text.replace(escape, character)
    return text


def outputs_in(text):
    entry = r"([\w-]+)<<(\w+)\n(.*?)\n\2\n"
    assert not re.sub(entry, "", text, flags=re.DOTALL), "the output file is malformed"
    return {name: value for name, _, value in re.findall(entry, text, re.DOTALL)}


@dataclass
class Trigger:
    """An event, with the variables that the runner derives from it."""

    name: str
    sha: str
    ref: str
    payload: dict
    actor: str = "author"
    run_id: int = field(default_factory=itertools.count(1000).__next__)


@dataclass
class Step:
    """A step that has ended."""

    exit_code: int
    log: str
    outputs: dict
    summary: str
    workspace: Path

    def annotations(self, level):
        return [command for command in commands_in(self.log) if command.name == level]

    def said(self, level):
        return "\n".join(command.message for command in self.annotations(level))

    @property
    def report_path(self):
        return self.workspace / self.outputs["report"]

    @property
    def report(self):
        return json.loads(self.report_path.read_bytes())


class Actions:
    """A repository on a `FakeGitHub`, a developer's clone of it, and a runner."""

    def __init__(self, github, folder, files):
        self.github = github
        github.git_root = folder / "server"
        self.origin = Repo.bare(github.git_root / REPOSITORY)
        self.origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.clone = Repo.create(folder / "clone", files, origin=self.origin)
        self._jobs = (folder / f"job-{number}" for number in itertools.count(1))

    def trigger(self, name, sha, ref, **payload):
        return Trigger(name, sha, ref, {"repository": self.github.repository_json(), **payload})

    def push(self, files=None, branch="main"):
        """Commits `files`, if any, to a branch, which starts from `main` if it is new."""
        known = self.clone.git("branch", "--list", branch)
        self.clone.switch(branch, None if known else "main")
        sha = self.clone.commit(files) if files else self.clone.head
        self.clone.push()
        self.clone.switch("main")
        return self.trigger("push", sha, f"refs/heads/{branch}", after=sha, deleted=False)

    def pull_request(self, files, *, number=1, base="main", fork=False):
        """Opens a pull request, or force-pushes to it."""
        head, merge = self.clone.pull_request(files, number=number, base=base)
        base_sha = self.clone.git("rev-parse", base)
        pull = Pull(number, head, f"change-{number}", base, base_sha, FORK if fork else REPOSITORY)
        self.github.pulls[number] = pull
        payload = {"action": "synchronize", "pull_request": self.github.pull_json(pull)}
        return self.trigger("pull_request", merge, f"refs/pull/{number}/merge", **payload)

    def merge_group(self, files):
        base = self.clone.head
        queued = self.push(files, "gh-readonly-queue/main/pr-1")
        group = {"head_sha": queued.sha, "head_ref": queued.ref}
        group |= {"base_sha": base, "base_ref": "refs/heads/main"}
        return self.trigger("merge_group", queued.sha, queued.ref, merge_group=group)

    def workflow_run(self, first, conclusion="success"):
        """The event at the end of a pull request's run."""
        head = first.payload["pull_request"]["head"]
        run = {"id": first.run_id, "run_attempt": 1, "event": first.name, "conclusion": conclusion}
        run |= {"head_sha": head["sha"], "head_branch": head["ref"], "pull_requests": []}
        run |= {"head_repository": head["repo"], "actor": shapes.user("", first.actor)}
        return self.trigger("workflow_run", self.clone.head, "refs/heads/main", workflow_run=run)

    def prepare(self, trigger, *, checkout=True, files=None, env=None, folder=None, **inputs):
        """A job's workspace, and its step's variables.

        `checkout` is true for the event's commit, or names another. `files` are laid into the
        workspace, as downloaded artifacts are. `github_token` defaults to one that can write.
        """
        job = folder or next(self._jobs)
        workspace = job / "workspace"
        workspace.mkdir(parents=True)
        if checkout:
            repo = self.origin.checkout(workspace, trigger.sha if checkout is True else checkout)
            # As after `persist-credentials: false`, the checkout cannot read its own remote.
            repo.git("remote", "set-url", "origin", f"{self.github.url}/{REPOSITORY}")
        Repo(workspace).write(files or {})
        Repo(job).write({"event.json": json.dumps(trigger.payload), "output": "", "summary": ""})
        inputs = {"github_token": self.github.token()} | inputs
        return workspace, {
            **{f"INPUT_{name.upper().replace('_', '-')}": value for name, value in inputs.items()},
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": trigger.actor,
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_EVENT_NAME": trigger.name,
            "GITHUB_EVENT_PATH": str(job / "event.json"),
            "GITHUB_OUTPUT": str(job / "output"),
            "GITHUB_REF": trigger.ref,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": str(trigger.run_id),
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_SHA": trigger.sha,
            "GITHUB_STEP_SUMMARY": str(job / "summary"),
            "GITHUB_WORKSPACE": str(workspace),
            **(env or {}),
        }

    def run(self, trigger, *, arguments=("action",), forked=True, **options):
        """One job, in a fresh workspace. The options are those of `prepare`."""
        workspace, variables = self.prepare(trigger, **options)
        if not forked:
            return run_step(workspace, variables, arguments)
        step = Forked(arguments, workspace, os.environ | variables)
        log = "".join(step.communicate())
        return _ended(workspace, step.returncode, log.encode())


def start_step(workspace, variables, arguments=("action",), program=("-m", "fairgate")):
    return subprocess.Popen(
        [sys.executable, "-I", *program, *arguments],
        cwd=workspace,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def finish_step(workspace, process):
    log = process.communicate()[0]
    return _ended(workspace, process.returncode, log)


def _ended(workspace, exit_code, log):
    job = workspace.parent
    outputs, summary = outputs_in((job / "output").read_text()), (job / "summary").read_text()
    return Step(exit_code, log.decode(), outputs, summary, workspace)


def run_step(workspace, variables, arguments=("action",)):
    return finish_step(workspace, start_step(workspace, variables, arguments))
