"""One trial's requests through a real gateway, to a scripted provider."""

import dataclasses
import gzip
import json
import math
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
import anyio
import pytest
from support.provider import KEY, Provider
from support.servers import (
    DROP,
    HANG,
    Pieces,
    Reply,
    Server,
    api_error,
    certificate,
    delta,
    events,
    openai_stream,
    refusing_url,
)

from fairgate import CommandAgent
from fairgate.gateway import exchanges, forwarding, server, upstreams
from fairgate.gateway.recorder import Recorder
from fairgate.gateway.service import Gateway
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.model.run import Run, ToolCall, Usage
from fairgate.resources import Resources

pytestmark = pytest.mark.anyio

CHAT = "/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5}


def says(text=None, *calls):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": listed}
    return {
        "model": "m-1",
        "choices": [{"message": message, "finish_reason": "stop"}],
        "usage": USAGE,
    }


@dataclass
class Trial:
    variables: dict
    session: aiohttp.ClientSession
    observation: object
    tape: bytes | None = None

    def open(self, body=ASK, path=CHAT, variable="LLM_URL", **options):
        return self.session.post(self.variables[variable] + path, json=body, **options)

    async def post(self, *arguments, **options):
        async with self.open(*arguments, **options) as response:
            return response.status, await response.read()

    def run(self, **reported):
        return self.observation.add_to(Run(**{"output": "", "trace_gap": "unreported"} | reported))


@asynccontextmanager
async def trial_through(setting, tape=None, **environment):
    setting = {"LLM_URL": setting} if str(setting).startswith("http") else setting
    gateway = Gateway(
        CommandAgent(["true"], gateway=setting), Resources(environment=environment), None
    )
    context, recorder = (
        Context("s", "c", 1, "session", {}, math.inf),
        Recorder(tape, (), time.time()),
    )
    try:
        with gateway.observe(recorder, "Hello", context, None) as sender:
            async with aiohttp.ClientSession() as session:
                yield (trial := Trial(context.variables, session, sender.observation))
        trial.tape = recorder.finish(keep_new=True)
    finally:
        await gateway.aclose()


async def test_the_cassettes_pass_byte_for_byte_and_give_their_calls(shared_data):
    index = json.loads((shared_data / "recordings.json").read_text())
    cassettes = [each for each in index if each.get("kind") == "cassette"]
    assert len(cassettes) == 5
    for listed in cassettes:
        steps = json.loads((shared_data / listed["file"]).read_text())
        bodies = [step["response"]["body"].encode() for step in steps]
        kinds = [{"content-type": step["response"]["content_type"]} for step in steps]
        with Server(
            *(Reply(body, 200, kind) for body, kind in zip(bodies, kinds, strict=True))
        ) as provider:
            tape = None
            for replayed in (False, True):
                async with trial_through(provider.url, tape) as trial:
                    for step, body in zip(steps, bodies, strict=True):
                        path = (
                            urlsplit(step["request"]["url"])._replace(scheme="", netloc="").geturl()
                        )
                        assert await trial.post(step["request"]["body"], path) == (200, body)
                run, tape = trial.run(), trial.tape
                calls = [
                    {"name": call.name, "arguments": call.arguments} for call in run.tool_calls
                ]
                assert calls == listed["tool_calls"]
                assert all(call.result is not None for call in run.tool_calls)
                assert [len(call.tools) for call in run.model_calls] == listed[
                    "tool_calls_per_reply"
                ]
                assert {call.replayed for call in run.model_calls} == {replayed}
                assert (run.trace_gap, run.usage.tokens > 0) == (None, True)
        sent = [json.dumps(step["request"]["body"]).encode() for step in steps]
        assert [request.body for request in provider.requests] == sent


async def test_a_stream_is_passed_on_before_it_ends():
    with Server(openai_stream("Hel", 3600, "lo")) as provider:
        async with trial_through(provider.url) as trial, trial.open() as response:
            assert b'"Hel"' in await response.content.readuntil(b'"Hel"')
    assert trial.tape is None


async def test_headers_pass_both_ways_and_none_is_replayed():
    headers = {"content-encoding": "gzip", "content-type": "application/json", "set-cookie": "a=b"}
    body = json.dumps(says("Hi")).encode()
    with Server(Reply(gzip.compress(body), 200, headers)) as provider:
        async with (
            trial_through(provider.url) as live,
            live.open(headers={"x-api-key": "k"}) as first,
        ):
            assert (await first.read(), first.headers["set-cookie"]) == (body, "a=b")
        async with trial_through(provider.url, live.tape) as again, again.open() as second:
            assert (await second.read(), "set-cookie" in second.headers) == (body, False)
    (request,) = provider.requests
    assert (request.headers["x-api-key"], request.headers["host"]) == ("k", provider.url[7:])
    assert again.tape == live.tape


async def test_it_leads_nowhere_but_below_the_named_upstream():
    with Server(says("Hi")) as provider:
        async with trial_through(f"{provider.url}/v1") as trial:
            url = trial.variables["LLM_URL"]
            assert url.startswith("http://127.0.0.1:")
            root, secret = "/".join(url.split("/")[:3]), url.split("/")[3]
            for wrong in (
                f"{root}/v1",
                url.replace(secret, "0" * 16),
                url.replace("/0/v1", "/1/v1"),
                url + "2",
                url + "/%2e%2e/admin",
            ):
                async with trial.session.post(
                    aiohttp.client.URL(wrong + CHAT, encoded=True)
                ) as response:
                    assert response.status == 404
    assert (provider.requests, trial.run().fault.evidence) == ([], "gateway")


async def test_an_https_upstream_is_verified_with_the_environments_authorities(tmp_path):
    tls, authority = certificate(tmp_path)
    with Server(says("Hi"), tls=tls) as provider:
        for environment, status in (({"SSL_CERT_FILE": authority}, 200), ({}, 502)):
            async with trial_through(provider.url, **environment) as trial:
                assert (await trial.post())[0] == status
    assert len(provider.requests) == 1


async def test_a_login_in_the_upstreams_url_is_sent_and_not_shown_to_the_agent():
    with Server(says("Hi")) as provider:
        async with trial_through(provider.url.replace("//", "//user:p%40ss@")) as trial:
            assert "user" not in trial.variables["LLM_URL"]
            await trial.post()
    assert provider.requests[0].headers["authorization"] == "Basic dXNlcjpwQHNz"


async def test_a_redirect_within_the_upstream_comes_back_through_the_gateway():
    with Server(Reply("", 307, {"location": f"/v2{CHAT}"}), says("Hi")) as provider:
        async with trial_through(provider.url) as trial:
            assert (await trial.post())[0] == 200
    assert [call.status for call in trial.run().model_calls] == [307, 200]
    assert trial.run().outage is None


@pytest.mark.parametrize(
    ("provider", "earlier", "variable", "asked", "forwarded"),
    [
        ("openai", {"OPENAI_API_BASE": "/v1"}, "OPENAI_BASE_URL", "/responses", "/v1/responses"),
        (
            "openai",
            {"OPENAI_API_BASE": "/a", "OPENAI_BASE_URL": "/b"},
            "OPENAI_API_BASE",
            "/x",
            "/a/x",
        ),
        (
            "anthropic",
            {"ANTHROPIC_BASE_URL": ""},
            "ANTHROPIC_BASE_URL",
            "/messages",
            "/v1/messages",
        ),
        (
            "anthropic",
            {"ANTHROPIC_BASE_URL": "/p/v1"},
            "ANTHROPIC_API_URL",
            "/v1/messages",
            "/p/v1/messages",
        ),
        (
            "anthropic",
            {"ANTHROPIC_API_BASE": "/v1/messages"},
            "ANTHROPIC_API_BASE",
            "",
            "/v1/messages",
        ),
        (
            "gemini",
            {"GOOGLE_GEMINI_BASE_URL": ""},
            "GEMINI_API_BASE",
            "/models/m",
            "/v1beta/models/m",
        ),
        ("groq", {"GROQ_BASE_URL": "/"}, "GROQ_API_BASE", CHAT, "/openai/v1" + CHAT),
        (
            "azure",
            {"AZURE_OPENAI_ENDPOINT": ""},
            "AZURE_API_BASE",
            "/openai/x?v=1",
            "/openai/x?v=1",
        ),
        ("ollama", {"OLLAMA_HOST": ""}, "OLLAMA_BASE_URL", CHAT, "/v1" + CHAT),
        ("ollama", {"OLLAMA_HOST": ""}, "OLLAMA_API_BASE", "/api/chat", "/api/chat"),
    ],
)
async def test_every_alias_leads_where_the_users_variable_led(
    provider, earlier, variable, asked, forwarded
):
    with Server(says("Hi")) as upstream:
        host = upstream.url.removeprefix("http://" if provider == "ollama" else "")
        environment = {name: host + path for name, path in earlier.items()}
        async with trial_through(provider, **environment) as trial:
            await trial.post(path=asked, variable=variable)
    assert upstream.requests[0].path == forwarded


@pytest.mark.parametrize(
    ("setting", "environment", "said"),
    [
        ("azure", {}, "AZURE_OPENAI_ENDPOINT is not set"),
        ("openai", {"OPENAI_BASE_URL": "localhost:1"}, "OPENAI_BASE_URL should lead to an http"),
        ("openai", {"LANGSMITH_GATEWAY": "true"}, "needs OPENAI_BASE_URL to be set"),
        ({"LLM_URL": "${ELSEWHERE}"}, {}, "ELSEWHERE is not set"),
    ],
)
def test_a_destination_is_never_guessed(setting, environment, said):
    with pytest.raises(Ungraded, match=said):
        Gateway(CommandAgent(["true"], gateway=setting), Resources(environment=environment), None)


BROKEN = events(delta(content="Hel"))


@pytest.mark.parametrize(
    ("script", "evidence"),
    [
        ([api_error(429, "Slow down.")], "service_error"),
        ([api_error(503, "Overloaded.")], "service_error"),
        ([api_error(401, "Incorrect API key provided.")], "key_refused"),
        ([api_error(400, "Your credit balance is too low.")], "quota"),
        (
            [
                events(
                    delta(content="Hel"),
                    {"error": {"message": "Overloaded", "type": "server_error"}},
                )
            ],
            "service_error",
        ),
        ([Reply(BROKEN, cut=True)], "network"),
        ([BROKEN], "network"),
        ([DROP], "network"),
        ([api_error(503, "Overloaded."), says("Hi")], None),
        ([api_error(400, "The context is too long.")], None),
        ([api_error(404, "The model `m` does not exist.", code="model_not_found")], None),
    ],
)
async def test_an_outage_is_a_call_that_was_refused_for_good(script, evidence):
    with Server(*script) as provider:
        async with trial_through(provider.url) as trial:
            for _ in script:
                try:
                    await trial.post()
                except aiohttp.ClientPayloadError:
                    assert script[0].cut
    run = trial.run()
    assert (run.outage and run.outage.evidence, run.fault) == (evidence, None)
    assert not (evidence and trial.tape)


async def test_a_provider_that_is_unreachable_or_silent_is_an_outage(monkeypatch):
    with refusing_url() as url:
        async with trial_through(url) as trial:
            assert (await trial.post())[0] == 502
    assert trial.run().outage.evidence == "network"

    monkeypatch.setattr(exchanges, "_LEAST_SILENCE_MS", 0)
    with Server(HANG) as provider:
        async with trial_through(provider.url) as trial:
            async with anyio.create_task_group() as waiting:
                waiting.start_soon(trial.post)
                while not provider.requests:
                    await anyio.sleep(0.005)
                waiting.cancel_scope.cancel()
            while not trial.observation.saw_calls:
                await anyio.sleep(0.005)
    assert "sent nothing" in trial.run().outage.message
    assert trial.run(fault=Ungraded("too slow", "timeout").fault).outage is None


@pytest.mark.parametrize(
    ("limit", "options", "said"),
    [
        ("MAX_REQUEST_BYTES", {}, "takes no request of over"),
        ("MAX_REPLY_BYTES", {}, "takes no reply of over"),
        (None, {"headers": {"upgrade": "websocket"}}, "passes on no WebSocket"),
    ],
)
async def test_past_a_limit_the_run_is_the_gateways_fault(monkeypatch, limit, options, said):
    if limit:
        monkeypatch.setattr(server if "REQUEST" in limit else forwarding, limit, 20)
    with Server(says("Hi")) as provider:
        async with trial_through(provider.url) as trial:
            with pytest.raises(aiohttp.ClientError):
                await trial.post(raise_for_status=True, **options)
    fault = trial.run(status="error", error="The agent's own words.").fault
    assert (fault.evidence, said in fault.message) == ("gateway", True)


async def test_a_request_that_the_gateway_cannot_handle_is_its_own_fault():
    nested = {}
    for _ in range(600):
        nested = {"a": nested}
    with Server(says("Hi")) as provider:
        async with trial_through(provider.url) as trial:
            await trial.post(ASK | {"metadata": nested})
    assert trial.run().fault.evidence == "gateway"


async def test_other_paths_replay_unread_and_only_a_chat_among_them_leaves_a_gap():
    with Server({"data": []}, says("Hi"), {"message": {}}) as provider:
        async with trial_through(provider.url) as live:
            await live.post({"input": "Hello"}, "/embeddings")
            await live.post()
        async with trial_through(provider.url, live.tape) as again:
            assert await again.post({"input": "Hello"}, "/embeddings") == (200, b'{"data": []}')
            await again.post()
            await again.post(path="/api/chat")
    assert (live.run().trace_gap, live.run().usage) == (None, Usage(10, 5))
    assert (again.run().trace_gap, again.run().usage.tokens) == ("unread", None)
    assert len(provider.requests) == 3


async def test_with_no_call_the_agents_own_account_stands():
    async with trial_through("openai", OPENAI_BASE_URL="http://127.0.0.1:1") as trial:
        pass
    assert trial.run() == Run("", trace_gap="unreported")


async def test_reported_calls_are_merged_and_an_output_tool_is_no_call():
    calls = [("a", "lookup", {"id": 1}), ("b", "lookup", {"id": 2})]
    results = [{"role": "tool", "tool_call_id": id, "content": f"found {id}"} for id in "ba"]
    with Server(says(None, *calls), says(None, ("c", "Verdict", {"ok": True}))) as provider:
        async with trial_through(provider.url) as trial:
            asked = json.loads((await trial.post())[1])["choices"][0]["message"]
            await trial.post(ASK | {"messages": [*ASK["messages"], asked, *results]})
    reported = [ToolCall("audit"), ToolCall("lookup", {"id": 2}, error="No.", failed=True)]
    run = trial.run(output={"ok": True}, tool_calls=reported, usage=Usage(10, 5), trace_gap=None)
    assert [(call.name, call.result, call.failed) for call in run.tool_calls] == [
        ("audit", None, False),
        ("lookup", "found a", False),
        ("lookup", None, True),
    ]
    assert run.usage == Usage(20, 10)


async def test_a_result_reaches_its_call_when_the_provider_keeps_the_conversation():
    tools = [{"name": "lookup", "parameters": {}}]
    headers = {"authorization": KEY}
    with Provider() as provider:
        async with trial_through(provider.url) as trial:
            _, body = await trial.post(
                {"model": "m", "input": "lookup", "tools": tools}, "/responses", headers=headers
            )
            result = {"type": "function_call_output", "output": "Found."}
            result["call_id"] = json.loads(body)["output"][0]["call_id"]
            await trial.post(
                {"model": "m", "input": [result], "previous_response_id": "r"},
                "/responses",
                headers=headers,
            )
    assert [(call.name, call.result) for call in trial.run().tool_calls] == [("lookup", "Found.")]


async def test_latency_includes_recorded_time_and_counts_parallel_calls_once():
    async def two_at_once(trial):
        async with anyio.create_task_group() as calls:
            calls.start_soon(trial.post, ASK | {"seed": 1})
            calls.start_soon(trial.post, ASK | {"seed": 2})

    with Server(Reply(says("Hi"), delay=0.2)) as provider:
        async with trial_through(provider.url) as live:
            await two_at_once(live)
        async with trial_through(provider.url, live.tape) as again:
            await two_at_once(again)
    recorded = [call.latency_ms for call in live.run().model_calls]
    assert live.run(latency_ms=1).latency_ms == 1
    assert max(recorded) < again.run(latency_ms=1).latency_ms < sum(recorded)


async def test_a_placeholder_key_reaches_no_provider_and_a_local_model_needs_none(monkeypatch):
    async def ask(trial):
        headers = {"authorization": f"Bearer {trial.variables['OPENAI_API_KEY']}"}
        return (await trial.post(variable="OPENAI_BASE_URL", headers=headers))[0]

    with Server(says("Hi")) as provider:
        async with trial_through("openai", OPENAI_BASE_URL=provider.url) as local:
            assert await ask(local) == 200
        own_address(monkeypatch, provider.url)
        async with trial_through("openai") as keyless:
            assert await ask(keyless) == 401
    assert ["authorization" in request.headers for request in provider.requests] == [False]
    assert (keyless.run().fault.cause, local.run().fault) == ("secret", None)


async def test_one_providers_key_is_not_joined_by_placeholders_for_others():
    environment = dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"], "http://127.0.0.1:1")
    async with trial_through(["openai", "anthropic"], OPENAI_API_KEY=KEY, **environment) as trial:
        assert "ANTHROPIC_API_KEY" not in trial.variables
        assert trial.variables["NO_PROXY"] == "127.0.0.1"


@pytest.mark.parametrize(("environment", "given"), [({}, True), ({"OTHER_API_KEY": KEY}, False)])
async def test_a_variable_of_ones_own_gets_placeholders_where_no_key_is_set(environment, given):
    with refusing_url() as url:
        async with trial_through({"MY_LLM_BASE_URL": url}, **environment) as trial:
            assert ({"MY_LLM_API_KEY", "OPENAI_API_KEY"} <= trial.variables.keys()) == given


async def test_openai_is_asked_for_a_streams_tokens_and_the_client_sees_no_sign_of_it(monkeypatch):
    plain = b'data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n'
    counts = b'data: {"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5}}\n\n'
    done = b"data: [DONE]\n\n"

    def stream(request):
        if "stream_options" not in request.json:
            return Pieces([plain, done])
        whole = plain.replace(b"]}", b'],"usage":null}') + counts + done
        return Pieces([whole[:70], 0.01, whole[70:120], 0.01, whole[120:]])

    with Server(stream) as provider:
        own_address(monkeypatch, provider.url)
        tape, usages = None, []
        for environment in ({}, {}, {"OPENAI_BASE_URL": f"{provider.url}/other"}):
            async with trial_through("openai", tape, **environment) as trial:
                reply = await trial.post(ASK | {"stream": True}, variable="OPENAI_BASE_URL")
            assert reply == (200, plain + done)
            tape, usages = trial.tape, [*usages, trial.run().usage]
    assert (usages, len(provider.requests)) == ([Usage(10, 5), Usage(10, 5), None], 2)


async def test_the_agents_sdk_keeps_the_name_of_its_token_limit_at_openai(monkeypatch):
    with Server(says("Hi")) as provider:
        own_address(monkeypatch, provider.url)
        async with trial_through("openai") as trial:
            for client in ("Agents/Python 0.30.0", "OpenAI/Python 3.77.0"):
                options = {"variable": "OPENAI_BASE_URL", "headers": {"user-agent": client}}
                await trial.post(ASK | {"max_tokens": 9}, **options)
    sent = [request.json for request in provider.requests]
    assert sent == [ASK | {"max_completion_tokens": 9}, ASK | {"max_tokens": 9}]


async def test_a_login_with_no_key_gets_no_placeholder():
    with refusing_url() as url:
        environment = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_FEDERATION_RULE_ID": "rule"}
        async with trial_through("anthropic", **environment) as trial:
            assert "ANTHROPIC_API_KEY" not in trial.variables


@pytest.mark.parametrize(
    ("first", "role", "reported", "gap"),
    [
        ("Thought: Go.\nAction: delete_account", "user", {}, "unread"),
        ("<code>delete_account()</code>", "assistant", {}, "unread"),
        ("<code>delete_account()</code>", "assistant", {"trace_gap": None}, None),
        ("<code>delete_account()\nfinal_answer(1)</code>", "user", {}, "unread"),
        ('<tool_call>{"name": "delete_account"}</tool_call>', "user", {}, "unread"),
        ("Which order?", "assistant", {"turns": 2}, None),
        ("billing", "user", {}, None),
    ],
)
async def test_tools_that_are_called_in_words_leave_a_gap(first, role, reported, gap):
    with Server(says(first), says("Done.")) as provider:
        async with trial_through(provider.url) as trial:
            await trial.post()
            await trial.post(
                ASK | {"messages": [*ASK["messages"], {"role": role, "content": first}]}
            )
    assert trial.run(**reported).trace_gap == gap


@pytest.mark.parametrize(
    ("path", "gap"),
    [
        ("/interactions", "unread"),
        ("/threads/t/runs", "unread"),
        ("/models/m:predict", "unread"),
        ("/models/m:batchEmbedContents", None),
        ("/messages/count_tokens", None),
        ("/audio/speech", None),
    ],
)
async def test_an_unknown_path_may_hide_a_call(path, gap):
    with Server(says("Hi"), {}) as provider:
        async with trial_through(provider.url) as trial:
            await trial.post()
            await trial.post({}, path)
    assert trial.run().trace_gap == gap


@pytest.mark.parametrize(
    ("name", "result", "counts"),
    [
        ("final_result", "Final result processed.", False),
        ("final_result_publish", "Published.", True),
        ("final_results", "Final result processed.", True),
    ],
)
async def test_only_pydantic_ais_own_output_tool_is_no_call(name, result, counts):
    reply = says(None, ("a", name, {}))
    history = [
        reply["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "a", "content": result},
    ]
    with Server(reply, says("Done.")) as provider:
        async with trial_through(provider.url) as trial:
            await trial.post()
            await trial.post(ASK | {"messages": history})
    assert len(trial.run().tool_calls) == counts


@pytest.mark.parametrize(
    ("method", "path", "reply", "taped"),
    [
        ("POST", CHAT, api_error(400, f"Cannot use `Bearer {KEY}`."), False),
        ("POST", "/realtime/client_secrets", {"value": "ek_1"}, False),
        ("POST", "/upload/files", Reply({}, 200, {"x-goog-upload-url": "/next"}), False),
        ("GET", "/files", {"data": []}, False),
        ("GET", "/files/file-9f8e7d6c5b4a39281706", {"bytes": 1}, True),
        ("GET", "/models", {"data": []}, True),
    ],
)
async def test_no_tape_holds_a_credential_or_what_only_one_opens(method, path, reply, taped):
    with Server(reply) as provider:
        async with trial_through(provider.url) as trial:
            url, headers = trial.variables["LLM_URL"] + path, {"authorization": f"Bearer {KEY}"}
            async with trial.session.request(method, url, headers=headers) as response:
                await response.read()
    assert bool(trial.tape) == taped


@pytest.mark.parametrize(("asked", "taped"), [("Hello", False), ("Use hunter2-hunter2.", True)])
async def test_a_reply_that_repeats_a_secret_is_taped_only_if_its_request_has_it_too(asked, taped):
    with Server(openai_stream("It is hunter2", "-hunter2.")) as provider:
        async with trial_through(provider.url, DB_PASSWORD="hunter2-hunter2") as trial:
            await trial.post(ASK | {"messages": [{"role": "user", "content": asked}]})
    assert bool(trial.tape) == taped


async def test_an_errors_body_is_read_although_the_client_hangs_up_at_its_status():
    body = json.dumps(api_error(404, "No such model.", code="model_not_found").body)
    with Server(Reply(Pieces([0.05, body[:9], 0.01, body[9:]]), 404)) as provider:
        async with trial_through(provider.url) as trial, trial.open() as response:
            assert response.status == 404
        async with trial_through(provider.url) as patient:
            assert await patient.post() == (404, body.encode())
    assert trial.run().outage is None


def own_address(monkeypatch, url):
    """Make a loopback server stand for OpenAI itself."""
    stand_in = dataclasses.replace(upstreams.PROVIDERS["openai"], url=url)
    monkeypatch.setitem(upstreams.PROVIDERS, "openai", stand_in)
