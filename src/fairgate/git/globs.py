"""Whether a changed path is one of those that `paths:` names."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache


def matches(path: str, glob: str) -> bool:
    """`**` spans folders and `*` does not. A glob that matches a folder matches all under it.

    A path that ends in `/` is a submodule, in which anything may have changed.
    """
    return any(_matches(path.split("/"), parts) for parts in _spellings(glob))


@cache
def _spellings(glob: str) -> list[list[str]]:
    """The glob's parts, in each way of writing it with `**` only as a whole part."""
    glob = re.sub(r"\*{3,}", "**", posixpath.normpath(glob).lstrip("/"))
    if inner := re.search(r"(?<=[^/])\*\*|\*\*(?=[^/])", glob):
        before, after = glob[: inner.start()], glob[inner.end() :]
        return _spellings(f"{before}*{after}") + _spellings(f"{before}*/**/*{after}")
    return [[part for part in glob.split("/") if part not in ("", ".")]]


def _matches(names: list[str], parts: list[str]) -> bool:
    if not parts or names == [""]:
        return True
    if not names:
        return False
    if parts[0] == "**":
        return _matches(names, parts[1:]) or _matches(names[1:], parts)
    # Folders such as `app/[id]` are named as they are.
    same = names[0] == parts[0] or fnmatchcase(names[0], parts[0])
    return same and _matches(names[1:], parts[1:])
