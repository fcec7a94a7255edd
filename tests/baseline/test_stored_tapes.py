"""Tapes in a notes ref, and a record that is too large."""

import hashlib
import random
from datetime import UTC, datetime

import pytest
from support.git_server import GitServer
from support.stores import REF, found, local_store, remote_store

from fairgate.baseline import notes, stored_tapes
from fairgate.baseline import store as storing
from fairgate.model.record import Record, RecordedCase, RecordedSuite, RecordedTape


def made(*seeds, size=5000):
    contents = (random.Random(seed).randbytes(size) for seed in seeds)
    return {hashlib.sha256(tape).hexdigest(): tape for tape in contents}


def record_of(commit, cases):
    return Record(1, commit, datetime.now(UTC), [RecordedSuite("s", cases)])


def put(store, commit, tapes, read=None, **options):
    now = datetime.now(UTC)
    cases = [RecordedCase(id, "f", "p", tape=RecordedTape(id, now, "pass")) for id in tapes]
    return store.store(
        commit, lambda _: record_of(commit, cases), tapes=read or tapes.get, **options
    )


def held(repo):
    paths = repo.git("ls-tree", "-r", "--name-only", REF, "tapes").split()
    return {path.removeprefix("tapes").replace("/", "") for path in paths}


def test_only_the_tapes_that_are_asked_for_are_downloaded_and_in_one_batch(repo, origin, store):
    tapes = made(*range(40))
    put(store, repo.head, tapes)
    wanted = dict(list(tapes.items())[:10])
    with GitServer(origin) as server, remote_store(repo, server.url, server.READ_TOKEN) as reader:
        record = reader.nearest(repo.head).baseline.record
        requests = len(server.requests)
        assert server.bytes_sent < 15_000
        assert reader.tapes(record, []) == {}
        assert len(server.requests) == requests
        assert reader.tapes(record, wanted) == wanted
        assert len(server.requests) - requests <= 3
        assert server.bytes_sent < 70_000
    assert reader.warnings == []
    assert origin.noted() == {repo.head}


def test_a_merge_that_replays_reads_and_adds_no_tape(repo, origin, store):
    first, second = repo.grow(2)
    tapes = made(1, 2, 3)
    put(store, first, tapes)
    record = put(store, second, tapes, read=pytest.fail)
    assert "tapes" not in origin.git("diff", "--name-only", f"{REF}^", REF)
    assert store.tapes(record, tapes) == tapes


def test_tapes_go_when_no_record_that_is_compared_with_names_them(repo, origin, store, monkeypatch):
    monkeypatch.setattr(notes, "COMPACT_EVERY", 5)
    monkeypatch.setattr(notes, "KEEP_AT_LEAST", 2)
    commits = repo.grow(5)
    repo.push("main", f"{commits[1]}:refs/heads/release")
    for number, commit in enumerate(commits):
        record = put(store, commit, made("shared", number))
    kept = made("shared", 1, 3, 4)
    assert held(origin) == set(kept)
    assert store.tapes(record, kept) == kept
    assert origin.git("rev-list", "--count", REF) == "1"
    origin.git("fsck", "--strict")


def test_a_local_store_reads_origins_tapes_and_pushes_its_own(repo, origin, store):
    first, second, third = repo.grow(3)
    theirs, ours = made(1), made(2)
    put(store, first, theirs)
    with local_store(repo) as local:
        assert local.tapes(local.nearest(first).baseline.record, theirs) == theirs
        put(local, second, ours)
        put(local, third, ours | theirs, read={}.get, push=True)
    assert local.warnings == []
    assert held(origin) == held(repo) == {*ours, *theirs}


def test_git_notes_keeps_the_tapes(repo):
    first, second = repo.grow(2)
    with local_store(repo) as local:
        put(local, first, made(1))
    repo.add_note(second, "A person's note")
    assert repo.noted() == {first, second}
    assert held(repo) == set(made(1))


def test_an_unusable_tape_is_not_stored(repo, origin, store, monkeypatch):
    monkeypatch.setattr(stored_tapes, "LARGEST_TAPE", 6000)
    bad = {"a" * 64: None, "b" * 64: b"corrupt", "../x": b"", "": b""} | made(2, size=7000)
    put(store, repo.head, made(1) | bad)
    assert held(origin) == set(made(1))
    assert store.warnings[0].startswith("5 of the baseline's tapes could not be stored")


def test_an_unusable_tape_is_not_read(repo, monkeypatch):
    sound, [changed], large = made(1, 4, 5), made(2), made(3, size=7000)
    with local_store(repo) as local:
        record = put(local, repo.head, sound | made(2) | large)
    script = f"commit {REF}\ncommitter T <t@example.invalid> 1 +0000\ndata 0\nfrom {REF}^0\n"
    edit = f"M 100644 inline tapes/{changed[:2]}/{changed[2:]}\ndata 3\nbad\n"
    repo.git("fast-import", "--quiet", stdin=script + edit)
    monkeypatch.setattr(notes, "LARGEST_TAPE", 6000)
    with local_store(repo) as local:
        assert local.tapes(record, [*sound, changed, *large, "c" * 64]) == sound
    assert local.warnings[0].startswith(f"3 of the tapes of {repo.head[:7]} could not be read")


def test_an_outage_leaves_the_tapes_out(repo, origin, store):
    put(store, repo.head, made(1))
    with GitServer(origin) as server, remote_store(repo, server.url, server.READ_TOKEN) as reader:
        record = reader.nearest(repo.head).baseline.record
        server.faults["refs"] += [503] * 3
        assert reader.tapes(record, made(1)) == {}
    assert "503" in reader.warnings[0]


def test_a_push_that_is_too_large_is_made_again_without_tapes(repo, origin, store):
    origin.git("config", "receive.maxInputSize", "3000")
    put(store, repo.head, made(1))
    assert found(store.nearest(repo.head)) == (repo.head, 0)
    assert store.warnings[0].startswith("The baseline was stored without its new tapes")


def test_a_record_past_the_limit_loses_its_largest_excerpts(repo, store, monkeypatch):
    monkeypatch.setattr(storing, "LARGEST_RECORD", 1000)
    cases = [RecordedCase(str(n), "f", "pf", output="é" * n) for n in (10, 900, 20, 500)]
    store.store(repo.head, lambda _: record_of(repo.head, cases))
    stored = store.nearest(repo.head).baseline.record.suites[0].cases
    assert [case.output for case in stored] == ["é" * 10, None, "é" * 20, None]
    assert {case.outcomes for case in stored} == {"pf"}
    assert "tool calls of 2 of its 4 cases were left out" in store.warnings[0]
