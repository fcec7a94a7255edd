"""Real SDKs and frameworks, with one line in the manifest and no change to their code.

They run if FAIRGATE_TEST_CLIENTS names a folder. Each uses that folder's `venv` or `node_modules`
where this Python lacks what it needs, and skips if they do too.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.provider import INPUT_TOKENS, OUTPUT_TOKENS

FOLDER = Path(os.environ.get("FAIRGATE_TEST_CLIENTS", ""))
COUNT = 32
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LANGSMITH_TRACING": "false",
}

pytestmark = [
    pytest.mark.skipif(not FOLDER.name, reason="FAIRGATE_TEST_CLIENTS is not set"),
    pytest.mark.parametrize("stream", ["0", "1"], ids=["whole", "streamed"]),
    pytest.mark.timeout(900),
]


def python_with(module):
    for python in (Path(sys.executable), FOLDER / "venv/bin/python"):
        find = f"import importlib.util as u; assert u.find_spec({module!r})"
        if (
            python.exists()
            and not subprocess.run([python, "-c", find], capture_output=True).returncode
        ):
            return str(python)
    pytest.skip(f"{module} is not installed")


def check(shop, provider, agent, environment, model_calls=3):
    cases = shop.cases(COUNT, lambda _: ["lookup_order", "issue_refund"])
    for case in cases:
        del case["assert"][0]
    agent |= {"start_timeout": "10m"}
    shop.project("", cases, agent=agent, concurrency=16, timeout="10m")
    provider.delay = 0.05
    live = shop.fairgate("run", "--out", "live", env=provider.environment | QUIET | environment)
    assert provider.calls == COUNT * model_calls, live.comment
    streamed = {
        bool(each.json.get("stream") or "stream" in each.path) for each in provider.requests
    }
    assert (True in streamed) == (environment["STREAM"] == "1")
    again = shop.fairgate("run", "--replay", "live", env=provider.addresses | QUIET | environment)
    assert provider.calls == COUNT * model_calls, again.report["replay"]

    for result, replayed in ((live, False), (again, True)):
        assert set(result.outcomes.values()) == {"pass"}, result.comment
        for number, case in result.cases.items():
            (trial,) = case["trials"]
            calls = [
                (call["name"], call["arguments"]["order"].split()[-1])
                for call in trial["tool_calls"]
            ]
            assert calls == [("lookup_order", number), ("issue_refund", number)]
            for call, said in zip(trial["tool_calls"], ("has shipped", "is refunded"), strict=True):
                assert f"Order {number} {said}." in str(call["result"])
            usage = (trial["usage"]["input_tokens"], trial["usage"]["output_tokens"])
            assert usage == (model_calls * INPUT_TOKENS, model_calls * OUTPUT_TOKENS)
            seen = {(call["model"][-10:], call["replayed"]) for call in trial["model_calls"]}
            assert (seen, trial["trace_complete"]) == ({(provider.version, replayed)}, True)


@pytest.mark.parametrize(
    ("name", "module", "gateway"),
    [
        ("openai", "openai", "openai"),
        ("anthropic", "anthropic", "anthropic"),
        ("gemini", "google.genai", "gemini"),
        ("pydantic_ai", "pydantic_ai", ["gemini", "openai"]),
        ("agents_sdk", "agents", "openai"),
        ("langgraph", "langchain_openai", "openai"),
        ("litellm", "litellm", ["anthropic", "gemini"]),
    ],
)
def test_a_python_agent(shop, provider, stream, name, module, gateway):
    agent = {"python": f"on_{name}:answer", "interpreter": python_with(module), "gateway": gateway}
    check(shop, provider, agent, {"STREAM": stream}, 4 if name == "pydantic_ai" else 3)


def test_a_node_agent_on_the_ai_sdk(shop, provider, stream):
    if not (FOLDER / "node_modules/ai").is_dir():
        pytest.skip("the AI SDK is not installed")
    (shop.path / "node_modules").symlink_to(FOLDER / "node_modules")
    agent = {"command": ["node", "on_ai_sdk.mjs"], "gateway": ["openai", "anthropic"]}
    check(shop, provider, agent, {"STREAM": stream})


@pytest.mark.parametrize("traced", ["", "1"], ids=["plain", "traced"])
def test_a_served_fastapi_agent(shop, provider, stream, traced):
    python = python_with("opentelemetry.instrumentation.fastapi" if traced else "fastapi")
    agent = shop.serving(python, "-m", "uvicorn", "on_fastapi:app", "--port")
    check(shop, provider, agent, {"STREAM": stream, "TRACED": traced})
