import pytest
from support.git_server import make_strict
from support.repos import Repo
from support.stores import remote_store

from fairgate.baseline import store as writing
from fairgate.git import remote


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(remote, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(writing, "FAULT_PAUSES", (0, 0, 0))


@pytest.fixture
def origin(tmp_path):
    return make_strict(Repo.bare(tmp_path / "origin.git"))


@pytest.fixture
def repo(tmp_path, origin):
    return Repo.create(tmp_path / "work", {"agent.py": "one\n"}, origin=origin)


@pytest.fixture
def store(repo, origin):
    """The store as the Action has it."""
    with remote_store(repo, origin.url) as opened:
        yield opened
