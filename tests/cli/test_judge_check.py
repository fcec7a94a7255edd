"""`judge-check` measures a judge against labels."""

import json
import re

import pytest
from support.servers import Server, openai_stream


def check(sandbox, verdict_of, rows, *flags, assertions=({"judge": "good", "reply": "verdict"},)):
    def judge(request):
        return openai_stream(verdict_of(json.loads(request.json["messages"][1]["content"])))

    with Server(judge) as server:
        top = {"judge": {"openai": {"model": "m", "base_url": server.url}}}
        sandbox.project("", ["a"], top=top, **{"assert": list(assertions)})
        sandbox.write({"labels.jsonl": "\n".join(map(json.dumps, rows))})
        return sandbox.fairgate("judge-check", "labels.jsonl", *flags)


def rows(*pairs):
    return [{"input": "q", "output": output, "pass": label} for output, label in pairs]


def test_it_gives_agreement_kappa_and_the_rows_that_disagree(sandbox):
    labelled = rows(
        *[("PASS", True)] * 4,
        ("PASS", False),
        *[("FAIL", True)] * 2,
        *[("FAIL", False)] * 3,
        ("?", True),
    )
    result = check(sandbox, lambda shown: shown["answer"], labelled)
    assert result.code == 0
    assert [" ".join(line.split()) for line in result.stdout.splitlines()[:8]] == [
        "Agreement 70.0%, 7 of 10 rows",
        "Cohen's kappa 0.4000",
        "False passes 25.0%, 1 of 4 rows labelled fail",
        "False fails 33.3%, 2 of 6 rows labelled pass",
        "Not graded 9.1%, 1 of 11 rows",
        "",
        "Rows that disagree:",
        "labels.jsonl:5 row-5 false pass the judge's verdict is PASS",
    ]


def test_with_trials_it_says_how_often_the_judge_contradicts_itself(sandbox):
    flips = iter(["PASS", "FAIL"])
    labelled = rows(("steady", True), ("unsure", True))
    result = check(
        sandbox,
        lambda shown: next(flips) if shown["answer"] == "unsure" else "PASS",
        labelled,
        "--trials",
        "2",
    )
    assert "Contradicts itself  50.0%, 1 of 2 rows" in result.stdout


def test_one_of_several_judges_is_chosen_by_name(sandbox):
    judges = [{"judge": text, "reply": "verdict", "name": text} for text in ("polite", "brief")]
    asked = [sandbox, lambda shown: "PASS", rows(("a", True))]
    unchosen = check(*asked, assertions=judges)
    assert (unchosen.code, "s/a/brief" in unchosen.stderr) == (2, True)
    assert "1 of 1" in check(*asked, "--assertion", "brief", assertions=judges).stdout


@pytest.mark.parametrize("judge", ["GPT-4", "ChatGPT", "LLaMA2", "PaLM2", "Falcon"])
@pytest.mark.parametrize("subset", ["Natural", "Adversarial/GPTOut"])
def test_it_reproduces_the_llmbar_figures(sandbox, shared_data, subset, judge):
    """A row passes if people preferred its first output."""
    pairs = map(json.loads, (shared_data / "judge/llmbar.jsonl").read_text().splitlines())
    pairs = {pair["id"]: pair for pair in pairs if pair["subset"] == subset}
    labelled = rows(*((id, pair["human"] == 1) for id, pair in pairs.items()))
    verdicts = {1: "PASS", 2: "FAIL", None: "no verdict"}

    said = check(
        sandbox, lambda shown: verdicts[pairs[shown["answer"]]["judges"][judge]["winner"]], labelled
    ).stdout

    recordings = (shared_data / "recordings.json").read_text()
    expected = json.loads(re.search(f'"{subset} {judge}": ({{.*?}})', recordings)[1])
    assert f"{expected['agree']} of {expected['n']} rows\n" in said
    assert f"kappa       {expected['cohen_kappa']:.4f}\n" in said
