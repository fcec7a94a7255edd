"""JUnit XML, in which only what blocks is a failure."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairgate.model.report import Report, SuiteResult
from fairgate.render.causes import UNSETTLED
from fairgate.render.findings import Found
from fairgate.render.notices import shortfall
from fairgate.render.text import TEXT, excerpt, visible
from fairgate.render.words import Words


def junit(report: Report) -> str:
    words = Words(report, TEXT)
    root = _element(None, "testsuites", name="fairgate", time=f"{report.duration_s:.3f}")
    for suite in report.suites:
        _suite(root, words, suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, words: Words, suite: SuiteResult) -> None:
    parent = _element(root, "testsuite", name=suite.name)
    for case in suite.cases:
        seconds = sum(trial.latency_ms or 0 for trial in case.trials) / 1000
        test = _element(parent, "testcase", classname=suite.name, name=case.id)
        test.set("time", f"{seconds:.3f}")
        if case.source:
            test.attrib |= {"file": visible(case.source.path), "line": str(case.source.line)}
        if case.outcome != "pass":
            _explain(test, words, Found(suite, case))
    for each in suite.requirements:
        test = _element(parent, "testcase", classname=suite.name, name=f"require: {each.name}")
        if each.outcome != "pass":
            _element(
                test, "failure" if each.outcome == "fail" else "skipped", message=each.feedback
            )
    if suite.under_min_graded:
        test = _element(parent, "testcase", classname=suite.name, name="min_graded")
        _element(test, "error", message=shortfall(words, suite))
    _count(parent)


def _explain(test: Element, words: Words, found: Found) -> None:
    case = found.case
    if case.outcome == "ungraded":
        result = _element(test, "skipped", message=f"Not graded: {found.explanation[0]}")
        text = found.message
    else:
        message = "; ".join(words.reasons(found))
        if case.blocking:
            result = _element(test, "failure", message=message)
        else:
            label = "Not judged" if case.unsettled else "Does not block"
            why = UNSETTLED[case.unsettled][0] if case.unsettled else words.standing(found)
            result = _element(test, "skipped", message=f"{label} ({why}): {message}")
        feedback = [] if found.private else [f"{f.name}: {f.feedback}" for f in found.failures]
        text = "\n".join([f"{found.label} {words.standing(found)}", *feedback])
    result.text = text and excerpt(text, 200, 10_000)


def _element(parent: Element | None, tag: str, **attributes: str) -> Element:
    safe = {name: visible(value) for name, value in attributes.items()}
    return Element(tag, safe) if parent is None else SubElement(parent, tag, safe)


def _count(parent: Element) -> None:
    tags = Counter(element.tag for element in parent.iter())
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    parent.attrib |= {name: str(tags[tag]) for name, tag in totals.items()}
