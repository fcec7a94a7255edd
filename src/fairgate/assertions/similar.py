"""Compare meanings, by the cosine between embeddings."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PlainValidator, TypeAdapter
from pydantic.json_schema import SkipJsonSchema

from fairgate.assertions.assertion import BARE, Grade, Grading, Inherited, Scored
from fairgate.assertions.selecting import OutputAssertion
from fairgate.assertions.sources import source_digest
from fairgate.llm.models import OpenAI, OpenAIChoice, with_identity
from fairgate.llm.outage import watching
from fairgate.model.errors import Ungraded
from fairgate.model.settings import Function, ImportPath, Text
from fairgate.model.values import as_text
from fairgate.process import functions
from fairgate.resources import Resources

if TYPE_CHECKING:
    from fairgate.llm.clients import Embedder


def _embedding_model(value: Any) -> Any:
    if isinstance(value, OpenAI) or callable(value):
        return value
    if isinstance(value, str):
        return TypeAdapter(ImportPath).validate_python(value)
    if isinstance(value, Mapping) and "openai" in value:
        return OpenAIChoice.model_validate(value).openai
    raise ValueError("should be `openai: {model: NAME}`, or a function as `module:name`")


EmbeddingModel = Annotated[
    OpenAI | str | Function,
    PlainValidator(_embedding_model, json_schema_input_type=OpenAIChoice | str),
]


class Similar(Scored, OutputAssertion):
    """The output means much the same as this text. Advisory unless it says `required: true`."""

    kind = "similar"

    value: Text = Field(default=BARE, kw_only=False, description="The text to compare with.")
    required: bool = Field(default=False, description="True lets it block.")
    model: EmbeddingModel = Field(
        description="An embeddings endpoint, or a `module:name` from texts to their vectors."
    )
    interpreter: str | None = Field(
        default=None, description="The Python that runs a `module:name`. Default: the agent's."
    )
    scorer: SkipJsonSchema[str | None] = None
    """A digest of that function's source, filled in from the file."""

    def inherit(self, suite: Inherited) -> Self:
        digest = source_digest(self.model, suite) if isinstance(self.model, str) else None
        interpreter = self.interpreter or suite.interpreter
        return super().inherit(suite).replace(interpreter=interpreter, scorer=digest)

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        settings.pop("interpreter", None)
        return with_identity(settings, self.model)

    async def warm_up(self, resources: Resources) -> None:
        if isinstance(self.model, OpenAI):
            with suppress(Ungraded):
                _embedder(self.model, resources)
        await functions.preload(self.model, resources, self.interpreter)

    async def check(self, expected: str, actual: Any, grading: Grading) -> Grade:
        text = "" if actual is None else as_text(actual)
        if not text.strip() or not expected.strip():
            # Endpoints refuse empty text, which would leave an empty answer ungraded.
            raw = float(text.strip() == expected.strip())
        else:
            raw = cosine(await self._embed([expected, text], grading))
        score = max(0.0, raw)
        passed = score >= self.pass_mark
        feedback = f"similarity to `{grading.quote(expected, 80)}` is {raw:.3g}"
        if not passed:
            feedback += f", under the threshold of {self.pass_mark:g}"
        return Grade(passed, feedback, score, {"cosine": raw})

    async def _embed(self, texts: list[str], grading: Grading) -> Any:
        model, context, resources = self.model, grading.context, grading.resources
        if isinstance(model, OpenAI):
            vectors, usage = await _embedder(model, resources).embed(texts, context)
            grading.answers.spent.append(usage)
            return vectors
        with watching(model if isinstance(model, str) else id(model), resources):
            return await functions.call(
                model, [texts], context, resources, interpreter=self.interpreter
            )


def _embedder(model: OpenAI, resources: Resources) -> "Embedder":
    from fairgate.llm.clients import Embedder

    return resources.shared((Embedder, model.key), lambda: Embedder(model, resources))


def cosine(vectors: Any) -> float:
    """Between two vectors. Raises `Ungraded` if that is not what they are."""
    try:
        first, second = (_unit(vector) for vector in vectors)
        product = math.fsum(a * b for a, b in zip(first, second, strict=True))
    except (TypeError, ValueError, OverflowError):
        problem = "the embedding model did not give two equally long vectors of finite numbers"
        raise Ungraded(problem, "judge") from None
    # Rounding error must not keep equal texts under a threshold of 1.
    return round(product, 9)


def _unit(vector: Any) -> list[float]:
    numbers = vector.tolist() if hasattr(vector, "tolist") else list(vector)
    length = math.hypot(*numbers)
    if not numbers or not math.isfinite(length) or bool in set(map(type, numbers)):
        raise ValueError
    return [number / (length or 1) for number in numbers]
