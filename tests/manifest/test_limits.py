"""Input past a limit is refused before it takes much memory."""

import tracemalloc

import pytest

from fairgate.manifest import datasets, reading, tables, yaml_format
from fairgate.manifest.document import MAX_CASES, MAX_DEPTH, MAX_FILE_BYTES, MAX_MARKS


@pytest.fixture
def refused_within(refusal):
    def message(megabytes, attempt, *arguments):
        tracemalloc.start()
        try:
            refused = refusal(attempt, *arguments)
            assert tracemalloc.get_traced_memory()[1] < megabytes * 10**6
        finally:
            tracemalloc.stop()
        return refused

    return message


def nested(depth):
    return '[{"input": ' + "[" * depth + "]" * depth + "}]"


def aliases(levels):
    lines = [f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(levels)]
    return "- input: x\n  a0: &a0 text\n" + "".join(lines)


@pytest.mark.parametrize("name", ["a.yml", "a.json"])
def test_nesting_up_to_the_limit_loads(folder, name):
    assert len(folder.cases(name, nested(MAX_DEPTH - 2))) == 1


@pytest.mark.parametrize("name", ["a.yml", "a.json", "a.jsonl"])
@pytest.mark.parametrize("depth", [MAX_DEPTH - 1, 200_000])
def test_deeper_nesting(folder, refused_within, name, depth):
    message = refused_within(20, folder.dataset, name, nested(depth))
    assert message == f"{name}:1: values are nested more than 100 deep, which is the limit"


def test_nesting_in_blocks_and_cells(folder, refusal):
    assert "100 deep" in refusal(folder.dataset, "a.yml", "- " * 200_000)
    assert "100 deep" in refusal(folder.dataset, "a.csv", "input,expected\na," + "[" * 200_000)


def test_nesting_through_aliases(folder, refusal):
    chain = "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(200))
    assert "through aliases" in refusal(folder.dataset, "a.yml", "- &a0 x\n" + chain)


def test_aliases_that_multiply(folder, refused_within):
    message = refused_within(20, folder.dataset, "a.yml", aliases(30))
    assert message == "a.yml:9: aliases repeat more than 100 MB, which is the limit"


def test_aliases_count_toward_the_total(folder, refusal):
    text = f"- input: &a {'x' * 100_000}\n  copies: [{'*a, ' * 900}]"
    message = refusal(folder.suite, "cases: '?.yml'", {f"{n}.yml": text for n in range(3)})
    assert message == "fairgate.yml:4: the evals are over the limit of 250 MB in all"


def test_a_huge_file_is_read_only_up_to_the_limit(folder, refused_within):
    with (folder.root / "a.jsonl").open("wb") as sparse:
        sparse.truncate(50 * MAX_FILE_BYTES)
    message = refused_within(120, folder.suite, "cases: a.jsonl")
    assert message == "fairgate.yml:4: `a.jsonl` is over the limit of 100 MB"


def test_many_small_values_are_counted_before_they_are_parsed(folder, refused_within):
    content = b"[" + b"[]," * (MAX_MARKS // 2) + b"]"
    message = refused_within(60, folder.dataset, "a.json", content)
    assert "limit of 10,000,000 lines, commas, brackets and list items" in message


def test_json_lines_are_counted_before_they_are_parsed(folder, refusal):
    message = refusal(folder.dataset, "a.jsonl", "x\n" * (MAX_CASES + 1))
    assert message == "a.jsonl:500001: there are more than 500,000 cases, which is the limit"


@pytest.mark.parametrize(
    ("module", "name", "content"),
    [
        (tables, "a.csv", 'input\na\nb\nc\n"'),
        (yaml_format, "a.yml", "cases:\n- a\n- b\n- c\n- ["),
    ],
)
def test_reading_stops_at_one_case_too_many(folder, refusal, monkeypatch, module, name, content):
    monkeypatch.setattr(module, "MAX_CASES", 2)
    assert refusal(folder.dataset, name, content).startswith(f"{name}:4: there are more than")


def test_cases_and_bytes_are_counted_across_files(folder, refusal, monkeypatch):
    files = {"a.csv": "input\na\nb", "b.csv": "input\nc\nd"}
    monkeypatch.setattr(datasets, "MAX_CASES", 3)
    assert refusal(folder.suite, "cases: '*.csv'", files).startswith("b.csv:1: there are more")
    monkeypatch.setattr(reading, "MAX_TOTAL_BYTES", 80)
    assert "MB in all" in refusal(folder.suite, "cases: '*.csv'", files)


def test_a_long_cell_loads(folder):
    assert len(folder.cases("a.csv", "input\n" + "x" * 1_000_000)[0].input) == 1_000_000
