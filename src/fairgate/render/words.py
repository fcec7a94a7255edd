"""A report in a reviewer's words. Every medium says the same, each in its own voice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from fairgate.model.report import Change, Report, SuiteResult
from fairgate.render import edits, figures
from fairgate.render.causes import QUOTES_NO_CASE, UNGRADED, UNSETTLED
from fairgate.render.evidence import reason, said
from fairgate.render.figures import count, counted, out_of, percent, points, relative
from fairgate.render.findings import Findings, Found, grouped
from fairgate.render.text import Voice
from fairgate.render.verdict import headline

_TREND_POINTS = 20
_SUITES_IN_BRIEF = 3
_NOTICEABLE_MS = 50
_CHANGES: dict[Change, str] = {
    "regressed": "regressed",
    "fixed": "fixed",
    "new": "new",
    "edited": "edited",
    "flaky": "varied",
}


@dataclass(frozen=True, slots=True)
class Notice:
    level: Literal["note", "important", "warning", "caution"]
    text: str
    items: Sequence[str] = ()


class Words:
    def __init__(self, report: Report, voice: Voice) -> None:
        self.report = report
        self.voice = voice
        self.findings = Findings.of(report)
        self.base = voice.name(report.base_branch) if report.base_branch else "the base"
        self.headline = headline(report, self.findings, voice, self.base)
        self.gating = report.job == "run" and not report.shard
        self._private = {suite.name for suite in report.suites if suite.rules.details == "none"}

    def byline(self) -> str:
        """What was run, and what it was compared with."""
        report = self.report
        here = self._commit(report.head_commit or report.commit)
        if here and report.changes_digest:
            here += " with uncommitted changes"
        parts = [f"{here} {self._against()}" if report.baseline else here, self._no_baseline()]
        if report.verdict != "skipped":
            graded = out_of(report.counts.graded, report.counts.total)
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
        return "baseline store unreachable" if self.report.baseline_problem else "no baseline yet"

    def notices(self, most: int) -> list[Notice]:
        """What a reviewer must not miss, most important first. Lists hold `most` items."""
        if self.report.verdict == "skipped":
            return []
        return [
            *self._about_verdict(most),
            *self._about_evals(most),
            *self._about_baseline(most),
        ]

    def _about_verdict(self, most: int) -> Iterator[Notice]:
        report, name = self.report, self.voice.name
        if self.gating and report.conclusion == "neutral":
            yield Notice(
                "warning",
                "This is not a pass, but it does not block the merge. "
                f"To make missing results block, set {name('min_graded')} on the suite.",
            )
        short = [suite for suite in report.suites if suite.under_min_graded]
        if self.gating and short:
            text = f"Fewer cases were graded than {name('min_graded')} asks for, which blocks."
            yield Notice("caution", text, some(map(self.shortfall, short), len(short), most))
        if self.gating and (failed := self.requirements("fail")):
            text = "A suite-wide requirement fails."
            yield Notice("caution", text, some(iter(failed), len(failed), most))
        if self.gating and (open_ := self.requirements("ungraded")):
            text = "A suite-wide requirement could not be judged."
            yield Notice("note", text, some(iter(open_), len(open_), most))
        if report.interrupted:
            yield Notice("warning", "The run was stopped early. Cases that had finished are kept.")

    def shortfall(self, suite: SuiteResult) -> str:
        graded = out_of(suite.counts.graded, suite.counts.total)
        needed = percent(suite.rules.min_graded)
        return f"{self.voice.name(suite.name)}: graded {graded}, and needs {needed}"

    def requirements(self, outcome: str) -> list[str]:
        return [
            f"{self.voice.name(suite.name)}: {self.voice.prose(each.feedback)}"
            for suite in self.report.suites
            for each in suite.requirements
            if each.outcome == outcome
        ]

    def _about_evals(self, most: int) -> Iterator[Notice]:
        changes = [change for change in self.report.eval_changes if change.needs_review]
        own = self.report.evals_from == "head"
        if not changes:
            return
        text = f"This change also edits the evals: {edits.tally(changes)}."
        if not own:
            text += f" It was graded with the evals of {self.base}, without these edits."
        yield Notice("warning" if own else "note", text, self.eval_changes(most, review=True))

    def eval_changes(self, most: int, *, review: bool) -> list[str]:
        changes = [each for each in self.report.eval_changes if each.needs_review == review]
        described = (
            edits.describe(each, self.voice, min(most, 20), private=each.suite in self._private)
            for each in changes
        )
        return some(described, len(changes), most)

    def _about_baseline(self, most: int) -> Iterator[Notice]:
        report, voice = self.report, self.voice
        if report.baseline_problem:
            text = "The baseline store could not be read, so nothing was compared: "
            yield Notice("warning", text + voice.prose(report.baseline_problem))
        elif self.gating and not report.baseline and report.counts.failed:
            yield Notice(
                "note",
                f"There is no baseline yet, so these failures may be on {self.base} too. "
                "The next push to that branch records one.",
            )
        if self.gating and (suites := self._red_only_for_inherited()):
            names = ", ".join(some(map(voice.name, suites), len(suites), 3))
            yield Notice(
                "important",
                f"Every failure in {names} is on {self.base} too. "
                f"They block because the policy is {voice.name('strict')}; with "
                f"{voice.name('policy: regression')}, only a real drop from the baseline would.",
            )
        caveats = [(suite.name, caveat) for suite in report.suites for caveat in suite.caveats]
        if self.gating and caveats:
            lines = (f"{voice.name(suite)}: {voice.prose(caveat)}" for suite, caveat in caveats)
            text = "The baseline is too thin to show every regression."
            yield Notice("important", text, some(lines, len(caveats), most))

    def _red_only_for_inherited(self) -> list[str]:
        fresh = {found.suite.name for found in self.findings.blocking}
        suites = {found.suite.name: found.suite for found in self.findings.inherited}
        return [
            name
            for name, suite in suites.items()
            if name not in fresh
            and suite.rules.policy == "strict"
            and all(each.outcome != "fail" for each in suite.requirements)
        ]

    def table(self, most: int) -> list[list[str]]:
        """A heading and a row for each suite, without the columns that would be empty."""
        suites = sorted(self.report.suites, key=lambda suite: suite.verdict != "fail")[:most]
        heading = ["Suite", "Passed", f"Against {self.base}", "Not graded"]
        rows = [self._row(suite) for suite in suites]
        columns = zip([*heading, "Median time", "Tokens", "Cost"], *rows, strict=True)
        return [list(row) for row in zip(*(c for c in columns if any(c[1:])), strict=True)]

    def _row(self, suite: SuiteResult) -> list[str]:
        counts = suite.counts
        passed = out_of(counts.passed, counts.graded) if counts.graded else "–"
        ungraded = count(counts.ungraded) if counts.ungraded else ""
        return [self.voice.name(suite.name), passed, _changes(suite), ungraded, *_spending(suite)]

    def in_brief(self) -> str:
        """Stands for the table when every case passed, and passed before."""
        suites = self.report.suites
        changed = any(case.change in ("new", "edited") for _, case in self.report.cases())
        parts = [f"No change against {self.base}" if self.report.baseline and not changed else ""]
        if additions := [each for each in self.report.eval_changes if not each.needs_review]:
            parts.append(edits.tally(additions))
        for suite in suites[:_SUITES_IN_BRIEF]:
            spent = zip(("median time", "tokens", "cost"), _spending(suite), strict=True)
            said = ", ".join(f"{label} {amount}" for label, amount in spent if amount)
            if said and len(suites) > 1:
                said = f"{self.voice.name(suite.name)}: {said}"
            parts.append(said)
        text = " · ".join(filter(None, [*parts, self.trend()]))
        return text[:1].upper() + text[1:]

    def rates(self, most: int) -> list[str]:
        """For suites with repeated trials: the pass rate's change, the noise, and pass^k."""
        said_of = ((suite, self._rates_of(suite)) for suite in self.report.suites)
        lines = (f"{self.voice.name(s.name)}: {' · '.join(said)}" for s, said in said_of if said)
        return list(islice(lines, most))

    def _rates_of(self, suite: SuiteResult) -> list[str]:
        parts = []
        if (rate := suite.pass_rate_change) and suite.rules.policy == "regression":
            parts.append(
                f"pass rate {percent(rate.base)} → {percent(rate.head)} "
                f"({points(rate.head - rate.base)} points, "
                f"95% interval {points(rate.low)} to {points(rate.high)})"
            )
        if (k := max(suite.pass_hat_k, default=1)) > 1:
            ks = sorted({min(suite.pass_hat_k), k})
            parts.append(", ".join(f"pass^{count(k)} {percent(suite.pass_hat_k[k])}" for k in ks))
        return parts

    def trend(self) -> str:
        rates = [point.pass_rate for point in self.report.trend[-_TREND_POINTS:]]
        if len(rates) < 2:
            return ""
        ends = f"{percent(rates[0])} → {percent(rates[-1])}"
        return f"last {len(rates)} runs on {self.base}: {figures.sparkline(rates)} {ends}"

    def asides(self, most: int) -> list[str]:
        """Warnings, and the small print of the comparison."""
        report, lines = self.report, []
        if self.findings.carried:
            lines.append(
                f"For {counted(self.findings.carried, 'case')}, the baseline's result is carried "
                f"over from an earlier commit, because {self.base} could not grade it since."
            )
        warnings = [*report.warnings, *(() if self._private else report.reporter_errors)]
        return lines + some(map(self.voice.prose, warnings), len(warnings), most)

    def standing(self, found: Found) -> str:
        """Continues a sentence that begins with the case's name."""
        case, base = found.case, found.case.base
        here = out_of(found.passes, found.graded_trials)
        verb = {"pass": "passes", "fail": "fails", "ungraded": "was not graded"}[case.outcome]
        if case.outcome == "ungraded":
            return verb
        if found.graded_trials > 1:
            verb = f"passes {here} trials"
        if case.change in ("new", "edited"):
            return f"{'is new' if case.change == 'new' else 'was edited'} and {verb}"
        if not base:
            return verb
        if not base.trials:
            return f"{verb}, and was not graded on {self.base}"
        there = self.base
        if carried := self._commit(base.carried_from):
            there += f" (at {carried})"
        if base.trials > 1 or found.graded_trials > 1:
            return f"passed {out_of(base.passes, base.trials)} on {there}, {here} here"
        if base.outcome != case.outcome:
            return f"{'passed' if base.passes else 'failed'} on {there} and {verb} here"
        otherwise = case.outcome == "fail" and not found.inherited
        return f"{verb} on {there} too" + (", but in another way" if otherwise else "")

    def group(self, cases: Sequence[Found]) -> str:
        """What cases that fail for one reason share. Continues `12 cases`."""
        first = cases[0]
        names = [self.voice.name(result.name) for result in first.failures]
        failed = ", ".join(some(iter(names), len(names), 3))
        text = f"in {self.voice.name(first.suite.name)}"
        if first.case.change == "regressed":
            return f"{text} passed on {self.base} and fail {failed} here"
        if first.case.change in ("new", "edited"):
            return f"{text} are {first.case.change} and fail {failed}"
        return f"{text} fail {failed}" + (f", as on {self.base}" if first.inherited else "")

    def reasons(self, found: Found, most: int = 3) -> list[str]:
        """Each failed assertion, with its feedback where that may be shown."""
        name, prose = self.voice.name, self.voice.prose
        failures = found.failures
        lines = (
            f"{name(result.name)} failed"
            if found.private or not result.feedback.strip()
            else f"{name(result.name)}: {prose(said(result))}"
            for result in failures
        )
        return some(lines, len(failures), most)

    def names(self, cases: Sequence[Found], most: int) -> str:
        labels = (self.voice.name(found.label) for found in cases)
        return ", ".join(some(labels, len(cases), most))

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

    def advisory(self, found: Found) -> str:
        now = {"pass": "now passes", "fail": "now fails", "ungraded": "was not graded"}
        feedback = {result.name: result.feedback for result in found.trial.assertions}
        changes = found.case.advisory_changes
        lines = (
            f"{self.voice.name(each.name)} {now[each.after]}"
            + (
                f": {self.voice.prose(feedback[each.name])}"
                if each.after == "fail" and feedback.get(each.name) and not found.private
                else ""
            )
            for each in changes
        )
        return f"{self.voice.name(found.label)}: {'; '.join(some(lines, len(changes), 3))}"

    def gaps(self, most: int) -> list[Notice]:
        """The cases with no verdict, by cause: what happened, to which, and what to do next."""
        ungraded = grouped(self.findings.ungraded, lambda found: found.case.cause)
        unsettled = grouped(self.findings.unsettled, lambda found: found.case.unsettled)
        return [
            *(self._ungraded(cases, most) for cases in sorted(ungraded, key=len, reverse=True)),
            *(self._unsettled(cases, most) for cases in unsettled),
        ]

    def _ungraded(self, cases: Sequence[Found], most: int) -> Notice:
        cause = cases[0].case.cause
        what, advice = UNGRADED[cause]
        messages = Counter(
            reason(found.case.message)
            for found in cases
            if found.case.message and (cause in QUOTES_NO_CASE or not found.private)
        )
        quoted = [self.voice.prose(text) for text, _ in messages.most_common(min(most, 3))]
        items = [
            *(f"Reported: {text}" for text in quoted),
            f"{'Cases' if len(cases) > 1 else 'Case'}: {self.names(cases, most)}",
            f"Next: {self.voice.prose(advice)}",
        ]
        return Notice("note", f"{count(len(cases))} not graded: {what}{self._there(cases)}", items)

    def _there(self, cases: Sequence[Found]) -> str:
        """Whether the base had the same trouble."""
        known = [found.case.base for found in cases if found.case.base]
        if not known:
            return f" (no result on {self.base} to compare)" if self.report.baseline else ""
        troubled = sum(base.outcome == "ungraded" or bool(base.carried_from) for base in known)
        number = troubled or len(known)
        everyone = {1: "it was", 2: "both were"}.get(number, "all were")
        who = everyone if number == len(cases) else counted(number, "was", "were")
        return (
            f" ({who} not graded on {self.base} either)"
            if troubled
            else f" ({who} graded on {self.base})"
        )

    def _unsettled(self, cases: Sequence[Found], most: int) -> Notice:
        what, advice = UNSETTLED[cases[0].case.unsettled]
        items = [*self.listed(cases, min(most, 10)), f"Next: {self.voice.prose(advice)}"]
        text = f"{counted(len(cases), 'failing case')} could not be judged: {what}"
        return Notice("note", text, items)

    def listed(self, cases: Sequence[Found], most: int) -> list[str]:
        """A line for each case, with its first reason."""
        lines = (
            " · ".join([f"{self.voice.name(f.label)} {self.standing(f)}", *self.reasons(f)[:1]])
            for f in cases
        )
        return some(lines, len(cases), most)


def some(items: Iterator[str], total: int, most: int) -> list[str]:
    """The first few, and how many are left out. The rest are never made."""
    left_out = [f"and {count(total - most)} more"] if total > most else []
    return [*islice(items, most), *left_out]


def _changes(suite: SuiteResult) -> str:
    seen = Counter(case.change for case in suite.cases)
    parts = [f"{count(seen[c])} {label}" for c, label in _CHANGES.items() if seen[c]]
    if any(each.name == "no_drop" and each.outcome == "fail" for each in suite.requirements):
        parts.insert(0, "pass rate dropped")
    return ", ".join(parts) or ("no change" if seen["same"] else "")


def _spending(suite: SuiteResult) -> tuple[str, str, str]:
    """Median time, tokens and cost, each with its change. Empty where it was not measured."""
    time, usage = suite.median_latency_ms, suite.usage
    tokens, cost = (usage.tokens, usage.cost) if usage else (None, None)
    slower = relative(suite.latency_change, _NOTICEABLE_MS)
    return (
        "" if time is None else figures.milliseconds(time) + slower,
        "" if tokens is None else figures.tokens(tokens) + relative(suite.tokens_change),
        "" if cost is None else figures.cost(cost) + relative(suite.cost_change),
    )
