"""One self-contained page. Cases travel as JSON, and the browser builds only those in view."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from fairgate.model.codec import encode
from fairgate.model.record import TrendPoint
from fairgate.model.report import Report
from fairgate.render import figures, overview
from fairgate.render.causes import UNSETTLED
from fairgate.render.evidence import command, exhibits
from fairgate.render.findings import Found
from fairgate.render.notices import eval_changes, gaps, notices
from fairgate.render.template import FOLDER, fill
from fairgate.render.text import TEXT
from fairgate.render.words import Words

_MOST = 200
_DIFF_LINES = 80


def html(report: Report) -> str:
    words = Words(report, TEXT)
    style, script = ((FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js"))
    notes = [_note(words, Found(suite, case)) for suite, case in report.cases()]
    data = f'{{"report":{encode(report, compact=True).decode()},"notes":{json.dumps(notes)}}}'
    return fill(
        "page.html.j2",
        words=words,
        notices=[*notices(words, _MOST), *gaps(words, 5)],
        table=overview.table(words, len(report.suites)),
        lines=[
            *overview.rates(words, _MOST),
            *eval_changes(words, _MOST, review=False),
            *words.asides(_MOST),
        ],
        chart=_chart(report.trend),
        style=style,
        script=script,
        # Were some text to escape, it could still run nothing and load nothing.
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        data=data.replace("<", "\\u003c"),
    )


def _note(words: Words, found: Found) -> dict[str, Any]:
    """What the page says about a case, beyond its data."""
    case = found.case
    note: dict[str, Any] = {"standing": words.standing(found)}
    if case.outcome == "ungraded":
        note["advice"] = "Not graded: {}. {}".format(*found.explanation)
    elif case.unsettled:
        note["advice"] = "Not judged: {}. {}".format(*UNSETTLED[case.unsettled])
    if case.outcome != "pass":
        note["command"] = command(words.report, found)
    if case.outcome == "fail" or case.change == "fixed":
        shown = exhibits(found, _DIFF_LINES)
        note["diffs"] = [(each.caption, each.text) for each in shown if each.sides]
    return note


def _chart(trend: Sequence[TrendPoint]) -> list[dict[str, Any]]:
    """Points in a box of 100 by 100."""
    if len(trend) < 2:
        return []
    return [
        {
            "x": round(100 * index / (len(trend) - 1), 2),
            "y": round(100 * (1 - point.pass_rate), 2),
            "day": f"{point.recorded_at:%Y-%m-%d}",
            "commit": point.commit[:7],
            "rate": figures.percent(point.pass_rate),
        }
        for index, point in enumerate(trend)
    ]


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
