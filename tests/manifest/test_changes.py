"""Changes to the evals."""

import json
from types import SimpleNamespace

import pytest

from fairgate import Require
from fairgate.evals.changes import eval_changes
from fairgate.manifest import load
from fairgate.model.evals import EvalChange


def check(kind="contains", value="x", **options):
    return {kind: value, **options}


def case(id, *checks, **keys):
    return {"id": id, "input": f"about {id}", "assert": [*checks, "non_empty"], **keys}


def suite(*cases, name="s", agent=None, **keys):
    agent = {"python": "app:answer", **(agent or {})}
    return {"name": name, "cases": cases or [case("a")], "agent": agent, **keys}


def project(suites=None, files=None, **keys):
    """`"<3.10>"` stands for a number that is typed so."""
    suites = suites if isinstance(suites, list) else [suites or suite()]
    manifest = {"suites": suites, "judge": {"openai": {"model": "large"}}, **keys}
    files = {
        "fairgate.yml": json.dumps(manifest).replace('"<', "").replace('>"', ""),
        **(files or {}),
    }

    def read(path, limit):
        if path not in files:
            raise FileNotFoundError(path)
        return files[path].encode()

    return load("fairgate.yml", SimpleNamespace(read=read, glob=lambda pattern: []))


def between(base, head):
    return eval_changes(project(base), project(head))


def brief(changes):
    return [(each.kind, each.subject, each.before, each.after) for each in changes]


def test_order_spelling_and_numbering_are_no_change():
    one, two = check(value="x"), check(value="y")
    base = [
        suite(case("a", one, two, expected={"n": 250, "m": 1}), case("b")),
        suite(case("c"), name="t"),
    ]
    head = [base[1], suite(case("b"), case("a", two, one, expected={"m": 1, "n": 250.0}))]
    assert between(base, head) == []
    assert eval_changes(project(paths=["a", "b"]), project(paths=["b", "a"])) == []


def test_removals_come_first_and_additions_need_no_review():
    base = [suite(case("a"), case("b"), case("c")), suite(case("d"), name="gone")]
    head = [suite(case("e"), name="fresh"), suite(case("a"), case("f"))]
    changes = between(base, head)
    assert changes == [
        EvalChange("suite_removed", "gone"),
        EvalChange("case_removed", "s", ["b", "c"]),
        EvalChange("added", "fresh"),
        EvalChange("added", "s", ["f"]),
    ]
    assert [each.needs_review for each in changes] == [True, True, False, False]


def test_replacing_every_case_does_not_remove_the_suite():
    assert between(suite(case("a")), suite(case("b"))) == [
        EvalChange("case_removed", "s", ["a"]),
        EvalChange("added", "s", ["b"]),
    ]


def test_a_rename_hides_nothing():
    base = suite(case("a", input="x"), case("b", expected=1), case("c"))
    head = suite(
        case("z", input="x"), case("b", expected=2), case("d"), name="t", policy="regression"
    )
    assert between(base, head) == [
        EvalChange("case_removed", "t", ["c"]),
        EvalChange("expected_changed", "t", ["b"], None, "1", "2"),
        EvalChange("policy_changed", "t", (), "policy", "strict", "regression"),
        EvalChange("added", "t", ["d"]),
        EvalChange("renamed", "t", (), None, "s", "t"),
        EvalChange("renamed", "t", ["z"], None, "a", "z"),
    ]


def test_a_suite_that_is_split_or_joined_is_renamed_once():
    whole = [suite(case("a"), case("b"), case("c"))]
    parts = [suite(case("a"), name="small"), suite(case("b"), case("c"), name="large")]
    assert brief(between(whole, parts)) == [("renamed", None, "s", "large")]
    assert brief(between(parts, whole)) == [("renamed", None, "large", "s")]


def test_moving_a_case_under_a_softer_policy_is_listed():
    base = suite(case("a"), case("b"))
    head = [suite(case("a")), suite(case("b"), case("c"), name="soft", policy="regression")]
    assert between(base, head) == [
        EvalChange("policy_changed", "soft", ["b"], "policy", "strict", "regression"),
        EvalChange("added", "soft", ["c"]),
    ]


def test_a_suite_that_is_dissolved_lists_the_cases_that_were_lost():
    base = [suite(case("a")), suite(case("b"), case("c"), name="t")]
    assert between(base, suite(case("a"), case("b"))) == [EvalChange("case_removed", "t", ["c"])]


def test_one_change_stands_for_all_the_cases_that_it_touches():
    base = suite(*(case(id, check(), expected=1) for id in "abc"))
    every = suite(*(case(id, expected=2) for id in "abc"))
    assert between(base, every) == [
        EvalChange("assertion_removed", "s", (), "contains"),
        EvalChange("expected_changed", "s", ["a", "b", "c"], None, "1", "2"),
    ]
    some = suite(case("a", expected=1), base["cases"][1], case("c", expected=1))
    assert between(base, some) == [EvalChange("assertion_removed", "s", ["a", "c"], "contains")]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"expected": "1"}, {"expected": 1}, ("expected_changed", None, '"1"', "1")),
        ({"expected": None}, {"expected": "null"}, ("expected_changed", None, "null", '"null"')),
        ({"expected": None}, {}, ("expected_changed", None, "null", None)),
        ({"input": "hard"}, {"input": "easy"}, ("case_edited", "input", "hard", "easy")),
        ({}, {"options": {"a": 1}}, ("case_edited", "options", "{}", '{"a": 1}')),
        ({}, {"timeout": 60.0}, ("loosened", "timeout", "30", "60")),
        ({}, {"timeout": 0.5}, ("tightened", "timeout", "30", "0.5")),
    ],
)
def test_edits_to_a_case(before, after, expected):
    changes = between(suite(case("a", **before)), suite(case("a", **after)))
    assert (brief(changes), changes[0].cases) == ([expected], ["a"])


def test_a_changed_session_is_listed():
    changes = between(suite(case("a", session="talk")), suite(case("a")))
    assert brief(changes) == [("case_edited", "session", "talk", None)]


@pytest.mark.parametrize(("kind", "listed"), [("python", 1), ("verify", 1), ("contains", 0)])
def test_metadata_matters_where_a_scorer_can_read_it(kind, listed):
    base, head = (
        suite(case("a", check(kind, "a:b" if kind == "python" else ["x"]), metadata={"n": n}))
        for n in (1, 2)
    )
    assert (
        brief(between(base, head)) == [("case_edited", "metadata", '{"n": 1}', '{"n": 2}')] * listed
    )


def test_an_edited_conversation_is_listed():
    changes = between(suite(case("a")), suite(case("a", conversation={"turns": ["and?"]})))
    assert brief(changes) == [("case_edited", "conversation", None, None)]


@pytest.mark.parametrize(
    ("kind", "before", "after", "expected"),
    [
        ("contains", {}, {"required": False}, ("made_advisory", None, None)),
        ("contains", {"required": False}, {}, ("tightened", "advisory", "required")),
        ("contains", {"policy": "strict"}, {}, ("policy_changed", "strict", "regression")),
        ("contains", {}, {"policy": "strict"}, ("tightened", "regression", "strict")),
        ("contains", {"value": "refund"}, {"value": "r"}, ("assertion_edited", "refund", "r")),
        ("contains", {}, {"ignore_case": True}, ("assertion_edited", None, "ignore_case: true")),
        ("equals", {"value": 1}, {"value": 2}, ("assertion_edited", "1", "2")),
        ("max_cost", {"value": 1}, {"value": 2.5}, ("loosened", "1", "2.5")),
        ("max_cost", {"value": 1}, {"value": 0}, ("tightened", "1", "0")),
        ("max_cost", {"value": 1}, {"value": None}, ("assertion_edited", "1.0", None)),
        ("judge", {"threshold": 0.7}, {"threshold": 0.5}, ("loosened", "0.7", "0.5")),
        ("judge", {"threshold": 0.7}, {"threshold": 0.9}, ("tightened", "0.7", "0.9")),
        ("python", {"value": "a:b"}, {"value": "a:c"}, ("scorer_changed", "a:b", "a:c")),
    ],
)
def test_edits_to_an_assertion(kind, before, after, expected):
    changes = between(
        *(suite(case("a", check(kind, **each), expected=1)) for each in (before, after))
    )
    assert brief(changes) == [(expected[0], kind, *expected[1:])]


def test_a_changed_judge_is_listed():
    judged = suite(case("a", check("judge")))
    [change] = eval_changes(project(judged), project(judged, judge={"openai": {"model": "small"}}))
    assert (change.kind, "large" in change.before, "small" in change.after) == (
        "judge_changed",
        True,
        True,
    )


def test_an_edited_scorer_is_listed():
    scored = suite(case("a", check("python", "a:b")))
    base, head = (project(scored, {"a.py": f"def b(case, run): return {n}"}) for n in (0, 1))
    assert [each[:2] for each in brief(eval_changes(base, head))] == [("scorer_changed", "python")]


def test_the_assertion_that_went_is_the_one_named():
    base = case("a", check(value="x"), check(value="y"))
    head = case("a", check(value="y", ignore_case=True), check("regex"))
    assert brief(between(suite(base), suite(head))) == [
        ("assertion_removed", "contains", None, None),
        ("assertion_edited", "contains", None, "ignore_case: true"),
        ("added", "regex", None, None),
    ]


def test_of_two_equal_assertions_removing_the_required_one_is_listed():
    advisory = check(name="advice", required=False)
    changes = between(suite(case("a", check(), advisory)), suite(case("a", advisory)))
    assert brief(changes) == [("assertion_removed", "contains", None, None)]


@pytest.mark.parametrize(
    ("name", "tight", "loose"),
    [
        ("trials", 3, 1),
        ("baseline_trials", 8, 2),
        ("max_runs", None, 10),
        ("min_graded", 0.9, 0),
        ("min_pass_rate", 0.9, 0.5),
        ("min_pass_rate", 0.9, None),
        ("max_score_drop", 0.1, 0.2),
        ("max_score_drop", 0, None),
        ("max_token_increase", 0.2, 1.5),
        ("max_cost_increase", 0, None),
        ("details", "none", "full"),
    ],
)
def test_which_way_a_suite_is_loosened(name, tight, loose):
    def written(value):
        return {"require": {name: value}} if name in Require.model_fields else {name: value}

    a, b = (suite(policy="regression", **written(each)) for each in (tight, loose))
    assert [each[:2] for each in brief(between(a, b))] == [("loosened", name)]
    assert [each[:2] for each in brief(between(b, a))] == [("tightened", name)]


def test_settings_that_strict_does_not_use_are_no_change():
    assert between(suite(), suite(baseline_trials=1, max_runs=1)) == []


@pytest.mark.parametrize(
    ("name", "tight", "loose"),
    [
        ("false_alarm", 0.01, 1e-9),
        ("max_time", 60, None),
        ("max_spend", 5, 50),
        ("max_spend", 5, None),
        ("replay", False, True),
        ("paths", None, ["a"]),
        ("paths", ["a", "b"], ["a"]),
    ],
)
def test_which_way_a_run_is_loosened(name, tight, loose):
    a, b = (project(**{name: each}) for each in (tight, loose))
    assert [each[:2] for each in brief(eval_changes(a, b))] == [("loosened", name)]
    assert [each[:2] for each in brief(eval_changes(b, a))] == [("tightened", name)]


def test_ignoring_more_of_a_request_is_a_loosening():
    one, two, other = (project(replay={"ignore": list(each)}) for each in ("a", "ab", "c"))
    assert brief(eval_changes(one, two)) == [("loosened", "replay.ignore", '["a"]', '["a", "b"]')]
    assert [each.kind for each in eval_changes(one, other)] == ["loosened"]
    assert [each.kind for each in eval_changes(two, one)] == ["tightened"]


def test_a_changed_price_is_listed():
    dear, cheap = (project(prices={"m*": {"input": 1, "output": each}}) for each in (9, 2))
    assert eval_changes(dear, dear) == []
    for base in (dear, project()):
        [change] = eval_changes(base, cheap)
        assert (change.subject, change.needs_review) == ("prices.m*", True)


def test_a_changed_control_is_listed():
    changes = between(suite(), suite(agent={"control": "trusted"}))
    assert brief(changes) == [("policy_changed", "control", "auto", "trusted")]


def accepting(**keys):
    entry = {"suite": "s", "reason": "why", "until": "2027-01-18", **keys}
    return project(files={"fairgate.accepted.yml": json.dumps([entry])})


def test_an_accepted_change_heads_the_list():
    head = accepting(case="a", assertion="contains")
    first, second = eval_changes(project(suite(case("a"), case("b"))), head)
    assert first == EvalChange("accepted", "s", ["a"], "contains", None, "until 2027-01-18: why")
    assert (first.needs_review, second.kind) == (True, "case_removed")
    assert [each.kind for each in eval_changes(head, project())] == ["tightened"]


@pytest.mark.parametrize(
    ("edit", "listed"),
    [
        ({"until": "2027-02-01"}, ["70% until 2027-02-01: why"]),
        ({"pass_rate": 0.625}, ["62.5% until 2027-01-18: why"]),
        ({"pass_rate": 0.8, "until": "2027-01-10", "reason": "reworded"}, []),
    ],
)
def test_an_entry_is_new_if_it_accepts_more_or_for_longer(edit, listed):
    changes = eval_changes(accepting(pass_rate=0.7), accepting(**{"pass_rate": 0.7} | edit))
    assert [each.after for each in changes] == listed


def test_an_edited_history_is_listed():
    history = [{"role": "user", "content": "hi"}]
    changes = between(suite(case("a")), suite(case("a", history=history)))
    assert brief(changes) == [("case_edited", "history", "[]", json.dumps(history))]


def test_hiding_the_agents_errors_is_listed():
    changes = between(suite(agent={"errors": "fail"}), suite(agent={"errors": "ungraded"}))
    assert changes == [EvalChange("policy_changed", "s", (), "errors", "fail", "ungraded")]


@pytest.mark.parametrize("details", [("none", "none"), ("none", "full"), ("full", "none")])
def test_details_none_on_either_side_gives_no_case_text(details):
    def private(text, details):
        checks = check(value=text), check("verify", value=[text]), check("regex", actual=text)
        own = case("a", *checks, input=text, expected=text, options={"key": text})
        return suite(own, details=details)

    changes = between(private("secret_one", details[0]), private("secret_two", details[1]))
    assert len(changes) >= 5
    assert "secret" not in repr(changes)


def test_values_are_left_whole_so_that_they_can_be_redacted():
    [change] = between(suite(case("a", expected="x" * 9000)), suite(case("a", expected="y")))
    assert change.before == "x" * 9000


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        (lambda n: case("a", check("equals", n)), "assertion_edited"),
        (lambda n: case("a", "equals", expected=n), "expected_changed"),
        (
            lambda n: case("a", {"equals": None, "from": "metadata.n"}, metadata={"n": n}),
            "assertion_edited",
        ),
        (lambda n: case("a", input=n), "case_edited"),
    ],
)
def test_a_number_that_is_typed_another_way_is_listed(written, kind):
    [change] = between(suite(written("<3.10>")), suite(written("<3.1>")))
    assert (change.kind, change.before, change.after) == (kind, "3.10", "3.1")


USES = "\ndef score(case, run):\n    result = {}\n    return result\n"
RULES = (
    "LIMIT = {limit}\nPROMPT = '{prompt}'\ndef strict(): return LIMIT\ndef answer(): return PROMPT"
)
SCORERS = {
    "re-export": {"checks.py": "from rules import strict as score, answer"},
    "name": {"checks.py": "from rules import strict, PROMPT" + USES.format("strict()")},
    "module": {"checks.py": "import rules as r" + USES.format("r.strict()")},
    "star": {"checks.py": "from rules import *" + USES.format("strict()")},
    "in the function": {
        "checks.py": USES.format("1\n    from rules import LIMIT\n    print(LIMIT)")
    },
    "in a try": {
        "checks.py": "try:\n from rules import LIMIT\nexcept ImportError:\n LIMIT = 0"
        + USES.format("LIMIT")
    },
    "altered": {
        "checks.py": "import rules\nALL = []\nALL.append(rules.LIMIT)" + USES.format("ALL")
    },
    "package": {
        "src/checks/__init__.py": "from .inner.last import score",
        "src/checks/inner/last.py": "from .. import shared" + USES.format("shared.LIMIT"),
        "src/checks/shared.py": "from rules import LIMIT",
    },
    "circle": {
        "checks.py": "from other import *\nimport other.more"
        + USES.format("len(other.more.LIMIT)"),
        "other/__init__.py": "from checks import *",
        "other/more.py": "from rules import LIMIT",
    },
    "main": {
        "checks.py": "import rules"
        + USES.format("rules.LIMIT")
        + "if __name__ == '__main__':\n    result = len = rules.answer()"
    },
}


@pytest.mark.parametrize("files", SCORERS.values(), ids=SCORERS)
def test_a_scorer_changes_with_what_it_imports_and_not_with_the_agent(files):
    def version(limit=1, prompt="a"):
        scored = suite(case("a", check("python", "checks:score")))
        return project(scored, files | {"rules.py": RULES.format(limit=limit, prompt=prompt)})

    assert [each.kind for each in eval_changes(version(), version(limit=0))] == ["scorer_changed"]
    assert eval_changes(version(), version(prompt="b")) == []
    assert "rules.py" in version().files


def test_importing_a_scorer_from_elsewhere_is_listed():
    scored = suite(case("a", check("python", "checks:score")))
    base, head = (
        project(scored, {"checks.py": f"from {name} import score"}) for name in ("strict", "lax")
    )
    assert [each.kind for each in eval_changes(base, head)] == ["scorer_changed"]


@pytest.mark.parametrize(
    "argv", [["python", "ci/check.py"], ["uv", "run", "ci/check.py"], ["python", "-m", "ci.check"]]
)
def test_a_verify_script_changes_with_what_it_imports(argv):
    files = {"ci/check.py": "import rules\nif __name__ == '__main__': assert rules.LIMIT"}
    base, head = (
        project(suite(case("a", check("verify", argv))), files | {"rules.py": f"LIMIT = {n}"})
        for n in (1, 0)
    )
    assert [each.kind for each in eval_changes(base, head)] == ["scorer_changed"]


def test_quoting_a_number_is_listed():
    changes = between(*(suite(case("a", check(value=each))) for each in (7, "7")))
    assert brief(changes) == [("assertion_edited", "contains", "7", '"7"')]


def test_so_does_the_function_that_embeds_for_similar():
    similar = suite(case("a", check("similar", model="vectors:embed")))
    base, head = (
        project(similar, {"vectors.py": "from rules import embed", "rules.py": f"embed = {name}"})
        for name in ("one", "other")
    )
    assert [each.kind for each in eval_changes(base, head)] == ["scorer_changed"]


@pytest.mark.parametrize("rest", ["\ndef broken(:", " + 1" * 2000], ids=["syntax", "depth"])
def test_a_module_that_cannot_be_followed_counts_whole(rest):
    scored = suite(case("a", check("python", "checks:score")))
    base, head = (
        project(scored, {"checks.py": "from rules import score", "rules.py": f"score = {n}{rest}"})
        for n in (1, 0)
    )
    assert [each.kind for each in eval_changes(base, head)] == ["scorer_changed"]
