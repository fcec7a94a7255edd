from textwrap import dedent

import pytest

from fairgate.manifest import LocalFiles, load
from fairgate.model.errors import UsageError


class Folder:
    """Writes a manifest and its files, and loads them."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def load(self, manifest, files=None, path="fairgate.yml"):
        self.write({path: dedent(manifest).lstrip("\n"), **(files or {})})
        return load(path, LocalFiles(self.root))

    def suite(self, keys, files=None):
        """A manifest with one suite, whose `keys` start on line 4."""
        lines = dedent(keys).strip("\n").split("\n")
        head = "agent: {python: 'app:answer'}\nsuites:\n  - name: s\n"
        return self.load(head + "".join(f"    {line}\n" for line in lines), files)

    def dataset(self, name, content, keys=""):
        return self.suite(f"cases: {name}\n{keys}", {name: content})

    def cases(self, name, content, keys=""):
        keys += "" if "assert" in keys else "\nassert: [non_empty]"
        return [each.case for each in self.dataset(name, content, keys).suites[0].cases]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(scope="module")
def reused_folder(tmp_path_factory):
    """For property tests, which run many times on one fixture."""
    return Folder(tmp_path_factory.mktemp("manifest"))


@pytest.fixture(scope="session")
def refusal():
    def message(attempt, *arguments):
        with pytest.raises(UsageError) as caught:
            attempt(*arguments)
        return str(caught.value)

    return message
