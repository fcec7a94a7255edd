"""The headline, and the sentences about cases, that all formats share."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from fairgate.model.evals import Accepted
from fairgate.model.report import Report, SideBySide
from fairgate.model.run import model_was_replaced
from fairgate.render import numbers
from fairgate.render.causes import MAX_SPEND, could_be_the_commits, explain, what_broke
from fairgate.render.escaping import Markup
from fairgate.render.grouping import CaseLists, CaseView, has_dropped
from fairgate.render.headline import headline
from fairgate.render.numbers import count, counted, out_of, some
from fairgate.render.snippets import short_feedback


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
        self.subject = "commit" if report.job == "record" else "pull request"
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
        if report.regraded:
            parts.append("regraded from saved runs")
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
        """Warnings, and what limits the comparison with the base."""
        report, lists = self.report, self.lists
        lines = self._about_control(most) if self.gating else self._about_new_model()
        reasons = Counter(explain(fault)[0] for fault in lists.advisory_ungraded)
        lines += [
            f"{counted(total, 'advisory result was', 'advisory results were')} not graded: {why}."
            for why, total in reasons.most_common(most)
        ]
        if lists.carried:
            lines.append(
                f"For {counted(lists.carried, 'case')}, the baseline's result is carried "
                f"over from an earlier commit, because {self.branch} could not grade it since."
            )
        if cases := lists.judge_varies:
            lines.append(
                f"{counted(len(cases), 'case varies', 'cases vary')} only because a judge does: "
                f"{self.names(cases, most)}. The same output both passed and failed, so make the "
                "rubric more exact."
            )
        warnings = [*report.warnings, *(() if self.private else report.reporter_errors)]
        return lines + some(map(self.markup.prose, warnings), len(warnings), most)

    def _about_new_model(self) -> list[str]:
        """A recording runs no control, so only the models' names can explain a drift."""
        for view in (*self.lists.blocking, *self.lists.dropped):
            if (base := view.case.base) and base.models:
                now = view.trial.run.models
                if model_was_replaced(base.models, now):
                    return [self._model_change(base.models, now)]
        return []

    def _about_control(self, most: int) -> list[str]:
        """Why runs of the base commit left a failure to the stored baseline."""
        lists = self.lists
        faulted = (v for v in lists.ungraded if v.fault and could_be_the_commits(v.fault))
        failing = (*lists.blocking, *lists.unsettled, *faulted)
        doubted = {view.suite.name for view in failing if not view.blamed}
        reasons: dict[tuple[bool, str], list[str]] = {}
        for suite in self.report.suites:
            control, result = suite.control, suite.side_by_side
            dropped = has_dropped(suite) and not (result and result.result == "blamed")
            if control.reason and (dropped or suite.name in doubted):
                # A reason may quote the base's error.
                reason = "" if suite.name in self.private else control.reason
                reasons.setdefault((control.runs, reason), []).append(suite.name)
        lines = []
        for (runs, reason), suites in islice(reasons.items(), most):
            names = ", ".join(some(map(self.markup.name, suites), len(suites), 3))
            what = f"{self.base} was not run beside this pull request"
            if runs:
                what = f"runs of {self.base} can blame this pull request, but not excuse it"
            decided = (
                " The stored baseline decides."
                if self.report.baseline and self.report.counts.failed
                else ""
            )
            why = reason and ": " + self.markup.prose(reason).removesuffix(".")
            lines.append(f"For {names}, {what}{why}.{decided}")
        return lines

    def status(self, view: CaseView) -> str:
        """Continues a sentence that begins with the case's name."""
        case, base = view.case, view.case.base
        if (result := view.side_by_side) and (view.blamed or not result.fault):
            return self._status_beside_base(view, result)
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

    def _status_beside_base(self, view: CaseView, result: SideBySide) -> str:
        verb = "answered" if result.fault else "passed"
        if result.assertions and len(view.failures) > len(result.assertions):
            names = some(map(self.markup.name, result.assertions), len(result.assertions), 3)
            verb += f" {', '.join(names)} in"
        start = {"new": "is new, and ", "edited": "was edited, and "}.get(view.case.change or "")
        if result.fault:
            start = "fails: the agent "
        elif result.result == "environment" or view.fails_on_base_now:
            start = "passed in the baseline, and now "
        return f"{start or ''}{verb} {self.side_by_side(result)}"

    def side_by_side(self, result: SideBySide) -> str:
        there, here = (out_of(n, result.pairs) for n in (result.base_passes, result.head_passes))
        text = f"{there} on {self.base}, {here} here, side by side"
        return text + " on the same recorded model replies" * result.on_tape

    def changed_model(self, result: SideBySide | None) -> str | None:
        if not (result and result.models_before and result.models_now):
            return None
        return self._model_change(result.models_before, result.models_now)

    def _model_change(self, *sides: Sequence[str]) -> str:
        before, now = (
            ", ".join(some(map(self.markup.name, models), len(models), 3)) for models in sides
        )
        return f"The model changed: {before} answered for the baseline, and {now} answers now."

    def explanation(self, view: CaseView) -> tuple[str, str]:
        """Why a case was not graded, and what to do next."""
        spent = view.case.cause == "cancelled" and self.report.max_spend_reached is not None
        return MAX_SPEND if spent else explain(view.fault)

    def terms(self, entry: Accepted) -> str:
        """An accepted entry's last day, and its reason where that may be shown."""
        until = f"until {entry.until}"
        private = entry.suite in self.private
        return until if private else f"{until}: {self.markup.prose(entry.reason)}"

    def group(self, cases: Sequence[CaseView]) -> str:
        """What cases that fail for one reason share."""
        first = cases[0]
        names = [self.markup.name(result.name) for result in first.failures]
        failed = ", ".join(some(names, len(names), 3))
        text = f"{counted(len(cases), 'case')} in {self.markup.name(first.suite.name)}"
        are, fail = ("are", "fail") if len(cases) > 1 else ("is", "fails")
        if fault := first.blamed_fault:
            return f"{text} {fail} because {what_broke(fault)}"
        if first.case.change == "regressed":
            return f"{text} passed on {self.base} and {fail} {failed} here"
        if first.case.change in ("new", "edited"):
            return f"{text} {are} {first.case.change} and {fail} {failed}"
        return f"{text} {fail} {failed}" + (f", as on {self.base}" if first.also_on_base else "")

    def reasons(self, view: CaseView, most: int = 3) -> list[str]:
        """Each failed assertion, with its feedback where that may be shown."""
        failures = view.failures
        lines = (self._with_feedback(view, each.name, short_feedback(each)) for each in failures)
        return some(lines, len(failures), most)

    def _with_feedback(self, view: CaseView, name: str, feedback: str) -> str:
        if view.private or not feedback.strip():
            return f"{self.markup.name(name)} failed"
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

    def accepted(self) -> str:
        return (
            counted(len(self.lists.accepted), "failing case is", "failing cases are") + " accepted"
        )

    def accepted_case(self, view: CaseView) -> str:
        return f"{self.listed([view], 1)[0]} · accepted {self.terms(view.case.accepted[0])}"

    def not_blocking(self) -> str:
        cases = self.lists.not_blocking
        known = all(view.also_on_base for view in cases)
        why = f", as on {self.base}" if known else " without blocking"
        return counted(len(cases), "case fails", "cases fail") + why

    def varied(self) -> str:
        cases = self.lists.varied
        suites = {view.suite.name: view.suite for view in cases}.values()
        if any(r.name == "no_drop" and r.outcome != "pass" for s in suites for r in s.requirements):
            return f"{counted(len(cases), 'case')} varied"  # Together, they may be no chance.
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
        lines = (self._with_feedback(view, f.name, f.feedback) for f in failures)
        return " · ".join([self.markup.name(view.label), *some(lines, len(failures), 3)])
