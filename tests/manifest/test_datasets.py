"""Datasets, as people and other tools save them."""

import json
from textwrap import dedent

import pytest

from fairgate.model.values import MISSING

CHECKED = "assert: [non_empty]\n"
CLEAN = 'id,input,expected\na,"Late, again",1.10\nb,Café?,no\n'
SAVED = {
    "excel": "\ufeffID;Input;Expected\r\na;Late, again;1.10\r\nb;Café?;no\r\n;;\r\n",
    "declared separator": "sep=;\nid;input;expected\na;Late, again;1.10\nb;Café?;no",
    "tabs": "id\tinput\texpected\na\tLate, again\t1.10\nb\tCafé?\tno",
    "pipes": "id|input|expected\na|Late, again|1.10\nb|Café?|no",
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": 'id, input, expected\na, "Late, again", 1.10\nb, Café?, no',
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "row numbers": ',id,input,expected\n0,a,"Late, again",1.10\n1,b,Café?,no',
    "title": "Refund evals,,\n,,\n" + CLEAN,
    "title with a comma": "Evals, May\nid;input;expected\na;Late, again;1.10\nb;Café?;no",
    "notes": '# exported today\n"Owner, team",support\n\n' + CLEAN,
}
ROWS = (
    '{"id": "a", "input": "Late, again", "expected": 1.10}',
    '{"id": "b", "input": "Café?", "expected": "no"}',
)
OTHER_FORMATS = {
    "eval-set.json": f'{{"eval_set_id": "x", "eval_cases": [{", ".join(ROWS)}]}}',
    "tests.yml": f"description: d\ntests: [{', '.join(ROWS)}]",
    "lines.json": "\n".join(ROWS),
    "jq.json": "\n".join(ROWS).replace("{", "{\n").replace("}", "\n}"),
    "jq.jsonl": "\n\n".join(ROWS).replace("{", "{\n").replace("}", "\n}"),
    "list.jsonl": f"[{', '.join(ROWS)}]",
    "a.yaml": "---\ncases:\n- {id: a, input: 'Late, again', expected: 1.10}\n"
    "- {ID: b, Input: Café?, Expected: no}\n---\n".replace("Café?", "'Café?'"),
    "a.json": '\ufeff[{"id": "a", "input": "Late, again", "expected": 1.10},\r\n'
    '{"id": "b", "input": "Caf\\u00e9?", "expected": "no"}]',
    "a.jsonl": '{"id": "a", "input": "Late, again", "expected": 1.10}\r\n \r\n'
    ' {"id": "b", "input": "Café?", "expected": "no"} ',
}


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CLEAN), *(("a.csv", text) for text in SAVED.values()), *OTHER_FORMATS.items()],
    ids=["clean", *SAVED, *OTHER_FORMATS],
)
def test_every_form_gives_the_same_cases(folder, name, content):
    project = folder.dataset(name, content, CHECKED)
    cases = [each.case for each in project.suites[0].cases]
    assert [(case.id, case.input, repr(case.expected), case.metadata) for case in cases] == [
        ("a", "Late, again", "1.10", {}),
        ("b", "Café?", "'no'", {}),
    ]
    assert project.warnings == []


def test_a_title_is_found_by_the_mapped_column(folder):
    [case] = folder.cases("a.csv", "Quiz\nQuestion,Answer\na,b", "fields: {input: question}")
    assert (case.input, case.source.line) == ("a", 3)


def test_a_case_starts_on_its_own_line(folder):
    cases = folder.cases("a.csv", 'input\n"a\r\nb"\n\nc')
    assert [(case.input, case.source.line) for case in cases] == [("a\nb", 2), ("c", 5)]


def test_only_a_line_feed_ends_a_json_line(folder):
    assert folder.cases("a.jsonl", '{"input": "a\u2028b\x85c"}')[0].input == "a\u2028b\x85c"


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("", MISSING),
        ("42", 42),
        ("true", True),
        ('"{""a"": [1]}"', {"a": [1]}),
        ("[]", []),
        *[(text, text) for text in ("007", "[citation needed]", "12e4567", "1-2", " padded ")],
    ],
)
def test_an_expected_cell_may_hold_json_and_an_input_is_text(folder, cell, value):
    [case] = folder.cases("a.csv", f"input,expected\n42,{cell}")
    assert (case.input, case.expected, type(case.expected)) == ("42", value, type(value))


def test_a_spreadsheets_booleans_are_pointed_out(folder):
    [warning] = folder.dataset("a.csv", "input,expected\na,TRUE\nb,FALSE", CHECKED).warnings
    assert warning.startswith("a.csv:2: `TRUE` and `FALSE` are read as that text")


def test_fields_name_columns_and_the_rest_is_metadata(folder):
    keys = "fields: {input: User question, expected: 2024, timeout: null}"
    [case] = folder.cases("a.csv", "user question,2024,topic,timeout\na,b,c,never", keys)
    assert (case.input, case.expected, case.timeout) == ("a", "b", None)
    assert case.metadata == {"topic": "c", "timeout": "never"}


def test_fields_select_from_nested_rows(folder):
    rows = '{"turns": [{"text": "a"}], "n": 1, "gold": {"v": false}}\n{"turns": [{"text": "b"}]}'
    keys = "fields: {input: '{text: turns[0].text}', expected: gold.v, id: 'turns[0].text'}"
    assert [(c.id, c.input, c.expected) for c in folder.cases("a.jsonl", rows, keys)] == [
        ("a", {"text": "a"}, False),
        ("b", {"text": "b"}, MISSING),
    ]


def test_fields_apply_to_rows_in_the_manifest(folder):
    project = folder.suite("fields: {input: q}\ncases: [{q: a, topic: b}]")
    assert project.suites[0].cases[0].case.input == "a"


def test_an_assertion_reads_another_column(folder):
    keys = "assert: [{contains: null, from: metadata.answer}]"
    project = folder.dataset("a.csv", "input,answer\na,b\nc,d", keys)
    first, second = (each.checks[0] for each in project.suites[0].cases)
    assert (first.value, second.value) == ("b", "d")
    assert first.fingerprint != second.fingerprint


@pytest.mark.parametrize(
    ("fields", "start", "end"),
    [
        ("{input: qestion}", "a.csv:2: `fields.input` finds nothing", "did you mean `question`?"),
        ("{input: question, expected: x}", "fairgate.yml:5: ", "are `question`, `answer`"),
        ("{input: 'abs(question)'}", "a.csv:2: `fields.input` fails on this row", "`"),
    ],
)
def test_a_field_that_finds_nothing_is_refused(folder, refusal, fields, start, end):
    message = refusal(folder.dataset, "a.csv", "question,answer\na,b", f"fields: {fields}")
    assert message.startswith(start)
    assert message.endswith(end)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("__expected: 'contains:a'", "`__expected` is unused: nothing checks another tool's"),
        ("evaluators: [a]", "`evaluators` is unused"),
        ("assert: [{type: equals, value: a}]", "`{type, value}` form, which are unused"),
        ("expected_output: a", "if it means `expected`"),
    ],
)
def test_what_looks_checked_and_is_not_is_named_once(folder, extra, words):
    rows = f"- {{input: a, {extra}}}\n- {{input: b, {extra}}}"
    project = folder.dataset("a.yml", rows, CHECKED)
    [warning] = project.warnings
    assert warning.startswith("a.yml:1: ")
    assert words in warning
    assert [check.name for check in project.suites[0].cases[0].checks] == ["non_empty"]


@pytest.mark.parametrize(
    ("name", "fields", "count", "unused"),
    [
        ("gsm8k_test_first100.jsonl", "{input: question, expected: answer}", 100, []),
        ("promptfoo_cases.jsonl", "{input: vars}", 2, ["`assert`"]),
        ("promptfoo_simple.csv", "{input: body}", 4, ["`__expected`"]),
        (
            "pydantic_evals_time_range.yaml",
            "{id: name, input: inputs, expected: expected_output}",
            10,
            ["`evaluators`", "`evaluators`"],
        ),
    ],
)
def test_public_datasets_load_with_fields_and_an_assertion(
    folder, refusal, shared_data, name, fields, count, unused
):
    content = (shared_data / "datasets" / name).read_bytes()
    assert "would pass with any answer" in refusal(
        folder.dataset, name, content, f"fields: {fields}"
    )
    project = folder.dataset(name, content, f"{CHECKED}fields: {fields}")
    notes = project.warnings
    assert len(project.suites[0].cases) == count
    assert all(key in note and "unused" in note for key, note in zip(unused, notes, strict=True))


@pytest.mark.parametrize("key", ["contains", "asert", "asserts", "Assertions"])
def test_an_assertion_out_of_place_is_refused_unless_it_is_called_data(folder, refusal, key):
    rows = f"- input: a\n  {key}: b"
    assert refusal(folder.dataset, "a.yml", rows).startswith(
        f"a.yml:2: `{key}` would check nothing"
    )
    project = folder.dataset("a.yml", rows, f"{CHECKED}\nfields: {{input: input}}")
    assert project.suites[0].cases[0].case.metadata == {key: "b"}
    assert f"`{key}` is unused" in project.warnings[0]


@pytest.mark.parametrize("cell", ["rm, drop", "rm;drop", "['rm']", "rm "])
def test_a_cell_of_tool_names_is_not_taken_for_one_name(folder, refusal, cell):
    rows = f'input,expected\na,"{cell}"'
    assert "should be one name" in refusal(
        folder.dataset, "a.csv", rows, "assert: [tools_forbidden]"
    )


HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.jsonl", json.dumps({"input": "a", "history": HISTORY}), ""),
        ("a.yml", f"- input: a\n  history: {json.dumps(HISTORY)}", ""),
        ("a.csv", 'input,History\na,"{}"'.format(json.dumps(HISTORY).replace('"', '""')), ""),
        (
            "a.jsonl",
            json.dumps({"messages": [*HISTORY, {"role": "user", "content": "a"}]}),
            "fields: {input: 'messages[-1].content', history: 'messages[:-1]'}",
        ),
    ],
)
def test_history_is_read_in_every_format(folder, name, content, keys):
    [case] = folder.cases(name, content, keys)
    assert (case.input, case.history) == ("a", HISTORY)


def test_history_is_in_the_fingerprint_only_when_it_is_set(folder):
    rows = [{"id": "a"}, {"id": "b", "history": []}, {"history": HISTORY}, {"history": HISTORY[:1]}]
    project = folder.dataset("a.json", json.dumps([{"input": "x", **row} for row in rows]))
    none, empty, *others = (each.fingerprint for each in project.suites[0].cases)
    assert none == empty
    assert len({none, *others}) == 3


@pytest.mark.parametrize("history", ["[{from: human, value: a}]", "[{role: user}]", "earlier"])
def test_a_history_that_is_not_messages_is_refused(folder, refusal, history):
    message = refusal(folder.dataset, "a.yml", f"- input: a\n  history: {history}")
    assert message.startswith("a.yml:2: `history` should be a list")
    assert "`fields: {history: null}`" in message


def test_a_history_that_a_selector_reads_is_only_data(folder):
    [case] = folder.cases("a.yml", "- {q: a, history: b}", "fields: {input: '[history, q]'}")
    assert (case.input, case.history) == (["b", "a"], ())


@pytest.mark.parametrize("name", ["a.json", "a.yml"])
def test_a_file_may_be_one_case(folder, name):
    [case] = folder.cases(name, json.dumps({"input": "a", "history": HISTORY}))
    assert (case.input, case.history, case.source.line) == ("a", HISTORY, 1)


def test_of_two_lists_the_one_with_the_input_is_read(folder):
    dataset = {"tools": [{"name": "t"}], "data": [{"turns": [{"name": "a"}]}]}
    project = folder.dataset(
        "a.json", json.dumps(dataset), f"{CHECKED}fields: {{input: 'turns[0].name'}}"
    )
    assert project.suites[0].cases[0].case.input == "a"
    assert "unused and checks nothing: `tools`" in project.warnings[0]


CELL = json.dumps({"q": "a", "gold": "42", "tags": ["x", "y"]})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'n,data\n1,"{}"'.format(CELL.replace('"', '""'))),
        ("a.jsonl", json.dumps({"n": 1, "data": CELL})),
    ],
)
def test_selectors_look_inside_a_cell_that_holds_json(folder, name, content):
    keys = """
        fields: {input: data.q, expected: data.gold, options: '{first: data.tags[0]}'}
        assert: [equals, {contains: null, from: 'metadata.data.tags[*]'}]
    """
    [each] = folder.dataset(name, content, dedent(keys)).suites[0].cases
    assert (each.case.input, each.case.expected, each.case.options) == ("a", "42", {"first": "x"})
    assert each.checks[1].value == ["x", "y"]
    [whole] = folder.cases(name, content, "fields: {input: '{text: data}'}")
    assert whole.input == {"text": CELL}


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ("expected: [{name: a}, {name: b, args: {}}]", "assert: [trajectory]"),
        ("gold: [a, {tool: b, args: {}}]", "assert: [{trajectory: null, from: metadata.gold}]"),
        ("assert: [trajectory: [a, {name: b, args: {}}]]", ""),
    ],
)
def test_an_error_in_a_trajectory_names_the_key(folder, refusal, row, keys):
    assert "key `args`" in refusal(folder.dataset, "a.yml", f"- input: a\n  {row}", keys)


def test_an_eval_set_loads_with_selectors_into_its_conversation(folder):
    turn = {"user_content": {"parts": [{"text": "a"}]}}
    dataset = {"eval_set_id": "x", "eval_cases": [{"eval_id": "one", "conversation": [turn]}]}
    keys = "fields: {id: eval_id, input: 'conversation[0].user_content.parts[0].text'}"
    [case] = folder.cases("a.evalset.json", json.dumps(dataset), keys)
    assert (case.id, case.input, case.conversation) == ("one", "a", None)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.yml", "- {input: a, expected: 1250}"), ("a.csv", "input,expected\na,1250")],
)
def test_a_typed_number_reaches_the_assertion_as_a_number(folder, name, content):
    keys = "assert: [contains, contains: 7, contains: '7']"
    checks = folder.dataset(name, content, keys).suites[0].cases[0].checks
    assert [check.value for check in checks] == [1250, 7, "7"]
