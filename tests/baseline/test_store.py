import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.repos import Repo
from support.stores import REF, contents, found, local_store, put, remote_store, suite_names

from fairgate.baseline import Lookup, notes
from fairgate.baseline import store as writing
from fairgate.git import repository
from fairgate.git.checkout import Checkout
from fairgate.model.errors import JobError, UsageError


def test_no_baseline_yet_is_not_a_problem(repo, store):
    assert store.nearest(repo.head) == Lookup(None, None, [])


def test_an_unreachable_store_is_a_problem(repo, tmp_path):
    with remote_store(repo, str(tmp_path / "gone")) as store:
        lookup = store.nearest(repo.head)
        assert lookup.baseline is None
        assert "could not be reached" in lookup.problem
        with pytest.raises(JobError, match="could not be reached"):
            store.history(repo.head, 5)
        with pytest.raises(JobError, match="was not stored"):
            put(store, repo.head)


def test_a_record_is_a_real_note_under_our_own_identity(repo, origin, store):
    put(store, repo.head, "refunds")
    assert json.loads(origin.note(repo.head))["suites"] == [{"name": "refunds", "cases": []}]
    assert origin.git("log", "--format=%an/%cn", REF) == "fairgate/fairgate"
    origin.git("fsck", "--strict")


@pytest.mark.parametrize("filters", [True, False])
@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_pull_request_at_depth_one(tmp_path, filters, object_format):
    """Its base is the merge commit's first parent, on any branch, though that has moved since."""
    origin = Repo.bare(tmp_path / "origin", filters=filters, object_format=object_format)
    repo = Repo.create(tmp_path / "work", {"a": "1"}, origin=origin, object_format=object_format)
    repo.switch("release/2", "main")
    recorded, base = repo.commit({"b": "1"}), repo.commit({"b": "2"})
    head, merge = repo.pull_request({"a": "2"}, base="release/2")
    later = repo.commit()
    repo.push()
    checkout = origin.checkout(tmp_path / "checkout", "refs/pull/1/merge")
    before = contents(checkout.path)
    with remote_store(checkout, origin.url) as store:
        put(store, recorded)
        put(store, later)
        assert Checkout.find(checkout.path).parents(merge) == [base, head]
        assert found(store.nearest(base)) == (recorded, 1)
        assert store.repository.tip("release/2") == later
        assert store.repository.tip("release") is None
        assert store.repository.merge_base(head, later) == base
        assert store.repository.files(base).read("a", 100) == b"1"
        assert store.repository.changed_paths(recorded) == {"a", "b"}
    assert origin.noted() == {recorded, later}
    assert contents(checkout.path) == before


def test_only_first_parents_count(repo, store):
    first = repo.head
    head, merge = repo.pull_request({"agent.py": "two"})
    put(store, first)
    put(store, head)
    assert found(store.nearest(merge)) == (first, 1)


def test_distance_is_counted_across_fetches_and_is_bounded(repo, store, monkeypatch):
    monkeypatch.setattr(repository, "MAX_DISTANCE", 70)
    commits = [repo.head, *repo.grow(71)]
    repo.push()
    put(store, commits[0])
    for distance in (0, 50, 51, 70):
        assert found(store.nearest(commits[distance])) == (commits[0], distance)
    assert found(store.nearest(commits[71])) is None


def test_jobs_may_finish_out_of_order(repo, store):
    first, second, third = repo.grow(3)
    repo.push()
    for commit in (third, first, second):
        put(store, commit)
    assert found(store.nearest(third)) == (third, 0)
    assert found(store.nearest(third, before=True)) == (second, 1)
    assert [record.commit for record in store.history(third, 10)] == [third, second, first]
    assert [record.commit for record in store.history(third, 2)] == [third, second]


def test_a_force_push_leaves_orphaned_records_unreached(repo, origin, store):
    first, dropped = repo.head, repo.commit(message="Dropped")
    repo.push()
    put(store, first)
    put(store, dropped)
    repo.switch("main", first)
    rewritten = repo.commit(message="Rewritten")
    repo.push()
    origin.git("gc", "--prune=now", "--quiet")
    assert found(store.nearest(rewritten)) == (first, 1)
    assert "could not be read" in store.nearest(dropped, before=True).problem
    put(store, rewritten)
    assert found(store.nearest(rewritten)) == (rewritten, 0)


def test_racing_jobs_each_store_their_record(repo, origin):
    commits = repo.grow(8)
    repo.push()

    def job(commit):
        with remote_store(repo, origin.url) as store:
            put(store, commit)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, commits))
    assert origin.noted() == set(commits)


@pytest.mark.parametrize("flavour", ["local", "remote"])
def test_the_loser_of_a_race_builds_on_the_winners_record(repo, origin, flavour):
    def open_store():
        return local_store(repo) if flavour == "local" else remote_store(repo, origin.url)

    seen = []
    with open_store() as ours, open_store() as rival:

        def build(existing):
            seen.append(existing)
            return existing or put(rival, repo.head, "rival")

        stored = ours.store(repo.head, lambda existing: _renamed(build(existing)))
        assert [bool(existing) for existing in seen] == [False, True]
        assert ours.nearest(repo.head).baseline.record == stored
        assert suite_names(ours.nearest(repo.head)) == ["rival+ours"]


def _renamed(record):
    record.suites[0].name += "+ours"
    return record


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{not json", "is corrupt"),
        ('{"format":1,"commit":"COMMIT"}', "is corrupt (recorded_at"),
        ('{"format":1,"commit":"COMMIT","recorded_at":"2026-01-01T00:00","suites":[]}', "zone"),
        ('{"format":1,"commit":"0","recorded_at":"2026-01-01T00:00Z","suites":[]}', "another"),
    ],
)
def test_a_corrupt_record_is_skipped_and_can_be_replaced(repo, origin, store, text, message):
    first, second = repo.head, repo.commit()
    repo.push()
    put(store, first)
    origin.add_note(second, text.replace("COMMIT", second))
    lookup = store.nearest(second)
    assert found(lookup) == (first, 1)
    [warning] = lookup.warnings
    assert second[:7] in warning
    assert message in warning
    put(store, second)
    assert found(store.nearest(second)) == (second, 0)
    assert len(origin.git("notes", "--ref", REF, "list").splitlines()) == 2


def test_a_newer_format_is_skipped_and_never_overwritten(repo, origin, store):
    origin.add_note(repo.head, '{"format": 99}')
    lookup = store.nearest(repo.head)
    assert found(lookup) is None
    assert "upgrade fairgate" in lookup.warnings[0]
    with pytest.raises(JobError, match=r"format 99.*left as it is"):
        put(store, repo.head)
    assert origin.note(repo.head) == '{"format": 99}'


def test_a_record_past_the_limit_is_neither_read_nor_written(repo, store, monkeypatch):
    put(store, repo.head, "x" * 500)
    monkeypatch.setattr(notes, "LARGEST_RECORD", 400)
    monkeypatch.setattr(writing, "LARGEST_RECORD", 400)
    assert "larger than 400 bytes" in store.nearest(repo.head).warnings[0]
    with pytest.raises(JobError, match="the limit is 400"):
        put(store, repo.head, "x" * 500)


def test_a_ref_that_holds_no_commit_ends_in_an_error(repo, origin, store):
    origin.git("update-ref", REF, origin.git("rev-parse", "main:agent.py"))
    with pytest.raises(JobError, match="was not stored"):
        put(store, repo.head)


@pytest.mark.parametrize("ref", ["refs/heads/main", "refs/notes/commits"])
def test_a_ref_that_is_in_use_is_left_alone(repo, origin, ref):
    origin.add_note(repo.head, "Reviewed", "refs/notes/commits")
    before = origin.git("for-each-ref")
    with remote_store(repo, origin.url, ref=ref) as store, pytest.raises(UsageError, match="use"):
        put(store, repo.head)
    assert origin.git("for-each-ref") == before


@pytest.mark.parametrize("ref", ["evals", "refs/x", "refs/notes/a..b", "refs/notes/*", "--all"])
def test_a_malformed_ref_is_refused(repo, ref):
    with pytest.raises(UsageError, match="whole ref"), local_store(repo, ref):
        pass


def test_a_commit_must_be_a_whole_id(store):
    with pytest.raises(UsageError, match="whole id"):
        store.nearest("--all")


def test_the_merge_base_is_exact_beyond_the_first_fetch(repo, store):
    """Both sides reach an old commit by a short path, and the true base by a long one."""
    repo.switch("old", "main")
    repo.commit(message="Old")
    repo.switch("main")
    fork = repo.commit()
    repo.switch("feature", fork)
    feature = repo.commit(message="Feature")
    repo.switch("main")
    repo.grow(80)
    main = repo.merge("old")
    repo.git("switch", "--quiet", "--orphan", "unrelated")
    unrelated = repo.commit(message="Unrelated")
    repo.push("main", "feature", "unrelated")
    assert store.repository.merge_base(feature, main) == fork
    assert store.repository.merge_base(feature, unrelated) is None


def test_scratch_repositories_are_removed(repo, origin, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with remote_store(repo, origin.url) as store:
        put(store, repo.head)
        assert list(scratch.iterdir())
    assert not list(scratch.iterdir())
