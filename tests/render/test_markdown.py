import pytest
from hypothesis import given, settings
from support.untrusted import TRICKS, Rendered, hostile_text

from fairgate.render import problem_comment
from fairgate.render.escaping import cell, code, fence, prose


@settings(max_examples=400)
@given(hostile_text)
def test_no_text_comes_alive_in_a_span_a_sentence_or_a_fence(text):
    page = Rendered(
        f"**{code(text)}** said: {prose(text)}\n\n- {prose(text)}\n\n{fence(text)}\nend"
    )
    page.assert_inert()
    assert page.tags <= {"p", "strong", "code", "ul", "li", "pre"}
    assert page.prose.endswith("end\n")


@given(hostile_text)
def test_no_text_breaks_a_table(text):
    page = Rendered(f"| a | b |\n|--|--|\n| {cell(code(text))} | last |\n")
    page.assert_inert()
    assert [row[1] for row in page.rows] == ["b", "last"]


@pytest.mark.parametrize("escape", [code, prose, fence])
def test_tricks_are_shown_as_they_were_written(escape):
    for text in (each.strip() for each in TRICKS if each.isprintable() and len(each) < 80):
        page = Rendered(escape(f"a {text} b"))
        page.assert_inert()
        assert page.text.split() == f"a {text} b".split()


def test_an_ordinary_sentence_stays_prose():
    sentence = '`issue_refund` wasn\'t called (score 0.40, 12% under); it says "sorry".'
    assert prose(sentence) == sentence
    assert prose("ask @team about #12 today") == "ask `@team` about `#12` today"
    assert prose("it succeeded at 4e7d0c2") == "it succeeded at `4e7d0c2`"


@given(hostile_text)
def test_a_problem_is_quoted_and_bounded(text):
    markdown = problem_comment(text * 200)
    Rendered(markdown).assert_inert()
    assert len(markdown.encode()) < 60_000
