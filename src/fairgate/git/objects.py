"""Reading commits, trees and blobs from a repository that has them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fairgate.git.command import Git

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
FILE, SYMLINK, SUBMODULE = "100644", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    oid: str


Tree = dict[str, Entry]
"""Every file, by its whole path."""


def object_format(oid: str) -> str:
    return "sha256" if len(oid) == 64 else "sha1"


def resolve(git: Git, name: str) -> str | None:
    return git.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}")


def parents(git: Git, commit: str) -> list[str]:
    # The commit itself names its parents even where a shallow clone hides them.
    header = git.text("cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent ([0-9a-f]+)$", header, re.MULTILINE)


def first_parents(git: Git, commit: str, limit: int) -> list[str]:
    """The commit and its first-parent ancestors, nearest first, as far as they are present."""
    options = ["--first-parent", "--ignore-missing", f"--max-count={limit}"]
    return git.text("rev-list", *options, commit, "--").split()


def listing(git: Git, commit: str) -> list[str]:
    """A line for every file. Two commits are compared faster by these than by their trees."""
    return git.fields("ls-tree", "-r", "-z", "--full-tree", commit)


def tree(lines: Iterable[str]) -> Tree:
    entries = {}
    for line in lines:
        mode, _, rest = line.split(" ", 2)
        oid, _, path = rest.partition("\t")
        entries[path] = Entry(mode, oid)
    return entries
