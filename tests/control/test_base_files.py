"""The base's folder holds what a checkout of the base would, and leaves nothing behind."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.git_server import GitServer, make_strict
from support.repos import Repo
from support.stores import contents

from fairgate.model.errors import JobError

LFS = {".gitattributes": "*.bin filter=lfs -text\n"}


def pointer(content):
    digest = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


@pytest.mark.parametrize("how", ["whole", "depth 1", "partial", "worktree", "the Action"])
def test_the_files_are_the_bases_and_the_checkout_is_untouched(project, how):
    attributes = "run.sh export-ignore\nrun.sh export-subst\n*.bat eol=crlf\n"
    files = {".gitattributes": attributes, "a.bat": "a\n", "né w/link": Path("../run.sh")}
    project.repo.write({"run.sh": "$Format:%H$"})
    (project.path / "run.sh").chmod(0o755)
    project.commits(files | {"gone": "old"}, {"gone": None, "added": ""})
    make_strict(project.origin)
    checkout = project.folder / "ci"
    if how == "whole":
        checkout = project.path
    elif how == "worktree":
        project.repo.git("worktree", "add", "--detach", checkout)
    elif how == "partial":
        project.origin.clone(checkout, "--filter=blob:none")
    else:
        project.origin.checkout(checkout)
    before = contents(checkout), contents(project.path)
    with GitServer(project.origin) as server:
        remote = (server.url, server.READ_TOKEN) if how == "the Action" else None
        with project.control(checkout=checkout, remote=remote) as base:
            assert not base.root.is_relative_to(checkout)
            assert (base.root / "gone").read_text() == "old"
            assert not (base.root / "added").exists()
            assert (base.root / "né w/link").read_text() == "$Format:%H$"
            assert os.readlink(base.root / "né w/link") == "../run.sh"
            assert os.access(base.root / "run.sh", os.X_OK)
            assert (base.root / "a.bat").read_bytes() == b"a\r\n"
            assert (
                project.sh("git fsck; git status --short; git log --format=%H", base)
                == project.base
            )
            assert base.why is None
    assert not base.root.parent.exists()
    assert (contents(checkout), contents(project.path)) == before


def test_only_what_the_checkout_lacks_is_downloaded(project):
    project.commits({"large": os.urandom(200_000)})
    checkout = project.origin.checkout(project.folder / "ci").path
    with GitServer(project.origin) as server:
        project.doubt(checkout=checkout, remote=(server.url, server.READ_TOKEN))
    assert server.bytes_sent < 10_000


def test_a_base_that_cannot_be_reached_leaves_no_folder(project, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("fairgate.git.remote.RETRY_PAUSES", ())
    monkeypatch.setattr("tempfile.tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    project.commits()
    checkout = project.origin.checkout(project.folder / "ci").path
    shutil.rmtree(project.origin.path)
    with pytest.raises(JobError, match=project.base[:7]):
        project.doubt(checkout=checkout)
    assert not any(temporary.iterdir())


def test_a_temporary_folder_in_the_checkout_is_not_used(project, monkeypatch):
    project.commits()
    monkeypatch.setattr("tempfile.tempdir", str(project.path / "src"))
    with project.control() as base:
        assert not base.root.is_relative_to(project.path)


@pytest.mark.parametrize("how", ["whole", "depth 1", "without", "removed", "unreachable"])
def test_a_submodule_is_at_the_bases_commit(project, how, monkeypatch):
    monkeypatch.setattr("fairgate.git.remote.RETRY_PAUSES", ())
    served = Repo.bare(project.folder / "lib.git")
    library = Repo.create(project.folder / "lib", {"prompt": "base"}, origin=served)
    project.repo.git("submodule", "add", "../lib.git", "lib")
    project.commits()
    library.commit({"prompt": "head"})
    library.push()
    project.repo.git(*(["rm", "lib"] if how == "removed" else ["submodule", "update", "--remote"]))
    project.repo.commit()
    project.repo.push()
    checkout = project.origin.checkout(project.folder / "ci")
    if how != "without":
        checkout.git("submodule", "update", "--init", *["--depth=1"] * (how != "whole"))
    if how in ("whole", "unreachable"):
        shutil.rmtree(served.path)
    with project.control(checkout=checkout.path, remote=[project.origin.url]) as base:
        prompts = [file.read_text() for file in base.root.glob("lib/prompt")]
    assert prompts == ([] if how in ("without", "unreachable") else ["base"])
    assert base.why == ("the base's `lib` could not be fetched" if how == "unreachable" else None)


def test_the_token_is_not_sent_to_a_submodules_own_server(project):
    with GitServer(project.origin) as ours, GitServer(Repo.bare(project.folder / "x")) as other:
        modules = f'[submodule "lib"]\npath = lib\nurl = {other.url}\n'
        project.commits({".gitmodules": modules})
        project.repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
        project.repo.git("commit", "--message=Add it")
        project.base = project.repo.head
        project.repo.commit()
        project.repo.push()
        assert "`lib`" in project.doubt(remote=(ours.url, ours.READ_TOKEN))
    # It accepts the same token, so it would have been asked for objects next.
    assert {path.partition("?")[0] for path in other.requests} == {"/x/info/refs"}


def test_lfs_files_are_the_bases_or_are_named(project):
    names = ("same.bin", "kept.bin", "lost.bin", "unfetched.bin")
    old = {name: pointer(name.encode()) for name in names}
    project.commits(LFS | old, {name: pointer(b"new") for name in names[1:]})
    project.repo.write({"same.bin": b"same.bin", "kept.bin": b"new", "lost.bin": b"new"})
    digest = hashlib.sha256(b"kept.bin").hexdigest()
    project.repo.write({f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": b"kept.bin"})
    with project.control() as base:
        texts = [(base.root / name).read_text() for name in names]
    assert texts == ["same.bin", "kept.bin", old["lost.bin"], old["unfetched.bin"]]
    assert base.why == "the base's `lost.bin` could not be fetched"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_an_lfs_file_that_changed_is_downloaded(project):
    project.repo.git("lfs", "install", "--local")
    project.commits(LFS | {"a.bin": b"base"}, {"a.bin": b"head"})
    shutil.rmtree(project.path / ".git/lfs/objects")
    with project.control(remote=[project.origin.url]) as base:
        assert (base.root / "a.bin").read_bytes() == b"base"


def test_the_folder_is_gone_after_sigkill(project):
    project.commits()
    script = f"""if True:
        import sys, pathlib
        from fairgate.control import BaseFolder
        from fairgate.git.checkout import Checkout
        from fairgate.git.remote import Remote
        from fairgate.git.repository import Repository
        from fairgate.resources import Resources
        checkout = Checkout.find(pathlib.Path())
        repository = Repository.remote(checkout, Remote("{project.origin.url}"))
        with BaseFolder(repository, "{project.base}", Resources()) as base:
            print(base.root, flush=True)
            sys.stdin.read()
    """
    temporary = project.folder / "temporary"
    temporary.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=project.path, env=env, **pipes
    ) as run:
        assert Path(run.stdout.readline().strip(), "NAME").exists()
        run.send_signal(signal.SIGKILL)
    while any(temporary.iterdir()):
        time.sleep(0.02)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_agents_user_owns_it_and_gets_no_file_of_roots(project):
    project.commits()
    project.repo.write({"src/.env": "KEY=1", "secret": "TOKEN=1", ".env": Path("secret")})
    os.chown(project.path / "src/.env", 1234, 1234)
    with project.control(owner=(1234, 1234)) as base:
        files = [base.root.parent, *base.root.parent.rglob("*")]
        assert {(file.lstat().st_uid, file.lstat().st_gid) for file in files} == {(1234, 1234)}
        assert [file for file in files if file.name == ".env"] == [base.root / "src/.env"]
