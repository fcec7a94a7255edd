"""What is written is what is read, and anything else is refused in words."""

import csv
import io
import json
from hashlib import blake2b

import yaml
from hypothesis import given
from hypothesis import strategies as st

from fairgate import assertions
from fairgate.manifest.json_format import read_json, read_json_lines
from fairgate.manifest.schema import CASE_KEYS
from fairgate.manifest.tables import read_csv
from fairgate.manifest.yaml_format import read_yaml
from fairgate.model.errors import UsageError
from fairgate.model.values import BLANK, fingerprint, fingerprinter

SYNTAX = [*"\n\t ,;:\"'\\[]{}#&*!|>-?", "- ", ": ", "\n  ", "<<", "---", "&a ", "*a", "1e", "é"]
WORDS = [*CASE_KEYS, *assertions.KINDS, "cases", "from", "name", "type", "goal", "turns"]

texts = st.text(st.characters(codec="utf-8"), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | texts
fractions = st.floats(allow_nan=False, allow_infinity=False)


def values(leaves, keys=texts):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


@given(st.lists(values(scalars | fractions), min_size=1, max_size=3))
def test_json_is_read_back_with_its_lines(rows):
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    whole = read_json("a", "[" + ",\n".join(lines) + "]")
    by_line = read_json_lines("a", "\n".join(lines))
    assert repr(whole.value) == repr(by_line.value) == repr(rows)
    assert whole.lines(()) == by_line.lines(()) == list(range(1, len(rows) + 1))


@given(values(scalars | fractions), st.booleans())
def test_yaml_is_read_back(value, flow):
    class QuotingText(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, style='"')

    QuotingText.add_representer(str, QuotingText.represent_str)
    text = yaml.dump([value], Dumper=QuotingText, default_flow_style=flow, sort_keys=False)
    assert json.dumps(read_yaml("a", text).value) == json.dumps([value])


cells = st.text("ab ,;|\t\"'\n", max_size=6).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;|\t"))
def test_csv_is_read_back(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows([("id", "input"), *rows])
    assert read_csv("a", file.getvalue()).value == [{"id": a, "input": b} for a, b in rows]


def loads_or_is_refused(folder, name, text):
    refusal = None
    try:
        assert folder.cases(name, text)
    except UsageError as error:
        refusal = error
    if refusal:
        assert refusal.source.path == name
        assert 1 <= refusal.source.line <= text.count("\n") + 1


@given(
    st.lists(st.sampled_from(SYNTAX + WORDS[:5]), max_size=25).map("".join),
    st.sampled_from(["a.yml", "a.json", "a.jsonl", "a.csv"]),
)
def test_any_text_loads_or_is_refused_at_a_line(reused_folder, text, name):
    loads_or_is_refused(reused_folder, name, text)


words = st.sampled_from(WORDS)


@given(st.sampled_from(CASE_KEYS), values(scalars | words, words))
def test_any_value_loads_or_is_refused_at_a_line(reused_folder, key, value):
    loads_or_is_refused(reused_folder, "a.json", json.dumps([{"input": 1, key: value}], indent=1))


@given(values(scalars | fractions.filter(lambda number: not number.is_integer())))
def test_a_fingerprint_is_a_digest_of_sorted_json(value):
    text = json.dumps(["kind", {"a": 1, "value": value}], sort_keys=True, separators=(",", ":"))
    digest = blake2b(text.encode(), digest_size=8).hexdigest()
    assert fingerprint("kind", {"value": value, "a": 1.0}) == digest
    assert fingerprinter("kind", {"value": BLANK, "a": 1})(value) == digest
