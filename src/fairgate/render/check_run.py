"""A check run's title and annotations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.render.escaping import TEXT, excerpt, one_line, plain
from fairgate.render.grouping import CaseView
from fairgate.render.notices import undecided_requirements, ungraded_notices
from fairgate.render.shell import run_command
from fairgate.render.summary import Summary

MOST_ANNOTATIONS = 50
"""What one request takes. More would need updates, which append again when they are retried."""

Level = Literal["notice", "warning", "failure"]


@dataclass(frozen=True, slots=True)
class Annotation:
    path: str
    line: int
    level: Level
    title: str
    message: str


def title(report: Report) -> str:
    return _title(Summary(report, TEXT))


def _title(summary: Summary) -> str:
    neutral = summary.gating and summary.report.conclusion == "neutral"
    return plain(one_line(summary.headline.text + " (does not block)" * neutral, 200))


def annotations(report: Report) -> list[Annotation]:
    """Blocking cases first, regressions before the rest. Only a gating run has any."""
    summary = Summary(report, TEXT)
    if not summary.gating or report.verdict == "skipped":
        return []
    overall = list(islice(_about_the_run(summary), MOST_ANNOTATIONS // 5))
    blocking = summary.lists.blocking + summary.lists.also_on_base
    cases = [_about_case(summary, view) for view in blocking[: MOST_ANNOTATIONS - len(overall)]]
    return cases + overall


def _about_case(summary: Summary, view: CaseView) -> Annotation:
    lines = [f"{TEXT.name(view.label)} {summary.status(view)}", *summary.reasons(view)]
    if again := run_command(summary.report, view.label):
        lines.append(again)
    source = view.case.source or view.suite.source
    return _annotation(summary.report, source, "failure", view.label, lines)


def _about_the_run(summary: Summary) -> Iterator[Annotation]:
    report = summary.report
    if report.verdict == "ungraded":
        level: Level = "failure" if report.conclusion == "action_required" else "warning"
        lines = [_title(summary), *(notice.text for notice in ungraded_notices(summary, 1))]
        lines += undecided_requirements(summary)[:3]
        yield _annotation(report, None, level, "Not graded", lines)
    for suite in report.suites:
        for each in suite.requirements:
            if each.blocks:
                heading = f"{suite.name}: {each.name}"
                yield _annotation(report, suite.source, "failure", heading, [each.feedback])


def _annotation(
    report: Report, source: Source | None, level: Level, heading: str, lines: list[str]
) -> Annotation:
    places = [source, Source(report.manifest or ""), Source("fairgate.yml")]
    place = next(place for place in places if place and is_in_repository(place))
    message = plain(excerpt("\n".join(lines), 20, 3500)) or "failed"
    # GitHub takes 255 for a title, and whether it counts bytes is not documented.
    return Annotation(place.path, place.line, level, plain(one_line(heading, 60)), message)


def is_in_repository(source: Source) -> bool:
    path = source.path
    inside = not {"", ".", ".."} & set(path.split("/"))
    return inside and 0 < source.line < 2**31 and plain(one_line(path, 300)) == path
