"""A registry that is down is external, and a package that does not exist is not.

The real installers are pointed at a loopback server, with none of this machine's settings.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.servers import DROP, Reply, Server

from fairgate.faults.builds import from_build
from fairgate.process.children import pip_log
from fairgate.resources import Resources

INSTALLERS = {
    "pip": "$PYTHON -m pip install --disable-pip-version-check --retries 1 -t t -i $URL absent",
    "uv": "uv pip install --no-config --python $PYTHON --target t -i $URL absent",
    "npm": "npm install --prefix . --no-update-notifier --fetch-retries 0 --registry $URL absent",
    "apt-get": """
        mkdir -p etc lists/partial cache/archives/partial; touch status
        echo "deb [trusted=yes] $URL ./" > etc/sources.list
        echo "Dir::Etc \\"$PWD/etc\\"; Dir::Cache \\"$PWD/cache\\"; Acquire::Retries 0;
            Dir::State::lists \\"$PWD/lists\\"; Dir::State::status \\"$PWD/status\\";" > conf
        export APT_CONFIG=$PWD/conf
        apt-get update; apt-get install --simulate absent""",
}


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize(
    ("reply", "external"), [(DROP, True), (Reply("", 503), True), (Reply("", 404), False)]
)
def test_a_real_installer(installer, reply, external, tmp_path):
    if not (find_spec("pip") if installer == "pip" else shutil.which(installer)):
        pytest.skip(f"{installer} is not installed")
    with Server(reply) as server, pip_log(Resources(environment={})) as (variables, read):
        settings = {"PIP_CONFIG_FILE": os.devnull, "UV_HTTP_RETRIES": "0", "HOME": str(tmp_path)}
        settings |= {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "URL": server.url}
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {INSTALLERS[installer]}"],
            cwd=tmp_path,
            env=settings | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        fault = from_build(done.returncode, done.stdout, "it failed", tmp_path, read()).fault
    assert server.requests
    assert (fault.cause, fault.is_external) == ("build", external), done.stdout


@pytest.mark.skipif(not find_spec("pip"), reason="pip is not installed")
def test_a_manifests_build_reads_pips_log_and_leaves_none(sandbox, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    sandbox.project("def answer(text): return text", ["a"], agent={"build": INSTALLERS["pip"]})
    with Server(Reply("", 503)) as server:
        settings = {"PYTHON": sys.executable, "URL": server.url, "TMPDIR": str(temporary)}
        settings |= {name: "" for name in os.environ if name.startswith("PIP_")}
        result = sandbox.fairgate("run", env=settings | {"PIP_CONFIG_FILE": os.devnull})
    assert (result.code, result.cases["a"]["trials"][0]["fault"]["evidence"]) == (0, "network")
    assert [*temporary.iterdir()] == []


RETRY = (
    "WARNING: Retrying (Retry(total={}, connect=None)) after connection broken by 'Error': /a/\n"
)
ABSENT = "ERROR: Could not find a version that satisfies the requirement a (from versions: {})\n"
DIED = 'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n{}\n'


@pytest.mark.parametrize(
    ("code", "log", "expected"),
    [
        (1, RETRY.format(0) + ABSENT.format("none"), "network"),
        (None, RETRY.format(3), "network"),
        (1, RETRY.format(4) + ABSENT.format("none"), None),
        (1, RETRY.format(0) + ABSENT.format("1.0, 1.1"), None),
        (1, RETRY.format(0) + "error: command 'gcc' failed with exit code 1\n", None),
        (1, "  ERROR: HTTP error 502 while getting http://127.0.0.1/a.whl\n", "service_error"),
        (2, "  Caused by: HTTP status server error (502 Bad Gateway) for url\n", "service_error"),
        (2, "  Caused by: HTTP status client error (404 Not Found) for url\n", None),
        (1, "\x1b[1mnpm\x1b[22m \x1b[31merror\x1b[39m code ETIMEDOUT\n", "network"),
        (1, "npm warn retry ECONNRESET\nnpm error code ETARGET\n", None),
        (1, "W: Failed to fetch http://127.0.0.1/a  503  Down\nsyntax error in main.c\n", None),
        (
            1,
            "E: Failed to fetch http://127.0.0.1/a.deb  404  Not Found [IP: 127.0.0.1 503]\n",
            None,
        ),
        (2, "src/a.ts(503,1): error TS2304: Cannot find name 'ECONNREFUSED'.\n", None),
        (1, "write error: No space left on device\n", "out_of_resources"),
        (1, DIED.format("NameError: name 'app' is not defined"), None),
        (1, DIED.format("ConnectionRefusedError: [Errno 111] Connection refused"), "network"),
        (127, "sh: 1: uvicorn: not found\n", "missing_module"),
        (75, "", "exit_75"),
        (None, "", None),
    ],
)
def test_what_a_log_shows(code, log, expected, tmp_path):
    fault = from_build(code, log, "it failed", tmp_path)
    assert (fault.cause, fault.message, fault.evidence) == ("build", "it failed", expected)
