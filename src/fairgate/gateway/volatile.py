"""Find text that differs between two runs of one commit, and the `ignore` that would cover it."""

import re
from collections.abc import Hashable, Iterator

from fairgate.gateway.clock import MARK
from fairgate.gateway.observation import Observation
from fairgate.gateway.requests import Part, strings_in
from fairgate.model.case import CaseData
from fairgate.model.run import Difference
from fairgate.model.values import as_text

# A word with a digit in it.
_WORD = re.compile(r"((?<![\w.:-])[A-Za-z_.:-]*+\d(?:[\w.:-]*\w)?)", re.ASCII)
_RANDOM = re.compile(r"(?=[0-9a-f]*[a-f])[0-9a-f]{8}|\d{6}")
_SEPARATOR = re.compile(r"([_.:-])")
_CONTEXT_CHARACTERS = 24


class VolatileText:
    """Remembers only the words with digits of each text, by a hash of the rest."""

    def __init__(self) -> None:
        self._seen: dict[int, list[str]] = {}

    def find(self, observation: Observation, suite: str, data: CaseData) -> list[Difference]:
        """What a trial sent otherwise than an earlier one did."""
        recorder = observation.recorder
        # A session's requests hold its earlier replies, which may differ for good reason.
        if not recorder.tapes_agent or data.session is not None:
            return []
        case, given = (suite, data.id), as_text(data.as_json())
        went_live = {(each.part, each.name) for each in recorder.differences or ()}
        found: list[Difference] = []
        for place, part in enumerate(observation.first_request):
            found += self._compare((case, place), part)
            # Each case may run only once, but all share the system prompt and the tools.
            if (part.kind, part.name) in went_live and not part.is_message:
                found += self._compare(None, part, unless_in=given)
        asked = {(call.name, as_text(call.arguments)): call for call in reversed(observation.calls)}
        for (name, arguments), call in asked.items():
            part = Part("tool_result", name, recorder.set_aside(as_text(call.result)))
            scope = None if ("tool_result", name) in went_live else case
            found += self._compare((scope, arguments), part, unless_in=given)
        return list({each.ignore: each for each in found}.values())

    def _compare(
        self, scope: Hashable, part: Part, *, unless_in: str | None = None
    ) -> Iterator[Difference]:
        """How a part differs from the first like it in `scope`, where it should be the same.

        With `unless_in`, only words that look random count, and none that this text has."""
        for place, text in enumerate(strings_in(part.value)):
            pieces = _WORD.split(text)
            words = pieces[1::2]
            key = hash((scope, part.kind, part.name, place, *pieces[::2]))
            earlier = self._seen.setdefault(key, words) if words else words
            for index, (old, new) in enumerate(zip(earlier, words, strict=False)):
                counts = unless_in is None or (_RANDOM.search(new) and new not in unless_in)
                if old != new and counts:
                    lead = re.split(f"[\n{MARK}]", pieces[2 * index])[-1][-_CONTEXT_CHARACTERS:]
                    pattern = _pattern(lead, old, new)
                    yield Difference(part.kind, part.name, lead + old, lead + new, pattern)


def _pattern(lead: str, old: str, new: str) -> str:
    """As narrow as two samples allow, since what it matches can never again be a difference."""
    named = re.match(r"[A-Za-z_.:-]*[_.:-]", old)
    prefix = named[0] if named and new.startswith(named[0]) else ""
    old, new = old[len(prefix) :], new[len(prefix) :]
    characters = _SEPARATOR.sub("", old + new)
    if characters.isdigit():
        kind = r"\d"
    else:
        kind = "[0-9a-f]" if re.fullmatch("[0-9a-f]+", characters) else "[A-Za-z0-9]"
    olds, news = _SEPARATOR.split(old), _SEPARATOR.split(new)
    if olds[1::2] != news[1::2]:
        rest = r"[\w.:-]+"
    else:
        rest = "".join(
            _escaped(a)
            if index % 2 or not (a and b)
            else kind + (f"{{{len(a)}}}" if len(a) == len(b) and kind != r"\d" else "+")
            for index, (a, b) in enumerate(zip(olds, news, strict=True))
        )
    return _escaped(prefix or lead) + rest


def _escaped(text: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which makes a pattern hard to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
