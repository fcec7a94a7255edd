"""The places that hold commits: the user's clone, and a remote.

A remote is reached only from scratch repositories, which are thrown away.
"""

import base64
import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, NamedTuple, Protocol

from fairgate.git import objects
from fairgate.git.checkout import Checkout
from fairgate.git.program import Config, Git, GitError, GitTimeout
from fairgate.model.cancellation import Cancellation
from fairgate.process.children import Supervisor, temporary_folder

TIMEOUT = 60.0
ORIGIN_TIMEOUT = 4.0
"""How long a local run waits for a first answer before it goes on without `origin`."""
RETRY_PAUSES = (0.5, 2.0)

_CONFIG: Config = (
    ("protocol.version", "2"),  # Earlier versions serve only the tips of refs.
    ("remote.store.promisor", "true"),
    ("fetch.negotiationAlgorithm", "noop"),
    ("fetch.recurseSubmodules", "false"),
    ("fetch.writeCommitGraph", "false"),
    ("push.gpgSign", "false"),
    ("push.negotiate", "false"),
    ("push.recurseSubmodules", "no"),
    ("pack.window", "0"),  # Looking for deltas would download other blobs.
)
_CONNECTION_SETTINGS = ("credential.", "http.", "url.", "ssh.", "protocol.", "core.sshcommand")


class Snapshot(NamedTuple):
    """A commit, in a repository that has its trees but perhaps not its blobs."""

    git: Git
    commit: str | None
    """None if the ref or commit that was asked for is not there."""


class CommitSource(Protocol):
    name: str

    def snapshot(self, name: str) -> Snapshot:
        """What a whole ref or a commit id names."""

    def load(self, snapshot: Snapshot, blobs: Iterable[str]) -> None:
        """Downloads these blobs into the snapshot, if it is ours to add to."""

    def ancestry(self, commits: Collection[str], depth: int) -> Git:
        """A repository with the history of these commits, at least this deep if there is more."""

    def branches(self) -> dict[str, str]:
        """The tip of each branch, by its whole ref."""

    def update_ref(self, snapshot: Snapshot, ref: str, new: str) -> None:
        """Moves the ref to `new`. Raises `GitError` unless it was still at the snapshot."""

    def advice(self, error: GitError, access: str) -> str:
        """What to do about a refusal to `read` or `write`, as a further line or nothing."""


class Clone:
    """The user's repository. Reading it changes nothing in it."""

    name = "this repository"

    def __init__(self, git: Git) -> None:
        self._git = git

    def snapshot(self, name: str) -> Snapshot:
        return Snapshot(self._git, objects.resolve(self._git, name))

    def load(self, snapshot: Snapshot, blobs: Iterable[str]) -> None:
        """A partial clone stays as partial as it is."""

    def ancestry(self, commits: Collection[str], depth: int) -> Git:
        return self._git

    def branches(self) -> dict[str, str]:
        options = ["--format=%(objectname)\t%(refname)", "refs/heads", "refs/remotes"]
        return _tips(self._git.text("for-each-ref", *options))

    def update_ref(self, snapshot: Snapshot, ref: str, new: str) -> None:
        self._git.run("update-ref", ref, new, snapshot.commit or "")

    def advice(self, error: GitError, access: str) -> str:
        return ""

    def check_owner(self) -> None:
        """Git's own test, before we write to the repository or use its credential helpers."""
        self._git.at(self._git.folder).run("rev-parse", "--git-dir")


def read_blob(
    source: CommitSource, snapshot: Snapshot, oid: str, limit: int, along: Iterable[str]
) -> bytes | None:
    """None if the source lacks it. If it has to be downloaded, those `along` come with it."""
    with suppress(GitError):
        return snapshot.git.run("cat-file", "blob", oid, limit=limit)
    source.load(snapshot, {oid, *along})
    try:
        return snapshot.git.run("cat-file", "blob", oid, limit=limit)
    except GitTimeout:
        raise
    except GitError:
        return None


def _tips(listing: str) -> dict[str, str]:
    lines = (line.partition("\t") for line in listing.split("\n"))
    return {ref: commit for commit, _, ref in lines if ref}


@dataclass(frozen=True, slots=True)
class Remote:
    """Any URL that git accepts. The token is sent as a header, and only to that URL."""

    url: str
    token: str | None = field(default=None, repr=False)


class Connection:
    """Each fetch goes to a new repository, so none is cut short by an earlier one's depth."""

    name = "the remote"
    _first_timeout: float | None = None

    def __init__(self, checkout: Checkout, remote: Remote, cancellation: Cancellation) -> None:
        self._checkout = checkout
        self._remote = remote
        self._cancellation = cancellation
        self._folder: Path | None = None
        self._opened = ExitStack()
        self._outage: GitError | None = None

    def close(self) -> None:
        self._opened.close()
        self._folder = None

    def require(self) -> None:
        """From now on the remote is needed: forget that it failed, and give it the full time."""
        self._outage = self._first_timeout = None

    def snapshot(self, name: str) -> Snapshot:
        git = self._scratch()
        try:
            self._fetch(git, [f"+{name}:refs/fetched"], "--depth=1", "--filter=blob:none")
        except GitError as error:
            if _is_absence(error):
                return Snapshot(git, None)
            raise
        return Snapshot(git, objects.resolve(git, "refs/fetched"))

    def load(self, snapshot: Snapshot, blobs: Iterable[str]) -> None:
        self._fetch(snapshot.git, blobs, "--filter=blob:none")

    def ancestry(self, commits: Collection[str], depth: int) -> Git:
        git = self._scratch()
        self._fetch(git, commits, f"--depth={depth}", "--filter=tree:0")
        return git

    def branches(self) -> dict[str, str]:
        return _tips(self._read(self._scratch(), "ls-remote", "--heads", "store"))

    def default_branch(self) -> str | None:
        listed = self._read(self._scratch(), "ls-remote", "--symref", "store", "HEAD")
        named = re.match(r"ref: refs/heads/(\S+)\tHEAD", listed)
        return named[1] if named else None

    def download_lfs(self, pointer: bytes, into: IO[bytes]) -> None:
        """Needs git-lfs. What it wrote may be incomplete, so the caller checks the digest."""
        git = self._online(self._scratch()).configured([("remote.lfsDefault", "store")])
        with git.reading("lfs", "smudge", stdin=pointer) as content:
            shutil.copyfileobj(content, into)

    def to_submodule(self, checkout: Checkout, url: str) -> "Connection":
        """`url` is as `.gitmodules` has it. The token goes only to this remote's own server."""
        ours, token = self._remote.url.rstrip("/"), self._remote.token
        if url.startswith(("./", "../")):
            server, path = re.split(r"(?<=\w:)(?!//)|(?<![:/])(?=/)", ours + "/", maxsplit=1)
            url = server + posixpath.normpath(path + url)
        server = "/".join(ours.split("/")[:3]) + "/"
        if token:  # As in actions/checkout, since the job has no SSH key.
            url = url.replace(f"git@{server.split('/')[-2]}:", server, 1)
        remote = Remote(url, token if url.startswith(server) else None)
        return type(self)(checkout, remote, self._cancellation)

    def update_ref(self, snapshot: Snapshot, ref: str, new: str) -> None:
        lease = f"--force-with-lease={ref}:{snapshot.commit or ''}"
        self._online(snapshot.git).run("push", "--no-follow-tags", lease, "store", f"{new}:{ref}")

    def advice(self, error: GitError, access: str) -> str:
        needed = f"\nThe workflow's job needs `contents: {access}` under `permissions:`."
        return needed if error.lacks_access and self._remote.token else ""

    def _fetch(self, git: Git, wanted: Iterable[str], *options: str) -> None:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--stdin", *options)
        self._read(git, "fetch", *options, "store", stdin="\n".join(wanted).encode())

    def _read(self, git: Git, *args: str, stdin: bytes = b"") -> str:
        is_optional = self._first_timeout is not None
        pauses = list(RETRY_PAUSES)
        while not self._outage:
            online, self._first_timeout = self._online(git), None
            try:
                return online.text(*args, stdin=stdin)
            except GitError as error:
                if _is_absence(error):
                    raise
                if is_optional or isinstance(error, GitTimeout):
                    self._outage = error  # Waiting once is enough.
                elif pauses and not error.refused:
                    # Each build of curl and TLS has its own words for a broken connection.
                    git.pause(pauses.pop(0))
                else:
                    raise
        raise self._outage

    def _online(self, git: Git) -> Git:
        online = replace(git, online=True, timeout=self._first_timeout or TIMEOUT)
        return online.configured([*self._access, *_CONFIG])

    @cached_property
    def _access(self) -> Config:
        url, token = self._remote.url, self._remote.token
        config = [("remote.store.url", url), ("credential.helper", "")]
        if token and url.startswith(("https://", "http://")):
            basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            config.append((f"http.{url}.extraHeader", f"Authorization: Basic {basic}"))
            config.append(("http.followRedirects", "false"))  # The header would follow too.
        return config

    def _scratch(self) -> Git:
        # Written by hand because `git init` takes as long as the fetch that follows.
        if not self._folder:
            self._folder = self._opened.enter_context(temporary_folder())
            self._supervisor = self._opened.enter_context(closing(Supervisor()))
        folder = Path(mkdtemp(dir=self._folder))
        (folder / "objects").mkdir()
        (folder / "refs").mkdir()
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
        (folder / "config").write_text(
            "[core]\nbare = true\nrepositoryFormatVersion = 1\n"
            f"[extensions]\nobjectFormat = {objects.object_format(self._checkout.head or '')}\n"
        )
        return replace(
            self._open(folder), cancellation=self._cancellation, supervisor=self._supervisor
        )

    def _open(self, folder: Path) -> Git:
        # The agent can write to $HOME, so the config there must not see the token. Ours stands in
        # for it, and lets root reach a remote on disk that another user owns.
        (folder / "global").write_text("[safe]\ndirectory = *\n")
        env = {"GIT_DIR": str(folder), "GIT_CONFIG_GLOBAL": str(folder / "global")}
        return self._checkout.git.at(Path(os.curdir), **env)


class Origin(Connection):
    """A clone's `origin`, reached as the user's own git would reach it."""

    name = "origin"
    _first_timeout = ORIGIN_TIMEOUT

    @cached_property
    def _access(self) -> Config:
        Clone(self._checkout.git).check_owner()
        everywhere = set(self._scratch().settings())
        config = [("remote.store.url", self._remote.url)]
        for key, value in self._checkout.settings:
            if key in ("remote.origin.pushurl", "remote.origin.proxy"):
                config.append((key.replace("origin", "store"), value))
            elif key.startswith(_CONNECTION_SETTINGS) and (key, value) not in everywhere:
                config.append((key, value))
        return config

    def _open(self, folder: Path) -> Git:
        # A relative URL starts at the clone's root.
        return self._checkout.git.at(self._checkout.root, GIT_DIR=str(folder))


def _is_absence(error: GitError) -> bool:
    return "couldn't find remote ref" in str(error) or "not our ref" in str(error)
