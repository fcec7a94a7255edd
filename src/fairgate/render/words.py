"""A report in a reviewer's words. Every medium says the same, each in its own voice."""

from collections import Counter
from collections.abc import Sequence

from fairgate.model.report import Report
from fairgate.render import figures
from fairgate.render.causes import UNGRADED
from fairgate.render.evidence import said
from fairgate.render.figures import count, counted, out_of, some
from fairgate.render.findings import Findings, Found
from fairgate.render.text import Voice
from fairgate.render.verdict import headline


class Words:
    def __init__(self, report: Report, voice: Voice) -> None:
        self.report = report
        self.voice = voice
        self.findings = Findings.of(report)
        self.gating = report.job == "run" and not report.shard
        self.branch = voice.name(report.base_branch) if report.base_branch else "the base"
        # A merge is on the branch itself, so what it is compared with needs another name.
        self.base = "the last baseline" if report.job == "record" else self.branch
        self.headline = headline(report, self.findings, voice, self.base)
        self.private = {suite.name for suite in report.suites if suite.rules.details == "none"}

    def byline(self) -> str:
        """What was run, and what it was compared with."""
        report = self.report
        here = self._commit(report.head_commit or report.commit)
        if here and report.changes_digest:
            here += " with uncommitted changes"
        parts = [f"{here} {self._against()}" if report.baseline else here, self._no_baseline()]
        if report.verdict != "skipped":
            graded = out_of(report.counts.graded, report.counts.total)
            graded += " selected" if report.selection else ""
            parts = [f"Graded {graded}", *parts, figures.milliseconds(report.duration_s * 1000)]
        if report.key != "default":
            parts.append(f"key {self.voice.name(report.key)}")
        return " · ".join(part.strip() for part in parts if part)

    def _commit(self, sha: str | None) -> str:
        return self.voice.name(sha[:7]) if (sha := figures.commit(sha)) else ""

    def _against(self) -> str:
        baseline = self.report.baseline
        assert baseline
        distance = counted(baseline.distance, "commit") + " back" if baseline.distance else None
        age = figures.age(baseline.recorded_at, self.report.started_at)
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

    def asides(self, most: int) -> list[str]:
        """Warnings, and the small print of the comparison."""
        report, findings = self.report, self.findings
        lines = [
            f"{counted(total, 'advisory result was', 'advisory results were')} not graded: "
            f"{UNGRADED[cause][0]}."
            for cause, total in Counter(findings.advisory_gaps).most_common(most)
        ]
        if findings.carried:
            lines.append(
                f"For {counted(findings.carried, 'case')}, the baseline's result is carried "
                f"over from an earlier commit, because {self.branch} could not grade it since."
            )
        warnings = [*report.warnings, *(() if self.private else report.reporter_errors)]
        return lines + some(map(self.voice.prose, warnings), len(warnings), most)

    def standing(self, found: Found) -> str:
        """Continues a sentence that begins with the case's name."""
        case, base = found.case, found.case.base
        if case.outcome == "ungraded":
            return "was not graded"
        repeated = found.graded_trials > 1
        here = out_of(found.passes, found.graded_trials)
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
        otherwise = case.outcome == "fail" and not found.inherited
        return f"{verb} on {there} too" + (", but in another way" if otherwise else "")

    def group(self, cases: Sequence[Found]) -> str:
        """What cases that fail for one reason share."""
        first = cases[0]
        names = [self.voice.name(result.name) for result in first.failures]
        failed = ", ".join(some(names, len(names), 3))
        text = f"{counted(len(cases), 'case')} in {self.voice.name(first.suite.name)}"
        are, fail = ("are", "fail") if len(cases) > 1 else ("is", "fails")
        if first.case.change == "regressed":
            return f"{text} passed on {self.base} and {fail} {failed} here"
        if first.case.change in ("new", "edited"):
            return f"{text} {are} {first.case.change} and {fail} {failed}"
        return f"{text} {fail} {failed}" + (f", as on {self.base}" if first.inherited else "")

    def reasons(self, found: Found, most: int = 3) -> list[str]:
        """Each failed assertion, with its feedback where that may be shown."""
        failures = found.failures
        lines = (self._with_feedback(found, each.name, "failed", said(each)) for each in failures)
        return some(lines, len(failures), most)

    def _with_feedback(self, found: Found, name: str, bare: str, feedback: str) -> str:
        if found.private or not feedback.strip():
            return f"{self.voice.name(name)} {bare}"
        return f"{self.voice.name(name)}: {self.voice.prose(feedback)}"

    def names(self, cases: Sequence[Found], most: int) -> str:
        labels = (self.voice.name(found.label) for found in cases)
        return ", ".join(some(labels, len(cases), most))

    def listed(self, cases: Sequence[Found], most: int) -> list[str]:
        """A line for each case, with its first reason."""
        lines = (
            " · ".join([f"{self.voice.name(f.label)} {self.standing(f)}", *self.reasons(f)[:1]])
            for f in cases
        )
        return some(lines, len(cases), most)

    def fallen(self) -> str:
        cases = counted(len(self.findings.fallen), "case passes", "cases pass")
        return f"{cases} less often than on {self.base}"

    def excused(self) -> str:
        cases = self.findings.excused
        known = all(found.inherited for found in cases)
        why = f", as on {self.base}" if known else " without blocking"
        return counted(len(cases), "case fails", "cases fail") + why

    def varied(self) -> str:
        cases = self.findings.varied
        noisy = all((b := found.case.base) and 0 < b.passes < b.trials for found in cases)
        if not noisy:
            return f"{counted(len(cases), 'case')} varied, within what chance explains"
        as_there = "as it does" if len(cases) == 1 else "as they do"
        return f"{counted(len(cases), 'case')} varied, {as_there} on {self.base}"

    def advisory_changes(self) -> str:
        changes = [each for found in self.findings.advisory for each in found.case.advisory_changes]
        worse = sum(each.after == "fail" for each in changes)
        text = counted(len(changes), "advisory change")
        if worse in (0, len(changes)):
            return f"{text}, for the {'worse' if worse else 'better'}"
        return f"{text}, {count(worse)} for the worse"

    def advisory_change(self, found: Found) -> str:
        feedback = {result.name: result.feedback for result in found.advisory_failures}
        changes = found.case.advisory_changes
        lines = (
            f"{self.voice.name(each.name)} now {'passes' if each.after == 'pass' else 'fails'}"
            + (
                f": {self.voice.prose(feedback[each.name])}"
                if each.after == "fail" and feedback.get(each.name) and not found.private
                else ""
            )
            for each in changes
        )
        return " · ".join([self.voice.name(found.label), *some(lines, len(changes), 3)])

    def advisory_failures(self) -> str:
        cases = counted(len(self.findings.advisory_failing), "case fails", "cases fail")
        return f"{cases} an advisory assertion"

    def advisory_failure(self, found: Found) -> str:
        failures = found.advisory_failures
        lines = (self._with_feedback(found, f.name, "failed", f.feedback) for f in failures)
        return " · ".join([self.voice.name(found.label), *some(lines, len(failures), 3)])
