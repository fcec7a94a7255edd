"""promptfoo's tests, imported, loaded as a dataset and run."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fairgate.importers.promptfoo import import_promptfoo
from fairgate.model.errors import UsageError
from fairgate.redact import Redactor


def check(type, value=None, **more):
    return {"type": type, **({} if value is None else {"value": value}), **more}


NAMED = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
PAIR = {"type": "array", "items": [{"type": "number"}, {"type": "string"}]}

# An assertion, outputs that promptfoo passes, and outputs that it fails.
VERDICTS = [
    (check("equals", "Yes"), ["Yes"], ["yes", "Yes "]),
    (check("equals", 2.50), ["2.5"], ["2.50"]),
    (check("equals", True), ["true"], ["True"]),
    (check("equals", {"a": [1]}), ['{"a": [1.0]}'], ['{"a": [1], "b": 2}', "no"]),
    (check("not-equals", "a.b"), ["aXb", "a.b\n\n", "a.bc"], ["a.b"]),
    (check("contains", "Lima"), ["In Lima."], ["lima"]),
    (check("contains", 7), ["17"], ["8"]),
    (check("contains", "{{ name | upper }}"), ["ADA"], ["Ada"]),
    (check("icontains", "DÓNDE"), ["¿dónde?"], ["donde"]),
    (check("not-contains", "sorry"), ["Sorry"], ["so sorry"]),
    (check("not-icontains", "sorry"), ["fine"], ["Sorry"]),
    (check("contains-all", ["a", 1]), ["1 a"], ["a"]),
    (check("contains-all", '"a, b",c'), ["c a, b"], ["a b c"]),
    (check("icontains-all", "A, B"), ["b a"], ["a"]),
    (check("contains-any", ["a.c", "(x)"]), ["a.c", "(x)"], ["abc", "x"]),
    (check("icontains-any", ["CAT", "dog"]), ["cat", "DOG"], ["cow"]),
    (check("not-contains-any", ["a", "b"]), ["c"], ["a", "b"]),
    (check("not-contains-all", ["a", "b"]), ["a", "c"], ["b\na"]),
    (check("not-icontains-all", ["a", "b"]), ["A"], ["B A"]),
    (check("starts-with", "1+1"), ["1+1=2"], [" 1+1", "x\n1+1", "11"]),
    (check("not-starts-with", "No"), ["Oh No"], ["No."]),
    (check("regex", r"^\d+$"), ["42"], ["42\n\n", "٤٢", "a\n42"]),
    (check("regex", r"[$]\$\w"), ["$$a"], ["$$é"]),
    (check("regex", r"(?<q>a|b)[^]\k<q>"), ["a\na"], ["a-b"]),
    (check("not-regex", "^a|b$"), ["ba", "x\na"], ["ax", "x\nb"]),
    (check("word-count", 2), [" a \n b "], ["a", "a b c", "abc"]),
    (check("word-count", {"min": 2}), ["a b c"], ["ab"]),
    (check("not-word-count", {"max": 2}), ["a b c"], ["a b"]),
    (check("is-json"), ["[1]", "12", '"a"', "null"], ["{a: 1}", "```\n{}\n```", "NaN"]),
    (check("is-json", NAMED), ['{"name": "a"}'], ['{"name": 1}', "{}"]),
    (check("is-json", "required: [a]"), ['{"a": 1}'], ['{"b": 1}']),
    (check("is-json", PAIR), ['[1, "a"]'], ['["a", 1]']),
    (check("contains-json"), ['So: {"a": {"b": 1}}.'], ["[1]", "none"]),
    (check("not-contains-json"), ["none"], ['{"a": 1}']),
    (check("equals", "a", transform="JSON.parse(output).k[0]"), ['{"k": ["a"]}'], ['{"k": ["b"]}']),
    (check("contains", "a", weight=0), ["a", "b"], []),
    (
        {"type": "assert-set", "assert": [check("contains", "a"), check("regex", "b")]},
        ["ab"],
        ["a"],
    ),
    (check("latency", threshold=60_000), ["a"], []),
]
CELLS = [
    ("Paris", ["Paris"], ["In Paris"]),
    ("note: this", ["note: this"], ["this"]),
    ("contains: a b", ["xa b"], ["ab"]),
    ('contains-any: "a, b", c', ["a, b", "c"], ["a"]),
    ("not-icontains:SORRY", ["fine"], ["sorry"]),
    ("starts-with: Hi", ["Hi!"], ["Oh Hi"]),
    ("is-json", ["{}"], ["{"]),
    ("latency(60000)", ["a"], []),
]


def write_suite(folder):
    """Gives the verdict that each test is to get, by its description."""
    verdicts, tests, rows = {}, [], ["__description,out,__expected"]
    for assertion, passing, failing in VERDICTS + CELLS:
        for output in passing + failing:
            verdicts[name := f"t{len(verdicts)}"] = output in passing
            if isinstance(assertion, str):
                cells = (cell.replace('"', '""') for cell in (name, output, assertion))
                rows.append(",".join(f'"{cell}"' for cell in cells))
            else:
                tests.append({"description": name, "vars": {"out": output}, "assert": [assertion]})
    config = {"prompts": ["{{out}}"], "providers": ["echo"], "tests": [*tests, "file://more.csv"]}
    config["defaultTest"] = {"vars": {"name": "Ada"}}
    (folder / "more.csv").write_text("\n".join(rows))
    (folder / "promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    return verdicts


def test_imported_tests_get_promptfoos_verdicts(sandbox):
    verdicts = write_suite(sandbox.path)
    dataset = import_promptfoo([sandbox.path / "promptfooconfig.yaml"], Redactor()).dataset
    sandbox.project(
        "def answer(text): return text", [], top={"suites": [{"name": "s", "cases": "cases.yml"}]}
    )
    (sandbox.path / "cases.yml").write_text(dataset)
    outcomes = sandbox.fairgate("run").outcomes
    assert outcomes == {name: "pass" if passes else "fail" for name, passes in verdicts.items()}


@pytest.mark.skipif(
    "FAIRGATE_TEST_PROMPTFOO" not in os.environ, reason="it names promptfoo's command"
)
def test_those_are_promptfoos_verdicts(tmp_path):
    verdicts = write_suite(tmp_path)
    command = shlex.split(os.environ["FAIRGATE_TEST_PROMPTFOO"])
    environment = os.environ | {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    options = ["eval", "--no-cache", "--no-write", "--output", "out.json"]
    subprocess.run([*command, *options], cwd=tmp_path, env=environment, capture_output=True)
    results = json.loads((tmp_path / "out.json").read_text())["results"]["results"]
    assert {each["testCase"]["description"]: each["success"] for each in results} == verdicts


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The cases and the notes from the first of some files."""
    monkeypatch.chdir(tmp_path)

    def run(files, redactor=None):
        files = files if isinstance(files, dict) else {"p.yaml": files}
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(dedent(text).lstrip("\n").encode())
        result = import_promptfoo([Path(next(iter(files)))], redactor or Redactor())
        return yaml.safe_load(result.dataset), result.notes

    return run


def test_defaults_scenarios_references_and_files_are_followed(imported):
    config = """
        prompts: [file://prompts.txt]
        defaultTest: file://shared/default.yaml
        tests:
          - description: Greets by name!
            vars: {name: [Ada, Bo], tone: file://shared/tone.txt}
            metadata: {area: greeting}
            assert: [$ref: '#/assertionTemplates/named']
          - file://shared/*.jsonl
        scenarios:
          - config: [vars: {tone: dry}]
            tests: [{vars: {name: Di}, options: {disableDefaultAsserts: true, suffix: '?'}}]
        assertionTemplates:
          named: {type: icontains, value: '{{name}}', metric: naming}
    """
    cases, notes = imported(
        {
            "evals/promptfooconfig.yaml": config,
            "evals/prompts.txt": "Greet {{name}}, {{ tone }}\n",
            "evals/shared/default.yaml": "{vars: {tone: warm}, assert: [type: is-json]}",
            "evals/shared/tone.txt": "loud\n",
            "evals/shared/more.jsonl": '{"vars": {"name": "Cy"}}\n',
        }
    )
    assert [(case["id"], case["input"]) for case in cases] == [
        ("greets-by-name", "Greet Ada, loud"),
        ("greets-by-name-2", "Greet Bo, loud"),
        ("test-2", "Greet Cy, warm"),
        ("test-3", "Greet Di, dry?"),
    ]
    named = {"contains": "Bo", "ignore_case": True, "name": "naming"}
    assert cases[1]["assert"] == [{"json_schema": {}}, named]
    assert cases[1]["metadata"] == {"area": "greeting", "vars": {"name": "Bo", "tone": "loud"}}
    assert ("assert" not in cases[3], notes) == (True, [])


def test_each_prompt_makes_a_case_and_a_chat_prompt_gives_messages(imported):
    chat = '[{"role": "user", "content": "{{q}}"}]'
    config = "{prompts: [file://p.txt, file://chat.json], tests: [vars: {q: 'a \"b\"'}]}"
    cases, _ = imported({"p.yaml": config, "p.txt": "1 {{q}}\n---\n2 {{q}}", "chat.json": chat})
    messages = [{"role": "user", "content": 'a "b"'}]
    assert [case["input"] for case in cases] == ['1 a "b"', '2 a "b"', messages]


def test_with_no_prompt_the_variables_are_the_input(imported):
    cases, _ = imported("- vars: {q: hi}\n- vars: {q: 'hi {{to}}', to: Bo, n: [1, 2]}")
    assert [case["input"] for case in cases] == ["hi", {"q": "hi Bo", "to": "Bo", "n": [1, 2]}]


def test_a_prefix_goes_on_a_lone_variable_and_is_otherwise_named(imported):
    cases, notes = imported({"t.csv": "a,__prefix\nx,Say "})
    assert (cases[0]["input"], notes) == ("Say x", [])
    _, notes = imported({"t.csv": "a,b,__prefix\nx,y,Say "})
    assert notes == ["t.csv:2: its `prefix` or `suffix` is left out, since there is no prompt"]


def test_what_has_no_equal_is_named_with_its_line(imported):
    cases, notes = imported(
        """
        prompts: ['{% if q %}{{q}}{% endif %}', 'file://make.py:prompt']
        providers: [echo]
        tests:
          - vars: {q: hi}
            threshold: 0.5
            assert:
              - {type: javascript, value: output.length > 1}
              - {type: rouge-n, value: hi}
              - {type: contains, value: '{{ env.KEY }}'}
              - {type: regex, value: '('}
              - {type: contains, value: h, transform: output.trim()}
              - {type: contains, value: h, config: {a: 1}}
          - vars: {q: file://a.png}
            providerOutput: canned
            assert: [type: is-refusal]
          - file://generate.js
        """
    )
    expected = [
        (1, "`{%`"),
        (1, "make.py"),
        (2, "`providers`"),
        (5, "`threshold`"),
        (7, "`javascript`"),
        (8, "`rouge-n`"),
        (9, "env.KEY"),
        (10, "not a valid regular expression"),
        (11, "`transform`"),
        (12, "`config`"),
        (13, "a.png"),
        (13, "any answer passes"),
        (14, "`providerOutput`"),
        (15, "`is-refusal`"),
        (16, "generate.js"),
    ]
    for line, words in expected:
        assert any(note.startswith(f"p.yaml:{line}: ") and words in note for note in notes), words
    assert len(notes) == len(expected)
    assert cases[0] == {"id": "p-1", "input": "hi", "assert": [{"contains": "h"}]}


@pytest.mark.parametrize(
    ("written", "ours"),
    [
        (check("cost", threshold=0.01), {"max_cost": 0.01}),
        (check("latency", threshold=800), {"max_latency": 0.8}),
        (check("llm-rubric", "Kind"), {"judge": "Kind", "reply": "verdict", "required": True}),
        (check("g-eval", ["A", "B"]), {"judge": ["A", "B"], "threshold": 0.7, "required": True}),
        (
            check("similar", "Hi", threshold=0.9, provider="openai:embedding:e"),
            {
                "similar": "Hi",
                "threshold": 0.9,
                "model": {"openai": {"model": "e"}},
                "required": True,
            },
        ),
        (check("trajectory:tool-used", "find"), {"tools_called": ["find"]}),
        (check("not-trajectory:tool-used", {"pattern": "rm*"}), {"tools_forbidden": ["rm*"]}),
        (
            check("trajectory:tool-sequence", {"steps": ["a", "b"], "mode": "exact"}),
            {"trajectory": ["a", "b"], "match": "exact"},
        ),
        (
            check("trajectory:tool-args-match", {"name": "a", "args": {"id": 1}}),
            {
                "trajectory": [{"name": "a", "arguments": {"id": 1}}],
                "match": "includes",
                "arguments": "partial",
            },
        ),
    ],
)
def test_assertions_on_more_than_text(imported, written, ours):
    cases, _ = imported(json.dumps([{"vars": {"q": "hi"}, "assert": [written]}]))
    assert cases[0]["assert"] == [ours]


TABLE = """\
q,__expected1,__expected2,__metadata:tags[],__metric,__config:__expected2:threshold,__odd
007,contains: 7,llm-rubric: Kind,"a,b\\,c",tone,0.9,
,fn: output.ok,,,,,x
"""


@pytest.mark.parametrize("saved", [TABLE, "\ufeff" + TABLE.replace("\n", "\r\n") + ",,,,,,\r\n"])
def test_a_table(imported, saved):
    cases, notes = imported({"t.csv": saved})
    judge = {"judge": "Kind", "threshold": 0.9, "required": True, "name": "tone 2"}
    checks = [{"contains": "7", "name": "tone"}, judge]
    assert cases == [
        {"id": "t-1", "input": "007", "metadata": {"tags": ["a", "b,c"]}, "assert": checks},
        {"id": "t-2", "input": ""},
    ]
    assert [note.split()[1] for note in notes if "t.csv:3" in note] == [
        "`__odd`",
        "`javascript`",
        "no",
    ]


def test_a_secret_is_redacted_and_that_is_said(imported):
    cases, notes = imported("- vars: {q: my key is hunter2hunter2}", Redactor(["hunter2hunter2"]))
    assert cases[0]["input"] == "my key is [redacted]"
    assert notes == ["p.yaml:1: something here looks like a secret, and was redacted"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "p.yaml:1: this file has no test"),
        ("tests: file://make.py", "make.py`, which is code"),
        ("a: 1\ntests: [", "p.yaml:2: this is not valid YAML"),
        ("tests:\n- 7", "p.yaml:2: a test should be a mapping"),
        ("tests:\n- assert:\n  - contains: a", "p.yaml:3: an assertion should be a mapping with"),
        ("a: 1\ntests: file://gone.csv", "p.yaml:2: there is no file `gone.csv`"),
        ("tests:\n- $ref: '#/gone'", "p.yaml:2: `#/gone` leads nowhere"),
        ("- file://p.yaml", "go round in a circle"),
        ("- &a {type: assert-set, assert: [$ref: '#/0']}", "holds itself"),
        ("- vars: {" + ", ".join(f"v{n}: [a, b]" for n in range(30)) + "}", "500,000 cases"),
        ("agent: {command: [cat]}\nsuites: []", "p.yaml:1: this file has no test"),
    ],
)
def test_bad_input_names_its_file_line_and_cause(imported, text, message):
    with pytest.raises(UsageError, match=message):
        imported(text)


KEYS = "tests vars assert type value options prompts scenarios config defaultTest $ref threshold"
KEYS += " metadata description transform metric prefix raw path steps name min mode"
WORDS = "a {{a}} #/tests contains not-regex is-json word-count assert-set latency g-eval similar"
WORDS += " contains-any trajectory:tool-used trajectory:tool-sequence trajectory:tool-args-match"
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", *WORDS.split()]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=6,
)
CHECKS = st.fixed_dictionaries(
    {"type": st.sampled_from(WORDS.split()), "value": VALUES}, optional={"threshold": VALUES}
)


@given(
    VALUES
    | st.builds(lambda check, more: [{"assert": [check], "vars": {"a": more}}], CHECKS, VALUES)
)
def test_any_file_is_imported_or_clearly_refused(tmp_path_factory, value):
    (file := tmp_path_factory.getbasetemp() / "any.yaml").write_text(json.dumps(value))
    try:
        outcome = all(
            "input" in case for case in yaml.safe_load(import_promptfoo([file], Redactor()).dataset)
        )
    except UsageError as error:
        outcome = error.source.path == str(file)
    assert outcome
