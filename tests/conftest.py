import os
from pathlib import Path

import pytest
from hypothesis import settings
from support.sandbox import Sandbox

REPOSITORY = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests also run inside GitHub Actions, whose variables would reach the code under test.
for name in [name for name in os.environ if name.startswith(("GITHUB_", "INPUT_", "RUNNER_"))]:
    del os.environ[name]
# Hundreds of child processes would each compile fairgate anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_data():
    """Public data that is not part of this repository."""
    folder = Path(os.environ.get("FAIRGATE_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public test data is not here")
    return folder


@pytest.fixture
def sandbox(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return Sandbox(folder)


@pytest.fixture
def short_waits(monkeypatch):
    """As many HTTP retries as usual, without the time between them."""
    from fairgate.net import endpoint

    for name in ("BUSY_WAITS", "CONNECT_WAITS"):
        monkeypatch.setattr(endpoint, name, [0.001] * len(getattr(endpoint, name)))
