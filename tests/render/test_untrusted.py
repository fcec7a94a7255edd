"""Text from agents, judges, datasets and forks stays text, in every medium."""

import os
import re
from xml.etree import ElementTree

import pytest
from support.results import gate
from support.scenarios import LINKS, RUN, SCENARIOS, check, recorded, run, suite_of
from support.untrusted import Forger, Rendered

from fairgate import render
from fairgate.model.report import Report

SEEDS = int(os.environ.get("FAIRGATE_TEST_SEEDS", "120"))

PAGE_TAGS = {"header", "section", "div", "h1", "h3", "p", "code", "ul", "li", "a", "table", "tr"}
PAGE_TAGS |= {
    "th",
    "td",
    "figure",
    "figcaption",
    "svg",
    "line",
    "text",
    "circle",
    "title",
    "polyline",
}


def reports():
    real = list(SCENARIOS.values())
    for seed in range(SEEDS):
        forger = Forger(seed)
        yield forger, forger.make(Report)
        yield forger, forger.tamper(real[seed % len(real)](), Report)


def test_no_report_brings_a_comment_alive_or_over_its_limit():
    for forger, report in reports():
        limit = forger.dice.choice([60_000, 60_000, 60_000, 5000, 1000, 100])
        from_fork = forger.dice.random() < 0.3
        markdown = render.comment(report, LINKS, limit=limit, claimed_by_fork=from_fork)
        assert len(markdown.encode()) <= limit
        page = Rendered(markdown)
        page.assert_inert(LINKS.run_url if from_fork else "https://github.test/acme/shop/")
        assert len(page.rows) == len(re.findall(r"^\| ", _outside_fences(markdown), re.MULTILINE))
        assert all(re.fullmatch(r"–|[\d,−?]+ of [\d,−?]+", row[1]) for row in page.rows[1:])
        assert "\n### " not in _outside_fences(markdown)


def _outside_fences(markdown):
    return re.sub(r"^(`{3,})\w+\n.*?\n\1$", "", markdown, flags=re.MULTILINE | re.DOTALL)


def test_no_report_steers_a_log_or_breaks_the_other_formats():
    for _, report in reports():
        notes = render.annotations(report)
        texts = [render.terminal_summary(report), render.title(report)]
        texts += [render.case_in_full(suite, case) for suite, case in report.cases()]
        texts += [text for note in notes for text in (note.title, note.message, note.path)]
        for text in texts:
            assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]|^\s*::|##\[", text, re.MULTILINE)
        assert all(0 < len(note.title.encode()) <= 255 and note.message for note in notes)
        assert len(render.title(report).encode()) <= 1000
        ElementTree.fromstring(render.junit(report).encode())
        page = render.html(report)
        assert page.lower().count("</script") == 2
        overview = page[page.index("<header") : page.index('<div id="browser"')]
        assert set(re.findall(r"</?([^\s>]*)", overview)) <= PAGE_TAGS
        assert all(link.startswith("#case=") for link in re.findall('href="(.*?)"', overview))


@pytest.mark.parametrize(
    "text",
    ["a | b", "</details>", "<!--", "```", "@team", "#12", "::error::x", "##[error]x"],
)
def test_an_output_is_shown_as_it_was_written(text):
    failing = run(check("contains", f"it says {text} instead"), output=f"one\n{text}\ntwo")
    report = gate(suite_of(text, 2, {text: failing}), **RUN)
    page = Rendered(render.comment(report, LINKS))
    page.assert_inert()
    assert f"one\n{text}\ntwo" in page.text
    assert f"it says {text} instead" in page.text
    assert [row[:2] for row in page.rows] == [["Suite", "Passed"], [text, "1 of 2"]]


@pytest.mark.parametrize("limit", [60_000, 10_000, 2000])
@pytest.mark.parametrize("reasons", [1, 2000])
def test_two_thousand_long_failures_fit_and_say_what_is_left_out(limit, reasons):
    def failing(number):
        trial = run(
            check("contains", "返金😀" * 200), output=f"{number} 申し訳ございません。" * 300
        )
        trial.assertions[2].name = f"確認{number % reasons}"
        return trial

    cases = {f"注文{number}": failing(number) for number in range(2000)}
    base = recorded(suite_of("返金", 2000, dict.fromkeys(cases, run())))
    markdown = render.comment(gate(suite_of("返金", 2000, cases), base=base, **RUN), limit=limit)
    assert len(markdown.encode()) <= limit
    assert markdown.startswith("### ❌ 2,000 cases fail a required assertion\n")
    assert re.search(r"and 1,9\d\d more|too long to show", markdown)
    assert ("返金/注文0" in markdown) == (limit > 2000)
    Rendered(markdown).assert_inert()
