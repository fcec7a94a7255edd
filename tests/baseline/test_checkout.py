import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.repos import Repo
from support.stores import contents, local_store, put, remote_store

from fairgate.git.checkout import Checkout
from fairgate.model.errors import JobError, UsageError


def find(repo):
    return Checkout.find(repo.path)


def test_outside_git_there_is_no_checkout(tmp_path):
    assert Checkout.find(tmp_path) is None
    (tmp_path / ".git").mkdir()
    assert Checkout.find(tmp_path) is None


def test_git_may_be_missing_but_not_too_old(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find(repo) is None
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.25.1\n")
    (tmp_path / "git").chmod(0o755)
    with pytest.raises(JobError, match=r"needs git 2\.32"):
        find(repo)


def test_a_damaged_repository_is_not_mistaken_for_none(repo):
    repo.write({".git/config": "[broken"})
    with pytest.raises(JobError, match="bad config"):
        find(repo)


def test_a_repository_with_no_commits(tmp_path):
    checkout = find(Repo.create(tmp_path))
    assert (checkout.head, checkout.fork(None), checkout.default_branch) == (None, None, None)
    assert checkout.modified == []


def test_it_is_found_from_a_folder_of_a_linked_work_tree(repo, tmp_path):
    repo.commit({"sub/a": "1"})
    repo.git("worktree", "add", tmp_path / "linked")
    checkout = Checkout.find(tmp_path / "linked/sub")
    assert (checkout.root, checkout.head, checkout.modified) == (tmp_path / "linked", repo.head, [])


def test_refs_resolve_to_commits(repo):
    repo.git("tag", "--annotate", "--message=One", "v1")
    repo.push("HEAD:refs/heads/only-there")
    checkout = find(repo)
    assert {checkout.resolve(ref) for ref in ("v1", "main", "only-there")} == {repo.head}
    for ref in ("nope", "--all", "", "HEAD~9", "HEAD:agent.py", "@{upstream}", "main@{99}"):
        with pytest.raises(UsageError, match="is not a branch"):
            checkout.resolve(ref)


def test_the_default_branch_is_origins_else_a_likely_one(repo, tmp_path):
    repo.push("HEAD:refs/heads/stable/2")
    assert find(repo).default_branch == "main"
    repo.git("remote", "set-head", "origin", "stable/2")
    assert find(repo).default_branch == "stable/2"
    alone = Repo.create(tmp_path / "alone", {})
    alone.git("branch", "--move", "production")
    assert find(alone).default_branch == "production"


@pytest.mark.parametrize("behind", ["refs/heads/main", "refs/remotes/origin/main"])
def test_the_base_is_the_latest_fork_from_the_default_branch(repo, behind):
    first, fork, _ = repo.head, repo.commit(), repo.commit()
    repo.push()
    repo.switch("feature", fork)
    repo.commit(message="Feature")
    repo.git("update-ref", behind, first)
    assert find(repo).fork(None) == find(repo).fork("main") == fork
    repo.git("remote", "set-head", "origin", "main")
    assert (find(repo).fork(first), find(repo).fork("HEAD")) == (first, repo.head)


@pytest.mark.parametrize("depth", [1, 3])
def test_origin_tells_a_shallow_clone_where_it_forked(repo, origin, tmp_path, depth):
    first, fork, _ = repo.head, repo.commit(), repo.commit()
    repo.switch("feature", fork)
    repo.commit(message="Feature")
    repo.push("main", "feature", f"{first}:refs/heads/release/1")
    clone = origin.clone(tmp_path / "clone", f"--depth={depth}", "--branch=feature")
    head = clone.commit(message="Not pushed")
    with local_store(clone) as store:
        assert store.repository.base(None) == ("main", fork)
        assert store.repository.base("origin/release/1") == ("origin/release/1", first)
        with pytest.raises(UsageError, match="is not a branch"):
            store.repository.base("nope")
    clone.git("remote", "set-url", "origin", tmp_path / "gone")
    with local_store(clone) as store:
        assert store.repository.base(None) == ("feature", head)


def test_modified_files_and_their_digest(repo):
    repo.commit({"gone": "1", "é \n": "1", "touched": "1", "link": Path("gone")})
    repo.write({"untracked": "1"})
    os.utime(repo.path / "touched", (1, 1))
    assert (find(repo).modified, find(repo).changes_digest) == ([], None)
    digests = set()
    for change in (
        {"é \n": "2"},
        {"é \n": "3"},
        {"gone": None},
        {"link": None},
        {"link": Path("x")},
    ):
        repo.write(change)
        digests.add(find(repo).changes_digest)
    assert len(digests) == 5
    repo.git("add", "gone")
    assert find(repo).changes_digest in digests
    assert find(repo).modified == ["gone", "link", "é \n"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_real_lfs(repo):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.csv")
    check_lfs(repo)


def test_lfs_pointers(repo):
    pointer = "version https://git-lfs.github.com/spec/v1\\noid sha256:%%s\\nsize 4\\n"
    repo.git("config", "filter.lfs.clean", f"printf '{pointer}' $(sha256sum | head -c64)")
    repo.git("config", "filter.lfs.required", "true")
    repo.write({".gitattributes": "*.csv filter=lfs"})
    check_lfs(repo)


def check_lfs(repo):
    repo.commit({"a.csv": "rows", "b.csv": "more"})
    assert repo.git("show", "HEAD:a.csv").startswith("version https://git-lfs")
    assert find(repo).modified == []
    os.utime(repo.path / "a.csv", (1, 1))
    repo.write({"b.csv": "less"})
    assert find(repo).modified == ["b.csv"]


def test_a_file_under_another_filter_is_clean_until_it_is_written(repo):
    repo.git("config", "filter.crypt.clean", "tr a-z b-za")
    repo.commit({".gitattributes": "secret filter=crypt", "secret": "plain"})
    (repo.path / "secret").chmod(0o600)
    os.utime(repo.path / ".git/index", (1, 1))  # Now git trusts none of its timestamps.
    assert find(repo).modified == []
    repo.write({"secret": "other"})
    assert find(repo).modified == ["secret"]


@pytest.fixture
def submodule(repo, tmp_path):
    library = Repo.create(tmp_path / "library", {"a.py": "1", ".gitattributes": "* filter=inner"})
    repo.git("submodule", "add", library.url, "lib")
    repo.commit()
    return Repo(repo.path / "lib")


def test_submodules(repo, submodule, tmp_path):
    submodule.write({"untracked": ""})
    assert find(repo).modified == []
    assert find(repo).untracked() == ["lib/untracked"]
    assert find(repo.clone(tmp_path / "without")).modified == []
    submodule.write({"a.py": "22"})
    assert find(repo).modified == ["lib/a.py"]
    submodule.commit()
    digest = find(repo).changes_digest
    submodule.commit()
    assert find(repo).modified == ["lib"]
    assert find(repo).changes_digest != digest


@pytest.mark.parametrize(
    "key",
    ["core.fsmonitor", "filter.a.b=c.clean", "filter.a.b=c.process", "filter.inner.clean", "hook"],
)
def test_nothing_that_the_checkout_configures_is_run(repo, submodule, tmp_path, key):
    base = repo.commit({".gitattributes": "* filter=a.b=c"})
    ran, program = tmp_path / "ran", repo.path / ".git/hooks/post-index-change"
    if key != "hook":
        program = tmp_path / "program"
        (submodule if "inner" in key else repo).git("config", key, program)
    repo.write({program: f"#!/bin/sh\ntouch {ran}\n"})
    program.chmod(0o755)
    for file in ("agent.py", "lib/a.py"):
        os.utime(repo.path / file, (1, 1))
    before = contents(repo.path)
    with local_store(repo) as store:
        assert store.repository.changed_paths(base) == set()
    assert not ran.exists()
    assert contents(repo.path) == before
    subprocess.run(["git", "status"], cwd=repo.path, capture_output=True)
    assert ran.exists(), "plain git would have run it"


@pytest.mark.parametrize("entry", ["", ".", "bin", "{root}/bin"])
def test_the_checkout_cannot_stand_in_for_git(repo, origin, tmp_path, monkeypatch, entry):
    for name in ("git", "bin/git"):
        repo.write({name: f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
        (repo.path / name).chmod(0o755)
    head = repo.head
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("PATH", f"{entry.format(root=repo.path)}:{os.environ['PATH']}")
    for opened in (local_store(repo), remote_store(repo, origin.url)):
        with opened as store:
            put(store, head, push=True)
    assert not (tmp_path / "ran").exists()


def test_a_missing_object_starts_no_fetch(repo, tmp_path):
    repo.git("config", "remote.origin.promisor", "true")
    repo.git("config", "remote.origin.uploadpack", f"touch {tmp_path}/ran; git-upload-pack")
    with pytest.raises(UsageError):
        find(repo).resolve("1" * 40)
    assert not (tmp_path / "ran").exists()


def test_the_checkouts_config_cannot_move_its_root(repo, tmp_path):
    repo.git("config", "core.worktree", tmp_path)
    assert (find(repo).root, find(repo).modified) == (repo.path, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_reads_a_checkout_that_another_user_owns(repo, submodule):
    submodule.write({"a.py": "22"})
    for path in (repo.path, *repo.path.rglob("*")):
        os.lchown(path, 1001, 1001)
    before = contents(repo.path)
    checkout = find(repo)
    assert (checkout.head, checkout.fork(None)) == (repo.head, repo.head)
    assert checkout.modified == ["lib/a.py"]
    assert contents(repo.path) == before
