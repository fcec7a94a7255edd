import os
import shutil
import socket
from pathlib import Path

import pytest
from support.provider import Provider
from support.sandbox import Result, Sandbox

from fairgate.cli import execute
from fairgate.gateway.upstreams import PROVIDERS


class Shop(Sandbox):
    """A project with the agents beside this file. Its command line runs in this process."""

    def __init__(self, path, monkeypatch):
        super().__init__(path)
        self._monkeypatch = monkeypatch
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).with_name("agents"), path, ignore=skipped)

    @staticmethod
    def cases(count, tools=lambda number: ["lookup_order"]):
        """Each must call its tools with its own number, and tell what they returned."""
        cases = []
        for number in range(count):
            text = " ".join([*tools(number), str(number)])
            calls = [{"name": name, "arguments": {"order": text}} for name in tools(number)]
            checks = [{"trajectory": calls}, {"contains": f"Order {number} "}]
            cases.append({"id": str(number), "input": text, "assert": checks})
        return cases

    @staticmethod
    def serving(*command):
        """An agent whose server is `command`, followed by a free port."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        return {"http": f"http://127.0.0.1:{port}", "serve": [*command, port], "gateway": "openai"}

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def fairgate(self, *arguments, env=None):
        with self._monkeypatch.context() as patch:
            patch.chdir(self.path)
            # A file that is edited within a second of being imported would keep its bytecode.
            for name, value in {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})}.items():
                patch.setenv(name, value)
            code = execute([str(each) for each in arguments])
        out = arguments[arguments.index("--out") + 1] if "--out" in arguments else ".fairgate"
        return Result(code, "", "", self.path / out)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """No key or address of the developer's own reaches it."""
    for provider in PROVIDERS.values():
        for name in os.environ.keys() & {*provider.variables, *provider.keys}:
            monkeypatch.delenv(name)
    return Shop(tmp_path.resolve() / "shop", monkeypatch)


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
