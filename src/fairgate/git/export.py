"""Write a commit into a new folder, as a depth-1 checkout that shares nothing with the user's."""

import json
import os
import shutil
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from fairgate.git import objects
from fairgate.git.program import Git, GitError
from fairgate.git.remote import Clone
from fairgate.git.repository import Repository, failing
from fairgate.model.errors import JobError
from fairgate.process.children import Supervisor

_SECONDS = 600
_CHECKOUT_SETTINGS = ("core.autocrlf", "core.eol", "core.symlinks")


def export(repository: Repository, commit: str, folder: Path) -> list[str]:
    """Returns the paths that could not be filled as they are in the checkout. Raises `JobError`."""
    tree = objects.tree(repository.listing(commit))
    with (
        failing(f"Commit {commit[:7]} could not be checked out"),
        closing(Supervisor()) as supervisor,
    ):
        git = replace(_new_repository(repository, commit, folder), supervisor=supervisor)
        _copy_objects(repository, commit, git)
        git.run("read-tree", "--reset", "-u", commit)
        filtered = git.filtered(list(tree))
        lacking = [path for path in filtered if not _fill_file(repository, commit, path, folder)]
        for path, entry in tree.items():
            if entry.mode == objects.SUBMODULE:
                lacking += _fill_submodule(repository, path, entry.oid, git)
    return lacking


def _new_repository(repository: Repository, commit: str, folder: Path) -> Git:
    """Builds ask git for a version or a root. It has no filter, hook or credential."""
    folder.mkdir(exist_ok=True)
    checkout = repository.checkout
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git = replace(
        checkout.git.at(folder, GIT_DIR=str(folder / ".git"), GIT_WORK_TREE=".", **isolated),
        config=[(key, value) for key, value in checkout.settings if key in _CHECKOUT_SETTINGS],
        timeout=_SECONDS,
        cancellation=repository.cancellation,
    )
    git.run("init", "--quiet", "--template=", f"--object-format={objects.object_format(commit)}")
    for name in ("HEAD", "shallow"):
        (folder / ".git" / name).write_text(f"{commit}\n")
    return git


def _copy_objects(repository: Repository, commit: str, git: Git) -> None:
    """Only the blobs that the checkout lacks are downloaded."""
    object_folders = [_objects_folder(repository.checkout.git)]
    for source, snapshot in repository.holders(commit):
        object_folders.append(_objects_folder(snapshot.git))
        git = replace(
            git, env={**git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(object_folders)}
        )
        listed = git.text("rev-list", "--objects", "--no-object-names", "--missing=print", commit)
        if not (missing := [oid[1:] for oid in listed.split() if oid.startswith("?")]):
            break
        source.load(snapshot, missing)
    options = ["--quiet", "--revs", "--window=0", "--compression=1"]
    git.run("pack-objects", *options, ".git/objects/pack/pack", stdin=f"{commit}\n".encode())


def _objects_folder(git: Git) -> str:
    """Quoted, as a colon would split it."""
    path = git.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
    return json.dumps(path, ensure_ascii=False)


def _fill_file(repository: Repository, commit: str, path: str, folder: Path) -> bool:
    """Gives a file what its filter, such as Git LFS, would have given it. No filter is run."""
    checkout, file = repository.checkout, folder / path
    theirs = checkout.root / path
    if file.is_symlink() or not file.is_file():
        return True
    pointer = _start_of(file)
    if not (digest := objects.lfs_digest(pointer)):
        if path in repository.changed_paths(commit) or not objects.sha256(theirs):
            return False
        shutil.copyfile(theirs, file)
        return True
    if theirs.is_file() and objects.lfs_digest(_start_of(theirs)):
        return True  # The checkout was made without LFS.
    kept = Path(json.loads(_objects_folder(checkout.git))).with_name("lfs") / "objects"
    for copy in (theirs, kept / digest[:2] / digest[2:4] / digest):
        if objects.sha256(copy) == digest:
            shutil.copyfile(copy, file)
            return True
    if repository.connection:
        with suppress(GitError), file.open("wb") as content:
            repository.connection.download_lfs(pointer, content)
    if objects.sha256(file) != digest:
        file.write_bytes(pointer)
        return False
    return True


def _start_of(file: Path) -> bytes:
    with file.open("rb") as content:
        return content.read(objects.LFS_POINTER_BYTES)


def _fill_submodule(repository: Repository, path: str, commit: str, git: Git) -> list[str]:
    checkout = repository.checkout
    inner = checkout.submodules.get(path)
    if (checkout.root / path).is_dir() and not any((checkout.root / path).iterdir()):
        return []  # The checkout was made without it.
    url, connection = _submodule_url(git, path), repository.connection
    try:
        with Repository(
            inner or checkout,
            Clone(inner.git) if inner else None,
            connection.to_submodule(inner or checkout, url) if connection and url else None,
            repository.cancellation,
        ) as submodule:
            return [f"{path}/{each}" for each in export(submodule, commit, git.folder / path)]
    except JobError:
        return [path]


def _submodule_url(git: Git, path: str) -> str | None:
    settings = (
        dict(git.settings("--file=.gitmodules")) if (git.folder / ".gitmodules").exists() else {}
    )
    keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
    return next((settings.get(key.removesuffix("path") + "url") for key in keys), None)
