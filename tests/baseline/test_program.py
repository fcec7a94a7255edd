"""One call of git."""

import os
import sys

import pytest

from fairgate.git.program import Git
from fairgate.process.children import Supervisor


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_janitor_ends_a_git_whose_group_it_was_never_told_of(tmp_path, monkeypatch):
    supervisor = Supervisor()
    monkeypatch.setattr(supervisor, "note_group", lambda group: None)
    git = Git(tmp_path, {"PATH": os.environ["PATH"]}, supervisor=supervisor)
    slow = "alias.slow=!echo started; sleep 20 && echo survived"
    with git.reading("-c", slow, "slow", stdin=b"") as output:
        assert output.readline() == b"started\n"
        supervisor.close()
        assert output.read() == b""
