"""Measure the baseline store: a read at several sizes, pruning, and racing `record` jobs.

Run it from the repository's root: `python benchmarks/baselines.py`.
"""

import os
import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.git_server import GitServer
from support.repos import Repo
from support.sandbox import Sandbox
from support.stores import REF, found, remote_store

from fairgate.baseline.notes import COMPACT_EVERY, Index
from fairgate.model.codec import encode

CASES = 50
REPEATS = 9
RACERS = 20
AGENT = "def answer(question): return question * 20"


def project(folder: Path) -> tuple[Repo, Repo]:
    origin = Repo.bare(folder / "origin.git")
    Sandbox(folder / "work").project(AGENT, [f"case-{number}" for number in range(CASES)])
    return Repo.create(folder / "work", {}, origin=origin), origin


def record(repo: Repo, *flags: str) -> None:
    result = Sandbox(repo.path).fairgate("record", *flags)
    assert result.code == 0, result.stderr


def fill(repo: Repo, origin: Repo, count: int) -> None:
    """Gives origin `count` commits with a record each, one write short of a compaction."""
    record(repo)
    sample, text = repo.head, repo.note("HEAD")
    repo.git("update-ref", "-d", REF)
    commits = repo.grow(count)
    repo.push()
    ledger = Index(COMPACT_EVERY - 1, dict.fromkeys(commits, int(time.time())))
    files = {f"{each[:2]}/{each[2:]}": text.replace(sample, each) for each in commits}
    files["fairgate.json"] = encode(ledger).decode()
    script = [f"commit {REF}\ncommitter Test <test@example.invalid> now\ndata 0"]
    script += [f"M 644 inline {path}\ndata {len(data)}\n{data}" for path, data in files.items()]
    origin.git("fast-import", "--quiet", "--date-format=now", stdin="\n".join(script))
    origin.git("gc", "--quiet")


def read(repo: Repo, origin: Repo) -> None:
    """What the Action does for a pull request: find and read the base's record, over HTTP."""
    head, seconds, cpu = repo.head, [], []
    with GitServer(origin) as server:
        for _ in range(REPEATS):
            with remote_store(repo, server.url, GitServer.READ_TOKEN) as store:
                started, before = time.perf_counter(), sum(os.times()[:4])
                assert found(store.nearest(head)) == (head, 0)
                seconds.append(time.perf_counter() - started)
                cpu.append(sum(os.times()[:4]) - before)
    print(
        f"{len(origin.noted()):>6} records: {len(server.requests) // REPEATS} requests,",
        f"{server.bytes_sent / REPEATS / 1000:.0f} kB, {statistics.median(seconds) * 1000:.0f} ms,",
        f"{statistics.median(cpu) * 1000:.0f} ms of CPU with the server's",
    )


def race(folder: Path) -> None:
    repo, origin = project(folder)
    commits = repo.grow(RACERS)
    repo.push()
    random.Random(1).shuffle(commits)
    jobs = [Sandbox(origin.checkout(folder / commit, commit).path) for commit in commits]
    started = time.perf_counter()
    running = [job.start("record", "--push") for job in jobs]
    codes = [job.finish(process).code for job, process in zip(jobs, running, strict=True)]
    print(
        f"{RACERS} racing jobs: {codes.count(0)} exited 0, and git notes lists",
        f"{len(origin.noted() & set(commits))}, after {time.perf_counter() - started:.0f} s",
    )


def main() -> None:
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    with TemporaryDirectory() as scratch:
        for count in (10, 10_000):
            repo, origin = project(Path(scratch, str(count)))
            fill(repo, origin, count)
            read(repo, origin)
        repo.commit()
        repo.push()
        record(repo, "--push")
        print("After one more `fairgate record --push`:")
        read(repo, origin)
        race(Path(scratch, "race"))


if __name__ == "__main__":
    main()
