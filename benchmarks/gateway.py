"""Measure the gateway: the time that it adds, a refactor beside pydantic-evals, and tapes' size.

python benchmarks/gateway.py added
python benchmarks/gateway.py refactor PYTHON    # one that has pydantic-evals and openai
python benchmarks/gateway.py size RUNS.jsonl    # tau-bench's airline runs, as `messages`
"""

import argparse
import json
import os
import random
import shutil
import statistics
import string
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.provider import Provider, Said
from support.repos import Repo
from support.sandbox import Result, Sandbox
from support.servers import Pieces, Reply

AGENTS = Path(__file__).parent.parent / "tests/gateway/agents"
GATEWAY = {"gateway": "openai"}

TIMED = """
    import http.client, json, os, random, time
    from urllib.parse import urlsplit

    URL, kept = urlsplit(os.environ["OPENAI_BASE_URL"]), []
    SYSTEM = "Help the customer, and follow rule 12 of the policy. " * 120

    def answer(text):
        kept[:] = kept or [http.client.HTTPConnection(URL.netloc)]
        messages, took = [{"role": "system", "content": SYSTEM}], []
        for _ in range(5):
            time.sleep(random.random() / 2)  # The tools' time, which keeps cases out of step.
            messages.append({"role": "user", "content": text})
            body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
            headers = {"authorization": os.environ["OPENAI_API_KEY"]}
            started = time.perf_counter()
            kept[0].request("POST", f"{URL.path}/chat/completions", body, headers)
            reply = kept[0].getresponse().read()
            took.append((time.perf_counter() - started) * 1000)
            messages.append(json.loads(reply)["choices"][0]["message"])
        return {"output": took}
"""

WITH_PYDANTIC_EVALS = """
    import sys
    from on_openai import answer
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains

    cases = [Case(inputs=f"lookup_order issue_refund {n}") for n in range(int(sys.argv[1]))]
    dataset = Dataset(name="shop", cases=cases, evaluators=[Contains("is refunded")])
    report = dataset.evaluate_sync(answer, max_concurrency=16, progress=False)
    assert not report.failures and report.averages().assertions == 1
"""

RETOLD = """
    import json, os, urllib.request

    SYSTEM = "Help the customer, and follow rule 12 of the policy. " * 120
    TOOLS = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": f"Does {n}."}}
        for n in range(14)
    ]

    def answer(number):
        messages = json.load(open(f"run-{number}.json"))
        for place, message in enumerate(messages):
            if message["role"] == "assistant":
                sent = [{"role": "system", "content": SYSTEM}, *messages[:place]]
                body = {"model": "gpt-4o", "user": number, "messages": sent, "tools": TOOLS}
                body = json.dumps(body | {"stream": os.environ["STREAM"] == "1"}).encode()
                url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
                headers = {"authorization": os.environ["OPENAI_API_KEY"]}
                urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
        return "Done."
"""


def passing(result: Result) -> Result:
    assert set(result.outcomes.values()) == {"pass"}, result.stdout
    return result


def added(folder: Path, cases: int) -> None:
    medians = []
    for agent in ({}, GATEWAY):
        inputs = [f"order {number}" for number in range(cases)]
        sandbox = Sandbox(folder).project(TIMED, inputs, agent=agent, concurrency=64)
        with Provider(delay=1) as provider:
            result = passing(sandbox.fairgate("run", env=provider.environment))
        took = [ms for case in result.cases.values() for ms in case["trials"][0]["output"]]
        medians.append(statistics.median(took))
    direct, through = medians
    print(f"{len(took)} calls of 1 s, 64 cases at once: {direct:.2f} ms at the median, and")
    print(f"{through:.2f} ms through the gateway, which adds {through - direct:.2f} ms")


def refactor(folder: Path, cases: int, python: str) -> None:
    shutil.copytree(AGENTS, folder, dirs_exist_ok=True)
    inputs = [f"lookup_order issue_refund {number}" for number in range(cases)]
    agent = {"python": "on_openai:answer", "interpreter": python, **GATEWAY}
    checks = {"assert": [{"contains": "is refunded"}]}
    sandbox = Sandbox(folder).project(
        WITH_PYDANTIC_EVALS, inputs, agent=agent, concurrency=16, **checks
    )
    repo = Repo.create(folder, {".gitignore": ".fairgate\n__pycache__\n"})
    with Provider(delay=1) as provider:
        passing(sandbox.fairgate("record", env=provider.environment))
        repo.git("switch", "--quiet", "--create", "refactor")
        repo.commit(
            {"on_openai.py": (folder / "on_openai.py").read_text().replace("complete(", "ask(")}
        )
        recorded, seconds = provider.calls, []
        for _ in range(3):
            started = time.perf_counter()
            result = sandbox.fairgate("run", env=provider.environment)
            seconds.append(time.perf_counter() - started)
            passing(result)
            assert provider.calls == recorded
        started = time.perf_counter()
        environment = os.environ | provider.environment
        subprocess.run([python, "agent.py", str(cases)], cwd=folder, env=environment, check=True)
        theirs, ours = time.perf_counter() - started, statistics.median(seconds)
    print(f"{cases} cases of three 1 s calls, 16 at once: pydantic-evals {theirs:.1f} s,")
    print(f"fairgate {ours:.1f} s with no call to the provider, {theirs / ours:.1f} times as fast")


class Retelling(Provider):
    """Gives the recorded model's replies, and streams them as OpenAI does: in pieces of about a
    token, each with random padding that no compression can remove."""

    def __init__(self, runs: list[list[dict]]) -> None:
        super().__init__(self.retell)
        self.runs = runs

    def retell(self, asked) -> Said:
        message = self.runs[int(asked.body["user"])][len(asked.body["messages"]) - 1]
        called = [call["function"] for call in message.get("tool_calls") or ()]
        calls = [(each["name"], json.loads(each["arguments"])) for each in called]
        return Said(message.get("content") or "", calls)

    def reply_to(self, request) -> Reply:
        def padded(event: str) -> str:
            padding = "".join(
                random.choices(string.ascii_letters + string.digits, k=random.randrange(16))
            )
            return event.replace("}\n\n", f', "obfuscation": "{padding}"}}\n\n')

        reply = super().reply_to(request)
        return Reply(Pieces(map(padded, reply.body))) if request.json["stream"] else reply


def size(folder: Path, cases: int, file: Path) -> None:
    runs = [json.loads(line)["messages"] for line in file.read_text().splitlines()[:cases]]
    for stream, name in (("0", "whole"), ("1", "streamed")):
        sandbox = Sandbox(folder / name)
        sandbox.write({f"run-{number}.json": json.dumps(run) for number, run in enumerate(runs)})
        sandbox.project(RETOLD, [str(number) for number in range(len(runs))], agent=GATEWAY)
        repo = Repo.create(sandbox.path, {".gitignore": ".fairgate\n__pycache__\n"})
        with Retelling(runs) as provider:
            for merge in ("the first recording", "a merge that replays"):
                repo.commit({"merged": merge})
                before, calls = objects(repo), provider.calls
                passing(sandbox.fairgate("record", env=provider.environment | {"STREAM": stream}))
                stored = sum(size for id, size in objects(repo).items() if id not in before)
                took = f"{provider.calls - calls} live calls, {stored / 1000:.0f} KB stored"
                print(f"{len(runs)} runs, {name}, {merge}: {took}")


def objects(repo: Repo) -> dict[str, int]:
    form = "--batch-check=%(objectname) %(objectsize:disk)"
    rows = map(str.split, repo.git("cat-file", "--batch-all-objects", form).splitlines())
    return {id: int(size) for id, size in rows}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("figure", choices=["added", "refactor", "size"])
    parser.add_argument("given", nargs="?", type=Path, default=Path(sys.executable))
    parser.add_argument("--cases", type=int)
    chosen = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, given = Path(name).resolve(), chosen.given.absolute()
        if chosen.figure == "added":
            added(folder, chosen.cases or 256)
        elif chosen.figure == "refactor":
            refactor(folder, chosen.cases or 200, str(given))
        else:
            size(folder, chosen.cases or 50, given)


if __name__ == "__main__":
    main()
