import pytest
from support.grading import grade, outcome, trial_of

import fairgate
from fairgate import Case, Contains, Equals, NonEmpty, NotContains, Regex, Suite, run

BACKTRACKS = r"^(a|aa)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("expected", "output", "result"),
    [
        ("Paris", "Paris", "pass"),
        ("Paris", "Paris.", "fail"),
        ("", "", "pass"),
        (4, "4", "pass"),
        ("4", 4, "pass"),
        (250, 250.0, "pass"),
        (250, "250.0", "fail"),
        (True, 1, "fail"),
        (0, False, "fail"),
        (None, None, "pass"),
        (None, "", "fail"),
        ("text", None, "fail"),
        ([], [], "pass"),
        ([1, 2], [2, 1], "fail"),
        ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, "pass"),
        ({"a": 1, "b": 2}, '{"b":2,"a":1}', "pass"),
        ({"a": 1}, {"a": 1, "b": 2}, "fail"),
        ({"a": 1}, {"a": True}, "fail"),
    ],
)
def test_equals(expected, output, result):
    assert outcome(Equals(expected), output) == result


def test_equals_names_a_near_miss():
    assert grade(Equals("Paris"), "Paris\n").feedback.endswith("extra whitespace around it")
    assert grade(Equals("Paris"), "paris").feedback.endswith("differs only in case")
    assert grade(Equals("Paris"), "Lyon").detail == {"expected": "Paris"}


@pytest.mark.parametrize("kind", [Equals, Contains, Regex])
def test_case_counts_unless_it_is_ignored(kind):
    assert outcome(kind("École"), "éCOLE") == "fail"
    assert outcome(kind("École", ignore_case=True), "éCOLE") == "pass"


def test_contains_needs_every_text_and_names_the_missing():
    result = grade(Contains(["refund", "sorry", "A17", "today"]), "A refund for A17, today")
    assert (result.outcome, result.score) == ("fail", 0.75)
    assert result.feedback == "the output does not contain `sorry`"


def test_not_contains_names_what_it_found():
    assert grade(NotContains(["pin", "card"]), "your card").feedback == "the output contains `card`"
    assert outcome(NotContains("card"), "your CARD") == "pass"
    assert outcome(NotContains("card", ignore_case=True), "your CARD") == "fail"


def test_a_long_list_is_shortened():
    assert grade(Contains(list("abcdefgh")), "-").feedback.endswith("`e` and 3 more")


def test_structured_output_is_searched_as_json():
    output = {"note": 'say "héllo"\nnow'}
    assert outcome(Contains('"note"'), output) == "pass"
    assert outcome(NotContains('say "héllo"\n'), output) == "fail"
    assert outcome(Contains("null"), None) == "fail"


def test_regex_searches_anywhere():
    assert outcome(Regex(r"A\d+"), "order A17 is late") == "pass"
    assert grade(Regex(r"^A\d+"), "order A17").feedback == r"the output does not match `^A\d+`"


def test_a_broken_pattern_is_refused_at_once():
    with pytest.raises(ValueError, match="not a valid regular expression"):
        Regex("(")


def test_a_slow_pattern_ends_at_the_deadline_and_costs_no_other_result():
    pattern, text = BACKTRACKS
    cases = [Case("slow", text, timeout=1), Case("quick", "aaaa", timeout=60)]
    checks = [Regex(pattern), NonEmpty()]
    report = run(Suite(name="s", agent=lambda x: x, cases=cases, assertions=checks, concurrency=2))
    slow, quick = (case.trials[0] for case in report.suites[0].cases)
    assert [each.cause or each.outcome for each in slow.assertions] == ["pass", "timeout", "pass"]
    assert quick.outcome == "pass"


def test_a_pattern_that_takes_a_while_is_still_graded():
    assert outcome(Regex(BACKTRACKS[0]), "a" * 24 + "!") == "fail"


@pytest.mark.parametrize("output", [None, "", " \n\t", [], {}])
def test_empty_outputs(output):
    assert grade(NonEmpty(), output).feedback == "the output is empty"


@pytest.mark.parametrize("output", [0, False, "0", [None]])
def test_zero_and_false_are_answers(output):
    assert outcome(NonEmpty(), output) == "pass"


def test_a_bare_kind_takes_the_expected_value():
    assert outcome(Contains(), "in Paris", expected="Paris") == "pass"
    assert outcome(Contains("Lyon"), "in Paris", expected="Paris") == "fail"
    with pytest.raises(ValueError, match="no `expected`"):
        trial_of(str, Contains())


@pytest.mark.parametrize(
    ("value", "output", "found"),
    [
        ("I can't help", "I can’t help", True),
        ("3 days", "3\u00a0days", True),
        ("3 days", "3\u202fdays", True),
        ('say "no"', "say “no”", True),
        ("e-mail", "e\u2011mail", True),
        ("well...", "well…", True),
        ("café", "cafe\u0301", True),
        ("password", "pass\u200bword", True),
        ("I can’t", "I can't", False),
        ("—", "a - b, é", False),
        ("\u200b", "a\u200bb", True),
        ("\u200b", "é", False),
        ("a]^\\.", "é a]^\\x", False),
        ("file", "the \ufb01le", True),
        ("\ufb01le", "the file, é", False),
        (7, "17", False),
        (7, "7.5 or 0.7", False),
        (7, "It is 7.", True),
        (7, "7.00 euros", True),
        (40, "-40", False),
        (40, "−40 or -$40", False),
        (-40, "at −40°", True),
        (40, "30-40", True),
        (1250, "$1,250", True),
        (250, "$1,250", False),
        (200, "[100,200]", True),
        (2, "1,2,3", True),
        (0.5, "about .50", True),
        (1.2, "v1.2.3", False),
        (2**64 + 1, str(2**64), False),
        (7, {"days": 7}, True),
        ("7", "17", True),
        ([7, "days"], "7 days", True),
        (True, "that is true", True),
    ],
)
def test_text_and_numbers_are_found_as_a_reader_finds_them(value, output, found):
    assert outcome(fairgate.Contains(value), {"output": output}) == ("pass" if found else "fail")
    assert outcome(fairgate.NotContains(value), {"output": output}) == ("fail" if found else "pass")


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("I can’t", "character 6 is U+2019 RIGHT SINGLE QUOTATION MARK, where U+0027 APOSTROPHE"),
        ("I can't\u200b", "character 8 is U+200B ZERO WIDTH SPACE, where nothing is expected"),
    ],
)
def test_equals_names_a_character_that_only_looks_the_same(output, said):
    result = grade(fairgate.Equals("I can't"), output)
    assert (result.outcome, said in result.feedback) == ("fail", True)


@pytest.mark.parametrize("kind", [Contains, NotContains, Regex])
def test_an_empty_text_is_refused_since_it_would_check_nothing(kind):
    with pytest.raises(ValueError, match="found in any output"):
        kind("")
    with pytest.raises(ValueError, match="found in any output"):
        trial_of(str, kind(), expected="")
