"""Pair expected calls with actual ones, as many as can be.

Taking the first call that fits is not enough: a loose expectation may use up the only call that
a tight one fits. This is maximum bipartite matching, over groups of equal calls.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from fairgate.assertions.shapes import Fact, Shape


def unpaired(expected: Sequence[Shape], actual: Sequence[Shape]) -> tuple[list[int], list[int]]:
    """The positions, on each side, that the best pairing leaves over."""
    wanted, offered = Counter(expected), Counter(actual)
    if all(shape.demands == shape.facts for shape in (*wanted, *offered)):
        # Each fits only its equal, so counting is enough.
        return _last_of_each(expected, wanted - offered), _last_of_each(actual, offered - wanted)
    edges = _edges(list(wanted), list(offered))
    unmet, spare = best_pairing(edges, list(wanted.values()), list(offered.values()))
    return (
        _last_of_each(expected, dict(zip(wanted, unmet, strict=True))),
        _last_of_each(actual, dict(zip(offered, spare, strict=True))),
    )


def best_pairing(
    edges: list[list[int]], wanted: list[int], offered: list[int]
) -> tuple[list[int], list[int]]:
    """How many of each group are left over, on each side. `edges` says which groups fit."""
    pairing, unmet = _Pairing(edges, offered), list(wanted)
    # The choosiest go first, so that little has to be rearranged.
    for group in sorted(range(len(unmet)), key=lambda group: len(edges[group])):
        while unmet[group] and pairing.add(group):
            unmet[group] -= 1
    return unmet, pairing.spare


def _last_of_each(shapes: Sequence[Shape], counts: dict[Shape, int]) -> list[int]:
    positions = []
    for position in reversed(range(len(shapes))):
        if counts[shapes[position]]:
            counts[shapes[position]] -= 1
            positions.append(position)
    return positions[::-1]


def _edges(wanted: list[Shape], offered: list[Shape]) -> list[list[int]]:
    """For each wanted shape, the offered ones that fit. Looks from whichever side demands more."""
    edges: list[list[int]] = [[] for _ in wanted]
    forward, backward = _candidates(wanted, offered), _candidates(offered, wanted)
    if sum(map(len, forward)) <= sum(map(len, backward)):
        pairs = ((left, right) for left, rights in enumerate(forward) for right in rights)
    else:
        pairs = ((left, right) for right, lefts in enumerate(backward) for left in lefts)
    for left, right in pairs:
        if wanted[left].fits(offered[right]):
            edges[left].append(right)
    return edges


def _candidates(shapes: list[Shape], others: list[Shape]) -> list[Sequence[int]]:
    """For each shape, the others that have its rarest demand."""
    having: dict[Fact, list[int]] = defaultdict(list)
    for position, other in enumerate(others):
        for fact in other.facts:
            having[fact].append(position)
    everything: Sequence[int] = range(len(others))
    return [
        min((having[fact] for fact in shape.demands), key=len, default=everything)
        for shape in shapes
    ]


class _Pairing:
    def __init__(self, edges: list[list[int]], spare: list[int]) -> None:
        self.edges = edges
        self.spare = spare
        self._holders: list[dict[int, int]] = [{} for _ in spare]
        self._untried = [deque(targets) for targets in edges]
        self._exhausted: set[int] = set()

    def add(self, start: int) -> bool:
        """Find one more partner for a group, moving others to second choices if need be."""
        reached: dict[int, tuple[int, int] | None] = {start: None}
        visited: set[int] = set()
        for group in self._reachable(start, reached, visited):
            untried = self._untried[group]
            while untried and not self.spare[untried[0]]:
                untried.popleft()
            if untried:
                self._shift(group, untried[0], reached)
                return True
        # No later search can get anywhere through these either.
        self._exhausted |= visited
        return False

    def _reachable(
        self, start: int, reached: dict[int, tuple[int, int] | None], visited: set[int]
    ) -> Iterator[int]:
        yield start
        queue = [start]
        for group in queue:
            for target in self.edges[group]:
                if target in visited or target in self._exhausted:
                    continue
                visited.add(target)
                for holder in self._holders[target]:
                    if holder not in reached:
                        reached[holder] = (group, target)
                        queue.append(holder)
                        yield holder

    def _shift(self, group: int, target: int, reached: dict[int, tuple[int, int] | None]) -> None:
        self.spare[target] -= 1
        self._hold(group, target, 1)
        while step := reached[group]:
            taker, target = step
            self._hold(group, target, -1)
            self._hold(taker, target, 1)
            group = taker

    def _hold(self, group: int, target: int, change: int) -> None:
        holders = self._holders[target]
        if count := holders.pop(group, 0) + change:
            holders[group] = count
