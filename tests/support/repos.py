"""Real git repositories for tests: work trees, bare remotes, merge commits and CI checkouts."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"))
}


@dataclass
class Repo:
    path: Path

    @classmethod
    def create(cls, path, files=None, *, origin=None, object_format="sha1"):
        """A work tree on `main`. With `files` it has a first commit, pushed if it has an origin."""
        repo = cls._init(path, f"--object-format={object_format}")
        if origin:
            repo.git("remote", "add", "origin", origin.url)
        if files is not None:
            repo.commit(files)
            if origin:
                repo.push()
        return repo

    @classmethod
    def bare(cls, path, *, filters=True, object_format="sha1"):
        """A remote. Like GitHub, it serves partial fetches, unless `filters` is false."""
        repo = cls._init(path, "--bare", f"--object-format={object_format}")
        repo.git("config", "uploadpack.allowFilter", str(filters))
        return repo

    @classmethod
    def _init(cls, path, *options):
        Path(path).mkdir(parents=True, exist_ok=True)
        repo = cls(Path(path))
        repo.git("init", "--quiet", "--template=", "--initial-branch=main", *options)
        return repo

    @property
    def url(self):
        return self.path.as_uri()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def git(self, *args, stdin=""):
        done = subprocess.run(
            ["git", "-c", "safe.directory=*", "-c", "protocol.file.allow=always", *map(str, args)],
            cwd=self.path,
            env=os.environ | IDENTITY,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"git {args}: {done.stderr}"
        return done.stdout.strip()

    def write(self, files):
        """Text or bytes by path. None deletes a file, and a `Path` makes a symbolic link."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            elif isinstance(content, Path):
                file.symlink_to(content)
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="Change"):
        """Writes `files`, commits the whole work tree, and returns the commit."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.head

    def grow(self, count):
        """Adds many empty commits to the current branch at once. Returns them, oldest first."""
        branch, start = self.git("symbolic-ref", "HEAD"), self.head
        commit = f"commit {branch}\ncommitter Test <test@example.invalid> now\ndata 4\nGrow\n"
        script = f"reset {branch}\nfrom {start}\n" + commit * count
        self.git("fast-import", "--quiet", "--date-format=now", stdin=script)
        return self.git("rev-list", "--reverse", f"{start}..HEAD").split()

    def switch(self, branch, start=None):
        """Goes to a branch. With `start`, the branch is first made or moved there."""
        self.git("switch", "--quiet", *(["-C", branch, start] if start else [branch]))

    def merge(self, other):
        self.git("merge", "--quiet", "--no-ff", "--no-edit", other)
        return self.head

    def push(self, *refspecs):
        self.git("push", "--quiet", "--force", "origin", *(refspecs or ["HEAD"]))

    def pull_request(self, files, *, number=1, base="main"):
        """Pushes `refs/pull/N/head` and `/merge` as GitHub makes them. Returns both commits."""
        branch = self.git("branch", "--show-current")
        self.switch(f"pull-{number}", base)
        head = self.commit(files, f"Pull request {number}")
        self.git("switch", "--quiet", "--detach", base)
        merge = self.merge(head)
        self.push(f"{head}:refs/pull/{number}/head", f"{merge}:refs/pull/{number}/merge")
        self.switch(branch)
        return head, merge

    def clone(self, path, *options):
        self.git("clone", "--quiet", "--template=", *options, self.url, path)
        return Repo(Path(path))

    def checkout(self, path, ref="main"):
        """What actions/checkout leaves: one commit of this remote, at depth 1, detached."""
        object_format = self.git("rev-parse", "--show-object-format")
        repo = Repo.create(path, origin=self, object_format=object_format)
        repo.git("fetch", "--quiet", "--no-tags", "--depth=1", "origin", ref)
        repo.git("switch", "--quiet", "--detach", "FETCH_HEAD")
        return repo

    def noted(self, ref="refs/notes/fairgate/default"):
        """The commits that `git notes` lists."""
        return {line.split()[1] for line in self.git("notes", "--ref", ref, "list").splitlines()}

    def note(self, commit, ref="refs/notes/fairgate/default"):
        return self.git("notes", "--ref", ref, "show", commit)

    def add_note(self, commit, text, ref="refs/notes/fairgate/default"):
        self.git("notes", "--ref", ref, "add", "--force", "--file=-", commit, stdin=text)
