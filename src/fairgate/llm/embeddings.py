"""An OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence
from typing import Any

from fairgate.llm.openai import OpenAIClient
from fairgate.model.case import Context
from fairgate.model.run import Usage
from fairgate.traces.reply import usage_of


class Embedder(OpenAIClient):
    def url(self, base: str) -> str:
        return base.removesuffix("/embeddings") + "/embeddings"

    async def embed(self, texts: Sequence[str], context: Context) -> tuple[list[Any], Usage | None]:
        """The vectors as they came, for the caller to check."""
        body = {"model": self.model, **self.parameters, "input": texts}
        answer = await self.endpoint.post(body, context)
        return self.read(answer.text or "", _vectors)


def _vectors(body: Any) -> tuple[list[Any], Usage | None]:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    usage = usage_of(body.get("usage"))
    return [row["embedding"] for row in rows], usage and Usage(usage.input_tokens, 0, usage.cost)
