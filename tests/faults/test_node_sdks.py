"""The real Node SDKs' errors, raised by a loopback server.

FAIRGATE_TEST_NODE names a folder in which `npm install ai @ai-sdk/openai openai @anthropic-ai/sdk`
has been run.
"""

import os
import subprocess
from pathlib import Path

import pytest
from support.servers import DROP, Server, api_error, delta, events

from fairgate.faults.rules import from_exit

FOLDER = os.environ.get("FAIRGATE_TEST_NODE")
pytestmark = pytest.mark.skipif(not FOLDER, reason="FAIRGATE_TEST_NODE is not set")

AI = """
const ai = await import('ai'), {createOpenAI} = await import('@ai-sdk/openai');
const model = createOpenAI({baseURL, apiKey: 'k'}).chat('m');
"""
OPENAI = (
    "const client = new (await import('openai')).OpenAI({baseURL, apiKey: 'k', maxRetries: 0});"
)
WHOLE = {
    "ai": AI + "await ai.generateText({model, prompt: 'hi', maxRetries: 1})",
    "openai": OPENAI + "await client.chat.completions.create({model: 'm', messages: []})",
    "anthropic": """
        const {Anthropic} = await import('@anthropic-ai/sdk');
        const client = new Anthropic({baseURL, apiKey: 'k', maxRetries: 0});
        await client.messages.create({model: 'm', messages: [], max_tokens: 9})""",
    "ai text": AI + "await ai.streamText({model, prompt: 'hi', maxRetries: 0}).text",
}
STREAMED = {
    "ai": AI
    + """for await (const part of ai.streamText({model, prompt: 'hi'}).fullStream)
        if (part.type == 'error') throw part.error""",
    "openai": OPENAI
    + """const request = {model: 'm', messages: [], stream: true};
        for await (const _ of await client.chat.completions.create(request));""",
}


def evidence(code, reply, handler=""):
    with Server(reply) as server:
        program = f"const baseURL = '{server.url}'; (async () => {{ {code} }})(){handler}"
        done = subprocess.run(["node", "-e", program], cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 1
    fault = from_exit(1, done.stderr, "it exited", Path(FOLDER))
    return fault and fault.evidence


@pytest.mark.parametrize("handler", ["", ".catch((e) => { console.error(e); process.exit(1) })"])
@pytest.mark.parametrize("client", WHOLE)
@pytest.mark.parametrize(
    ("status", "expected"),
    [(400, None), (401, "key_refused"), (429, "service_error"), (503, "service_error")],
)
def test_a_status(client, status, expected, handler):
    reply = api_error(status, "No", {"retry-after-ms": "1"})
    assert evidence(WHOLE[client], reply, handler) == expected


@pytest.mark.parametrize("client", WHOLE)
def test_a_dropped_connection(client):
    assert evidence(WHOLE[client], DROP) == "network"


@pytest.mark.parametrize("client", STREAMED)
@pytest.mark.parametrize(
    ("code", "expected"),
    [("server_error", "service_error"), (502, "service_error"), ("tool_use_failed", None)],
)
def test_an_error_in_a_stream(client, code, expected):
    stream = events(delta(content="a"), {"error": {"message": "No", "code": code}})
    assert evidence(STREAMED[client], stream) == expected
