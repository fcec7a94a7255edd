"""Errors in a project's own code, as a Python agent raises them and as a program prints them."""

import shutil
import subprocess
import sys
import traceback
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.evaluating import ending, trial_of
from support.servers import DROP, HANG, Server, refusing_url

from fairgate import CommandAgent
from fairgate.faults.builds import from_build
from fairgate.faults.parsing import crashed
from fairgate.faults.rules import from_exception, from_exit
from fairgate.worker.exceptions import describe

OWN = None


def raised_by(code, folder):
    (file := folder / "agent.py").write_text(dedent(code))
    with pytest.raises(BaseException) as raised:  # noqa: PT011
        exec(compile(file.read_text(), file, "exec"), {"__name__": "agent"})
    return raised.value


def evidence(fault):
    return fault and fault.evidence


def handling(outage, then):
    return f"try: raise {outage}\nexcept OSError as error:\n    {then}"


PYTHON = {
    "class CustomerAuthenticationError(Exception): ...\nraise CustomerAuthenticationError": OWN,
    "class RateLimitError(Exception): ...\nraise RateLimitError('quota exceeded')": OWN,
    "class ConnectionError(Exception): ...\nraise ConnectionError('no such flight')": OWN,
    "class SessionTimeout(Exception): ...\nraise SessionTimeout": OWN,
    "raise RuntimeError('Error code: 429 - slow down')": OWN,
    "raise ValueError('503 Server Error: order 503 is overloaded')": OWN,
    "raise ValueError('missing credentials for this customer')": OWN,
    "raise ValueError('connect ECONNREFUSED 127.0.0.1:1')": OWN,
    "raise ValueError('PRIMARY_KEY of orders not found')": OWN,
    "error = ValueError({'code': 502}); error.add_note('In a task'); raise error": "service_error",
    "import subprocess; raise subprocess.TimeoutExpired('x', 1)": OWN,
    "raise SystemExit(503)": OWN,
    handling("TimeoutError", "undefined_name"): OWN,
    handling("TimeoutError", "int('x')"): OWN,
    handling("ConnectionError", "{}['fallback']"): OWN,
    handling("ConnectionError", "assert not error"): OWN,
    handling("ConnectionError", "import json; json.loads('')"): OWN,
    handling("ConnectionError", "raise RuntimeError('no answer')"): "network",
    handling("ConnectionError", "import sys; sys.exit(1)"): "network",
    handling("ConnectionError", "raise ValueError('no answer')"): "network",
    handling("ConnectionError", "raise KeyError('no answer') from error"): "network",
    "try: {}['cached']\nexcept KeyError: raise ConnectionResetError": "network",
    "raise OSError(101, 'Network is unreachable')": "network",
    "raise ValueError({'message': 'Provider returned error', 'code': 502})": "service_error",
    "raise ValueError({'message': 'Bad', 'code': 400})": OWN,
    "raise OSError(28, 'No space left on device')": "out_of_resources",
    "raise MemoryError": "out_of_resources",
    "import os; os.environ['ABSENT_API_KEY']": "missing_secret",
    "raise RuntimeError('SLACK_BOT_TOKEN is not set')": "missing_secret",
    "import not_installed_anywhere": "missing_module",
    "raise ModuleNotFoundError(\"No module named 'agent.part'\", name='agent.part')": OWN,
    "from os import absent": OWN,
    """
    def caught(kind):
        try: raise kind
        except Exception as error: return error
    inner = ExceptionGroup('inner', [caught(TimeoutError)])
    raise ExceptionGroup('outer', [caught(ConnectionError), inner])
    """: "network",
    "raise ExceptionGroup('both', [ConnectionError(), ZeroDivisionError()])": OWN,
}


@pytest.mark.parametrize("code", PYTHON)
def test_a_python_error_has_one_meaning_raised_or_printed(code, tmp_path):
    error = raised_by(code, tmp_path)
    printed = "".join(traceback.format_exception(error))
    assert evidence(from_exception(describe(error), tmp_path)) == PYTHON[code]
    assert evidence(from_exit(1, printed, "it exited", tmp_path)) == PYTHON[code]


def test_a_hang_that_the_agent_cuts_short_is_ungraded_but_not_external(tmp_path):
    code = "import asyncio; asyncio.run(asyncio.wait_for(asyncio.Event().wait(), 0.001))"
    fault = from_exception(describe(raised_by(code, tmp_path))).fault
    assert (fault.cause, fault.evidence, fault.is_external) == (
        "unavailable",
        "own_time_limit",
        False,
    )


def test_a_status_that_a_web_framework_is_to_send_is_the_projects_own():
    web = pytest.importorskip("aiohttp.web")
    assert from_exception(describe(web.HTTPInternalServerError())) is None


def test_an_exception_that_resists_being_read_is_still_described():
    class Awkward(Exception):
        body = {object(): float("nan")}  # noqa: RUF012
        __str__ = status_code = response = property(lambda self: 1 / 0)

    error = Awkward()
    error.__cause__ = error
    assert from_exception(describe(error)) is None


def logged(error):
    return (
        f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    raise x\n{error}\n'
    )


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("warning: Cannot find module 'extra'\n" + logged("ZeroDivisionError: by zero"), OWN),
        ("warning: Cannot find module 'extra'\nwrong total\n", OWN),
        ("warning: can't open file 'notes'\nwrong total\n", OWN),
        ("connect ECONNREFUSED 127.0.0.1:6379, so no cache\nwrong total\n", OWN),
        ("Error: 503 Service Unavailable\n", OWN),
        (logged("TimeoutError") + logged("KeyError: 1"), OWN),
        (logged("TimeoutError") + "went on\n" * 6, OWN),
        (logged("TimeoutError") + "Exception ignored in: f\n" + logged("RuntimeError"), "network"),
        (logged("google.genai.errors.ServerError: 503 UNAVAILABLE. {}"), "service_error"),
        (logged("openai.RateLimitError: Error code: 429 - {'error': {}}"), "service_error"),
        (logged("shop.errors.ServerError: 503 UNAVAILABLE"), OWN),
        (logged("\x1b[1;35mConnectionError\x1b[0m: down"), "network"),
        pytest.param("NoOutputGeneratedError: x\n    at f\n" * 2000, OWN, id="repeated"),
        ("Error: connect ECONNREFUSED 127.0.0.1:443\n", "network"),
        ("curl: (7) Failed to connect to 127.0.0.1 port 9\n", "network"),
        ('Post "http://127.0.0.1:9": dial tcp 127.0.0.1:9: connect: connection refused', "network"),
        ('POST "http://127.0.0.1:9/v1": 429 Too Many Requests {}\nexit status 1', "service_error"),
        ('POST "http://127.0.0.1:9/v1": 400 Bad Request {}', OWN),
        (
            "panic: error, status code: 503\n\ngoroutine 1 [running]:\nmain.main()\n\ta.go:9\n",
            "service_error",
        ),
        ("error, status code: 503\npanic: nil\n\ngoroutine 1 [running]:\nf()\n\ta.go:9\n", OWN),
        ("Caused by: java.net.ConnectException: No\n\tat A.f(A.java:1)\n\t... 3 more\n", "network"),
        ("java.net.ConnectException\njava.lang.NullPointerException\n\tat A.f(A.java:1)\n", OWN),
        ("a.rb:3:in 'f': Connection refused (Errno::ECONNREFUSED)\n\tfrom a.rb:5\n", "network"),
    ],
)
def test_only_the_error_that_a_log_ends_in_counts(log, expected, tmp_path):
    assert evidence(from_exit(1, log, "it exited", tmp_path)) == expected


LINES = st.sampled_from(
    [
        *logged("TimeoutError: x").splitlines(),
        "",
        "}",
        "    ^",
        "    at f (node_modules/a.js:1:1) {",
        "  status: 503,",
        "Node.js v20.0.0",
        "NoOutputGeneratedError: none",
        "ValueError: {1: {",
        "During handling of the above exception, another exception occurred:",
        "  + Exception Group Traceback (most recent call last):",
        "  +-+---------------- 1 ----------------",
        "warning: Cannot find module 'extra'",
    ]
)


@given(st.lists(LINES, max_size=12).map("\n".join))
def test_nothing_printed_earlier_excuses_a_bug(tmp_path_factory, noise):
    folder = tmp_path_factory.getbasetemp()
    assert from_build(1, noise, "it exited", folder).cause == "build"
    log = f"{noise}\n{logged('ZeroDivisionError: by zero')}"
    assert from_exit(1, log, "it exited", folder) is None
    assert crashed(log)


@pytest.mark.parametrize("argv", [["gone.py"], ["-m", "gone"], ["-m", "gone.part"]])
def test_a_script_that_is_not_there_is_not_external(argv):
    fault = trial_of(CommandAgent([sys.executable, *argv])).fault
    assert (fault.cause, fault.evidence, fault.is_external) == ("build", "missing_module", False)


@pytest.mark.parametrize("files", [{}, {"agent.py": "import never_added"}])
def test_nor_is_a_module_that_was_deleted_or_never_added(sandbox, files):
    sandbox.project("", ["a"])
    (sandbox.path / "agent.py").unlink()
    trial = sandbox.write(files).fairgate("run").cases["a"]["trials"][0]
    assert (trial["fault"]["cause"], trial["fault"]["evidence"]) == ("build", "missing_module")


needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
LOG_AND_EXIT = ".catch((error) => { console.error('Failed:', error); process.exit(1) })"


def node_ending(code):
    return ending(trial_of(CommandAgent(["node", "-e", code])))


@needs_node
@pytest.mark.parametrize(
    "handler", ["", LOG_AND_EXIT, LOG_AND_EXIT.replace("error);", "error.stack);")]
)
def test_nodes_fetch_meets_a_refused_connection(handler):
    with refusing_url() as url:
        assert node_ending(f"fetch('{url}'){handler}") == "unavailable"


@needs_node
@pytest.mark.parametrize("reply", [DROP, HANG])
def test_nodes_fetch_gets_no_reply(reply):
    with Server(reply) as server:
        code = f"fetch('{server.url}', {{signal: AbortSignal.timeout(200)}})"
        assert node_ending(code) == "unavailable"


@needs_node
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("throw new Error('status: 503')", "fail"),
        ("class RateLimitError extends Error {}; throw new RateLimitError('x')", "fail"),
        ("throw Object.assign(new Error('x'), {status: 400, order: {status: 503}})", "fail"),
        ("console.error(Object.assign(new Error('x'), {status: 503})); null.a", "fail"),
        ("console.error(\"Cannot find module 'extra'\"); null.a", "fail"),
        ("require('./never-added.js')", "fail"),
        ("require('not-installed-anywhere')", "build"),
        (
            f"Promise.reject(Object.assign(new Error('x'), {{statusCode: 429}})){LOG_AND_EXIT}",
            "unavailable",
        ),
    ],
)
def test_a_node_programs_own_errors(code, expected):
    assert node_ending(code) == expected


@needs_node
def test_only_an_uncaught_error_is_a_crash():
    def ends_in_a_crash(code):
        return crashed(subprocess.run(["node", "-e", code], capture_output=True, text=True).stderr)

    assert ends_in_a_crash("null.a")
    assert not ends_in_a_crash("require('assert').equal(1, 2)")
    assert not ends_in_a_crash(f"Promise.reject(new Error('no such row')){LOG_AND_EXIT}")


@pytest.mark.parametrize(
    ("declared", "cause"),
    [("'judge'", "judge"), ("'no data'", "scorer"), ("{'code': 7}", "scorer")],
)
def test_an_ungraded_error_can_name_only_a_cause_that_reports_have(declared, cause, tmp_path):
    code = f"class Ungraded(Exception): cause = {declared}\nraise Ungraded('why')"
    fault = from_exception(describe(raised_by(code, tmp_path)))
    assert (fault.cause, fault.message) == (cause, "why")


def of_class(dotted, message="", *, handling=None, **attributes):
    module, _, name = dotted.rpartition(".")
    error = type(name, (Exception,), {"__module__": module, **attributes})(message)
    error.__context__ = handling
    return error


WRAPPER = "litellm.APIConnectionError"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (of_class("openai.APIError", "the stream broke"), "service_error"),
        (of_class("shop.APIError", "no such order"), OWN),
        (of_class("google.auth.RefreshError", "invalid_grant"), "key_refused"),
        (of_class("shop.ProxyFailure", status_code=400, code="ECONNRESET"), "network"),
        (of_class(WRAPPER, "no route", handling=KeyError("cache")), "network"),
        (of_class(WRAPPER, "failed: 'choices'", handling=KeyError("choices")), OWN),
        (of_class(WRAPPER, "failed", handling=MemoryError("too large")), "out_of_resources"),
    ],
)
def test_a_class_is_evidence_only_from_a_client_and_a_wrapper_defers_to_what_it_wraps(
    error, expected
):
    assert evidence(from_exception(describe(error))) == expected


def test_an_agent_in_this_process_has_the_working_directory_as_its_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    described = describe(ModuleNotFoundError("No module named 'shop.tax'", name="shop.tax"))
    assert evidence(from_exception(described)) == "missing_module"
    (tmp_path / "shop").mkdir()
    assert from_exception(described) is OWN
