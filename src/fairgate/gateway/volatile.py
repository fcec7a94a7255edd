"""Find text that differs between two runs of one commit, and the `ignore` that would cover it."""

import re
from collections import defaultdict, deque
from collections.abc import Container, Hashable, Iterator, Sequence

from fairgate.gateway.clock import MARK
from fairgate.gateway.observation import Observation
from fairgate.gateway.requests import Part
from fairgate.model.case_data import CaseData
from fairgate.model.patterns import escaped
from fairgate.model.run import Difference
from fairgate.model.values import as_text, strings_in

# A word with a digit in it.
_WORD = re.compile(r"(\b(?<!\w[.:-])(?=\w)[A-Za-z_.:-]*+\d(?:[\w.:-]*\w)?)", re.ASCII)
_RANDOM = re.compile(r"(?=[0-9a-f]*[a-f])[0-9a-f]{8}|\d{6}")
_SEPARATOR = re.compile(r"([_.:-])")
_LABEL = re.compile(rf"""["']?\b[A-Za-z][^,{{\[\n{MARK}]{{0,30}}\Z""")
_MOST_WORDS = 5


class VolatileText:
    """Remembers only the words with digits of each text, by a hash of the rest."""

    def __init__(self) -> None:
        self._seen: dict[int, list[str]] = {}

    def find(self, observation: Observation, suite: str, data: CaseData) -> list[Difference]:
        """Each part that a trial sent otherwise than an earlier one, with one pattern for it."""
        recorder = observation.recorder
        # A session's requests hold its earlier replies, which may differ for good reason.
        if not recorder.tapes_agent or data.session is not None:
            return []
        given = as_text(data.as_json())
        went_live = {(each.part, each.name) for each in recorder.differences or ()}
        found: defaultdict[tuple[str, str | None], list[Difference]] = defaultdict(list)
        for place, part in _comparable(observation):
            name, ids = (part.kind, part.name), recorder.known_calls
            found[name] += self._compare((suite, data.id, place), part, ids)
            # Each case may run only once, but all share the system prompt and the tools.
            if name in went_live and part.kind != "message":
                found[name] += self._compare(place, part, ids, unless_in=given)
        return [_joined(words) for words in found.values() if words]

    def _compare(
        self, scope: Hashable, part: Part, ids: Container[str], unless_in: str | None = None
    ) -> Iterator[Difference]:
        """How a part differs from the first like it in `scope`, where it should be the same.

        With `unless_in`, only words that look random count, and none that this text has."""
        for place, text in enumerate(text for text in strings_in(part.value) if text not in ids):
            pieces = _WORD.split(text)
            words = pieces[1::2]
            key = hash((scope, part.kind, part.name, place, *pieces[::2]))
            earlier = self._seen.setdefault(key, words) if words else words
            for index, (old, new) in enumerate(zip(earlier, words, strict=False)):
                if old != new and (
                    unless_in is None or (_RANDOM.search(new) and new not in unless_in)
                ):
                    label = _LABEL.search(pieces[2 * index][-60:])
                    lead = label[0] if label else ""
                    pattern = _pattern(lead, old, new)
                    yield Difference(part.kind, part.name, lead + old, lead + new, pattern)


def _comparable(observation: Observation) -> Iterator[tuple[Hashable, Part]]:
    """What the model's own choices do not change: the first request, and each tool's result for
    the same arguments."""
    yield from enumerate(observation.first_request)
    results: defaultdict[str | None, deque[Part]] = defaultdict(deque)
    for part in observation.results.values():
        results[part.name].append(part)
    asked = set()
    for call in observation.calls:
        result = results[call.name].popleft() if results[call.name] else None
        if result and (place := (call.name, as_text(call.arguments))) not in asked:
            asked.add(place)
            yield place, result


def _joined(words: Sequence[Difference]) -> Difference:
    kept = list({word.ignore: word for word in words}.values())[:_MOST_WORDS]
    return Difference(
        kept[0].part,
        kept[0].name,
        " … ".join(word.before or "" for word in kept),
        " … ".join(word.after or "" for word in kept),
        "|".join(word.ignore or "" for word in kept),
    )


def _pattern(lead: str, old: str, new: str) -> str:
    """As narrow as two samples allow, since what it matches can never again be a difference."""
    named = re.match(r"[A-Za-z_.:-]*[_.:-]", old)
    prefix = named[0] if named and new.startswith(named[0]) else ""
    old, new = old[len(prefix) :], new[len(prefix) :]
    olds, news = _SEPARATOR.split(old), _SEPARATOR.split(new)
    if re.fullmatch(r"[\d.]+", old + new):
        rest = r"[\d.]+"
    elif olds[1::2] != news[1::2] or len(old) != len(new):
        rest = r"[\w.:-]+"
    else:
        kind = "0-9a-f" if re.fullmatch("[0-9a-f_.:-]+", old + new) else "A-Za-z0-9"
        rest = f"[{kind}{''.join(sorted(set(olds[1::2]), reverse=True))}]{{{len(old)}}}"
    return escaped(prefix or lead) + rest
