"""What is sent to GitHub, and how that fails. Unlike the client, this is quick to import."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairgate import render
from fairgate.model.report import Conclusion, Report

TEXT_BYTES = 59_900
"""A comment takes 60,000, and its marker the rest."""


@dataclass(frozen=True, slots=True)
class Check:
    conclusion: Conclusion
    title: str
    summary: str
    """Also the comment's text."""
    annotations: Sequence[render.Annotation] = ()


class Undelivered(Exception):
    """GitHub did not do what was asked. The message says why, and continues a sentence."""


class Forbidden(Undelivered):
    """The token lacks a permission."""


def check_of(report: Report, links: render.Links) -> Check:
    text = render.comment(report, links, limit=TEXT_BYTES)
    return Check(report.conclusion, render.title(report), text, render.annotations(report))


def check_of_claim(report: Report, links: render.Links) -> Check:
    """Never better than neutral. Its annotations would be the fork's words beside any line."""
    conclusion = report.conclusion if report.exit_code else "neutral"
    text = render.comment(report, links, limit=TEXT_BYTES, claimed_by_fork=True)
    return Check(conclusion, f"The fork claims: {render.title(report)}", text)
