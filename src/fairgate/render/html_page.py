"""One self-contained page. Cases travel as JSON, and the browser builds only those in view."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from html import escape
from math import ceil, floor
from pathlib import Path
from urllib.parse import quote

from pydantic_core import to_json

from fairgate.model.record import TrendPoint
from fairgate.model.report import Report
from fairgate.render import costs, overview, page_data
from fairgate.render.escaping import TEXT, Markup, one_line, visible
from fairgate.render.eval_changes import list_changes, minor_changes
from fairgate.render.grouping import CaseView, by_reason
from fairgate.render.notices import notices, ungraded_notices
from fairgate.render.numbers import percent, some, trend_in_words
from fairgate.render.summary import Summary

_FOLDER = Path(__file__).with_name("page")
_SCRIPTS = "elements values diff runs compare case search list address main"
_MOST = 200
_NAMES = 5
_CHART_WIDTH, _CHART_HEIGHT = 380, 100
_CHART_STEP = 0.02

_HTML = Markup(
    name=lambda name: f"<code>{escape(TEXT.name(name))}</code>",
    prose=lambda text: re.sub("`([^`]+)`", r"<code>\1</code>", escape(one_line(text))),
    verbatim=lambda text: f"<code>{escape(one_line(text))}</code>",
)


def pieces(report: Report) -> Iterator[str]:
    as_text, as_html = Summary(report, TEXT), Summary(report, _HTML)
    style = _read("page.css")
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in _SCRIPTS.split())])
    # Were some text to escape, it could still run nothing and load nothing.
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    headline = as_html.headline
    yield f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(as_text.headline.text)} · fairgate</title>
<style>{style}</style>
<header id="top">
<h1 class="{headline.tone}">{headline.text}</h1>
<p class="quiet">{as_html.subtitle()}</p>
</header>
<section id="overview">{"".join(_overview(as_html))}</section>
{_read("body.html")}<script id="data" type="application/x-ndjson">"""
    for suite, case in report.cases():
        view = CaseView(suite, case)
        for data in (page_data.row(as_text, view), page_data.details(as_text, view)):
            yield to_json(data).decode().replace("<", "\\u003c") + "\n"
    yield f"</script>\n<script>{script}</script>\n"


def _overview(summary: Summary) -> Iterator[str]:
    report = summary.report
    for notice in (*notices(summary, _MOST), *ungraded_notices(summary, _NAMES)):
        body = f"<p>{notice.text}</p><ul>{_each('li', notice.items)}</ul>"
        yield f'<div class="notice" data-level="{notice.level}">{body}</div>'
    if table := overview.table(summary, len(report.suites)):
        rows = (_each("td" if index else "th", row) for index, row in enumerate(table))
        yield f'<div class="scrolls"><table>{_each("tr", rows)}</table></div>'
    yield _each(
        "p", [*overview.rates(summary, _MOST), *costs.lines(summary), *summary.notes(_MOST)]
    )
    if groups := by_reason([*summary.lists.blocking, *summary.lists.also_on_base]):
        lines = (f"{summary.group(cases)}: {_links(cases)}" for cases in groups)
        items = _each("li", some(lines, len(groups), 2 * _NAMES))
        yield f'<div id="blocking"><h3>What blocks</h3><ul>{items}</ul></div>'
    if changes := list_changes(summary, minor_changes(summary), _MOST):
        yield f"<h3>Changes to the evals</h3><ul>{_each('li', changes)}</ul>"
    trend = [point for point in report.trend if 0 <= point.pass_rate <= 1]
    if len(trend) > 1:
        caption = (
            f"Pass rate on {summary.branch}: {trend_in_words([point.pass_rate for point in trend])}"
        )
        yield f"<h3>Trend</h3><figure><figcaption>{caption}</figcaption>{_chart(trend)}</figure>"


def _links(cases: Sequence[CaseView]) -> str:
    links = (
        f'<a href="#case={quote(view.label)}">{escape(TEXT.name(view.case.id))}</a>'
        for view in cases
    )
    return ", ".join(some(links, len(cases), _NAMES))


def _chart(trend: Sequence[TrendPoint]) -> str:
    """The axis spans only the rates that occur, since a fall of a few points matters."""
    steps = [round(point.pass_rate / _CHART_STEP, 6) for point in trend]
    highest = max(ceil(max(steps)), 2)
    top, bottom = highest * _CHART_STEP, min(floor(min(steps)), highest - 2) * _CHART_STEP

    def height(rate: float) -> float:
        return round(_CHART_HEIGHT * (top - rate) / (top - bottom), 1)

    parts, corners = [], []
    for rate in (top, (top + bottom) / 2, bottom):
        y = height(rate)
        parts.append(f'<line x2="{_CHART_WIDTH}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="-8" y="{y + 4}" text-anchor="end">{percent(rate)}</text>')
    for x, anchor, point in ((0, "start", trend[0]), (_CHART_WIDTH, "end", trend[-1])):
        day = f"{point.recorded_at:%Y-%m-%d}"
        parts.append(f'<text x="{x}" y="{_CHART_HEIGHT + 18}" text-anchor="{anchor}">{day}</text>')
    for index, point in enumerate(trend):
        at = round(_CHART_WIDTH * index / (len(trend) - 1), 1), height(point.pass_rate)
        label = f"{point.commit[:7]}, {point.recorded_at:%Y-%m-%d}: {percent(point.pass_rate)}"
        title = f"<title>{escape(visible(label))}</title>"
        parts.append(f'<circle cx="{at[0]}" cy="{at[1]}" r="3">{title}</circle>')
        corners.append(f"{at[0]},{at[1]}")
    return (
        f'<svg viewBox="-44 -12 {_CHART_WIDTH + 52} {_CHART_HEIGHT + 36}" role="img" '
        'aria-label="The pass rate at each recorded commit">'
        f'{"".join(parts)}<polyline points="{" ".join(corners)}"/></svg>'
    )


def _each(tag: str, contents: Iterable[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)


def _read(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
