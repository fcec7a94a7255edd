import hashlib
from pathlib import Path

import pytest
from support.repos import Repo
from support.stores import local_store, remote_store

from fairgate.git.globs import matches
from fairgate.manifest import LocalFiles
from fairgate.model.errors import JobError

TREE = {
    "fairgate.yml": "suites",
    "evals/a.csv": "a",
    "evals/.hidden.csv": "hidden",
    "evals/deep/b c\té.csv": "b",
    "evals/link.csv": Path("../data/real.csv"),
    "evals/folder": Path("../data"),
    "data/real.csv": "real",
    "broken/absent": Path("nothing"),
    "broken/loop": Path("loop"),
    "broken/absolute": Path("/fairgate.yml"),
    "broken/outside": Path("../../fairgate.yml"),
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("files") / "work", TREE)
    with local_store(repo) as store:
        yield repo, store.repository.files(repo.head)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("fairgate.yml", b"suit"),
        ("evals/deep/b c\té.csv", b"b"),
        ("evals/link.csv", b"real"),
        ("evals/folder/real.csv", b"real"),
        ("./evals/folder/../evals/a.csv", b"a"),
    ],
)
def test_reading_follows_links_and_stops_at_the_limit(tree, path, content):
    assert tree[1].read(path, 4) == content


@pytest.mark.parametrize("path", ["none", "../fairgate.yml", *(p for p in TREE if "broken" in p)])
def test_nothing_outside_the_commit_is_found(tree, path):
    with pytest.raises(FileNotFoundError):
        tree[1].read(path, 99)


def test_a_folder_is_not_a_file(tree):
    with pytest.raises(IsADirectoryError):
        tree[1].read("evals/folder", 99)


@pytest.mark.parametrize(
    "pattern",
    ["*", "**", "**/*.csv", "*/.*", "evals/**", "*/*/*", "evals/[ab].csv", "data/../*.yml"],
)
def test_a_glob_finds_what_it_finds_on_disk(tree, pattern):
    repo, files = tree
    assert files.glob(pattern) == LocalFiles(repo.path).glob(pattern) != []


def test_a_glob_ends_though_a_link_leads_back_up(repo):
    repo.commit({"evals/up": Path("..")})
    with local_store(repo) as store:
        assert store.repository.files(repo.head).glob("**/*.py") == ["agent.py"]


def test_an_lfs_file_is_never_read_as_its_pointer(repo):
    digest = hashlib.sha256(b"rows").hexdigest()
    repo.commit({"a.csv": f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\n"})
    with local_store(repo) as store:
        repo.write({"a.csv": "rows"})
        assert store.repository.files(repo.head).read("a.csv", 99) == b"rows"
        repo.write({"a.csv": "other rows"})
        with pytest.raises(OSError, match="Git LFS"):
            store.repository.files(repo.head).read("a.csv", 99)


def test_an_unknown_commit_is_an_error_and_not_an_empty_tree(store):
    with pytest.raises(JobError, match="1111111 could not be read"):
        store.repository.changed_paths("1" * 40)


def test_changed_paths_cover_commits_and_the_work_tree(repo, origin):
    names = ("same", "edited", "moved", "mode", "dirty", "deleted")
    base = repo.commit({name: name for name in names} | {".gitignore": "*.log"})
    repo.push()
    (repo.path / "mode").chmod(0o755)
    repo.commit({"edited": "2", "moved": None, "new/place": "moved"})
    repo.write({"dirty": "2", "deleted": None, "new/untracked": "", "ignored.log": ""})
    for opened in (local_store(repo), remote_store(repo, origin.url)):
        with opened as store:
            assert store.repository.changed_paths(base) == {
                *names[1:],
                "new/place",
                "new/untracked",
            }
            assert store.repository.changed_paths(repo.head) == {
                "dirty",
                "deleted",
                "new/untracked",
            }


def test_a_moved_submodule_matches_globs_inside_it(repo, tmp_path):
    library = Repo.create(tmp_path / "library", {"src/a.py": "1"})
    repo.git("submodule", "add", library.url, "vendor/lib")
    base = repo.commit()
    Repo(repo.path / "vendor/lib").commit({"src/a.py": "2"})
    with local_store(repo) as store:
        [path] = store.repository.changed_paths(base)
    assert matches(path, "vendor/lib/src/*.py")
    assert not matches(path, "vendor/other/**")
