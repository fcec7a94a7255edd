import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from support.untrusted import hostile_text

from fairgate.model.report import Paired
from fairgate.render import numbers, plain
from fairgate.render.escaping import one_line


@given(hostile_text)
def test_plain_text_holds_no_control_and_no_workflow_command(text):
    shown = plain(text)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown)
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    assert "##[" not in shown
    assert plain(shown) == shown
    shown.encode()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("std::vector 👩‍💻 日本語\n\tindented", "std::vector 👩‍💻 日本語\n\tindented"),
        ("ok\n  ::error::x", "ok\n  : :error::x"),
        ("ok\r::error::x", r"ok\r::error::x"),
        ("a ##[error]x", "a ## [error]x"),
        ("\x1b[2Jgone", r"\x1b[2Jgone"),
        ("\u202etxt.exe", r"\u202etxt.exe"),
        ("a\r\nb", "a\nb"),
    ],
)
def test_plain_changes_only_what_would_act(text, shown):
    assert plain(text) == shown


@pytest.mark.parametrize(
    ("spell", "number", "text"),
    [
        (numbers.percent, 0.9999, "99%"),
        (numbers.percent, 0.0001, "1%"),
        (numbers.percent, 1, "100%"),
        (numbers.percent, float("nan"), "?"),
        (numbers.points, -0.15, "−15"),
        (numbers.points, -0.001, "0"),
        (numbers.points, 59099, "+5,909,900"),
        (numbers.count, 12000, "12,000"),
        (numbers.count, 10**400, "?"),
        (numbers.milliseconds, 999.7, "1.0 s"),
        (numbers.milliseconds, 41_200, "41 s"),
        (numbers.milliseconds, 600_000, "10 min"),
        (numbers.tokens, 61_200, "61k"),
        (numbers.tokens, 999_900, "1.0M"),
        (numbers.cost, 0.00123, "0.0012"),
        (numbers.cost, 0.0000123, "under 0.0001"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_figures(spell, number, text):
    assert spell(number) == text


def test_points_agree_with_the_percentages_beside_them():
    for before, after in ((0.745, 0.525), (0.999, 1), (0.125, 0.135)):
        first, last = (int(numbers.percent(share)[:-1]) for share in (before, after))
        assert int(numbers.points_between(before, after).replace("−", "-")) == last - first


def test_blank_lines_do_not_push_a_text_out_of_sight():
    assert one_line("\n" * 500 + "word", 20) == "word"


def test_a_relative_change_needs_a_base_and_a_difference():
    assert numbers.relative(Paired(100, 88)) == " (−12%)"
    assert numbers.relative(Paired(0, 88)) == ""
    assert numbers.relative(Paired(1000, 1001)) == ""
    assert numbers.relative(Paired(2, 4), least=50) == ""


def test_a_sparkline_does_not_magnify_a_wobble():
    assert numbers.sparkline([1, 0.99, 1]) == "███"
    assert numbers.sparkline([1, 0.5, 0]) == "█▅▁"


def test_an_age_is_given_from_one_day():
    then = datetime(2026, 1, 1, tzinfo=UTC)
    assert numbers.age(then, datetime(2026, 1, 1, 23, tzinfo=UTC)) is None
    assert numbers.age(then, datetime(2026, 1, 13, tzinfo=UTC)) == "12 days old"
