"""A concluded report in, text out. Nothing here does I/O, beyond reading its own CSS and scripts."""

from fairgate.model.report import Report
from fairgate.render.escaping import plain
from fairgate.render.html_page import html
from fairgate.render.pull_request import (
    Annotation,
    Links,
    annotations,
    comment,
    has_news,
    problem_comment,
    title,
)
from fairgate.render.terminal import (
    case_in_full,
    history,
    matchups,
    progress_line,
    terminal_summary,
)

__all__ = [
    "Annotation",
    "Links",
    "annotations",
    "case_in_full",
    "comment",
    "has_news",
    "history",
    "html",
    "junit",
    "matchups",
    "plain",
    "problem_comment",
    "progress_line",
    "terminal_summary",
    "title",
]


def junit(report: Report) -> str:
    from fairgate.render import junit_xml  # Few runs need an XML library.

    return junit_xml.junit(report)
