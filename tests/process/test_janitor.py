"""What is cleared up when the gate ends, however it ends."""

import subprocess
import sys
import time

import psutil
import pytest

from fairgate.process.children import temporary_folder


def test_a_folder_is_removed_without_following_its_links(tmp_path):
    (kept := tmp_path / "kept").mkdir(0o500)
    with pytest.raises(KeyError), temporary_folder(tmp_path) as folder:  # noqa: PT012
        (folder / "link").symlink_to(kept)
        (folder / "cache" / "module").mkdir(parents=True)
        (folder / "cache").chmod(0o500)
        raise KeyError
    assert [*tmp_path.iterdir()] == [kept]
    assert kept.stat().st_mode & 0o777 == 0o500


GATE = """
import asyncio, sys
from pathlib import Path
from fairgate.process.children import Child, temporary_folder
from fairgate.resources import Resources

async def main():
    with temporary_folder(Path(sys.argv[1])) as folder:
        writer = 'while :; do mkdir -p "$0/again"; sleep 0.01; done'
        Child(["sh", "-c", writer, folder], Resources())
        print("started", flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


def test_after_sigkill_the_processes_end_and_then_the_folder_goes(tmp_path):
    with subprocess.Popen([sys.executable, "-c", GATE, tmp_path], stdout=subprocess.PIPE) as gate:
        gate.stdout.readline()
        left = psutil.Process(gate.pid).children()
        assert len([*tmp_path.iterdir()]) == 1
        gate.kill()
    while any(map(is_alive, left)):
        time.sleep(0.01)
    assert [*tmp_path.iterdir()] == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_python_that_needs_its_library_path_can_be_the_janitor(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ncd {tmp_path}; echo "$LD_LIBRARY_PATH,$API_KEY" > a; mv a seen')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/python/lib")
    monkeypatch.setenv("API_KEY", "private")
    with temporary_folder(tmp_path):
        while not (tmp_path / "seen").exists():
            time.sleep(0.01)
    assert (tmp_path / "seen").read_text() == "/opt/python/lib,\n"
