"""Shorthand for the tests of the baseline store."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from fairgate.baseline import Store
from fairgate.git.checkout import Checkout
from fairgate.git.remote import Remote
from fairgate.git.repository import Repository
from fairgate.model.record import RECORD_FORMAT, Record, RecordedSuite

REF = "refs/notes/fairgate/default"


@contextmanager
def local_store(repo, ref=REF):
    with Repository.local(Checkout.find(repo.path)) as repository:
        yield Store(repository, ref)


@contextmanager
def remote_store(repo, url, token=None, *, ref=REF, cancellation=None):
    with Repository.remote(
        Checkout.find(repo.path), Remote(url, token), cancellation
    ) as repository:
        yield Store(repository, ref)


def put(store, commit, *names, days_ago=0, push=False):
    """Records a commit. Its suites are those of its present record, then these names."""

    def build(existing):
        suites = [*(existing.suites if existing else ()), *(RecordedSuite(n, []) for n in names)]
        return Record(RECORD_FORMAT, commit, datetime.now(UTC) - timedelta(days_ago), suites)

    return store.store(commit, build, push=push)


def found(lookup):
    """The commit and distance of a lookup that met no problem."""
    assert lookup.problem is None
    return lookup.baseline and (lookup.baseline.record.commit, lookup.baseline.distance)


def suite_names(lookup):
    return [suite.name for suite in lookup.baseline.record.suites]


def contents(folder):
    """Enough about every file to tell whether anything was written."""
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}
