import pytest
from support.actions_runner import Actions
from support.fake_github import FakeGitHub
from support.github_project import FILES


@pytest.fixture
def github():
    with FakeGitHub() as github:
        yield github


@pytest.fixture
def actions(github, tmp_path):
    return Actions(github, tmp_path, FILES)
