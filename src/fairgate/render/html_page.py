"""One self-contained page. Cases travel as JSON, and the browser builds only those in view."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

from fairgate.model.codec import encode
from fairgate.model.report import Report
from fairgate.render import overview
from fairgate.render.causes import UNSETTLED
from fairgate.render.escaping import TEXT
from fairgate.render.grouping import CaseView
from fairgate.render.notices import eval_changes, notices, ungraded_notices
from fairgate.render.numbers import percent
from fairgate.render.snippets import command, snippets
from fairgate.render.summary import Summary

_MOST = 200
_DIFF_LINES = 80
_FOLDER = Path(__file__).with_name("page")
_BODY = """<main>
<search>
<input id="search" type="search" aria-label="Search" placeholder="Search the cases">
<select id="filter" aria-label="Show"></select>
<select id="suite" aria-label="Suite"><option value="">All suites</option></select>
<output id="count" class="quiet"></output>
</search>
<noscript>The list of cases needs JavaScript.</noscript>
<div id="cases"></div>
<p id="none" class="quiet" hidden>No case matches.</p>
<button id="more" hidden>Show more</button>
</main>
<footer class="quiet">Keys: <kbd>/</kbd> search · <kbd>j</kbd> next · <kbd>k</kbd> previous</footer>
"""


def html(report: Report) -> str:
    summary = Summary(report, TEXT)
    style, script = ((_FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js"))
    notes = [_note(summary, CaseView(suite, case)) for suite, case in report.cases()]
    data = f'{{"report":{encode(report, compact=True).decode()},"notes":{json.dumps(notes)}}}'
    data = data.replace("<", "\\u003c")
    # Were some text to escape, it could still run nothing and load nothing.
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(summary.headline.text)} · fairgate</title>
<style>{style}</style>
<header>{"".join(_header(summary))}</header>
{_BODY}
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
"""


def _header(summary: Summary) -> Iterator[str]:
    headline = summary.headline
    yield f'<h1 class="{headline.tone}">{headline.icon} {escape(headline.text)}</h1>'
    yield _each("p", [summary.subtitle()])
    for notice in (*notices(summary, _MOST), *ungraded_notices(summary, 5)):
        text, items = _each("p", [notice.text]), _each("li", notice.items)
        yield f'<div class="notice {notice.level}">{text}<ul>{items}</ul></div>'
    yield '<div class="overview"><div><table>'
    for index, row in enumerate(overview.table(summary, len(summary.report.suites))):
        yield f"<tr>{_each('td' if index else 'th', row)}</tr>"
    lines = overview.rates(summary, _MOST) + eval_changes(summary, _MOST, review=False)
    yield f"</table>{_each('p', lines + summary.notes(_MOST))}</div>{_chart(summary)}</div>"


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _note(summary: Summary, view: CaseView) -> dict[str, Any]:
    """What the page says about a case, beyond its data."""
    case = view.case
    note: dict[str, Any] = {"status": summary.status(view)}
    if case.outcome == "ungraded":
        note["advice"] = "Not graded: {}. {}".format(*view.explanation)
    elif case.unsettled:
        note["advice"] = "Not judged: {}. {}".format(*UNSETTLED[case.unsettled])
    if case.outcome != "pass":
        note["command"] = command(summary.report, view)
    if case.outcome == "fail" or case.change == "fixed":
        shown = snippets(view, _DIFF_LINES)
        note["diffs"] = [(each.caption, each.text) for each in shown if each.sides]
    return note


def _chart(summary: Summary) -> str:
    trend = summary.report.trend
    if len(trend) < 2:
        return ""
    line = dots = ""
    for index, point in enumerate(trend):
        x, y = 300 * index / (len(trend) - 1), 100 * (1 - point.pass_rate)
        label = f"{point.commit[:7]}, {point.recorded_at:%Y-%m-%d}: {percent(point.pass_rate)}"
        line += f"{x:.1f},{y:.1f} "
        dots += f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3">{_each("title", [label])}</circle>'
    grid = "".join(
        f'<line x2="300" y1="{y}" y2="{y}"/><text x="-36" y="{y + 4}">{100 - y}%</text>'
        for y in (0, 50, 100)
    )
    first, last = percent(trend[0].pass_rate), percent(trend[-1].pass_rate)
    caption = _each("figcaption", [f"Pass rate on {summary.branch}: {first} → {last}"])
    drawing = f'{grid}<polyline points="{line}"/>{dots}'
    return f'<figure>{caption}<svg viewBox="-38 -8 348 116">{drawing}</svg></figure>'


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
