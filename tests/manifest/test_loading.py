"""What a correct manifest becomes."""

import gc
import json

import pytest

from fairgate.evals.project import named
from fairgate.model.errors import Source
from fairgate.model.evals import Rules
from fairgate.model.report import Selection
from fairgate.model.values import MISSING, as_text

WHOLE = r"""
    version: 1
    paths: [support/**, uv.lock, prompts/]
    redact: ['\b\d{16}\b']
    false_alarm: 0.05
    max_time: 20m
    comment: changes
    baseline_ref: refs/notes/evals
    agent:
      name: support
      python: support.agent:answer
      build: uv sync --frozen
      secrets: [OPENAI_API_KEY]
    judge:
      openai: {model: my-model, base_url: "${JUDGE_URL}"}
    suites:
      - name: refunds
        timeout: 45s
        concurrency: 8
        trials: 2
        threshold: 0.8
        details: none
        policy: regression
        assert:
          - tools_succeeded
          - judge: The reply is polite.
        cases:
          - id: late-parcel
            input: Order A17 is two weeks late.
            assert:
              - contains: refund
                ignore_case: true
              - tools_called: [lookup_order, issue_refund]
                mode: successful
              - max_latency: 5s
                required: false
      - name: other
        agent: {command: [cat]}
        cases: [{input: a, timeout: 500ms, session: 1, options: {b: 1}, metadata: {c: 2}}]
"""


def cases_of(project):
    return [each.case for each in project.suites[0].cases]


def test_every_setting_arrives(folder):
    project = folder.load(WHOLE, path="app/fairgate.yml")
    assert project.paths == ["app/support/**", "app/uv.lock", "app/prompts/**"]
    assert (project.false_alarm, project.max_time, project.comment) == (0.05, 1200, "changes")
    assert (project.redact, project.baseline_ref) == ([r"\b\d{16}\b"], "refs/notes/evals")
    refunds, other = project.suites
    assert (refunds.agent.name, refunds.concurrency, refunds.rules.trials) == ("support", 8, 2)
    assert (refunds.rules.policy, refunds.rules.details) == ("regression", "none")
    [late] = refunds.cases
    assert (late.timeout, late.case.source) == (45, Source("app/fairgate.yml", 27))
    assert [(each.name, each.value, each.assertion.required) for each in late.checks] == [
        ("tools_succeeded", MISSING, True),
        ("judge", "The reply is polite.", False),
        ("contains", "refund", True),
        ("tools_called", ["lookup_order", "issue_refund"], True),
        ("max_latency", 5, False),
    ]
    [plain] = other.cases
    assert (other.agent.kind, other.concurrency, plain.timeout) == ("command", 1, 0.5)
    assert (plain.case.session, plain.case.options) == ("1", {"b": 1})
    assert plain.case.metadata == {"c": 2}


def test_a_manifest_may_be_json(folder):
    written = {"agent": {"command": ["cat"]}, "suites": [{"name": "s", "cases": [{"input": 1}]}]}
    assert cases_of(folder.load(json.dumps(written), path="evals.json"))[0].input == 1


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("250", 250), ("-2.5", -2.5), ("true", True), ("false", False), ("null", None)],
        *[("'250'", "250"), ("!!str 1", "1"), ("[]", []), ("''", ""), ("", None)],
        *[(text, text) for text in ("no", "True", "~", "2024-01-15", "007", "0x1F", "1_000")],
        *[(text, text) for text in ("12:30", ".5", "+1", ".inf", "12e4567", "1.2.3", "1.")],
    ],
)
def test_only_what_json_would_type_is_typed(folder, written, value):
    [case] = folder.cases("a.yml", f"- input: a\n  expected: {written}")
    assert (case.expected, type(case.expected)) == (value, type(value))


@pytest.mark.parametrize("typed", ["no", "2024-01-15", "1.10", "007", "1e3", "-0", "true", "250"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", "- {id: X, input: a, expected: X, assert: [equals, contains: X]}"),
        ("a.csv", 'id,input,expected,assert\nX,a,X,"[""equals"", ""contains""]"'),
    ],
)
def test_ids_and_texts_keep_their_spelling(folder, name, content, typed):
    [each] = folder.dataset(name, content.replace("X", typed)).suites[0].cases
    equals, contains = each.checks
    assert [each.case.id, as_text(equals.value), as_text(contains.value)] == [typed] * 3


def test_numbers_in_json_keep_their_spelling(folder):
    [case] = folder.cases("a.jsonl", '{"id": 1.10, "input": 1, "expected": 2.50}')
    assert (case.id, as_text(case.expected), case.expected) == ("1.10", "2.50", 2.5)


def test_case_text_is_never_templated(folder):
    text = "Explain {# this #}, {{x}} and ${HOME}"
    assert cases_of(folder.suite(f"cases: [{{input: '{text}'}}]"))[0].input == text


def test_text_that_yaml_cuts_at_a_hash_is_pointed_out(folder):
    keys = "assert: [non_empty]"
    [warning] = folder.dataset("a.yml", "- input: a # note\n- input: order #12", keys).warnings
    assert warning.startswith("a.yml:2: ` #` starts a comment")


@pytest.mark.parametrize(
    ("suite", "own", "mark"),
    [("", "", 0.7), ("threshold: 0", "", 0), ("threshold: 0.9", "threshold: 0", 0)],
)
def test_a_threshold_of_zero_is_honoured(folder, suite, own, mark):
    project = folder.suite(f"{suite}\ncases: [{{input: a, assert: [{{python: 'a:b', {own}}}]}}]")
    assert project.suites[0].cases[0].checks[0].assertion.pass_mark == mark


def test_anchors_and_merges(folder):
    first, second = folder.cases(
        "a.yml", "- &one {id: a, input: &text b, timeout: 5}\n- {id: c, <<: *one, expected: *text}"
    )
    assert (first.id, first.expected) == ("a", MISSING)
    assert (second.id, second.input, second.expected, second.timeout) == ("c", "b", "b", 5)


def test_two_suites_can_share_cases_through_an_alias(folder):
    project = folder.load("""
        agent: {command: [cat]}
        suites: [{name: a, cases: &all [{input: x}]}, {name: b, cases: *all}]
    """)
    assert [suite.cases[0].case.input for suite in project.suites] == ["x", "x"]


def test_inserting_a_row_renames_no_other(folder):
    before = [case.id for case in folder.cases("a.csv", "input\na\nb")]
    after = [case.id for case in folder.cases("a.yml", "[input: new, input: a, input: b]")]
    assert after[1:] == before
    assert before[0] == "case-2757634b7f"


def test_rows_with_one_input_are_told_apart_by_the_rest(folder):
    rows = ["expected: 1", "expected: 2", "assert: [contains: b]", "assert: [contains: c]"]
    rows = [f"- {{input: a, {row}}}\n" for row in rows]
    ids = [case.id for case in folder.cases("a.yml", "".join(rows))]
    assert len(set(ids)) == 4
    assert [case.id for case in folder.cases("a.yml", "".join(rows[::-1]))] == ids[::-1]


def test_paths_globs_and_cases_mix_in_order(folder):
    names = ["e/b.csv", "e/a.csv", "e/deep/c.csv", "e/.hidden.csv", "last.CSV"]
    project = folder.load(
        "agent: {command: [cat]}\nsuites: [{name: s, cases: [input: x, e/**/*.csv, last.CSV]}]",
        {f"[app]/{name}": f"input\n{name}" for name in names},
        "[app]/fairgate.yml",
    )
    found = ["e/a.csv", "e/b.csv", "e/deep/c.csv", "last.CSV"]
    assert [case.input for case in cases_of(project)] == ["x", *found]
    assert project.files == [f"[app]/{name}" for name in ["fairgate.yml", *found]]
    assert project.globs == ["[[]app]/e/**/*.csv", "[[]app]/fairgate.accepted.yml"]


def test_a_glob_skips_the_manifest_and_links_that_lead_back_up(folder):
    folder.write({"e/a.yml": "- input: a"})
    (folder.root / "e/up").symlink_to("..")
    (folder.root / "e/here").symlink_to(".")
    assert folder.suite("cases: '**/*.yml'").files == ["fairgate.yml", "e/a.yml"]


def test_a_scorer_counts_among_the_files(folder):
    keys = "assert: [python: 'score:it']\ncases: [input: a]"
    assert "score.py" in folder.suite(keys, {"score.py": "def it(case, run): return 1"}).files


def test_cases_that_nothing_checks_are_pointed_out(folder):
    rows = "- {input: a, assert: [non_empty]}\n- {input: b}"
    [warning] = folder.dataset("a.yml", rows).warnings
    assert warning.startswith("a.yml:2: suite `s` has no assertion for 1 of its 2 cases")


def test_the_collector_is_back_on_after_a_refusal(folder, refusal):
    refusal(folder.load, "")
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("written", "ignore"),
    [("", []), ("replay: {ignore: [a+]}", ["a+"]), ("replay: false", None), ("replay: off", None)],
)
def test_replay_is_on_unless_it_is_switched_off(folder, written, ignore):
    suites = "suites: [{name: s, agent: {python: 'a:b'}, cases: [input: a]}]"
    replay = folder.load(f"{suites}\n{written}").replay
    assert (replay and replay.ignore) == ignore


def test_requirements_are_dropped_for_part_of_a_suite(folder):
    keys = "require: {max_token_increase: 0.2, max_cost_increase: 2}\n"
    keys += "cases: [{id: a, input: a}, input: b]"
    project = folder.suite(keys)
    [whole], [part] = project.suites, named(project, Selection(cases=["s/a"])).suites
    assert (whole.rules.max_token_increase, whole.rules.max_cost_increase) == (0.2, 2)
    assert part.rules == Rules()
