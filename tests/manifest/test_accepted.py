"""The file of accepted changes."""

from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairgate.manifest import ACCEPTED, add_accepted
from fairgate.model.errors import Source
from fairgate.model.evals import Accepted

DAY = date(2027, 1, 18)
CASES = "cases: [{input: a, assert: [non_empty]}]"
OLD = Accepted("s", "slower", DAY, "7", "contains")
NEW = Accepted("s", "A better model", DAY, pass_rate=2 / 3)
ENTRY = "- suite: s\n  case: 7\n  assertion: contains\n  until: 2027-01-18\n  reason: slower\n"
FLOW = "{suite: s, case: 7, assertion: contains, until: 2027-01-18, reason: slower}"


def entries(folder):
    return [replace(each, source=None) for each in folder.suite(CASES).accepted]


def test_entries_are_loaded_from_beside_the_manifest_and_are_no_dataset(folder):
    manifest = "agent: {python: 'a:b'}\nsuites: [{name: s, cases: '*.yml'}]"
    files = {f"app/{ACCEPTED}": f"# why\n{ENTRY}", "app/a.yml": "- input: a"}
    project = folder.load(manifest, files, "app/fairgate.yml")
    assert project.accepted == [replace(OLD, source=Source(f"app/{ACCEPTED}", 2))]
    assert f"app/{ACCEPTED}" in project.files


def test_a_missing_file_is_still_watched(folder):
    project = folder.suite(CASES)
    assert (project.accepted, project.globs) == ([], [ACCEPTED])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY.replace("2027-01-18", "01/02/2027"), ":4: `until` should be a date"),
        (ENTRY.replace("  assertion: contains\n", ""), ":1: an entry needs either a `case` and"),
        (ENTRY + "  pass_rate: 0.5", ":1: an entry needs either"),
        (ENTRY.replace("reason", "resaon"), ":5: an entry has no key `resaon`; did you mean"),
        (ENTRY.replace("slower", "''"), ":5: `reason` is empty"),
        ("suite: s", ":1: this should be a list"),
    ],
)
def test_a_mistake_is_refused_at_its_line_and_never_written_over(folder, refusal, text, message):
    assert refusal(folder.suite, CASES, {ACCEPTED: text}).startswith(ACCEPTED + message)
    assert refusal(add_accepted, folder.root, [NEW]).startswith(ACCEPTED + message)
    assert (folder.root / ACCEPTED).read_text() == text


@pytest.mark.parametrize(
    ("text", "held"),
    [
        (f"# café\n{ENTRY}\n# end\n", [OLD]),
        (f"# café\n{ENTRY.rstrip()} # end", [OLD]),
        (f"# café\n---\n{ENTRY}...\n# end\n", [OLD]),
        (f"# café\n{ENTRY}---\n# end\n", [OLD]),
        (f"# café\n  - {FLOW}\n  # end\n  ", [OLD]),
        (f"# café\n[\n  {FLOW}, # end\n]\n", [OLD]),
        (f"\ufeff# café\n{ENTRY}# end\n".replace("\n", "\r\n"), [OLD]),
        ("# café\n[] # end\n", []),
        ("# café\n--- # end\n", []),
        ("# café\n# end", []),
    ],
)
def test_adding_keeps_what_is_there(folder, text, held):
    folder.write({ACCEPTED: text})
    assert add_accepted(folder.root, [NEW, *held, NEW]) == [NEW]
    assert entries(folder) == [*held, NEW]
    saved = (folder.root / ACCEPTED).read_bytes().decode()
    assert saved.startswith(text[:7])
    assert "# end" in saved
    assert saved.count("\r\n") == (saved.count("\n") if "\r" in text else 0)


@given(
    st.text(min_size=1)
    | st.sampled_from(["null", "1e3", "a: b", "a #b", "*a", "x\n- suite: y", "a\x85b", " a "])
)
def test_any_text_stays_that_text(reused_folder, text):
    (reused_folder.root / ACCEPTED).unlink(missing_ok=True)
    entry = Accepted(text, text, DAY, text, text)
    add_accepted(reused_folder.root, [entry])
    add_accepted(reused_folder.root, [NEW])
    assert entries(reused_folder) == [entry, NEW]


def test_a_suites_requirement_is_accepted_with_no_case(folder, refusal):
    entry = Accepted("s", "A larger model", DAY, assertion="max_cost_increase")
    add_accepted(folder.root, [entry])
    assert entries(folder) == [entry]
    assert "needs either" in refusal(add_accepted, folder.root, [replace(entry, assertion="regex")])
