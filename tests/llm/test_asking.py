"""Asking a judge: structured output, prices and tapes."""

import json
import time
from dataclasses import replace

import anyio
import pytest
from support.evaluating import anthropic_at, openai_at
from support.servers import Server, anthropic_stream, api_error, events, openai_stream

from fairgate.llm.clients import Embedder
from fairgate.llm.models import ask
from fairgate.model.case_data import Context
from fairgate.model.errors import Ungraded
from fairgate.resources import Resources

OPEN = {"type": "object", "properties": {"score": {"type": "number"}}}
CLOSED = OPEN | {"required": ["score"], "additionalProperties": False}
QUESTION = [{"role": "user", "content": "How good?"}]
RESPONSE = events({"type": "response.completed", "response": {}})


def with_resources(work, tape=None, environment=()):
    async def main():
        resources = Resources(environment=dict(environment))
        try:
            return await work(Context("s", "c", 1, "s", {}, time.time() + 30, tape=tape), resources)
        finally:
            await resources.aclose()

    return anyio.run(main)


def asked(model, times=1, schema=None, **options):
    async def work(context, resources):
        return [await ask(model, QUESTION, context, resources, schema=schema) for _ in range(times)]

    return with_resources(work, **options)


@pytest.mark.parametrize(("schema", "strict"), [(CLOSED, True), (OPEN, False)])
def test_each_api_is_asked_for_structured_output(schema, strict):
    with Server(openai_stream("{}"), RESPONSE, anthropic_stream("{}")) as server:
        for model in (openai_at(server), openai_at(server, api="responses"), anthropic_at(server)):
            asked(model, schema=schema)
    chat, responses, anthropic = (request.json for request in server.requests)
    named = {"name": "reply", "schema": schema, "strict": strict}
    assert chat["response_format"] == {"type": "json_schema", "json_schema": named}
    assert responses["text"] == {"format": {"type": "json_schema", **named}}
    assert anthropic["output_config"] == {"format": {"type": "json_schema", "schema": schema}}


@pytest.mark.parametrize("own", [None, {"type": "json_object"}])
def test_a_format_in_the_settings_stands(own):
    with Server(openai_stream("{}")) as server:
        asked(openai_at(server, request={"response_format": own}), schema=CLOSED)
    assert server.requests[0].json.get("response_format") == own


def test_an_endpoint_without_structured_output_is_asked_for_it_once():
    with Server(api_error(400, "Unknown response_format"), openai_stream("{}")) as server:
        assert [reply.text for reply in asked(openai_at(server), 2, CLOSED)] == ["{}", "{}"]
    assert ["response_format" in request.json for request in server.requests] == [
        True,
        False,
        False,
    ]


class Tape:
    def __init__(self):
        self.replies = {}

    async def exchange(self, url, headers, body, send, *, by_agent):
        key = json.dumps([url, headers, body, by_agent])
        if not (replayed := key in self.replies):
            self.replies[key] = await send()
        return self.replies[key], replayed


@pytest.mark.parametrize(
    "reply", [openai_stream("Go", "od"), {"choices": [{"message": {"content": "Good"}}]}]
)
def test_a_reply_replays_with_its_timings_and_needs_no_key(reply):
    tape = Tape()
    with Server(api_error(400, "Unknown response_format"), reply) as server:
        model = openai_at(server, api_key="${KEY}", request={"headers": {"x-token": "abc"}})
        (live,) = asked(model, schema=CLOSED, tape=tape, environment={"KEY": "sesame"})
        (again,) = asked(model, schema=CLOSED, tape=tape)
        with pytest.raises(Ungraded, match="KEY is not set"):
            asked(model, tape=tape)
    assert (live.replayed, again.replayed, len(server.requests)) == (False, True, 2)
    assert (again.text, again.model_call()) == ("Good", replace(live.model_call(), replayed=True))
    assert "sesame" not in str(tape.replies)
    assert "x-token" not in str(tape.replies)


def test_an_error_is_not_taped():
    tape = Tape()
    with Server(openai_stream("Go", {"error": "down"})) as server, pytest.raises(Ungraded):
        asked(openai_at(server), tape=tape)
    assert not tape.replies


def test_embeddings_are_priced_and_cost_nothing_when_replayed():
    async def work(context, resources):
        model = openai_at(server, model="text-embedding-3-small")
        embedder = resources.shared("embedder", lambda: Embedder(model, resources))
        return [await embedder.embed(["a"], context) for _ in range(2)]

    with Server({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 10**6}}) as server:
        (vectors, usage), again = with_resources(work, Tape())
    assert (vectors, usage.cost, again) == ([[1]], pytest.approx(0.02), ([[1]], None))
