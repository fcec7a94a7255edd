"""Labelled runs, for checking a judge."""

import pytest

from fairgate.manifest import read_labels


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.csv",
            "Labels\nInput;Output;Pass;tool_calls;judge;expected\nq;42;TRUE;"
            '"[{""name"": ""t""}]";x;7\nq;;Fail;;;',
        ),
        (
            "a.jsonl",
            '\n\n{"input": "q", "output": "42", "pass": 1, "tool_calls": [{"name": "t"}], '
            '"judge": "x", "expected": 7}\n{"input": "q", "output": "", "pass": false}',
        ),
    ],
)
def test_labels_are_read_in_any_format(folder, name, content):
    folder.write({name: content})
    first, second = read_labels(folder.root / name)
    assert (first.record, first.passes) == ({"output": "42", "tool_calls": [{"name": "t"}]}, True)
    assert (second.record, second.passes) == ({"output": ""}, False)
    assert (first.case.input, first.case.expected, first.case.metadata) == ("q", 7, {"judge": "x"})
    assert [(each.case.id, each.case.source.line) for each in (first, second)] == [
        ("row-1", 3),
        ("row-2", 4),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("input,output,pass\na,b,", "a.csv:2: `pass` should be true or false"),
        ("input,output,pass\na,b,1\na,b,maybe", "a.csv:3: `pass` should be true or false"),
        ("input,answer,pass\na,b,1", "a.csv:2: this row has no `output`, only `input`, `answer`"),
        ("input,output,pass,messages\na,b,1,hi", "a.csv:2: `messages` should be a list in JSON"),
        (None, "there is no file"),
    ],
)
def test_a_mistake_is_refused_at_its_line(folder, refusal, content, words):
    folder.write({"a.csv": content} if content else {})
    assert words in refusal(read_labels, folder.root / "a.csv")
