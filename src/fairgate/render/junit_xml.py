"""JUnit XML, in which only what blocks is a failure."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairgate.model.report import Report, SuiteResult
from fairgate.render.causes import UNSETTLED
from fairgate.render.escaping import TEXT, excerpt, visible
from fairgate.render.grouping import CaseView
from fairgate.render.notices import shortfall
from fairgate.render.summary import Summary


def junit(report: Report) -> str:
    summary = Summary(report, TEXT)
    root = _element(None, "testsuites", name="fairgate", time=f"{report.duration_s:.3f}")
    for suite in report.suites:
        _suite(root, summary, suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, summary: Summary, suite: SuiteResult) -> None:
    parent = _element(root, "testsuite", name=suite.name)
    for case in suite.cases:
        seconds = sum(trial.run.latency_ms or 0 for trial in case.trials) / 1000
        test = _element(parent, "testcase", classname=suite.name, name=case.id)
        test.set("time", f"{seconds:.3f}")
        if case.source:
            test.attrib |= {"file": visible(case.source.path), "line": str(case.source.line)}
        if case.outcome != "pass" or case.blocking:
            _explain(test, summary, CaseView(suite, case))
    for each in suite.requirements:
        test = _element(parent, "testcase", classname=suite.name, name=f"require: {each.name}")
        if each.outcome != "pass":
            message = each.feedback
            if each.accepted:
                message += f" (accepted {summary.terms(each.accepted)})"
            _element(test, "failure" if each.blocks else "skipped", message=message)
    if suite.under_min_graded:
        test = _element(parent, "testcase", classname=suite.name, name="min_graded")
        _element(test, "error", message=shortfall(summary, suite))
    _count(parent)


def _explain(test: Element, summary: Summary, view: CaseView) -> None:
    case = view.case
    if case.outcome == "ungraded":
        result = _element(test, "skipped", message=f"Not graded: {summary.explanation(view)[0]}")
        text = view.message or f"{view.label} {summary.status(view)}"
    else:
        message = "; ".join(summary.reasons(view))
        if case.blocking:
            result = _element(test, "failure", message=message)
        elif case.accepted:
            terms = summary.terms(case.accepted[0])
            result = _element(test, "skipped", message=f"Accepted ({terms}): {message}")
        else:
            label = "Not judged" if case.unsettled else "Does not block"
            why = UNSETTLED[case.unsettled][0] if case.unsettled else summary.status(view)
            result = _element(test, "skipped", message=f"{label} ({why}): {message}")
        feedback = [] if view.private else [f"{f.name}: {f.feedback}" for f in view.failures]
        text = "\n".join([f"{view.label} {summary.status(view)}", *feedback])
    result.text = text and excerpt(text, 200, 10_000)


def _element(parent: Element | None, tag: str, **attributes: str) -> Element:
    safe = {name: visible(value) for name, value in attributes.items()}
    return Element(tag, safe) if parent is None else SubElement(parent, tag, safe)


def _count(parent: Element) -> None:
    tags = Counter(element.tag for element in parent.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    parent.attrib |= {name: str(tags[tag]) for name, tag in totals.items()}
