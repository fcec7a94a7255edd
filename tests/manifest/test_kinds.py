"""Every registered kind can be written in a manifest, which the JSON Schema then accepts."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fairgate import agents, assertions
from fairgate.assertions.assertion import Inherited
from fairgate.manifest import json_schema
from fairgate.manifest.schema import Manifest
from fairgate.model.errors import UsageError

COMMITTED = Path(__file__).parents[2] / "fairgate.schema.json"
JUDGE = {"openai": {"model": "m"}}

AGENTS = {
    "python": {"python": "app:answer", "interpreter": "python3", "secrets": ["KEY"]},
    "command": {"command": ["node", "agent.js", 8080], "persistent": True},
    "http": {"http": "http://localhost:8000", "headers": {"X-Key": "${KEY}"}, "serve": "./run"},
    "openai": {"openai": {"model": "m", "base_url": "${URL}", "request": {"temperature": 0}}},
    "anthropic": {"anthropic": {"model": "m", "system": "Be brief."}},
}
ASSERTIONS = {
    "contains": ("a", {"ignore_case": True}),
    "equals": ("a", {"actual": "output.a"}),
    "expect_error": ("refused", {}),
    "json_match": ({"a": 1}, {}),
    "json_schema": ({"type": "object"}, {}),
    "judge": ("Is polite.", {"reply": "number", "required": True}),
    "max_cost": (0.5, {}),
    "max_latency": ("5s", {"required": False}),
    "max_tokens": (100, {}),
    "max_tool_calls": (3, {}),
    "max_ttft": ("500ms", {}),
    "non_empty": (True, {}),
    "not_contains": (["a", "b"], {"policy": "strict"}),
    "python": ("score:it", {"threshold": 0.5}),
    "regex": (r"\d+", {"name": "digits"}),
    "similar": ("a", {"model": JUDGE}),
    "tools_called": ("search", {"mode": "successful"}),
    "tools_forbidden": (["delete"], {}),
    "tools_succeeded": (True, {}),
    "trajectory": ([{"name": "search", "arguments": {"q": 1}}], {"match": "any_order"}),
    "verify": (["pytest"], {}),
}


def manifest(top=None, suite=None, case=None):
    suites = [{"name": "s", "cases": [{"input": "a", **(case or {})}], **(suite or {})}]
    return {"agent": {"command": ["cat"]}, "judge": JUDGE, "suites": suites, **(top or {})}


@pytest.fixture(scope="module")
def schema():
    return Draft202012Validator(json_schema())


@pytest.fixture
def accepted(folder, schema):
    def load(written):
        schema.validate(written)
        return folder.load(json.dumps(written)).suites[0]

    return load


@pytest.mark.parametrize("kind", agents.KINDS)
def test_an_agent(accepted, kind):
    assert accepted(manifest({"agent": AGENTS[kind]})).agent == agents.KINDS[kind](**AGENTS[kind])


@pytest.mark.parametrize("kind", assertions.KINDS)
def test_an_assertion_is_the_same_on_a_suite_on_a_case_and_in_python(accepted, kind):
    value, options = ASSERTIONS[kind]
    written = {"assert": [{kind: value, **options}]}
    on_suite, on_case = (
        accepted(manifest(**{place: written})).cases[0].checks[0] for place in ("suite", "case")
    )
    judge = Manifest.model_validate(manifest()).judge
    in_python = assertions.KINDS[kind](value, **options).inherit(Inherited(judge=judge))
    assert on_suite.assertion == in_python
    assert on_suite.fingerprint == on_case.fingerprint == in_python.fingerprint
    assert (on_case.value, on_case.settings()) == (on_suite.value, on_suite.settings())


@pytest.mark.parametrize("kind", [name for name, k in assertions.KINDS.items() if k.takes_value])
def test_a_bare_kind_takes_expected(accepted, kind):
    value, options = ASSERTIONS[kind]
    checks = [{kind: None, **options}, {kind: value, **options, "name": "given"}]
    bare, given = accepted(manifest(case={"expected": value, "assert": checks})).cases[0].checks
    assert bare.value == given.value


def test_rows_that_share_an_assertion_keep_their_own_values_and_options(folder):
    rows = """
    - {input: 1, assert: [contains: a, contains: b]}
    - {input: 2, assert: [contains: b, contains: b]}
    - {input: 3, assert: [{contains: b, ignore_case: true}, {name: n, contains: c}]}
    - {input: 4, assert: [contains, contains: 1.10], expected: d}
    """
    found = [
        [(check.name, check.value, check.assertion.ignore_case) for check in each.checks]
        for each in folder.dataset("a.yml", rows).suites[0].cases
    ]
    assert found == [
        [("contains", "a", False), ("contains 2", "b", False)],
        [("contains", "b", False), ("contains 2", "b", False)],
        [("contains", "b", True), ("n", "c", False)],
        [("contains", "d", False), ("contains 2", 1.10, False)],
    ]


@pytest.mark.parametrize(
    "written",
    [
        manifest({"version": 1, "paths": ["src/**"], "max_time": "20m", "comment": "never"}),
        manifest({"agent": None}, {"agent": AGENTS["python"]}),
        manifest(suite={"name": 2024, "timeout": 1.5, "require": {"min_pass_rate": 1}}),
        manifest(suite={"fields": {"input": "q", "id": None}, "cases": [{"q": 1}]}),
        manifest(suite={"cases": "*.csv", "assert": ["non_empty", {"tools_succeeded": None}]}),
        manifest(case={"id": 7, "expected": [], "assert": ["equals"]}),
        manifest(case={"conversation": {"goal": "Get a refund.", "max_turns": 3}}),
    ],
)
def test_the_schema_and_the_loader_both_accept(folder, accepted, written):
    folder.write({"a.csv": "input\na"})
    assert len(accepted(written).cases) == 1


@pytest.mark.parametrize(
    "written",
    [
        *map(manifest, [{"version": 2}, {"suites": []}, {"agent": None}, {"pathz": []}]),
        *map(manifest, [{"paths": ["!docs"]}, {"judge": {"openai": {}}}, {"agent": {}}]),
        manifest({"agent": {"python": "a:b", "command": ["a"]}}),
        manifest(suite={"cases": []}),
        manifest(suite={"cases": [{"id": "a"}]}),
        manifest(suite={"timeout": "soon"}),
        manifest(suite={"threshold": 70}),
        manifest(suite={"policy": "loose"}),
        manifest(suite={"fields": {"inptu": "a"}}),
        manifest(case={"expceted": 1}),
        manifest(case={"assert": ["nope"]}),
        manifest(case={"assert": ["python"]}),
        manifest(case={"assert": [{"contains": "a", "ignorecase": True}]}),
        manifest(case={"assert": [{"contains": "a", "regex": "b"}]}),
        manifest(case={"assert": [{"max_tokens": "many"}]}),
    ],
)
def test_the_schema_and_the_loader_both_refuse(folder, schema, written):
    assert not schema.is_valid(written)
    with pytest.raises(UsageError):
        folder.load(json.dumps(written))


def test_every_key_in_the_schema_has_a_description(schema):
    def undescribed(node):
        if isinstance(node, dict) and node.get("additionalProperties") is False:
            for key, option in node["properties"].items():
                shared = schema.schema["$defs"].get(option.get("$ref", "").split("/")[-1], {})
                if "description" not in option | shared:
                    yield key
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from undescribed(child)

    schema.check_schema(schema.schema)
    assert list(undescribed(schema.schema)) == []


def test_the_committed_schema_is_current(schema):
    is_current = json.loads(COMMITTED.read_text()) == schema.schema
    assert is_current, "regenerate it: fairgate schema > fairgate.schema.json"
