"""Time each other path as a whole process, at a usual size and at ten times that.

Needs the test dependencies, for the fake GitHub. Exits 1 if a path grows faster than its job.
"""

import argparse
import csv
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from measure import REPOSITORY, Cost, median, requests_to, slow_server, timed
from programs import airline
from project import AGENT, CHECKS, Project, check_graded

sys.path.append(str(REPOSITORY / "tests"))
from support.actions_runner import Actions
from support.fake_github import FakeGitHub

MOST_GROWTH = 12

Costs = Iterator[Cost]
"""A path sets its project up, and then times its command as often as it is asked."""


def repeated(project: Project, *arguments: str, code: int = 0) -> Costs:
    while True:
        yield project.fairgate(*arguments, codes=[code])


def run(project: Project, agent: dict[str, Any] = AGENT) -> Costs:
    return repeated(project.write(agent), "run")


def dataset(project: Project, kind: str, command: str = "run") -> Costs:
    with open(project.folder / f"cases.{kind}", "w") as file:
        if kind == "yml":
            yaml.dump(json.loads(json.dumps(project.rows)), file, yaml.CSafeDumper)
        else:
            cells = [(row["id"], row["input"], json.dumps(row["expected"])) for row in project.rows]
            csv.writer(file).writerows([("id", "input", "expected"), *cells])
    return repeated(project.write(cases=f"cases.{kind}"), command)


def one_shot(project: Project) -> Costs:
    (project.folder / "run.json").write_text(json.dumps(airline.answer(airline.question(0))))
    return repeated(
        project.write({"command": ["cat", "run.json"]}, **{"assert": CHECKS[1:]}), "run"
    )


def model(project: Project, *, judged: bool) -> Costs:
    with slow_server() as url:
        chat = {"openai": {"model": "any", "base_url": url, "api_key": "unchecked"}}
        checks = [{"judge": "It is polite.", "model": chat}] if judged else ["non_empty"]
        project.write(AGENT if judged else chat, concurrency=64, **{"assert": checks})
        yield from repeated(project, "run")


def one_slow(project: Project) -> Costs:
    return repeated(project.plain("one_slow", project.size, ["non_empty"]), "run")


def record(project: Project) -> Costs:
    while True:
        yield project.record()


def regressed(project: Project, *flags: str) -> Costs:
    project.record()
    project.pull_request("breaks all")
    return repeated(project, "run", *flags, code=1)


def edited_evals(project: Project) -> Costs:
    project.record()
    project.pull_request("refactor")
    return repeated(project.write(**{"assert": CHECKS[:2]}), "run")


def regression_policy(project: Project, change: str, **agent: str) -> Costs:
    project.write(AGENT | agent, policy="regression", baseline_trials=2).record()
    project.pull_request(change)
    return repeated(project, "run", code=int(change != "refactor"))


def control(project: Project, **agent: str) -> Costs:
    for cost in regression_policy(project, "breaks one", **agent):
        if b'"pairs":[{' not in (project.folder / ".fairgate/report.json").read_bytes():
            raise SystemExit("the control did not run")
        yield cost


def gateway(project: Project, *flags: str) -> Costs:
    with slow_server(0) as url:
        project.on_model(url).record()
        project.pull_request("refactor")
        recorded = requests_to(url)
        for cost in repeated(project, "run", *flags):
            if (requests_to(url) > recorded) != ("--live" in flags):
                raise SystemExit("the gateway replayed the wrong calls")
            yield cost


def long_outputs(project: Project) -> Costs:
    return regressed(project.plain("long_output", 50, ["contains"]))


def long_traces(project: Project) -> Costs:
    calls = [{"name": "get", "arguments": {"id": n}} for n in range(project.size)]
    check = {"trajectory": calls, "match": "any_order", "arguments": "partial"}
    return regressed(project.plain("long_trace", 50, [check]))


def after_a_run(project: Project, *arguments: str) -> Costs:
    project.fairgate("run")
    return repeated(project, *arguments)


def merge(project: Project) -> Costs:
    for part in "1234":
        project.fairgate("run", "--shard", f"{part}/4", "--out", part)
    return repeated(project, "merge", *"1234")


def history(project: Project) -> Costs:
    for _ in range(5):
        project.record()
    return repeated(project, "history")


def import_traces(project: Project) -> Costs:
    def span(trace: int, number: int, attributes: dict[str, str]) -> dict[str, Any]:
        return {
            "traceId": f"{trace + 1:032x}",
            "spanId": f"{number + 1:016x}",
            "parentSpanId": f"{1:016x}" if number else "",
            "startTimeUnixNano": str(number),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    spans = []
    for trace, row in enumerate(project.rows):
        root = {"input.value": row["input"], "output.value": airline.REPLY}
        spans.append(span(trace, 0, {"openinference.span.kind": "AGENT"} | root))
        for number, call in enumerate(row["expected"], 1):
            tool = {
                "openinference.span.kind": "TOOL",
                "tool.name": call["name"],
                "input.value": json.dumps(call["arguments"]),
                "output.value": airline.result_of(airline.calling(call, number))["content"],
            }
            spans.append(span(trace, number, tool))
    export = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    (project.folder / "traces.json").write_text(json.dumps(export))
    return repeated(project, "import", "trace", "traces.json")


def import_promptfoo(project: Project) -> Costs:
    checks = [{"type": "icontains", "value": "economy"}, {"type": "llm-rubric", "value": "Polite."}]
    tests = [{"vars": {"question": row["input"]}, "assert": checks} for row in project.rows]
    config = json.loads(json.dumps({"prompts": ["{{question}}"], "tests": tests}))
    (project.folder / "promptfooconfig.yaml").write_text(yaml.dump(config, None, yaml.CSafeDumper))
    return repeated(project, "import", "promptfoo", "promptfooconfig.yaml")


def api(project: Project, manner: str) -> Costs:
    while True:
        cost = timed([project.command[0], "with_api.py", manner], project.folder, codes=[0])
        check_graded(project.folder)
        yield cost


def action(project: Project, change: str) -> Costs:
    files = {path.name: path.read_text() for path in project.folder.glob("[!.]*.*")}
    with FakeGitHub() as github:
        actions = Actions(github, project.folder / "github", files)

        def step(trigger: Any) -> Cost:
            workspace, variables = actions.prepare(trigger)
            cost = timed([*project.command, "action"], workspace, **variables)
            check_graded(workspace)
            return cost

        step(actions.push())
        trigger = actions.pull_request({"change": change})
        while True:
            cost = step(trigger)
            if len(github.comments) != 1:
                raise SystemExit("the Action did not comment")
            yield cost


PERSISTENT = {"command": [sys.executable, "airline.py"], "persistent": True}
PATHS: list[tuple[str, str, Callable[[Project], Costs]]] = [
    ("`run`, cases in JSON Lines", "100 cases", run),
    ("Cases in YAML", "100 cases", partial(dataset, kind="yml")),
    ("Cases in CSV", "100 cases", partial(dataset, kind="csv")),
    ("`validate`, in YAML", "100 cases", partial(dataset, kind="yml", command="validate")),
    ("A one-shot command", "100 cases", one_shot),
    ("A persistent command", "100 cases", partial(run, agent=PERSISTENT)),
    ("A streamed 50 ms model, 64 at once", "100 cases", partial(model, judged=False)),
    ("A 50 ms judge, 64 at once", "100 cases", partial(model, judged=True)),
    ("One case as slow as all the rest", "80 cases", one_slow),
    ("`record`", "100 cases", record),
    ("Every case regressed", "100 cases", regressed),
    (
        "The same, with `--html` and `--junit`",
        "100 cases",
        lambda project: regressed(project, "--html", "r.html", "--junit", "r.xml"),
    ),
    ("Every case's evals edited", "100 cases", edited_evals),
    ("`policy: regression`", "100 cases", partial(regression_policy, change="refactor")),
    ("A control for one broken case", "100 cases", control),
    ("The same, with a 1 s `build`", "100 cases", partial(control, build="sleep 1")),
    ("The gateway, live, six calls a case", "50 cases", lambda each: gateway(each, "--live")),
    ("The gateway, replayed", "50 cases", gateway),
    ("50 long outputs, regressed", "100,000 characters", long_outputs),
    ("50 long traces, regressed", "100 calls", long_traces),
    ("`show`", "100 cases", lambda project: after_a_run(project, "show")),
    ("`regrade`", "100 cases", lambda project: after_a_run(project, "regrade")),
    ("`merge` of four shards", "100 cases", merge),
    ("`history` of five commits", "100 cases", history),
    ("`import trace`", "100 traces", import_traces),
    ("`import promptfoo`", "100 tests", import_promptfoo),
    ("Python API, async agent", "100 cases", partial(api, manner="async")),
    ("Python API, sync agent", "100 cases", partial(api, manner="sync")),
    ("The Action, nothing regressed", "100 cases", partial(action, change="refactor")),
    ("The Action, every case regressed", "100 cases", partial(action, change="breaks all")),
]


def measure(path: Callable[[Project], Any], size: int, python: str, repeats: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch), size, [python, "-m", "fairgate"])
        with closing(path(project)) as costs:
            return median([next(costs) for _ in range(repeats)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the paths whose name matches this pattern")
    parser.add_argument("--repeats", type=int, default=3, help="a third as many at ten times")
    parser.add_argument("--python", default=sys.executable, help="one that has fairgate")
    parser.add_argument("--small", action="store_true", help="only check that each path works")
    arguments = parser.parse_args()
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    print("| Path | Usual size | At that size | At ten times | Growth |\n|---|--:|--:|--:|--:|")
    worst = 0.0
    for name, amount, path in PATHS:
        if not re.search(arguments.only, name):
            continue
        size = int(amount.split()[0].replace(",", ""))
        if arguments.small:
            print(f"| {name} | {measure(path, size // 10, arguments.python, 1)} |", flush=True)
            continue
        usual = measure(path, size, arguments.python, arguments.repeats)
        large = measure(path, 10 * size, arguments.python, max(1, arguments.repeats // 3))
        growth = large.seconds / usual.seconds
        worst = max(worst, growth, large.megabytes / usual.megabytes)
        print(f"| {name} | {amount} | {usual} | {large} | {growth:.1f}x |", flush=True)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
