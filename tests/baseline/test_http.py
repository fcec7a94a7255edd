"""The store over smart HTTP, as on GitHub."""

import base64
import random
import subprocess
import sys
import threading

import psutil
import pytest
from support.git_server import GitServer
from support.sandbox import wait_for
from support.stores import REF, found, local_store, put, remote_store

from fairgate.baseline import notes
from fairgate.git import remote
from fairgate.git.program import GitError
from fairgate.git.remote import Remote
from fairgate.model.cancellation import Cancellation
from fairgate.model.errors import JobError

TOKEN = GitServer.WRITE_TOKEN
BASIC = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()


@pytest.fixture
def server(origin):
    with GitServer(origin) as started:
        yield started


@pytest.fixture
def over_http(repo, server):
    with remote_store(repo, server.url, TOKEN) as opened:
        yield opened


def git_processes(server):
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    return [command for command in commands if server.url in command]


def test_a_fetch_from_a_silent_remote_ends_when_the_gate_is_killed(repo, server):
    server.faults["refs"].append("hang")
    script = f"""if True:
        import pathlib
        from fairgate.git.checkout import Checkout
        from fairgate.git.remote import Remote
        from fairgate.git.repository import Repository
        Repository.remote(Checkout.find(pathlib.Path()), Remote({server.url!r}, {TOKEN!r})).tip("x")
    """
    with subprocess.Popen([sys.executable, "-c", script], cwd=repo.path) as gate:
        server.hanging.wait()
        gate.kill()
    wait_for(lambda: not git_processes(server))


def test_the_token_is_in_no_file(repo, server, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with remote_store(repo, server.url, TOKEN) as store:
        put(store, repo.head)
        assert found(store.nearest(repo.head)) == (repo.head, 0)
        written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert TOKEN.encode() not in written
    assert BASIC.encode() not in written
    assert TOKEN not in repr(Remote(server.url, TOKEN))


def test_a_read_only_token_reads_and_is_told_what_it_lacks(repo, server, store):
    put(store, repo.head)
    with remote_store(repo, server.url, GitServer.READ_TOKEN) as reader:
        assert found(reader.nearest(repo.head)) == (repo.head, 0)
        with pytest.raises(JobError, match="`contents: write`"):
            put(reader, repo.head)
    assert sum("receive-pack" in request for request in server.requests) == 1


@pytest.mark.parametrize("token", [None, "wrong"])
def test_nothing_prompts_for_a_password(repo, server, tmp_path, monkeypatch, token):
    askpass = tmp_path / "askpass"
    askpass.write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    askpass.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    with remote_store(repo, server.url, token) as store:
        problem = store.nearest(repo.head).problem
    assert "could not be reached" in problem
    assert ("`contents: read`" in problem) == bool(token)
    assert not (tmp_path / "asked").exists()


def test_the_token_follows_no_redirect(repo, server, over_http):
    server.faults["refs"] = [302] * 3
    assert "302" in over_http.nearest(repo.head).problem
    assert not any("moved" in request for request in server.requests)


def test_config_that_the_agent_could_write_is_ignored(repo, origin, over_http, monkeypatch):
    repo.git("config", "url./nowhere/.insteadOf", "http://")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(repo.path / ".git/config"))
    monkeypatch.chdir(repo.path)
    put(over_http, repo.head)
    assert origin.noted() == {repo.head}


@pytest.mark.parametrize("scope", ["--local", "--global"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("credential.helper", f"!echo username=x-access-token; echo password={TOKEN}; true"),
        ("http.extraHeader", f"Authorization: Basic {BASIC}"),
    ],
    ids=["helper", "header"],
)
def test_a_local_run_uses_the_users_credentials(repo, server, monkeypatch, scope, key, value):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(repo.path.parent / "config"))
    repo.git("remote", "set-url", "origin", server.url)
    repo.git("config", scope, key, value)
    with local_store(repo) as store:
        put(store, repo.head, push=True)
    assert server.repo.noted() == {repo.head}


def test_a_password_in_origins_url_is_not_repeated(repo, server):
    repo.git("remote", "set-url", "origin", server.url.replace("//", "//hunter2@"))
    with local_store(repo) as store:
        assert "hunter2" not in store.nearest(repo.head).problem


def test_passing_faults_are_retried_and_lasting_ones_reported(repo, server, over_http):
    server.faults |= {"refs": [503], "git-upload-pack": [502], "git-receive-pack": [500, 502]}
    put(over_http, repo.head)
    assert server.repo.noted() == {repo.head}
    server.faults["git-receive-pack"] = [500] * 10
    with pytest.raises(JobError, match="500") as raised:
        put(over_http, repo.head)
    assert "contents" not in str(raised.value)
    server.faults["refs"] = [503] * 10
    assert "503" in over_http.nearest(repo.head).problem
    assert len(server.faults["refs"]) == 7


def test_a_read_is_retried_however_its_connection_broke(repo, server, store, over_http):
    put(store, repo.head)
    server.faults["refs"] = ["garble"]
    assert found(over_http.nearest(repo.head)) == (repo.head, 0)


def test_a_rule_that_refuses_the_push_is_not_blamed_on_the_token(repo, origin, server, over_http):
    hook = origin.path / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'error: GH013: Repository rule violations found'\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(JobError, match="GH013") as raised:
        put(over_http, repo.head)
    assert "contents" not in str(raised.value)
    assert server.requests.count("/origin.git/git-receive-pack") == 1


@pytest.mark.parametrize(
    ("message", "lacks_access"),
    [
        ("remote: Permission to acme/shop.git denied to github-actions[bot].", True),
        ("remote: Write access to repository not granted.", True),
        ("remote: Repository not found.", True),
        ("To https://github.com/acme/denied-or-declined ! [remote rejected] (failed)", False),
    ],
)
def test_githubs_words_for_a_missing_permission(message, lacks_access):
    assert GitError(message).lacks_access == GitError(message).refused == lacks_access


def test_a_push_whose_answer_was_lost_is_not_repeated(repo, origin, server, over_http):
    server.faults["git-receive-pack"] = ["lose"]
    put(over_http, repo.head, "once")
    assert origin.git("rev-list", "--count", REF) == "1"
    assert origin.note(repo.head).count("once") == 1


def test_a_hanging_origin_is_waited_for_once(repo, server, monkeypatch):
    monkeypatch.setattr(remote.Origin, "_first_timeout", 0.5)
    server.faults["refs"] = ["hang"] * 9
    repo.git("remote", "set-url", "origin", server.url)
    repo.git("config", "http.extraHeader", f"Authorization: Basic {BASIC}")
    with local_store(repo) as store:
        assert "no answer within 0.5 s" in store.nearest(repo.head).problem
        with pytest.raises(JobError, match=r"no answer within 0\.5 s"):
            store.repository.tip("main")
    assert len(server.requests) <= 1


def test_cancelling_ends_a_hanging_call_and_its_processes(repo, server):
    server.faults["refs"] = ["hang"]
    cancellation, running = Cancellation(), []

    def cancel_when_it_hangs():
        server.hanging.wait(60)
        running.extend(psutil.Process().children(recursive=True))
        running[:] = [(process, " ".join(process.cmdline())) for process in running]
        cancellation.cancel()

    threading.Thread(target=cancel_when_it_hangs).start()
    with remote_store(repo, server.url, TOKEN, cancellation=cancellation) as store:
        assert "cancelled" in store.nearest(repo.head).problem
    commands = " ".join(command for _, command in running)
    assert "remote-http" in commands
    assert TOKEN not in commands
    assert BASIC not in commands
    while_running = [process for process, command in running if server.url in command]
    psutil.wait_procs(while_running, timeout=0.2)
    assert git_processes(server) == []


def test_other_records_are_never_downloaded(repo, server, store, over_http, monkeypatch):
    """Not to read, not to write, and not to compact."""
    monkeypatch.setattr(notes, "COMPACT_EVERY", 4)
    large, *small = repo.grow(5)
    repo.push()
    put(store, large, random.Random(1).randbytes(200_000).hex())
    for commit in small:
        put(over_http, commit)
    assert found(over_http.nearest(small[-1])) == (small[-1], 0)
    assert server.repo.git("rev-list", "--count", REF) == "2"
    assert server.bytes_sent < 50_000


def test_the_files_of_a_glob_come_in_one_download(repo, server, over_http):
    datasets = {f"evals/{number}.csv": f"row {number}" for number in range(9)}
    repo.commit(datasets | {"large": random.Random(1).randbytes(200_000)})
    repo.push()
    files = over_http.repository.files(repo.head)
    server.requests.clear()
    assert {path: files.read(path, 99).decode() for path in files.glob("evals/*")} == datasets
    assert sum("info/refs" in request for request in server.requests) == 1
    assert server.bytes_sent < 50_000
    server.faults["refs"] = [503] * 3
    with pytest.raises(JobError, match=r"could not be read.*503"):
        files.read("agent.py", 99)
