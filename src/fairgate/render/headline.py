"""The verdict in one line."""

from dataclasses import dataclass
from typing import Literal

from fairgate.model.report import Report
from fairgate.render.causes import what_broke
from fairgate.render.escaping import Markup
from fairgate.render.grouping import CaseLists, CaseView, has_dropped
from fairgate.render.numbers import count, counted, out_of, percent

Tone = Literal["good", "bad", "doubt", "quiet"]

_REQUIREMENTS = {
    "no_drop": "The pass rate of {} dropped",
    "min_pass_rate": "The pass rate of {} is under its required minimum",
    "max_score_drop": "The score of {} dropped more than is allowed",
    "max_token_increase": "The tokens of {} rose more than is allowed",
    "max_cost_increase": "The cost of {} rose more than is allowed",
}


@dataclass(frozen=True, slots=True)
class Headline:
    icon: str
    tone: Tone
    text: str


def headline(report: Report, lists: CaseLists, markup: Markup, base: str) -> Headline:
    if report.verdict == "skipped":
        return Headline("⏭️", "quiet", "Skipped: nothing that affects the agent changed")
    if shard := report.shard:
        part = out_of(shard.index, shard.of)
        return Headline("🧩", "quiet", f"Shard {part}: no verdict until the shards are merged")
    if report.job == "record":
        return _recorded(report)
    if report.verdict == "fail":
        return Headline("❌", "bad", _failed(report, lists, markup, base))
    if report.conclusion == "action_required":
        graded = out_of(report.counts.graded, report.counts.total)
        return Headline("⛔", "bad", f"Blocked: too few cases were graded ({graded})")
    lower = next((suite for suite in report.suites if suite.lower_unconfirmed), None)
    if lower and not (report.counts.ungraded or lists.unsettled or report.interrupted):
        text = f"The pass rate of {markup.name(lower.name)} is lower, but not confirmed"
        if rate := lower.pass_rate_change:
            text += f": {percent(rate.base)} → {percent(rate.head)}"
        return Headline("🟡", "doubt", text)
    if report.verdict == "ungraded":
        return Headline("⚠️", "doubt", f"No verdict: {_undecided(report, lists, base)}")
    return _passed(report, lists)


def _recorded(report: Report) -> Headline:
    counts = report.counts
    if not counts.graded:
        return Headline("⚠️", "doubt", "No baseline from this commit: nothing could be graded")
    text = f"Baseline run: {_passing(report)}"
    failing = (CaseView(suite, case) for suite, case in report.cases() if case.outcome == "fail")
    if varied := sum(view.passes > 0 for view in failing):
        text += f" and {counted(varied, 'varies', 'vary')}"
    baseline = report.baseline
    is_drift = baseline and baseline.commit == report.commit and not report.changes_digest
    when = "with no change to the code" if is_drift else "at this commit"
    if any(map(has_dropped, report.suites)):
        return Headline("📉", "bad", f"{text}, and the pass rate dropped {when}")
    if regressed := sum(case.change == "regressed" for _, case in report.cases()):
        return Headline("📉", "bad", f"{text}, {count(regressed)} regressed {when}")
    return Headline("📌", "quiet", text)


def _failed(report: Report, lists: CaseLists, markup: Markup, base: str) -> str:
    fresh, also_on_base = len(lists.blocking), len(lists.also_on_base)
    faults = {view.blamed_fault and what_broke(view.blamed_fault) for view in lists.blocking}
    if len(faults) == 1 and (fault := faults.pop()):
        return f"{counted(fresh, 'case fails', 'cases fail')}: {fault} here, but works on {base}"
    if fresh or also_on_base:
        text = f"{counted(fresh + also_on_base, 'case fails', 'cases fail')} a required assertion"
        if fresh and also_on_base:
            return f"{text}: {count(fresh)} new here, {count(also_on_base)} also on {base}"
        if blamed := sum(view.blamed for view in lists.blocking):
            which = count(blamed) if blamed < fresh else "it" if fresh == 1 else "them"
            return f"{text}: this pull request broke {which}"
        if fresh and all(view.fails_on_base_now for view in lists.blocking):
            return f"{text}, though {base} now fails {'it' if fresh == 1 else 'them'} too"
        return f"{text}, as on {base}" if also_on_base else text
    for suite in report.suites:
        for requirement in suite.requirements:
            if requirement.blocks:
                text = _REQUIREMENTS[requirement.name].format(markup.name(suite.name))
                rate = suite.pass_rate_change
                if requirement.name == "no_drop" and rate and rate.head < rate.base:
                    text += f" from {percent(rate.base)} to {percent(rate.head)}"
                if suite.side_by_side and suite.side_by_side.result == "blamed":
                    text += ": this pull request did that"
                return text
    return "A required assertion failed"


def _undecided(report: Report, lists: CaseLists, base: str) -> str:
    counts = report.counts
    if {view.case.cause for view in lists.ungraded} == {"environment"} and not lists.unsettled:
        cases = counted(counts.ungraded, "case now fails", "cases now fail")
        return f"{cases} on {base} too, so this pull request is not the cause"
    if not counts.graded:
        return "nothing could be graded"
    parts = []
    if counts.ungraded:
        parts.append(f"{out_of(counts.ungraded, counts.total)} cases could not be graded")
    if lists.unsettled:
        parts.append(f"{counted(len(lists.unsettled), 'failing case')} could not be judged")
    causes = {each.cause for suite in report.suites for each in suite.requirements}
    if "environment" in causes:
        parts.append(f"the pass rate fell on {base} too")
    return ", and ".join(parts) or "a suite-wide requirement could not be judged"


def _passed(report: Report, lists: CaseLists) -> Headline:
    passing = _passing(report)
    if any(suite.caveats for suite in report.suites):
        return Headline(
            "🟡", "doubt", f"Nothing blocks, but a regression could be missed: {passing}"
        )
    requirements = (each for suite in report.suites for each in suite.requirements)
    accepted = len(lists.accepted) + sum(bool(each.accepted) for each in requirements)
    text = passing if report.counts.passed == report.counts.total else f"no regression: {passing}"
    if accepted:
        text = f"{counted(accepted, 'failure is', 'failures are')} accepted: {passing}"
    text = text[0].upper() + text[1:]
    if varied := sum(view.case.outcome == "fail" for view in lists.varied):
        text += f" and {counted(varied, 'varies', 'vary')}"
    changes = {each.kind for each in report.eval_changes if each.needs_review}
    if not changes or report.evals_from == "base":
        return Headline("✅", "good", text)
    said = accepted and changes == {"accepted"}
    return Headline("🟡", "doubt", text if said else f"{text}, but the evals changed")


def _passing(report: Report) -> str:
    counts = report.counts
    if counts.passed == counts.total:
        return (
            "the one case passes" if counts.total == 1 else f"all {count(counts.total)} cases pass"
        )
    graded = " graded" if counts.ungraded else ""
    return f"{out_of(counts.passed, counts.graded)}{graded} cases pass"
