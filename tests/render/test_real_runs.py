"""Comments made by the real command."""

import json
import re
import shlex
import subprocess
from textwrap import dedent

from support.provider import Provider, Said
from support.repos import Repo
from support.untrusted import Rendered

REPLAY = """
    import json, os

    runs = [json.loads(line) for line in open(os.environ["RUNS"])]

    def answer(input, context):
        wanted = (context.case_id, int(os.environ["TRIAL"]))
        run = next(run for run in runs if (run["case_id"], run["trial"]) == wanted)
        return {"messages": run["messages"]}
"""
CHANGE_STATE = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]


def test_a_second_run_shows_what_regressed_and_what_was_fixed(sandbox, shared_data):
    data = shared_data / "tau-airline"
    match = {"trajectory": None, "match": "any_order", "mode": "successful", "only": CHANGE_STATE}
    manifest = {
        "version": 1,
        "agent": {"python": "agent:answer", "tool_error_pattern": "^Error"},
        "suites": [{"name": "tau", "assert": [match], "cases": "cases.jsonl"}],
    }
    sandbox.write(
        {
            "agent.py": REPLAY,
            "fairgate.yml": json.dumps(manifest),
            "cases.jsonl": (data / "cases.jsonl").read_text(),
        }
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for step in ("init -qb main", "add .", "commit -qm base", "switch -qc change"):
        subprocess.run([*git, *step.split()], cwd=sandbox.path, check=True)
    runs = {"RUNS": str(data / "runs.jsonl")}
    assert sandbox.fairgate("record", env=runs | {"TRIAL": "0"}).code == 0

    result = sandbox.fairgate("run", env=runs | {"TRIAL": "1"})

    changes = {name: case["change"] for name, case in result.cases.items()}
    assert {name: change for name, change in changes.items() if change != "same"} == {
        **dict.fromkeys(["airline-6", "airline-26"], "regressed"),
        **dict.fromkeys(["airline-2", "airline-30", "airline-46"], "fixed"),
    }
    page = Rendered(result.comment)
    page.assert_inert()
    assert re.findall(r"tau/(\S+) passed on main and fails", page.text) == [
        "airline-6",
        "airline-26",
    ]
    assert "3 fixed: tau/airline-2, tau/airline-30, tau/airline-46" in page.text
    assert '- flights[1].flight_number: "HAT172" + flights[1].flight_number: "HAT132"' in " ".join(
        page.text.split()
    )
    assert '\n+ cancel_reservation(reservation_id="IFOYYZ")\n' in page.text


def test_the_command_under_a_case_runs_that_case(sandbox):
    odd = "it's $HOME/*  `x` 語"
    sandbox.project("def answer(input): return ''", [odd, "other"])
    (sandbox.path / "fairgate.yml").rename(sandbox.path / "my evals.yml")
    first = sandbox.fairgate("run", "my evals.yml", "--key", "py 3.12")
    command = next(line for line in Rendered(first.comment).text.split("\n") if "--case" in line)

    again = sandbox.fairgate(*shlex.split(command)[1:])

    assert again.outcomes == {odd: "fail"}
    assert again.report["key"] == first.report["key"]


ASKS_A_MODEL = """
    import json, os, urllib.request

    def answer(text):
        messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": text}]
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, key)))
        return reply["choices"][0]["message"]["content"]
"""


def test_an_edited_prompt_is_named_blamed_and_priced(sandbox):
    def model(asked):
        return Said("" if asked.text == "a" and "curt" in json.dumps(asked.body) else "fine")

    sandbox.project(ASKS_A_MODEL, ["a", "b"], agent={"gateway": "openai"})
    repo = Repo.create(sandbox.path, {})
    with Provider(model) as provider:
        assert sandbox.fairgate("record", env=provider.environment).code == 0
        repo.switch("change", "main")
        clean = sandbox.fairgate("run", env=provider.environment).comment
        repo.commit({"agent.py": dedent(ASKS_A_MODEL).replace("kind", "curt")})
        red = sandbox.fairgate("run", env=provider.environment).comment
    shown = sandbox.fairgate("show", "--case", "s/a", "--html", "page.html").stdout

    assert len(clean.splitlines()) == 3
    assert "Replayed 2 of 2 cases whole · Paid: nothing; replay saved" in clean
    assert red.startswith("### ❌ 1 case fails a required assertion: this pull request broke it")
    assert "2 went live because of the system prompt" in red
    assert "Be curt." in shown
    assert "Be curt." not in red
