"""A concluded report in, text out. Nothing here does I/O, but to read the page's own files."""

from collections.abc import Iterator

from fairgate.model.report import Report
from fairgate.render.check_run import Annotation, annotations, title
from fairgate.render.comparisons import history, matchups
from fairgate.render.escaping import plain
from fairgate.render.full_case import case_in_full
from fairgate.render.pull_request import Links, comment, has_news, problem_comment
from fairgate.render.terminal import progress_line, terminal_summary

__all__ = [
    "Annotation",
    "Links",
    "annotations",
    "case_in_full",
    "comment",
    "has_news",
    "history",
    "html",
    "html_pieces",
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


def html(report: Report) -> str:
    return "".join(html_pieces(report))


def html_pieces(report: Report) -> Iterator[str]:
    """The page, a case at a time, so that it can be written without being held whole."""
    from fairgate.render import html_page  # Few runs need the message readers.

    return html_page.pieces(report)
