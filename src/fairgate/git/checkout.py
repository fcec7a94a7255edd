"""The work tree that fairgate runs in. It is only read, and nothing that it configures is run."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairgate.git import objects
from fairgate.git.globs import matches
from fairgate.git.program import Config, Git, GitError
from fairgate.model.errors import JobError, UsageError

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_INDEX_ENTRY = re.compile(
    r"(?P<oid>\w+) 0\t(?P<path>[^\0]+)\0"
    r"[^\0]*?mtime: (?P<seconds>\d+):(?P<nanoseconds>\d+)[^\0]*?size: (?P<size>\d+).*"
)


class _Tip(NamedTuple):
    commit: str
    target: str
    """The ref that a symbolic one stands for."""


@dataclass(frozen=True)
class Checkout:
    root: Path
    head: str | None
    """None before the first commit."""
    git: Git

    @staticmethod
    def find(folder: Path) -> "Checkout | None":
        """The checkout that holds a folder. None outside git, or if git is not installed."""
        folder = folder.resolve()
        roots = (root for root in (folder, *folder.parents) if os.path.exists(root / ".git"))
        root = next(roots, None)
        if not root:
            return None
        git = Git(root, {"PATH": _search_path(root)})
        if not shutil.which("git", path=git.env["PATH"]):
            return None
        # An older one would ignore the settings that keep the checkout's programs from running.
        version = git.text("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < (2, 32):
            raise JobError(f"fairgate needs git 2.32 or later, and this is {version}")
        return Checkout._at(root, git)

    @staticmethod
    def _at(root: Path, git: Git) -> "Checkout | None":
        # Git opens a repository that is named outright whoever owns it, and ignores core.worktree.
        git = git.at(root, GIT_DIR=str(root / ".git"), GIT_WORK_TREE=str(root))
        try:
            return Checkout(root, objects.resolve(git, "HEAD"), git)
        except GitError as error:
            if "not a git repository" in str(error):
                return None
            raise JobError(f"git cannot read the repository in {root}: {error}") from None

    def parents(self, commit: str) -> list[str]:
        """Also in a depth-1 checkout, which does not hold them."""
        return objects.parents(self.git, commit)

    def resolve(self, ref: str) -> str:
        """The commit that a ref names. A branch that only `origin` has will do."""
        for name in (ref, f"origin/{ref}"):
            with suppress(GitError):  # Such as `@{upstream}`, where there is none.
                if commit := objects.resolve(self.git, name):
                    return commit
        raise UsageError(f"{ref!r} is not a branch, tag or commit of this repository")

    @cached_property
    def default_branch(self) -> str | None:
        """The one that `origin` names, else one with a usual name, else the only branch."""
        names = set(map(_branch_name, self._branches))
        return self._named_default or (names.pop() if len(names) == 1 else None)

    def fork(self, ref: str | None) -> str | None:
        """Where HEAD left `ref` or the default branch, if the clone shows that."""
        # Either of a local branch and origin's may be ahead. Git picks the later fork.
        name = self._named_default if ref is None else ref
        named = (tip for at, tip in self._branches.items() if _branch_name(at) == name)
        tips = [tip.commit for tip in named if not tip.target]  # `HEAD` is not `origin/HEAD`.
        if ref is not None and not tips:
            with suppress(UsageError):
                tips = [self.resolve(ref)]
        return self._merge_base(tips)

    def last_pushed(self) -> str | None:
        """The newest ancestor of HEAD that `origin` is known to have."""
        tips = [tip.commit for at, tip in self._branches.items() if at.startswith("refs/remotes/")]
        return self._merge_base(tips)

    @cached_property
    def modified(self) -> list[str]:
        """The tracked files that differ from HEAD, staged or not, when this was first asked."""
        paths = {line[3:] for line in self._status if not line.startswith("??")}
        paths -= self._only_filtered([line[3:] for line in self._status if line.startswith(" M")])
        for path, submodule in self.submodules.items():
            paths.update(f"{path}/{inner}" for inner in submodule.modified)
        return sorted(paths)

    @cached_property
    def changes_digest(self) -> str | None:
        """Tells one set of modifications from another. None if there are none."""
        states = [(path, self._state(path)) for path in self.modified]
        return hashlib.sha256(ascii(states).encode()).hexdigest() if states else None

    def untracked(self) -> list[str]:
        """The files that are neither tracked nor ignored."""
        paths = [line[3:] for line in self._status if line.startswith("??")]
        for path, submodule in self.submodules.items():
            paths += [f"{path}/{inner}" for inner in submodule.untracked()]
        return paths

    def unmatched(self, globs: Sequence[str]) -> list[str]:
        """The globs that match no tracked file."""
        paths = [
            path + "/" * (path in self.submodules) for path in self.git.fields("ls-files", "-z")
        ]
        return [glob for glob in globs if not any(matches(path, glob) for path in paths)]

    @cached_property
    def settings(self) -> Config:
        return self.git.settings()

    @cached_property
    def _branches(self) -> dict[str, _Tip]:
        """Local branches and origin's, by their whole refs."""
        fields = "--format=%(refname) %(objectname) %(symref)"
        listed = self.git.text("for-each-ref", fields, "refs/heads", "refs/remotes/origin")
        lines = (line.split(" ") for line in listed.split("\n") if line)
        return {ref: _Tip(commit, target) for ref, commit, target in lines}

    @cached_property
    def _named_default(self) -> str | None:
        if named := self._branches.get("refs/remotes/origin/HEAD"):
            return _branch_name(named.target)
        names = set(map(_branch_name, self._branches))
        return next((name for name in _USUAL_BRANCHES if name in names), None)

    def _merge_base(self, tips: list[str]) -> str | None:
        if self.head in tips:
            return self.head
        return self.git.ask("merge-base", self.head, *tips) if self.head and tips else None

    @cached_property
    def _status(self) -> list[str]:
        drivers = {key.rpartition(".")[0] for key, _ in self.settings if key.startswith("filter.")}
        steps = ("clean", "smudge", "process", "required")
        git = self.git.configured([(f"{name}.{step}", "") for name in drivers for step in steps])
        options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all"]
        # To look inside a submodule, git would run that submodule's filters.
        return git.fields("status", *options, "--ignore-submodules=dirty")

    def _only_filtered(self, paths: list[str]) -> set[str]:
        """Those that look modified only because their filter, such as Git LFS, was not run."""
        filtered = set(self.git.filtered(paths) if paths else ())
        if not filtered:
            return set()
        index = self.git.text("ls-files", "-z", "--stage", "--debug")
        return {
            entry["path"]
            for entry in _INDEX_ENTRY.finditer(index)
            if entry["path"] in filtered and self._is_unchanged(entry)
        }

    def _is_unchanged(self, entry: re.Match[str]) -> bool:
        file, oid = self.root / entry["path"], entry["oid"]
        now = file.lstat()
        written_ns = int(entry["seconds"]) * 10**9 + int(entry["nanoseconds"])
        if (now.st_mtime_ns, now.st_size % 2**32) == (written_ns, int(entry["size"])):
            return True
        digest = objects.lfs_digest(
            self.git.run("cat-file", "blob", oid, limit=objects.LFS_POINTER_BYTES)
        )
        return digest is not None and digest == objects.sha256(file)

    @cached_property
    def submodules(self) -> dict[str, "Checkout"]:
        """Those that are checked out."""
        if not (self.head and (self.root / ".gitmodules").exists()):
            return {}
        tree = objects.tree(objects.listing(self.git, self.head))
        folders = {p: self.root / p for p, entry in tree.items() if entry.mode == objects.SUBMODULE}
        return {
            path: submodule
            for path, folder in folders.items()
            if folder.resolve() == folder != self.root
            and os.path.exists(folder / ".git")
            and (submodule := Checkout._at(folder, self.git))
        }

    def _state(self, path: str) -> object:
        file = self.root / path
        if os.path.islink(file):
            return os.readlink(file)
        if os.path.exists(file / ".git"):
            return (submodule := Checkout._at(file, self.git)) and submodule.head
        return objects.sha256(file), os.access(file, os.X_OK)


def _search_path(root: Path) -> str:
    """`PATH`, in an order that lets no file of the checkout stand in for git or ssh."""
    folders = filter(os.path.isabs, os.get_exec_path())
    return os.pathsep.join(sorted(folders, key=lambda at: Path(at).resolve().is_relative_to(root)))


def _branch_name(ref: str) -> str:
    return re.sub("^refs/(heads|remotes/origin)/", "", ref)
