"""Each mistake is reported at its file and line, with what to do about it."""

import os
import sys

import pytest

from fairgate.manifest import LocalFiles, load

AGENT = "agent: {python: 'app:answer'}\n"
SUITES = "suites: [{name: s, cases: [{input: a}]}]\n"
GOOD = AGENT + SUITES
CASES = "cases: [{input: a}]\n"
# From 3.13, Python points at the comma and not at the bracket.
TRAILING_COMMA = (2, "trailing comma") if sys.version_info >= (3, 13) else (3, "remove the comma")

MANIFESTS = [
    ("", 1, "the manifest should be a mapping, but is empty"),
    ("- a", 1, "should be a mapping, but is a list"),
    (AGENT, 1, "the manifest needs `suites`"),
    (AGENT + "suites: []", 2, "`suites` is empty"),
    (AGENT + "suite: []", 2, "no key `suite`; did you mean `suites`?"),
    (GOOD + "zzz: 1", 3, "no key `zzz`; it takes `version`, `paths`"),
    (GOOD + "version: 2", 3, "upgrade fairgate"),
    (GOOD + "version: '1'", 3, "is text; write it with no quotes"),
    (GOOD + "comment: nevr", 3, "did you mean `never`?"),
    (GOOD + "false_alarm: 1", 3, "`false_alarm` should be less than 1"),
    (GOOD + "redact:\n- a\n- '('", 5, "`redact[1]` is not a valid regular expression"),
    (GOOD + "paths:\n- a\n- '!docs/**'", 5, "should be a plain glob"),
    (GOOD + "paths:\n- a\n- ../b", 5, "`../b` is outside the repository"),
    (GOOD + "baseline_ref: evals", 3, "such as `refs/notes/evals`"),
    (GOOD + "judge:\n  openai:\n    modle: m", 5, "did you mean `model`?"),
    (GOOD + AGENT, 3, "the key `agent` is repeated from line 1"),
    (SUITES, 1, "suite `s` needs an `agent`"),
    (SUITES + "agent:\n  pyton: a:b", 3, "no kind `pyton`; did you mean `python`?"),
    (SUITES + "agent:\n  name: a", 2, "needs a key that names its kind; the kinds are"),
    (SUITES + "agent:\n  python: a:b\n  command: [a]", 4, "takes only one of them"),
    (SUITES + "agent:\n  python: app/main.py:run", 3, "such as `app.main:run`"),
    (SUITES + "agent:\n  python: a:b\n  secret: [A]", 4, "did you mean `secrets`?"),
    (AGENT + "suites:\n" + "- {name: s, cases: [{input: a}]}\n" * 2, 4, "taken, at fairgate.yml:3"),
    (AGENT + "suites:\n\t- name: s", 3, "indent with spaces, not tabs"),
    (GOOD + "<<<<<<< HEAD\na: 1", 3, "a merge conflict is not resolved"),
    (GOOD + "a: b: c", 3, "quote text that holds `: `"),
    (GOOD + "a: @b", 3, "quote text that starts with `@`"),
    (GOOD + 'a: "\\d"', 3, "in single quotes"),
    (GOOD + "a: 'b\n\nc: d\n", 3, "a quote is not closed"),
    (GOOD + "a:\xa0b\nc: d", 3, "no-break space"),
    (GOOD + "a: é\x07", 3, "does not allow the character U+0007"),
    (GOOD + "a: *b", 3, "`*b` names no anchor"),
    (GOOD + "a: &b [*b]", 3, "`*b` names no anchor that ends before it"),
    (GOOD + "a: {{b}}", 3, "if this is text, put it in quotes"),
    (GOOD + "a: !!python/name:os.getcwd ''", 3, "tag `!!python/name:os.getcwd` is not supported"),
    (GOOD + "a: !%C0%80 b", 3, "this YAML tag is not supported"),
    (GOOD + "<<: 1", 3, "`<<` takes a mapping"),
    (GOOD + "---\na: 1", 4, "a second YAML document"),
    ("```yaml\n" + GOOD + "```", 1, "Markdown code fence"),
]

SUITE_KEYS = [
    ("", 3, "a suite needs `cases`"),
    ("cases: []", 3, "suite `s` has no cases"),
    ("cases: ''", 4, "should be a list of cases, a path or a glob"),
    ("cases: evals/*.yml", 4, "no file matches `evals/*.yml`"),
    ("cases: evals\\a.yml", 4, "write paths with `/`"),
    ("cases: a.xls", 4, "`a.xls` is not a dataset file (.yml,"),
    ("cases:\n- 7", 5, "a case is a mapping with `input`, but this is a number"),
    (CASES + "concurency: 2", 5, "did you mean `concurrency`?"),
    (CASES + "concurrency: 0", 5, "`concurrency` should be greater than 0"),
    (CASES + "trials: true", 5, "should be a whole number, but is true"),
    (CASES + "timeout: soon", 5, "should be a duration such as 500ms"),
    (CASES + "threshold: 70", 5, "less than or equal to 1"),
    (CASES + "policy: regresion", 5, "did you mean `regression`?"),
    (CASES + "require:\n  min_passrate: 1", 6, "did you mean `min_pass_rate`?"),
    (CASES + "fields:\n  inptu: a", 6, "did you mean `input`?"),
    (CASES + "assert: equals", 5, "`assert` should be a list, but is text"),
    (CASES + "assert:\n- {type: contains, value: a}", 6, "write `- contains: text`"),
    ("cases:\n- id: a", 5, "a case needs `input`"),
    ("cases:\n- input: a\n  expceted: b", 6, "did you mean `expected`?"),
    ("cases:\n- input: a\n  id: [b]", 6, "`id` should be text, but is a list"),
    ("cases:\n- {input: a, id: ' '}", 5, "its id should be text that is not blank"),
    ("cases:\n- {id: a, input: a}\n- {id: a, input: b}", 6, "(first at fairgate.yml:5)"),
    ("cases:\n- input: a\n- input: a", 6, "repeats the one at fairgate.yml:5"),
    ("assert: [equals]\ncases:\n- input: a", 6, "the case has no `expected`"),
    ("assert: [regex]\ncases:\n- {input: a, expected: (}", 6, "cannot use `expected`"),
    ("cases:\n- input: a\n  conversation: {}", 6, "needs either scripted `turns`"),
    ("cases:\n- input: a\n  conversation: {goal: b}", 5, "a simulated user needs a `model`"),
]

ASSERTIONS = [
    ("contians: a", 0, "no kind `contians`; did you mean `contains`?"),
    ("zzz: a", 0, "no kind `zzz`; the kinds are `contains`"),
    ("contains:a", 0, "needs a space after its colon"),
    ("{}", 0, "needs a key that names its kind"),
    ("7", 0, "should be a name or a mapping, but is a number"),
    ("contains: a\n  ignorecase: true", 1, "did you mean `ignore_case`?"),
    ("contains: a\n  regex: b", 1, "are two assertions; start each with its own `- `"),
    ("contains: a\n  required: maybe", 1, "`required` should be true or false"),
    ("contains: a\n  actual: 'a['", 1, "`actual` is not a valid JMESPath selector"),
    ("contains: {a: b}", 0, "`contains` should be text or a number, or a list of them"),
    ("regex: (", 0, "`regex` is not a valid regular expression"),
    pytest.param("regex: " + "(" * 2000, 0, "`regex` is nested too deeply", id="deep pattern"),
    pytest.param("equals: a\n  actual: " + "(" * 2000, 1, "nested too deeply", id="deep selector"),
    ("max_latency: fast", 0, "should be a duration"),
    ("python: a:b\n  scorer: abc", 1, "no key `scorer`"),
]

DATASETS = [
    ("a.yml", "", 1, "this dataset has no cases"),
    ("a.yml", "a: [input: a]\nb: [input: b]", 1, "under `cases`, but this has only `a`, `b`"),
    ("a.yml", "id: a\ninput: a\ntimeout: []", 3, "`timeout` should be"),
    ("a.yml", "- input: a\n- input: b\n  timeout: x", 3, "should be a duration"),
    ("a.yml", "cases:\n- input: a\n- input: b\n  assert:\n  - nope", 5, "no kind `nope`"),
    ("a.yml", "- question: a", 1, "only `question`; name its column on the suite"),
    ("a.json", '[\n{"input": 1},\n{"input": 2,\n"timeout": []}]', 4, "`timeout` should be"),
    ("a.json", '[\n{"input": 1},\n]', *TRAILING_COMMA),
    ("a.json", '[\n{"input": 1},\n{"input": 1, "input": 2}]', 3, "the key `input` is repeated"),
    ("a.json", '[\n{"input":\nNaN}]', 3, "`NaN` is not a JSON value"),
    ("a.json", '[\n{"input": 1e999}]', 2, "too large; put it in quotes"),
    ("a.json", '[\n{"input": "\\ud83d"}]', 2, "half of a character"),
    ("a.json", "// note\n[]", 1, "JSON has no comments"),
    ("a.json", "[\n{'input': 1}]", 2, "straight double quotes"),
    ("a.json", '{"input": 1},\n{"input": 2}', 1, "put the cases in one list"),
    ("a.jsonl", '{"input": 1}\n\n{"input": 2},', 3, "with no comma after it"),
    ("a.jsonl", '{"input": 1}{"input": 2}', 1, "each line holds one case"),
    ("a.json", '{"input": 1}\n{"input": 2', 2, "not valid JSON"),
    ("a.json", '{\n"input": 1\n}\n{\n"input": 2,\n"timeout": []\n}', 6, "`timeout` should be"),
    ("a.jsonl", '{"input": 1}\n"text"', 2, "but this is text"),
    ("a.jsonl", '{"input": 1, "options": 2}', 1, "set `fields: {options: null}`"),
    ("a.jsonl", '{"Input": 1, "INPUT": 2}', 1, "could be any of `Input`, `INPUT`"),
    ("a.csv", "input\n", 1, "this dataset has no cases"),
    ("a.csv", "input,input\na,b", 1, "two columns are named `input`"),
    ("a.csv", 'id,input\na,"b\nc"\nd,e,f', 4, "3 where the header on line 1 has 2"),
    ("a.csv", "id,input\na,b\nTotal: 1", 3, "remove it if it is a note"),
    ("a.csv", "id,input\na,b\nid,input", 3, "repeats the header"),
    ("a.csv", "id,input\na,", 2, "its `input` cell is empty"),
    ("a.csv", "input,\na,b", 2, "column has no name"),
    ("a.csv", 'id,input\na,"b\nc,d', 2, "close each quoted cell"),
    ("a.csv", "input,assert\na,contains b", 2, "is text that is not JSON"),
    ("a.csv", "Title\n\nid,input\na,", 4, "its `input` cell is empty"),
    ("a.csv", "question\na\ninput\nb", 2, "no `input`, only `question`"),
    ("a.csv", "input\na\ncafé".encode("cp1252"), 3, "save the file as UTF-8"),
    ("a.csv", "input\na".encode("utf-16-le"), 1, "NUL byte"),
    ("a.csv", "version https://git-lfs.github.com/spec/v1\n", 1, "`lfs: true`"),
]


def assert_first_line(message, place, words):
    first = message.splitlines()[0]
    assert first.startswith(f"{place}: "), message
    assert words in first


@pytest.mark.parametrize(("manifest", "line", "words"), MANIFESTS)
def test_in_the_manifest(folder, refusal, manifest, line, words):
    assert_first_line(refusal(folder.load, manifest), f"fairgate.yml:{line}", words)


@pytest.mark.parametrize(("keys", "line", "words"), SUITE_KEYS)
def test_in_a_suite(folder, refusal, keys, line, words):
    assert_first_line(refusal(folder.suite, keys), f"fairgate.yml:{line}", words)


@pytest.mark.parametrize(("written", "offset", "words"), ASSERTIONS)
def test_in_an_assertion_of_a_suite_or_a_case(folder, refusal, written, offset, words):
    checks = f"assert:\n- non_empty\n- {written}"
    on_suite = refusal(folder.suite, CASES + checks)
    assert_first_line(on_suite, f"fairgate.yml:{7 + offset}", words)
    on_case = refusal(folder.dataset, "a.yml", f"- input: a\n{checks}".replace("\n", "\n  "))
    assert_first_line(on_case, f"a.yml:{4 + offset}", words)


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ("[{judge: polite}]", "needs a `model`, or a top-level `judge`"),
        ("[{contains: a, from: id}]", "has no use for `from`"),
        ("[{contains: null, from: metadata.a}]", "finds nothing at `from: metadata.a`"),
        ("[{contains: a, name: n}, {regex: b, name: n}]", "`n` is blank, built in or used twice"),
    ],
)
def test_in_what_a_case_makes_of_an_assertion(folder, refusal, checks, words):
    message = refusal(folder.dataset, "a.yml", f"- input: a\n- input: b\n  assert: {checks}")
    assert_first_line(message, "a.yml:2", words)


@pytest.mark.parametrize(("name", "content", "line", "words"), DATASETS)
def test_in_a_dataset(folder, refusal, name, content, line, words):
    assert_first_line(refusal(folder.dataset, name, content), f"{name}:{line}", words)


def test_a_missing_file_is_matched_with_those_beside_it(folder, refusal):
    message = refusal(folder.suite, "cases: evals/refund.yml", {"evals/refunds.yml": ""})
    assert message == (
        "fairgate.yml:4: there is no file `evals/refund.yml`; did you mean `refunds.yml`?"
    )


def test_a_missing_manifest_points_to_init(tmp_path, refusal):
    assert "`fairgate init`" in refusal(load, "fairgate.yml", LocalFiles(tmp_path))


def test_a_pipe_is_not_waited_for(folder, refusal):
    os.mkfifo(folder.root / "a.csv")
    assert "Not a regular file" in refusal(folder.suite, "cases: a.csv")


def test_several_mistakes_are_listed_in_order(folder, refusal):
    message = refusal(folder.suite, "cases:\n- inptu: a\n- {input: b, id: []}\nassert: [nope]")
    assert [line.split(": ")[0] for line in message.splitlines()] == [
        "fairgate.yml:5",
        "fairgate.yml:6",
        "fairgate.yml:7",
    ]


def test_a_mistake_in_every_row_is_said_once(folder, refusal):
    assert len(refusal(folder.dataset, "a.csv", "question\n" + "a\n" * 500).splitlines()) == 2


@pytest.mark.parametrize(
    "agent",
    ["{openai: {model: m, api_key: [sk-1234]}}", "{http: 'http://localhost', headers: sk-1234}"],
)
def test_a_misplaced_secret_is_not_repeated(folder, refusal, agent):
    assert "sk-1234" not in refusal(folder.load, f"{SUITES}agent: {agent}")


def test_a_key_cannot_start_a_line_of_its_own(folder, refusal):
    assert "`a\\n::error::b`" in refusal(folder.load, GOOD + '"a\\n::error::b": 1')
