"""A baseline that release 0.1 recorded for these evals still matches them. Never record it anew."""

import json
from pathlib import Path

MANIFEST = """
    agent: {python: "agent:answer"}
    suites:
      - name: s
        assert:
          - python: checks:score
          - verify: [python3, confirm.py]
        cases:
          - id: typed
            input: "3.10"
            assert: [equals: 3.10, contains: 3.10, not_contains: [7, x]]
          - {id: expected, input: "1250", expected: 1250, assert: [contains, equals]}
          - input: "7"
            metadata: {n: 7}
            assert: [{contains: null, from: metadata.n}, contains: "7"]
          - {input: "7", options: {a: 1}, conversation: {turns: [again]}}
"""
FILES = {
    "checks.py": "from rules import LIMIT\ndef score(case, run): return LIMIT\n",
    "confirm.py": "import rules\n",
    "rules.py": "LIMIT = 1\n",
}


def test_every_case_and_assertion_has_its_stored_id_and_fingerprint(folder):
    [stored] = json.loads(Path(__file__).with_name("baseline-0.1.json").read_text())["suites"]
    [suite] = folder.load(MANIFEST, FILES).suites
    assert [
        (case.id, case.fingerprint, [check.fingerprint for check in case.checks])
        for case in suite.cases
    ] == [
        (case["id"], case["fingerprint"], [each["fingerprint"] for each in case["assertions"]])
        for case in stored["cases"]
    ]
