"""The store in a user's own clone."""

import os

import pytest
from support.repos import Repo
from support.stores import REF, contents, found, local_store, put, suite_names

from fairgate.model.errors import JobError


def test_recording_adds_one_local_ref_and_sends_nothing(repo, origin):
    refs = set(repo.git("for-each-ref", "--format=%(refname)").split())
    with local_store(repo) as store:
        put(store, repo.head)
        assert found(store.nearest(repo.head)) == (repo.head, 0)
    assert set(repo.git("for-each-ref", "--format=%(refname)").split()) == refs | {REF}
    assert (repo.noted(), origin.noted()) == ({repo.head}, set())
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "option", ["--quiet", "--depth=1", "--filter=blob:none", "--filter=tree:0"]
)
def test_reading_origin_leaves_any_kind_of_clone_as_it_was(repo, origin, store, tmp_path, option):
    first, (_, last) = repo.head, [repo.commit({"agent.py": text}) for text in ("two", "three")]
    repo.push()
    put(store, first)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GIT_NO_LAZY_FETCH", raising=False)
        clone = origin.clone(tmp_path / "clone", option)
    before = contents(clone.path)
    with local_store(clone) as local:
        assert found(local.nearest(last)) == (first, 2)
        assert local.repository.files(first).read("agent.py", 100) == b"one\n"
        assert local.repository.changed_paths(first) == {"agent.py"}
        assert local.repository.merge_base(first, last) == first
    assert contents(clone.path) == before


def test_pushing_loses_neither_sides_records(repo, origin, store):
    theirs, ours, pushed = repo.grow(3)
    repo.push()
    put(store, theirs)
    put(store, pushed, "theirs")
    with local_store(repo) as local:
        put(local, ours)
        put(local, pushed, "ours", push=True)
        assert [record.commit for record in local.history(pushed, 9)] == [pushed, ours, theirs]
    assert suite_names(store.nearest(pushed)) == ["theirs", "ours"]
    assert (repo.noted(), origin.noted()) == ({ours, pushed}, {theirs, pushed})


def test_the_nearer_record_wins_and_then_the_local_one(repo, store):
    first, second, third = repo.grow(3)
    repo.push()
    put(store, first, "origin")
    put(store, third, "origin")
    with local_store(repo) as local:
        put(local, first, "local")
        names = [suite_names(local.nearest(commit)) for commit in (first, second, third)]
    assert names == [["local"], ["local"], ["origin"]]


def test_without_origin_local_records_still_serve(repo, tmp_path):
    repo.git("remote", "set-url", "origin", tmp_path / "gone")
    with local_store(repo) as store:
        assert "origin could not be reached" in store.nearest(repo.head).problem
        with pytest.raises(JobError, match=r"not stored in \S+ of origin"):
            put(store, repo.head, push=True)
        first, second = repo.head, repo.commit()
        assert store.nearest(first).warnings == [], "origin could have nothing nearer"
        lookup = store.nearest(second)
    assert found(lookup) == (first, 1)
    assert "origin could not be reached" in lookup.warnings[0]


def test_pushing_needs_an_origin(tmp_path):
    repo = Repo.create(tmp_path, {"a": "1"}, object_format="sha256")
    with local_store(repo) as store, pytest.raises(JobError, match="no `origin`"):
        put(store, repo.head, push=True)
    assert repo.noted() == {repo.head}


@pytest.mark.parametrize("url", ["../origin.git", "short:origin.git"])
def test_origin_is_found_as_git_finds_it(repo, origin, tmp_path, url):
    repo.git("config", f"url.{tmp_path}/.insteadOf", "short:")
    repo.git("remote", "set-url", "origin", url)
    with local_store(repo) as store:
        put(store, repo.head, push=True)
    assert origin.noted() == {repo.head}


def test_the_users_habits_do_not_get_in_the_way(repo, origin, tmp_path, monkeypatch):
    repo.write({"../hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "hooks/pre-push").chmod(0o755)
    (tmp_path / "config").write_text(
        f"[core]\nhooksPath={tmp_path}/hooks\n[commit]\ngpgSign\n[push]\ngpgSign\nfollowTags\n"
        "[user]\nuseConfigOnly\n[fetch]\nprune\nfsckObjects\n[safe]\nbareRepository=explicit\n"
        "[protocol]\nversion=0\n[color]\nui=always\n"
    )
    first, second = repo.head, repo.commit()
    with monkeypatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        patch.setenv("GIT_DIR", "/elsewhere")  # As inside a hook.
        patch.setenv("GIT_INDEX_FILE", "/elsewhere/index")
        with local_store(repo) as store:
            put(store, first, push=True)
            put(store, second, push=True)
            assert len(store.history(second, 9)) == 2
    assert origin.noted() == {first, second}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_clone_is_read_but_not_written(repo):
    if [int(part) for part in repo.git("version").split()[2].split(".")[:3]] < [2, 35, 2]:
        pytest.skip("this git does not ask who owns a repository")
    with local_store(repo) as store:
        put(store, repo.head)
    for path in (repo.path, *repo.path.rglob("*")):
        os.lchown(path, 1001, 1001)
    with local_store(repo) as store:
        assert found(store.nearest(repo.head)) == (repo.head, 0)
        with pytest.raises(JobError, match=r"safe\.directory"):
            put(store, repo.head)
    assert {path.lstat().st_uid for path in repo.path.rglob("*")} == {1001}
