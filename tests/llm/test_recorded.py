"""Replies recorded from real providers read as their own SDKs read them."""

import json

import anyio
import pytest
from support.evaluating import anthropic_at, openai_at, trial_of
from support.servers import Pieces, Reply, Server

from fairgate.agents.chat import AnthropicAgent, OpenAIAgent
from fairgate.llm.models import ask
from fairgate.model.case_data import Context
from fairgate.resources import Resources

pytestmark = pytest.mark.usefixtures("short_waits")


async def finish_reason(model):
    resources = Resources(environment={})
    try:
        return (await ask(model, [], Context("s", "c", 1, "s", {}, 0), resources)).finish_reason
    finally:
        await resources.aclose()


def reading(reply, api):
    kind, at = (OpenAIAgent, openai_at) if api == "openai-chat" else (AnthropicAgent, anthropic_at)
    with Server(reply) as server:
        trial = trial_of(kind(at(server)))
        if trial.outcome != "pass":
            assert not trial.output
            message = trial.message or trial.assertions[0].feedback
            return {"error": message.partition(": ")[2]}
        calls, usage = trial.tool_calls, trial.usage
        return {
            "text": trial.output,
            "tool_calls": [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in calls],
            "finish_reason": anyio.run(finish_reason, at(server)),
            "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        }


@pytest.mark.parametrize("piece_size", [2**20, 37])
def test_every_recorded_reply(shared_data, piece_size):
    folder = shared_data / "model-replies"
    index = json.loads((folder / "index.json").read_text())
    read = {}
    for entry in index:
        body = (folder / entry["file"]).read_bytes()
        pieces = Pieces(body[at : at + piece_size] for at in range(0, len(body), piece_size))
        reply = Reply(pieces, entry["status"], {"content-type": entry["content_type"]})
        read[entry["file"]] = reading(reply, entry["api"])
    expected = {entry["file"]: entry["expected"] for entry in index}
    # The SDK leaves out 62 tokens of thinking, which this endpoint counts only in its total.
    expected["gemini_json_tool_empty_id.json"]["usage"]["output_tokens"] += 62
    assert read == expected
