"""Python agents, in real workers."""

import shutil
import subprocess
import textwrap
from pathlib import Path

import anyio
import pytest
from support.grading import trial_of

from fairgate import FunctionAgent, PythonAgent
from fairgate.model.case_data import Context
from fairgate.resources import Resources

FORMS = """
    import asyncio

    def plain(text): return text.upper()
    def with_context(text, context): return f"{context.case_id} {context.trial} {context.options}"
    def with_default(text, model="small"): return model
    async def awaited(text):
        await asyncio.sleep(0)
        return text
    def streamed(text): yield from ("a", "b")
    async def streamed_async(text):
        yield "c"
        yield "d"
    class Agent:
        def run(self, text): return {"output": text, "usage": {"output_tokens": 2}}
    instance = Agent()
    def noisy(text):
        import os
        print('{"value": "forged"}')
        os.write(1, b"\\xff\\n")
        return "real"
"""


def test_every_form_of_function_is_called(sandbox):
    expected = {
        "plain": "HI",
        "with_context": "c 1 {'tone': 'dry'}",
        "with_default": "small",
        "awaited": "hi",
        "streamed": "ab",
        "streamed_async": "cd",
        "instance": "hi",
        "noisy": "real",
    }
    case = {"id": "c", "input": "hi", "options": {"tone": "dry"}}
    suites = [{"name": n, "agent": {"python": f"agent:{n}"}, "cases": [case]} for n in expected]
    report = sandbox.project(FORMS, [], top={"suites": suites}).fairgate("run").report
    trials = {suite["name"]: suite["cases"][0]["trials"][0] for suite in report["suites"]}
    assert {name: trial["output"] for name, trial in trials.items()} == expected
    assert trials["streamed"]["ttft_ms"] is not None
    assert trials["plain"]["ttft_ms"] is None
    assert trials["instance"]["usage"]["output_tokens"] == 2
    assert "forged" in trials["noisy"]["log"]


ENDINGS = """
    import os, signal, socket, sys

    class RateLimitError(Exception): pass
    class OperationalError(Exception): pass
    class APIError(Exception): status_code = 200
    class StatusError(Exception):
        def __init__(self, status_code, *message): self.status_code = status_code

    def answer(how):
        if how == "key-error": return {}["missing"]
        if how == "system-exit": sys.exit(0)
        if how == "status-400": raise StatusError(400)
        if how == "bad-key": raise StatusError(400, "API key not valid.")
        if how == "barred": raise StatusError(400, "This organization has been disabled.")
        if how == "mid-stream": raise APIError({"type": "overloaded_error"})
        if how == "no-database": raise OperationalError("port 5432 failed: Connection refused")
        if how == "bad-sql": raise OperationalError("no such table: orders")
        if how == "bad-table": raise OperationalError("no such table: rate_limits")
        if how == "own-module": import agent.missing
        if how.startswith("record-"): return {"output": "x", "status": how[7:]}
        if how == "rate-limit": raise RateLimitError()
        if how == "status-503": raise StatusError(503)
        if how == "status-401": raise StatusError(401)
        if how == "wrapped":
            with socket.socket() as unused:
                unused.bind(("127.0.0.1", 0))
                try: socket.create_connection(unused.getsockname())
                except OSError as error: raise RuntimeError("no model") from error
        if how == "exit-0": os._exit(0)
        if how == "exit-1": os._exit(1)
        if how == "signal": os.kill(os.getpid(), signal.SIGSEGV)
        if how == "third-party": import not_installed_anywhere
        if how == "no-key": return os.environ["SOME_API_KEY"]
        return "fine"
"""


def test_each_ending_has_its_outcome(sandbox):
    by_outcome = {
        "fail": "key-error system-exit status-400 own-module record-error record-stopped bad-sql "
        "bad-table rate-limit",
        "unavailable": "record-unavailable status-503 status-401 wrapped bad-key barred "
        "mid-stream no-database",
        "crash": "exit-0 exit-1 signal",
        "build": "third-party",
        "secret": "no-key",
        "pass": "fine",
    }
    expected = {name: outcome for outcome, names in by_outcome.items() for name in names.split()}
    result = sandbox.project(ENDINGS, expected).fairgate("run")
    assert result.outcomes == expected
    assert result.code == 1
    completed = result.cases["key-error"]["trials"][0]["assertions"][0]
    assert completed["name"] == "completed"
    assert 'File "agent.py"' in completed["feedback"]


def test_errors_can_be_left_ungraded(sandbox):
    result = sandbox.project(ENDINGS, ["key-error"], agent={"errors": "ungraded"}).fairgate("run")
    assert (result.outcomes, result.code) == ({"key-error": "agent_error"}, 0)


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("1 / 0", "fail"),
        ("def answer(:", "fail"),
        ("raise SystemExit(0)", "fail"),
        ("import not_installed_anywhere", "build"),
        ("raise ConnectionRefusedError", "unavailable"),
        ("import os; os._exit(3)", "crash"),
    ],
)
def test_a_fault_at_import_is_every_cases(sandbox, code, outcome):
    result = sandbox.project(code, ["a", "b"]).fairgate("run")
    assert result.outcomes == {"a": outcome, "b": outcome}
    assert result.report["counts"]["agent_runs"] == 0


@pytest.mark.parametrize("code", ["def reply(text): return text", "answer = 7"])
def test_a_change_that_removes_the_agents_function_cannot_merge(sandbox, code):
    result = sandbox.project(code, ["a"]).fairgate("run")
    assert (result.code, result.report["counts"]["agent_runs"]) == (1, 0)
    assert "`completed`" in result.comment
    assert result.comment.count("Error: ") == 1


def test_the_module_is_imported_once_even_after_crashes(sandbox):
    code = """
        import os
        with open("imports", "a") as log: print("imported", file=log)
        def answer(text): return os._exit(1) if text.startswith("crash") else text
    """
    cases = ["crash1", "crash2", *(f"c{number}" for number in range(20))]
    result = sandbox.project(code, cases, concurrency=4).fairgate("run")
    assert result.report["counts"]["passed"] == 20
    assert sandbox.lines("imports") == ["imported"]


def test_a_module_that_starts_a_thread_is_not_forked(sandbox):
    code = """
        import concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor(1)
        pool.submit(int).result()
        def answer(text): return pool.submit(str.upper, text).result()
    """
    result = sandbox.project(code, ["a", "b", "c"], concurrency=3).fairgate("run")
    assert result.report["verdict"] == "pass"


def test_forked_workers_draw_different_numbers(sandbox):
    code = """
        import random, time
        generator = random.Random()
        def answer(text):
            time.sleep(0.1)
            return generator.random()
    """
    result = sandbox.project(code, list("abcdef"), concurrency=6).fairgate("run")
    assert len({case["trials"][0]["output"] for case in result.cases.values()}) == 6


def test_the_checkout_cannot_shadow_the_workers_modules(sandbox):
    sandbox.project("def answer(text): return text", ["a"])
    sandbox.write({f"{name}.py": "1 / 0" for name in ("json", "socket", "calling", "main")})
    assert sandbox.fairgate("run").report["verdict"] == "pass"


def oldest_python():
    candidates = [shutil.which("python3.9"), *Path.home().glob(".pyenv/versions/3.9*/bin/python")]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return python
    pytest.skip("there is no Python 3.9 here")


def test_the_projects_own_venv_runs_the_agent_and_needs_no_fairgate(sandbox):
    subprocess.run([oldest_python(), "-m", "venv", "--without-pip", sandbox.path / ".venv"])
    code = """
        import importlib.util, sys
        async def answer(text):
            if text == "bug": raise KeyError(text)
            return [sys.version_info[:2], bool(importlib.util.find_spec("fairgate"))]
    """
    result = sandbox.project(code, ["a", "bug"]).fairgate("run")
    assert result.cases["a"]["trials"][0]["output"] == [[3, 9], False]
    assert result.outcomes["bug"] == "fail"


VALUES = """
    import collections, dataclasses, datetime, enum, pathlib, uuid
    from decimal import Decimal
    import pydantic

    class Colour(str, enum.Enum): RED = "red"
    class Order(pydantic.BaseModel):
        totals: dict[uuid.UUID, list[Decimal]]
        sku: str
    class Opaque(pydantic.BaseModel, arbitrary_types_allowed=True): items: collections.UserList
    @dataclasses.dataclass
    class Line: by_day: dict
    class Unwritable:
        def __str__(self): raise RuntimeError("no text")
    loop = {"name": "a"}
    loop["self"] = loop
    ID = uuid.UUID(int=1)

    def answer(name):
        return {
            "keys": {ID: 1, (1, 2): 2, Colour.RED: 3, None: 4, 5: 5},
            "decimals": [Decimal("19.90"), Decimal("12345678901234567890")],
            "model": Order(totals={ID: [Decimal("19.90")]}, sku="19.90"),
            "opaque": Opaque(items=collections.UserList([1])),
            "nested": Line({datetime.date(2020, 1, 2): collections.deque([pathlib.Path("a")])}),
            "loop": loop,
            "unwritable": [Unwritable()],
        }[name]
"""
ID = "00000000-0000-0000-0000-000000000001"
AS_JSON = {
    "keys": {ID: 1, "[1, 2]": 2, "red": 3, "null": 4, "5": 5},
    "decimals": [19.9, 12345678901234567890],
    "model": {"totals": {ID: [19.9]}, "sku": "19.90"},
    "opaque": {"items": [1]},
    "nested": {"by_day": {"2020-01-02": ["a"]}},
    "loop": {"name": "a", "self": "..."},
}


def test_any_reply_becomes_json_and_one_that_cannot_is_not_the_agents_failure(sandbox):
    result = sandbox.project(VALUES, [*AS_JSON, "unwritable"]).fairgate("run")
    assert result.outcomes == dict.fromkeys(AS_JSON, "pass") | {"unwritable": "evidence"}
    assert {name: result.cases[name]["trials"][0]["output"] for name in AS_JSON} == AS_JSON


def test_and_so_it_is_in_this_process():
    module = {"__name__": __name__}
    exec(textwrap.dedent(VALUES), module)
    assert {name: trial_of(module["answer"], input=name).run.output for name in AS_JSON} == AS_JSON
    assert trial_of(module["answer"], input="unwritable").cause == "evidence"


def test_a_cases_history_is_in_the_context(sandbox):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    code = "def answer(text, context): return context.history[-1]['content']"
    result = sandbox.project(code, [{"id": "a", "input": "?", "history": history}]).fairgate("run")
    assert result.cases["a"]["trials"][0]["output"] == "Hello"
    assert trial_of(lambda text, context: len(context.history), history=history).run.output == 2


def test_deps_for_a_plain_function_is_refused(sandbox):
    with pytest.raises(ValueError, match="`deps` is for a Pydantic AI"):
        FunctionAgent(str.upper, deps=dict)
    sandbox.project("def answer(text): return text", ["a"], agent={"deps": "agent:answer"})
    result = sandbox.fairgate("run")
    assert (result.code, "`deps` is for a Pydantic AI" in result.comment) == (1, True)


LEFTOVERS = """
    import asyncio, concurrent.futures, os, threading
    pool = concurrent.futures.ThreadPoolExecutor()
    def linger(begun): begun.set(); threading.Event().wait()
    async def linger_async(): await asyncio.Event().wait()
    async def answer(what):
        global task
        begun = threading.Event()
        if what == "idle pool": pool.submit(int).result()
        if what == "job": pool.submit(linger, begun); begun.wait()
        if what == "task": task = asyncio.create_task(linger_async())
        return os.getpid()
"""


def replaced_after(sandbox, source, inputs):
    async def replaced():
        resources = Resources(sandbox.write({"agent.py": source}).path)
        slot, found = PythonAgent("agent:answer").open_slot(resources), []
        try:
            await slot.prepare()
            for what in inputs:
                run = await slot.run(what, Context("s", what, 1, what, {}, 0))
                await slot.end_leftovers()
                await slot.prepare()
                found += [what] * (slot.pid != run.output)
        finally:
            await resources.aclose()
        return found

    return anyio.run(replaced)


def test_only_a_worker_that_still_runs_the_projects_code_is_replaced(sandbox):
    inputs = ["nothing", "idle pool", "job", "task"]
    assert replaced_after(sandbox, LEFTOVERS, inputs) == ["job", "task"]


KEEPING = """
    import collections, dataclasses, os
    @dataclasses.dataclass
    class Message:
        type: str
    class Bot:
        def __init__(self): self.memory = {"turns": collections.deque()}
    class Proxy:
        def __getattribute__(self, name): os._exit(1)
    EXAMPLES = [{"role": "user", "content": "an example"}]
    messages, bot, sessions, seen, proxies = [{"role": "system"}], Bot(), {}, [], [Proxy()]
    def answer(where, context, earlier=[]):
        said = {"role": "user", "content": where}
        if where == "a local": [*EXAMPLES].append(said)
        if where == "a log": seen.append(where)
        if where == "its session": sessions.setdefault(context.session, []).append(said)
        if where == "a global": messages.append(said)
        if where == "the examples": EXAMPLES.append(said)
        if where == "an object": bot.memory["turns"].append(Message("human"))
        if where == "a default": earlier.append(("user", where))
        return os.getpid()
"""


def test_a_worker_that_keeps_a_conversation_for_the_next_case_is_replaced(sandbox):
    harmless = ["a local", "a log", "its session"]
    kept = ["a global", "the examples", "an object", "a default"]
    assert replaced_after(sandbox, KEEPING, harmless + kept) == kept
