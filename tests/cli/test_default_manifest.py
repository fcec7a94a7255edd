"""With no `MANIFEST`, the one at the repository's root is used, or else the current folder's."""

from support.repos import Repo
from support.sandbox import Sandbox

from fairgate.cli import execute


def test_the_roots_comes_before_the_current_folders(sandbox, monkeypatch, capsys):
    inner = Sandbox(sandbox.path / "inner").project("", ["a"], name="inside")
    Repo.create(sandbox.project("", ["a"], name="topmost").path, {})
    monkeypatch.chdir(inner.path)
    assert execute(["validate"]) == 0
    assert "topmost" in capsys.readouterr().out

    (sandbox.path / "fairgate.yml").unlink()
    assert execute(["validate"]) == 0
    assert "inside" in capsys.readouterr().out
