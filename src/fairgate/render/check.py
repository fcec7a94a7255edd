"""A check run's title and annotations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from fairgate.model.errors import Source
from fairgate.model.report import Report
from fairgate.render.evidence import command, is_real
from fairgate.render.findings import Found
from fairgate.render.notices import gaps, requirements
from fairgate.render.text import TEXT, excerpt, one_line, plain
from fairgate.render.words import Words

MOST_ANNOTATIONS = 50
"""As many as GitHub takes in one request."""

Level = Literal["notice", "warning", "failure"]


@dataclass(frozen=True, slots=True)
class Annotation:
    path: str
    line: int
    level: Level
    title: str
    message: str


def title(report: Report) -> str:
    return _title(Words(report, TEXT))


def _title(words: Words) -> str:
    neutral = words.gating and words.report.conclusion == "neutral"
    return plain(one_line(words.headline.text + " (does not block)" * neutral, 200))


def annotations(report: Report) -> list[Annotation]:
    """Blocking cases first, regressions before the rest. Only a gating run has any."""
    words = Words(report, TEXT)
    if not words.gating or report.verdict == "skipped":
        return []
    overall = list(islice(_about_the_run(words), MOST_ANNOTATIONS // 5))
    blocking = words.findings.blocking + words.findings.inherited
    cases = [_about_case(words, found) for found in blocking[: MOST_ANNOTATIONS - len(overall)]]
    return cases + overall


def _about_case(words: Words, found: Found) -> Annotation:
    lines = [f"{TEXT.name(found.label)} {words.standing(found)}", *words.reasons(found)]
    if again := command(words.report, found):
        lines.append(again)
    source = found.case.source or found.suite.source
    return _annotation(words.report, source, "failure", found.label, lines)


def _about_the_run(words: Words) -> Iterator[Annotation]:
    report = words.report
    if report.verdict == "ungraded":
        blocks = report.conclusion == "action_required"
        lines = [_title(words), *(gap.text for gap in gaps(words, 1))]
        lines += requirements(words, "ungraded")[:3]
        yield _annotation(report, None, "failure" if blocks else "warning", "Not graded", lines)
    for suite in report.suites:
        for each in suite.requirements:
            if each.outcome == "fail":
                heading = f"{suite.name}: {each.name}"
                yield _annotation(report, suite.source, "failure", heading, [each.feedback])


def _annotation(
    report: Report, source: Source | None, level: Level, heading: str, lines: list[str]
) -> Annotation:
    places = [source, Source(report.manifest or ""), Source("fairgate.yml")]
    place = next(place for place in places if place and is_real(place))
    message = plain(excerpt("\n".join(lines), 20, 3500)) or "failed"
    # GitHub takes 255 for a title, and whether it counts bytes is not documented.
    return Annotation(place.path, place.line, level, plain(one_line(heading, 60)), message)
