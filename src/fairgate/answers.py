"""Ask judges and simulated users, but nothing that they have answered before."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairgate.llm.models import Model, Provider, ask
from fairgate.model.case_data import Context
from fairgate.model.run import Usage
from fairgate.model.values import fingerprint
from fairgate.resources import Resources
from fairgate.traces.reply import Reply


class Answers:
    """One trial's. `earlier` is what the same trial was told when it was last graded."""

    def __init__(self, earlier: Mapping[str, str] | None = None) -> None:
        self.given: dict[str, str] = dict(earlier or ())
        self.spent: list[Usage | None] = []
        self.replayed: list[Usage | None] = []

    async def ask(
        self,
        model: Model,
        messages: Sequence[Mapping[str, Any]],
        context: Context,
        resources: Resources,
        **options: Any,
    ) -> Reply:
        """Raises `Ungraded`."""
        question = _question(model, messages, options, resources)
        if question in self.given:
            return Reply(self.given[question])
        reply = await ask(model, messages, context, resources, **options)
        (self.replayed if reply.replayed else self.spent).append(reply.usage)
        if question and not reply.truncated:
            self.given[question] = reply.text
        return reply

    def reject(self, reply: Reply) -> None:
        """Forget a reply that was no answer, so that its question is put again."""
        self.given = {asked: text for asked, text in self.given.items() if text != reply.text}


def _question(
    model: Model, messages: Sequence[Mapping[str, Any]], options: object, resources: Resources
) -> str | None:
    """A function has no identity that outlasts the process, so its replies are not kept."""
    if not isinstance(model, Provider):
        return None
    return fingerprint(resources.expand([model.identity(), model.base_url]), messages, options)
