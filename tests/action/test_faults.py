"""Seeded mixes of faults in the agent and in GitHub, on one pull request."""

import os
import random

from support.fake_github import Fault
from support.github_project import BREAKING, HARMLESS, MANIFEST, doing
from support.sandbox import Sandbox

RUNS = int(os.environ.get("FAIRGATE_TEST_FAULT_RUNS", "8"))
IMPATIENT = {
    "fairgate.yml": MANIFEST.replace("input: refund", "input: refund\n        timeout: 0.2")
}
LEAVES_A_CHILD = ("import subprocess", "subprocess.Popen(['sleep', '600'])")
AGENTS = [
    (HARMLESS, "pass"),
    (doing("print('x' * 5_000_000)", "return 'refund'"), "pass"),
    (doing(*LEAVES_A_CHILD, "return 'refund'"), "pass"),
    (BREAKING, "fail"),
    (doing("raise SystemExit(0)"), "fail"),
    (doing("import os", "os._exit(0)"), "fail"),
    (doing("raise ConnectionResetError"), "ungraded"),
    (doing(*LEAVES_A_CHILD, "while True: pass") | IMPATIENT, "fail"),
]
ENDINGS = {"pass": (0, "success"), "fail": (1, "failure"), "ungraded": (0, "neutral")}


def test_no_mix_of_faults_changes_a_verdict_or_posts_twice(actions, github):
    actions.run(actions.push())
    draw = random.Random(1)
    for number in range(RUNS):
        change, verdict = AGENTS[number % len(AGENTS)]
        github.checks.clear()
        if draw.random() < 0.5:
            github.comments.clear()
        github.faults[:] = [
            Fault(
                draw.choice(["GET", "POST", "PATCH", ""]),
                draw.choice([None, 403, 429, 500, 502, 503]),
                times=draw.choice([1, 1, 2]),
                headers={"Retry-After": "0"},
                landed=draw.random() < 0.5,
            )
            for _ in range(draw.randrange(4))
        ]
        step = actions.run(actions.pull_request(change))
        exit_code, conclusion = ENDINGS[verdict]
        assert (step.exit_code, step.outputs["verdict"]) == (exit_code, verdict), step.log
        assert step.report["suites"][0]["cases"][1]["outcome"] == "pass"
        assert max(len(github.comments), len(github.checks)) <= 1
        if "The check run was not posted" not in step.said("warning"):
            assert github.checks[0]["conclusion"] == conclusion
        if "The comment was not posted" not in step.said("warning"):
            assert github.comments[0].body.endswith(step.summary.removesuffix("\n"))
        assert Sandbox(step.workspace.resolve()).processes() == []
