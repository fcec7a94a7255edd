"""The headline, and the sentences about cases, that all formats share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairgate.model.report import Report
from fairgate.render import numbers
from fairgate.render.causes import UNGRADED
from fairgate.render.escaping import Markup
from fairgate.render.grouping import CaseLists, CaseView, has_dropped
from fairgate.render.numbers import count, counted, out_of, percent, some
from fairgate.render.snippets import short_feedback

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


class Summary:
    """Methods that give a list take `most`, the number of items after which they cut it."""

    def __init__(self, report: Report, markup: Markup) -> None:
        self.report = report
        self.markup = markup
        self.lists = CaseLists.of(report)
        self.gating = report.job == "run" and not report.shard
        self.branch = markup.name(report.base_branch) if report.base_branch else "the base"
        # A merge is on the branch itself, so what it is compared with needs another name.
        self.base = "the last baseline" if report.job == "record" else self.branch
        self.headline = headline(report, self.lists, markup, self.base)
        self.private = {suite.name for suite in report.suites if suite.rules.details == "none"}

    def subtitle(self) -> str:
        """What was run, and what it was compared with."""
        report = self.report
        here = self._commit(report.head_commit or report.commit)
        if here and report.changes_digest:
            here += " with uncommitted changes"
        parts = [f"{here} {self._against()}" if report.baseline else here, self._no_baseline()]
        if report.verdict != "skipped":
            graded = out_of(report.counts.graded, report.counts.total)
            graded += " selected" if report.selection else ""
            parts = [f"Graded {graded}", *parts, numbers.milliseconds(report.duration_s * 1000)]
        if report.key != "default":
            parts.append(f"key {self.markup.name(report.key)}")
        return " · ".join(part.strip() for part in parts if part)

    def _commit(self, sha: str | None) -> str:
        return self.markup.name(sha[:7]) if (sha := numbers.commit(sha)) else ""

    def _against(self) -> str:
        baseline = self.report.baseline
        assert baseline
        distance = counted(baseline.distance, "commit") + " back" if baseline.distance else None
        age = numbers.age(baseline.recorded_at, self.report.started_at)
        aside = ", ".join(filter(None, [distance, age]))
        at = self._commit(baseline.commit)
        return f"against {self.base}" + (at and f" at {at}") + (aside and f" ({aside})")

    def _no_baseline(self) -> str:
        if self.report.baseline or self.report.shard:
            return ""
        if self.report.baseline_problem:
            return "baseline store unreachable"
        if not self.report.commit:
            return "no commit, so no baseline"
        return "no baseline yet" if self.gating else "no earlier baseline"

    def notes(self, most: int) -> list[str]:
        """Warnings, and the small print of the comparison."""
        report, lists = self.report, self.lists
        lines = [
            f"{counted(total, 'advisory result was', 'advisory results were')} not graded: "
            f"{UNGRADED[cause][0]}."
            for cause, total in Counter(lists.advisory_ungraded).most_common(most)
        ]
        if lists.carried:
            lines.append(
                f"For {counted(lists.carried, 'case')}, the baseline's result is carried "
                f"over from an earlier commit, because {self.branch} could not grade it since."
            )
        warnings = [*report.warnings, *(() if self.private else report.reporter_errors)]
        return lines + some(map(self.markup.prose, warnings), len(warnings), most)

    def status(self, view: CaseView) -> str:
        """Continues a sentence that begins with the case's name."""
        case, base = view.case, view.case.base
        if case.outcome == "ungraded":
            return "was not graded"
        repeated = view.graded_trials > 1
        here = out_of(view.passes, view.graded_trials)
        verb = "passes" if case.outcome == "pass" else "fails"
        verb = f"passes {here} trials" if repeated else verb
        if case.change in ("new", "edited"):
            return f"{'is new' if case.change == 'new' else 'was edited'} and {verb}"
        if not base:
            return verb
        if not base.trials:
            return f"{verb}, and was not graded on {self.base}"
        there = self.base
        if carried := self._commit(base.carried_from):
            there += f" (at {carried})"
        if base.trials > 1 or repeated:
            return f"passed {out_of(base.passes, base.trials)} on {there}, {here} here"
        if base.outcome != case.outcome:
            return f"{'passed' if base.passes else 'failed'} on {there} and {verb} here"
        otherwise = case.outcome == "fail" and not view.also_on_base
        return f"{verb} on {there} too" + (", but in another way" if otherwise else "")

    def group(self, cases: Sequence[CaseView]) -> str:
        """What cases that fail for one reason share."""
        first = cases[0]
        names = [self.markup.name(result.name) for result in first.failures]
        failed = ", ".join(some(names, len(names), 3))
        text = f"{counted(len(cases), 'case')} in {self.markup.name(first.suite.name)}"
        are, fail = ("are", "fail") if len(cases) > 1 else ("is", "fails")
        if first.case.change == "regressed":
            return f"{text} passed on {self.base} and {fail} {failed} here"
        if first.case.change in ("new", "edited"):
            return f"{text} {are} {first.case.change} and {fail} {failed}"
        return f"{text} {fail} {failed}" + (f", as on {self.base}" if first.also_on_base else "")

    def reasons(self, view: CaseView, most: int = 3) -> list[str]:
        """Each failed assertion, with its feedback where that may be shown."""
        failures = view.failures
        lines = (
            self._with_feedback(view, each.name, "failed", short_feedback(each))
            for each in failures
        )
        return some(lines, len(failures), most)

    def _with_feedback(self, view: CaseView, name: str, bare: str, feedback: str) -> str:
        if view.private or not feedback.strip():
            return f"{self.markup.name(name)} {bare}"
        return f"{self.markup.name(name)}: {self.markup.prose(feedback)}"

    def names(self, cases: Sequence[CaseView], most: int) -> str:
        labels = (self.markup.name(view.label) for view in cases)
        return ", ".join(some(labels, len(cases), most))

    def listed(self, cases: Sequence[CaseView], most: int) -> list[str]:
        """A line for each case, with its first reason."""
        lines = (
            " · ".join([f"{self.markup.name(f.label)} {self.status(f)}", *self.reasons(f)[:1]])
            for f in cases
        )
        return some(lines, len(cases), most)

    def dropped(self) -> str:
        cases = counted(len(self.lists.dropped), "case passes", "cases pass")
        return f"{cases} less often than on {self.base}"

    def not_blocking(self) -> str:
        cases = self.lists.not_blocking
        known = all(view.also_on_base for view in cases)
        why = f", as on {self.base}" if known else " without blocking"
        return counted(len(cases), "case fails", "cases fail") + why

    def varied(self) -> str:
        cases = self.lists.varied
        noisy = all((b := view.case.base) and 0 < b.passes < b.trials for view in cases)
        if not noisy:
            return f"{counted(len(cases), 'case')} varied, within what chance explains"
        as_there = "as it does" if len(cases) == 1 else "as they do"
        return f"{counted(len(cases), 'case')} varied, {as_there} on {self.base}"

    def advisory_changes(self) -> str:
        changes = [each for view in self.lists.advisory for each in view.case.advisory_changes]
        worse = sum(each.after == "fail" for each in changes)
        text = counted(len(changes), "advisory change")
        if worse in (0, len(changes)):
            return f"{text}, for the {'worse' if worse else 'better'}"
        return f"{text}, {count(worse)} for the worse"

    def advisory_change(self, view: CaseView) -> str:
        feedback = {result.name: result.feedback for result in view.advisory_failures}
        changes = view.case.advisory_changes
        lines = (
            f"{self.markup.name(each.name)} now {'passes' if each.after == 'pass' else 'fails'}"
            + (
                f": {self.markup.prose(feedback[each.name])}"
                if each.after == "fail" and feedback.get(each.name) and not view.private
                else ""
            )
            for each in changes
        )
        return " · ".join([self.markup.name(view.label), *some(lines, len(changes), 3)])

    def advisory_failures(self) -> str:
        cases = counted(len(self.lists.advisory_failing), "case fails", "cases fail")
        return f"{cases} an advisory assertion"

    def advisory_failure(self, view: CaseView) -> str:
        failures = view.advisory_failures
        lines = (self._with_feedback(view, f.name, "failed", f.feedback) for f in failures)
        return " · ".join([self.markup.name(view.label), *some(lines, len(failures), 3)])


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
    if report.verdict == "ungraded":
        return Headline("⚠️", "doubt", f"No verdict: {_undecided(report, lists)}")
    return _passed(report, lists)


def _recorded(report: Report) -> Headline:
    counts = report.counts
    if not counts.graded:
        return Headline("⚠️", "doubt", "No baseline from this commit: nothing could be graded")
    text = f"Baseline run: {_passing(report)}"
    failing = (CaseView(suite, case) for suite, case in report.cases() if case.outcome == "fail")
    if varied := sum(view.passes > 0 for view in failing):
        text += f" and {counted(varied, 'varies', 'vary')}"
    if any(map(has_dropped, report.suites)):
        return Headline("📉", "bad", f"{text}, and the pass rate dropped at this commit")
    if regressed := sum(case.change == "regressed" for _, case in report.cases()):
        return Headline("📉", "bad", f"{text}, {count(regressed)} regressed at this commit")
    return Headline("📌", "quiet", text)


def _failed(report: Report, lists: CaseLists, markup: Markup, base: str) -> str:
    fresh, also_on_base = len(lists.blocking), len(lists.also_on_base)
    if fresh or also_on_base:
        text = f"{counted(fresh + also_on_base, 'case fails', 'cases fail')} a required assertion"
        if fresh and also_on_base:
            return f"{text}: {count(fresh)} new here, {count(also_on_base)} also on {base}"
        return f"{text}, as on {base}" if also_on_base else text
    for suite in report.suites:
        for requirement in suite.requirements:
            if requirement.outcome == "fail":
                text = _REQUIREMENTS[requirement.name].format(markup.name(suite.name))
                rate = suite.pass_rate_change
                if requirement.name == "no_drop" and rate and rate.head < rate.base:
                    text += f" from {percent(rate.base)} to {percent(rate.head)}"
                return text
    return "A required assertion failed"


def _undecided(report: Report, lists: CaseLists) -> str:
    counts = report.counts
    if not counts.graded:
        return "nothing could be graded"
    parts = []
    if counts.ungraded:
        parts.append(f"{out_of(counts.ungraded, counts.total)} cases could not be graded")
    if lists.unsettled:
        parts.append(f"{counted(len(lists.unsettled), 'failing case')} could not be judged")
    return ", and ".join(parts) or "a suite-wide requirement could not be judged"


def _passed(report: Report, lists: CaseLists) -> Headline:
    passing = _passing(report)
    if any(suite.caveats for suite in report.suites):
        return Headline(
            "🟡", "doubt", f"Nothing blocks, but a regression could be missed: {passing}"
        )
    text = passing if report.counts.passed == report.counts.total else f"no regression: {passing}"
    text = text[0].upper() + text[1:]
    if varied := sum(view.case.outcome == "fail" for view in lists.varied):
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
