"""Cases that look checked or excused, and are not."""

import pytest

import fairgate as fg
from fairgate.model.errors import UsageError

CHECKED = "assert: [non_empty]\n"


@pytest.mark.parametrize("checks", ["[]", "[max_latency: 5s, tools_succeeded]"])
@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ("expected: b", "add `assert: [equals]`"),
        ("expected: null", "add `assert: [equals]`"),
        ("expected_output: b", "`expected: expected_output` under `fields`"),
        ("Answer: b", "`expected: Answer` under `fields`"),
        ("expcted: b", "`expected: expcted` under `fields`"),
        ("__expected2: 'contains:b'", "nothing reads `__expected2`"),
        ("evaluators: [EqualsExpected]", "nothing reads `evaluators`"),
        ("assert: [{type: equals, value: b}]", "`assert: [{contains: text}]`"),
    ],
)
def test_a_case_that_says_what_is_right_needs_a_check_of_it(folder, refusal, checks, row, advice):
    rows = f"- {{input: a, assert: [non_empty]}}\n- {{id: b, input: b, {row}}}"
    message = refusal(folder.dataset, "a.yml", rows, f"assert: {checks}")
    assert message.startswith("a.yml:2: case `b` would pass with any answer")
    assert advice in message


def test_so_does_a_dataset_with_another_tools_assertions_for_all(folder, refusal):
    message = refusal(folder.dataset, "a.yml", "cases: [input: a]\nevaluators: [IsInstance: str]")
    assert "nothing reads `evaluators`" in message


def test_so_does_a_case_in_python():
    with pytest.raises(UsageError, match=r"assertions=\[Equals\(\)\]"):
        fg.Suite(name="s", agent=str, cases=[fg.Case("a", "b", "c")])


@pytest.mark.parametrize(
    "keys",
    [
        "assert: [max_tool_calls]",
        "assert: [{max_tool_calls: null, from: expected}]",
        "assert: [tools_called: lookup]",
        "assert: [python: 'score:it']",
        "fields: {expected: null}",
    ],
)
def test_a_case_that_something_judges_or_that_expects_nothing_loads(folder, keys):
    assert folder.dataset("a.yml", "- {input: a, expected: 2}", keys).suites[0].cases


def test_one_suite_may_time_the_cases_that_another_checks(folder):
    manifest = """
        agent: {python: 'a:b'}
        suites:
          - {name: fast, cases: a.yml, assert: [max_latency: 1s]}
          - {name: right, cases: a.yml, assert: [equals]}
    """
    assert len(folder.load(manifest, {"a.yml": "- {input: a, expected: b}"}).suites) == 2


@pytest.mark.parametrize("fields", ["", "fields: {input: input}"])
@pytest.mark.parametrize(
    "pair", ["skip: true", "skip: flaky since May", "xfail: 1", "required: false", "Enabled: no"]
)
def test_a_key_that_would_excuse_a_case_is_refused(folder, refusal, pair, fields):
    key = pair.partition(":")[0]
    message = refusal(folder.dataset, "a.yml", f"- input: a\n  {pair}", CHECKED + fields)
    assert message.startswith(f"a.yml:2: a case has no key `{key}`")
    advised = message.split("set `")[1].split("`")[0]
    [case] = folder.cases("a.yml", f"- input: a\n  {pair}", advised)
    assert list(case.metadata) == [key]


def test_only_the_rows_that_it_would_excuse_are_refused(folder, refusal):
    rows = "input,skip,required\na,,TRUE\nb,FALSE,name and date\n"
    assert len(folder.cases("a.csv", rows)) == 2
    assert refusal(folder.cases, "a.csv", rows + "c,x,").startswith("a.csv:4: a case has no key")


def test_a_copy_of_a_suite_runs_with_its_new_settings():
    suite = fg.Suite(
        name="s", agent=str.upper, cases=[fg.Case("a", "a", "A")], assertions=[fg.Equals()]
    )
    other = suite.model_copy(update={"agent": lambda text: text, "timeout": "2m"})
    assert other.prepared.cases[0].timeout == 120
    assert [fg.run(each).counts.failed for each in (suite, other, suite.model_copy())] == [0, 1, 0]
    with pytest.raises(ValueError, match="agnet"):
        suite.model_copy(update={"agnet": str})
    with pytest.raises(AttributeError):
        suite.cases.append(fg.Case("b", "b"))


def test_a_copy_of_an_assertion_has_its_own_fingerprint():
    first = fg.Contains("a", ignore_case=True)
    before = first.fingerprint
    after = first.model_copy(update={"value": "b"}).fingerprint
    assert before != after == fg.Contains("b", ignore_case=True).fingerprint


def test_assertions_beside_a_datasets_cases_are_refused(folder, refusal):
    message = refusal(folder.dataset, "a.yml", "cases: [input: a]\nassert: [contains: b]", CHECKED)
    assert message.startswith("a.yml:2: `assert` would check nothing here")
