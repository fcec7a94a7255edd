import pytest
from support.stores import REF, found, local_store, put, remote_store

from fairgate.baseline import notes


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(notes, "COMPACT_EVERY", 6)
    monkeypatch.setattr(notes, "KEEP_AT_LEAST", 2)
    monkeypatch.setattr(notes, "KEEP_AT_MOST", 4)


@pytest.mark.parametrize(
    ("ages", "kept"),
    [([0] * 6, 4), ([200, 150, 91, 89, 2, 1], 3), ([600, 500, 400, 300, 200, 100], 2)],
    ids=["count", "age", "floor"],
)
def test_old_records_and_the_refs_history_go(repo, ages, kept):
    commits = repo.grow(6)
    with local_store(repo) as store:
        for commit, age in zip(commits, ages, strict=True):
            put(store, commit, days_ago=age)
    assert repo.noted() == set(commits[-kept:])
    assert repo.git("rev-list", "--count", REF) == "1"


def test_a_quiet_release_branch_keeps_its_baseline(repo, origin, store):
    repo.switch("release/1", "main")
    superseded, needed, tip = [repo.commit(message=f"Fix {number}") for number in range(3)]
    repo.switch("main")
    recent = repo.grow(4)
    repo.push("main", "release/1")
    put(store, superseded, days_ago=400)
    put(store, needed, days_ago=300)
    for commit in recent:
        put(store, commit)
    assert origin.noted() == {needed, *recent}
    assert found(store.nearest(tip)) == (needed, 1)
    origin.git("fsck", "--strict")


def test_a_branch_that_forbids_force_pushes_still_takes_records(repo, origin):
    origin.git("config", "receive.denyNonFastForwards", "true")
    commits = repo.grow(6)
    repo.push()
    with remote_store(repo, origin.url, ref="refs/heads/baselines") as store:
        for commit in commits:
            put(store, commit)
        assert [record.commit for record in store.history(commits[-1], 9)] == commits[:1:-1]
    assert origin.git("rev-list", "--count", "baselines") == "6"
