"""What a model's tokens cost, in US dollars."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import Field

from fairgate.model.run import Usage
from fairgate.model.settings import Settings

Rate = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]


class Price(Settings):
    """US dollars for a million tokens."""

    input: Rate = Field(description="For input that is not cached.")
    output: Rate = Field(description="For output, thinking included.")
    cache_read: Rate | None = Field(default=None, description="For cached input. Default: `input`.")
    cache_write: Rate | None = Field(
        default=None, description="For input that is written to the cache. Default: `input`."
    )

    def cost(self, usage: Usage) -> float:
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        charges = (
            (max((usage.input_tokens or 0) - read - written, 0), self.input),
            (read, self.cache_read),
            (written, self.cache_write),
            (usage.output_tokens or 0, self.output),
        )
        return sum(count * (self.input if rate is None else rate) for count, rate in charges) / 1e6


@dataclass(frozen=True, slots=True)
class Prices:
    """The manifest's prices, and after them those of genai-prices."""

    listed: Mapping[str, Price] = field(default_factory=dict)

    def priced(
        self,
        model: str | None,
        usage: Usage | None,
        *,
        requested: str | None = None,
        url: str | None = None,
    ) -> Usage | None:
        """The usage with its cost. One that was reported stands, and an unknown one stays null.

        `model` answered a request to `url` that named the model `requested`.
        """
        if usage is None or usage.cost is not None or usage.tokens is None:
            return usage
        names = [name for name in (model, requested) if name and isinstance(name, str)]
        if price := self._listed_price(names):
            return replace(usage, cost=price.cost(usage))
        # The price of the model that was asked for says nothing about another that answered.
        return replace(usage, cost=_published_cost(names[0], usage, url)) if names else usage

    def _listed_price(self, names: list[str]) -> Price | None:
        exact = (self.listed[name] for name in names if name in self.listed)
        matching = (
            self.listed[pattern]
            for pattern in sorted(self.listed, key=len, reverse=True)
            if any(fnmatchcase(name, pattern) for name in names)
        )
        return next(exact, None) or next(matching, None)


def _published_cost(model: str, usage: Usage, url: str | None) -> float | None:
    import genai_prices

    counts = {name: count for name in Usage.__slots__ if (count := getattr(usage, name))}
    model = model.removeprefix("models/")
    lookups: list[tuple[str, dict[str, Any]]] = [(model, {"provider_api_url": url})] if url else []
    # A tag, as in `deepseek-r1:7b`, marks a local copy, for which its maker charges nothing.
    if not re.fullmatch(r"[^:]+:\D.*|[^:]+:[\d.]+[bm].*", model) or model.startswith("ft:"):
        provider, _, name = model.rpartition("/")
        lookups += [(name, {"provider_id": provider or None}), (model, {"provider_id": "openai"})]
    for name, where in lookups:
        # ValueError: the counts contradict each other, as with more cached tokens than input.
        with suppress(LookupError, ValueError):
            found = genai_prices.calc_price(genai_prices.Usage(**counts), name, **where)
            # The table lists some models with no price at all.
            is_priced = found.total_price or not counts or str(found.model_price)
            return float(found.total_price) if is_priced else None
    return None
