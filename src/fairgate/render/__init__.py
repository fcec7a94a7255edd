"""A concluded report in, text out. Nothing here does I/O, beyond reading its own templates."""

from fairgate.model.report import Report
from fairgate.render.check import Annotation, annotations, title
from fairgate.render.page import html
from fairgate.render.pull_request import Links, comment, has_news, problem_comment
from fairgate.render.terminal import case_in_full, matchups, progress_line, terminal_summary
from fairgate.render.text import plain
from fairgate.render.timeline import history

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
