"""The verdict in one line."""

from dataclasses import dataclass
from typing import Literal

from fairgate.model.report import Report
from fairgate.render.figures import count, counted, out_of, percent
from fairgate.render.findings import Findings, Found, has_dropped
from fairgate.render.text import Voice

Tone = Literal["good", "bad", "doubt", "quiet"]

_REQUIREMENTS = {
    "no_drop": "The pass rate of {} dropped",
    "min_pass_rate": "The pass rate of {} is under its required minimum",
    "max_score_drop": "The score of {} dropped more than is allowed",
}


@dataclass(frozen=True, slots=True)
class Headline:
    icon: str
    tone: Tone
    text: str


def headline(report: Report, findings: Findings, voice: Voice, base: str) -> Headline:
    if report.verdict == "skipped":
        return Headline("⏭️", "quiet", "Skipped: nothing that affects the agent changed")
    if shard := report.shard:
        part = out_of(shard.index, shard.of)
        return Headline("🧩", "quiet", f"Shard {part}: no verdict until the shards are merged")
    if report.job == "record":
        return _recorded(report)
    if report.verdict == "fail":
        return Headline("❌", "bad", _failed(report, findings, voice, base))
    if report.conclusion == "action_required":
        graded = out_of(report.counts.graded, report.counts.total)
        return Headline("⛔", "bad", f"Blocked: too few cases were graded ({graded})")
    if report.verdict == "ungraded":
        return Headline("⚠️", "doubt", f"No verdict: {_undecided(report, findings)}")
    return _passed(report, findings)


def _recorded(report: Report) -> Headline:
    counts = report.counts
    if not counts.graded:
        return Headline("⚠️", "doubt", "No baseline from this commit: nothing could be graded")
    text = f"Baseline run: {_passing(report)}"
    failing = (Found(suite, case) for suite, case in report.cases() if case.outcome == "fail")
    if varied := sum(found.passes > 0 for found in failing):
        text += f" and {counted(varied, 'varies', 'vary')}"
    if any(map(has_dropped, report.suites)):
        return Headline("📉", "bad", f"{text}, and the pass rate dropped at this commit")
    if regressed := sum(case.change == "regressed" for _, case in report.cases()):
        return Headline("📉", "bad", f"{text}, {count(regressed)} regressed at this commit")
    return Headline("📌", "quiet", text)


def _failed(report: Report, findings: Findings, voice: Voice, base: str) -> str:
    fresh, inherited = len(findings.blocking), len(findings.inherited)
    if fresh or inherited:
        text = f"{counted(fresh + inherited, 'case fails', 'cases fail')} a required assertion"
        if fresh and inherited:
            return f"{text}: {count(fresh)} new here, {count(inherited)} also on {base}"
        return f"{text}, as on {base}" if inherited else text
    for suite in report.suites:
        for requirement in suite.requirements:
            if requirement.outcome == "fail":
                text = _REQUIREMENTS[requirement.name].format(voice.name(suite.name))
                rate = suite.pass_rate_change
                if requirement.name == "no_drop" and rate and rate.head < rate.base:
                    text += f" from {percent(rate.base)} to {percent(rate.head)}"
                return text
    return "A required assertion failed"


def _undecided(report: Report, findings: Findings) -> str:
    counts = report.counts
    if not counts.graded:
        return "nothing could be graded"
    parts = []
    if counts.ungraded:
        parts.append(f"{out_of(counts.ungraded, counts.total)} cases could not be graded")
    if findings.unsettled:
        parts.append(f"{counted(len(findings.unsettled), 'failing case')} could not be judged")
    return ", and ".join(parts) or "a suite-wide requirement could not be judged"


def _passed(report: Report, findings: Findings) -> Headline:
    passing = _passing(report)
    if any(suite.caveats for suite in report.suites):
        return Headline(
            "🟡", "doubt", f"Nothing blocks, but a regression could be missed: {passing}"
        )
    text = passing if report.counts.passed == report.counts.total else f"no regression: {passing}"
    text = text[0].upper() + text[1:]
    if varied := sum(found.case.outcome == "fail" for found in findings.varied):
        text += f" and {counted(varied, 'varies', 'vary')}"
    if report.evals_from == "head" and any(each.needs_review for each in report.eval_changes):
        return Headline("🟡", "doubt", f"{text}, but the evals changed")
    return Headline("✅", "good", text)


def _passing(report: Report) -> str:
    counts = report.counts
    if counts.passed == counts.total:
        return (
            "the one case passes" if counts.total == 1 else f"all {count(counts.total)} cases pass"
        )
    graded = " graded" if counts.ungraded else ""
    return f"{out_of(counts.passed, counts.graded)}{graded} cases pass"
