"""Keys and globs."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairgate.baseline import default_key, normalise_key, notes_ref
from fairgate.baseline.keys import check_ref
from fairgate.git.globs import matches
from fairgate.model.errors import UsageError

awkward = st.lists(st.sampled_from([*"a-./_> \n@{é", ".lock", "--", "x" * 40]), min_size=1)
keys = (awkward.map("".join) | st.text(min_size=1)).filter(str.strip)


def test_default_keys_are_readable_and_distinct():
    assert default_key("fairgate.yml") == "default"
    assert default_key("agents/support/fairgate.yml").startswith("agents-support-")
    alike = ["a/b.yml", "a-b.yml", "a/b.yaml", "a/b/fairgate.yml", "A/b.yml", "default.yml", "日"]
    found = [default_key(path) for path in alike]
    assert len({key.lower() for key in found} - {"default"}) == len(alike)
    assert list(map(normalise_key, found)) == found


@pytest.mark.parametrize("key", ["default", "py3.12-Linux", "gpt_4"])
def test_a_safe_key_is_kept(key):
    assert notes_ref(key) == f"refs/notes/fairgate/{key}"


def test_an_empty_key_is_refused():
    with pytest.raises(UsageError, match="empty"):
        normalise_key(" ")


@settings(max_examples=60)
@given(keys, keys)
def test_any_key_becomes_a_safe_one_of_its_own(key, other):
    safe = normalise_key(key)
    assert normalise_key(safe) == safe
    assert (safe == normalise_key(other)) == (key == other)
    assert len(safe) <= 64
    assert not any(part in safe for part in ("/", "--", ">", " "))
    subprocess.run(["git", "check-ref-format", check_ref(notes_ref(key))], check=True)


@pytest.mark.parametrize(
    ("glob", "matched", "unmatched"),
    [
        ("support/**", "support/a/b.py", "supporting/a.py"),
        ("support", "support/a/b.py", "support.py"),
        ("./support/", "support/a.py", "other/support/a.py"),
        ("uv.lock", "uv.lock", "sub/uv.lock"),
        ("*.py", ".hidden.py", "a/b.py"),
        ("**/*.py", "a.py", "a.pyc"),
        ("a/**/b.py", "a/x/y/b.py", "a/xb.py"),
        ("**.py", "a/b/c.py", "a/b/c.md"),
        ("src/**.py", "src/c.py", "c.py"),
        ("v[12]/?.md", "v2/a.md", "v3/a.md"),
        ("app/[id]/**", "app/[id]/page.ts", "app/x/page.ts"),
        ("app/../lib", "lib/a", "app/a"),
    ],
)
def test_globs(glob, matched, unmatched):
    assert matches(matched, glob)
    assert not matches(unmatched, glob)


@given(
    st.lists(
        st.text("ab.[é ", min_size=1).filter(lambda name: name.strip(".")), min_size=1, max_size=4
    )
)
def test_a_path_matches_itself_its_folders_and_everything(names):
    path = "/".join(names)
    for glob in (path, names[0], "**", ".", f"**/{names[-1]}"):
        assert matches(path, glob)
    assert not matches(path, f"{path}/more")
