"""The real SDKs' exceptions, raised by a loopback server, as a Python agent and as a command."""

import asyncio
import json
import struct
import traceback
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
from pytest import importorskip as library  # noqa: PT013
from support.servers import (
    DROP,
    HANG,
    Pieces,
    Reply,
    Server,
    api_error,
    delta,
    events,
    refusing_url,
)

from fairgate.faults.rules import from_exception, from_exit
from fairgate.worker.exceptions import describe

ASK = [{"role": "user", "content": "hi"}]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    # Each client would spend most of its test on loading certificates.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def openai(url, stream, key="k"):
    client = library("openai").OpenAI(base_url=url, api_key=key, max_retries=0)
    list(client.chat.completions.create(model="m", messages=ASK, stream=stream))


def anthropic(url, stream, key="k"):
    client = library("anthropic").Anthropic(base_url=url, api_key=key, max_retries=0)
    list(client.messages.create(model="m", messages=ASK, max_tokens=9, stream=stream))


def gemini(url, stream):
    options = {"base_url": url, "retry_options": {"attempts": 1}}
    client = library("google.genai").Client(api_key="k", http_options=options)
    call = client.models.generate_content_stream if stream else client.models.generate_content
    list(call(model="m", contents="hi"))


def pydantic_ai(url, stream, api="OpenAIChatModel"):
    client = library("openai").AsyncOpenAI(base_url=url, api_key="k", max_retries=0)
    provider = library("pydantic_ai.providers.openai").OpenAIProvider(openai_client=client)
    model = getattr(library("pydantic_ai.models.openai"), api)("m", provider=provider)
    agent = library("pydantic_ai").Agent(model)

    async def streamed():
        async with agent.run_stream("hi") as run:
            await run.get_output()

    asyncio.run(streamed() if stream else agent.run("hi"))


def pydantic_ai_responses(url, stream):
    pydantic_ai(url, stream, "OpenAIResponsesModel")


def openai_agents(url, stream):
    sdk = library("agents")
    client = library("openai").AsyncOpenAI(base_url=url, api_key="k", max_retries=0)
    agent = sdk.Agent("a", model=sdk.OpenAIResponsesModel("m", client))

    async def streamed():
        async for _ in sdk.Runner.run_streamed(agent, "hi").stream_events():
            pass

    asyncio.run(streamed() if stream else sdk.Runner.run(agent, "hi"))


def langchain(url, stream):
    model = library("langchain_openai").ChatOpenAI(
        model="m", base_url=url, api_key="k", max_retries=0
    )
    list(model.stream("hi") if stream else model.invoke("hi"))


def litellm(url, stream, **more):
    settings = {"api_base": url, "api_key": "k", "max_retries": 0, "stream": stream}
    list(library("litellm").completion("openai/m", ASK, **settings | more))


def boto3(url, stream):
    config = library("botocore.config").Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "k"}
    client = library("boto3").client(
        "bedrock-runtime", "x", endpoint_url=url, config=config, **keys
    )
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
    list(client.converse_stream(**request)["stream"] if stream else client.converse(**request))


def httpx(url, stream, key="k"):
    library("httpx").post(url, headers={"authorization": f"Bearer {key}"}).raise_for_status()


def requests(url, stream):
    library("requests").post(url).raise_for_status()


def urllib(url, stream):
    library("urllib.request").urlopen(url, b"").read()


def aiohttp(url, stream):
    async def post():
        async with library("aiohttp").request("POST", url, raise_for_status=True) as response:
            await response.read()

    asyncio.run(post())


MODEL_CLIENTS = [openai, anthropic, gemini, pydantic_ai, openai_agents, langchain, litellm]
HTTP_CLIENTS = [httpx, requests, urllib, aiohttp]
OWN = None


@contextmanager
def serving(reply):
    if reply is None:
        with refusing_url() as url:
            yield url
    else:
        with Server(reply) as server:
            yield server.url


def evidence(call, reply, stream=False, **options):
    """What shows the fault, which must be the same whether it is raised or printed."""
    with serving(reply) as url, pytest.raises(Exception) as raised:  # noqa: PT011
        call(url, stream, **options)
    printed = "".join(traceback.format_exception(raised.value))
    described = json.loads(json.dumps(describe(raised.value)))
    faults = from_exception(described), from_exit(1, printed, "it exited", Path.cwd())
    as_raised, as_printed = (fault and fault.evidence for fault in faults)
    assert as_raised == as_printed, printed
    return as_raised


def error(status, message, **fields):
    return api_error(status, message, **{"code": status} | fields)


ENDINGS = {
    "refused connection": (None, "network"),
    "dropped connection": (DROP, "network"),
    "400": (error(400, "The prompt says: rate limit, error 503"), OWN),
    "404": (error(404, "No such model", code="model_not_found"), OWN),
    "401": (error(401, "Who are you?"), "key_refused"),
    "429": (error(429, "Slow down"), "service_error"),
    "500": (error(500, "Oops"), "service_error"),
    "503 page": (Reply("<html>\n" + "<p>Down</p>\n" * 20 + "</html>", 503), "service_error"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("call", "stream"),
    [(call, False) for call in MODEL_CLIENTS + HTTP_CLIENTS] + [(c, True) for c in MODEL_CLIENTS],
)
def test_a_status_or_a_network_error(call, stream, ending):
    reply, expected = ENDINGS[ending]
    assert evidence(call, reply, stream) == expected


@pytest.mark.parametrize("call", MODEL_CLIENTS)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (error(429, "You exceeded your current quota", type="insufficient_quota"), "quota"),
        (error(400, "Your credit balance is too low"), "quota"),
        (error(400, "API Key not found. Please pass a valid API key."), "key_refused"),
    ],
)
def test_a_refusal_of_the_account(call, reply, expected):
    assert evidence(call, reply) == expected


@pytest.mark.parametrize("call", MODEL_CLIENTS + HTTP_CLIENTS)
def test_a_reply_that_breaks_off(call):
    assert evidence(call, Reply(Pieces(["\n"]), cut=True), stream=True) == "network"


@pytest.mark.parametrize("call", [openai, pydantic_ai, langchain, litellm])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"code": "server_error"}, "service_error"),
        ({"type": "server_error"}, "service_error"),
        ({"code": "502"}, "service_error"),
        ({"code": 502}, "service_error"),
        # A traceback shows only the message of these.
        (
            {"code": "tool_use_failed", "status_code": 400, "message": "Failed to call a function"},
            OWN,
        ),
        ({"code": "context_length_exceeded", "message": "Over the maximum context length"}, OWN),
        ({"code": "model_not_found", "status_code": 404, "message": "Model m does not exist"}, OWN),
    ],
)
def test_an_error_in_a_chat_stream(call, fields, expected):
    stream = events(delta(role="assistant", content="a"), {"error": {"message": "No", **fields}})
    assert evidence(call, stream, stream=True) == expected


@pytest.mark.parametrize(("code", "expected"), [(502, "service_error"), (400, OWN)])
def test_an_error_in_place_of_a_completion(code, expected):
    assert evidence(langchain, {"error": {"message": "No", "code": code}}) == expected


def named(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        *((f"{kind}_error", "service_error") for kind in ("timeout", "overloaded", "api")),
        ("invalid_request_error", OWN),
    ],
)
def test_an_error_in_an_anthropic_stream(kind, expected):
    event = {"type": "error", "error": {"type": kind, "message": "No"}}
    assert evidence(anthropic, Pieces([named(event)]), stream=True) == expected


def test_an_error_in_a_gemini_stream():
    event = {"error": {"code": 503, "message": "No", "status": "UNAVAILABLE"}}
    assert evidence(gemini, Pieces([json.dumps(event)]), stream=True) == "service_error"


@pytest.mark.parametrize("call", [openai_agents, pydantic_ai_responses])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("server_error", "service_error"),
        ("rate_limit_exceeded", "service_error"),
        ("invalid_prompt", OWN),
    ],
)
def test_a_response_that_failed(call, stream, code, expected):
    begun = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": []}
    failed = begun | {"status": "failed", "error": {"code": code, "message": "No"}}
    steps = [("response.created", begun), ("response.failed", failed)]
    pieces = Pieces(named({"type": t, "response": r, "sequence_number": 0}) for t, r in steps)
    assert evidence(call, pieces if stream else failed, stream) == expected


def aws_event(kind):
    """One exception in the binary form of AWS's event streams."""
    fields = {":message-type": "exception", ":exception-type": kind}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = b'{"message": "No"}'
    message = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("ThrottlingException", 429, "service_error"),
        ("ServiceQuotaExceededException", 400, "service_error"),
        ("ServiceUnavailableException", 503, "service_error"),
        ("InternalServerException", 500, "service_error"),
        ("ModelStreamErrorException", 424, "service_error"),
        ("ExpiredTokenException", 403, "key_refused"),
        ("ValidationException", 400, OWN),
    ],
)
def test_an_aws_error(kind, status, expected):
    assert evidence(boto3, Reply({"message": "No"}, status, {"x-amzn-errortype": kind})) == expected
    if kind not in ("ServiceQuotaExceededException", "ExpiredTokenException"):  # Never in a stream.
        event = aws_event(kind[0].lower() + kind[1:])
        assert evidence(boto3, Reply(event), stream=True) == expected


@pytest.mark.parametrize("client", ["httpx", "aiohttp"])
def test_a_clients_own_time_limit(client):
    async def post(url):
        if client == "httpx":
            async with library("httpx").AsyncClient(timeout=0.05) as session:
                await session.post(url)
        limit = library("aiohttp").ClientTimeout(total=0.05)
        async with library("aiohttp").request("POST", url, timeout=limit):
            pass

    assert evidence(lambda url, stream: asyncio.run(post(url)), HANG) == "network"


def test_aws_cannot_be_reached():
    assert evidence(boto3, None) == "network"


@pytest.mark.parametrize("call", [httpx, openai, anthropic])
def test_an_empty_key(call):
    assert evidence(call, error(401, "No"), key="") in ("missing_secret", "key_refused")


@pytest.mark.parametrize("stream", [False, True])
def test_a_local_bug_that_litellm_reports_as_a_500(stream):
    assert evidence(litellm, error(500, "Unreached"), stream, extra_body={"a": object()}) is OWN


@pytest.mark.parametrize("call", [httpx, openai])
def test_an_address_that_is_no_url(call):
    assert evidence(lambda url, stream: call("nonsense", stream), None) is OWN
