from xml.etree import ElementTree

import pytest
from support.scenarios import SCENARIOS

from fairgate import render


def parsed(name):
    return ElementTree.fromstring(render.junit(SCENARIOS[name]()).encode())


def test_what_was_not_graded_is_skipped_and_not_failed():
    root = parsed("one_regression")
    totals = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["50", "1", "0", "2"]
    failed = root.find(".//testcase[failure]")
    assert failed.attrib == {
        "classname": "refunds",
        "name": "late-parcel",
        "time": "1.800",
        "file": "evals/refunds.yml",
        "line": "14",
    }
    assert failed[0].get("message") == "tools_called: `issue_refund` was never called"
    skipped = root.find(".//testcase[@name='gift-card']/skipped")
    assert skipped.get("message") == "Not graded: a service was unavailable"
    assert "429" in skipped.text


@pytest.mark.parametrize("name", SCENARIOS)
def test_it_is_red_exactly_when_the_verdict_blocks(name):
    root, conclusion = parsed(name), SCENARIOS[name]().conclusion
    assert (root.get("failures") != "0") == (conclusion == "failure")
    assert (root.get("errors") != "0") == (conclusion == "action_required")
