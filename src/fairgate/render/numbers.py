"""Numbers as people read them. A fork's report may hold any number, so nonsense shows as `?`."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import wraps
from itertools import islice

from fairgate.model.report import Paired
from fairgate.model.results import AssertionResult
from fairgate.model.run import ModelCall, Run, Usage

_LARGEST = 1e15
_BARS = "▁▂▃▄▅▆▇█"
_FLATTEST_TREND = 0.2


def _sane(number: float) -> bool:
    return abs(number) < _LARGEST


def _figure(spell: Callable[[float], str]) -> Callable[[float], str]:
    @wraps(spell)
    def checked(number: float) -> str:
        return spell(number).replace("-", "−") if _sane(number) else "?"

    return checked


@_figure
def count(number: float) -> str:
    return f"{number:,.0f}"


@_figure
def percent(share: float) -> str:
    return f"{_whole_percent(share):,}%"


def _whole_percent(share: float) -> int:
    """Only all is 100, and only none is 0."""
    whole = round(share * 100)
    return min(max(whole, 1), 99) if 0 < share < 1 else whole


@_figure
def points(share: float) -> str:
    whole = round(share * 100)
    return f"{whole:+,}" if whole else "0"


def points_between(before: float, after: float) -> str:
    """Rounded first, so that it agrees with the two percentages beside it."""
    if not (_sane(before) and _sane(after)):
        return "?"
    return points((_whole_percent(after) - _whole_percent(before)) / 100)


@_figure
def score(number: float) -> str:
    return f"{number:.2f}"


@_figure
def milliseconds(amount: float) -> str:
    seconds = amount / 1000
    if amount < 1:
        return "under 1 ms"
    if amount < 999.5:
        return f"{amount:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@_figure
def tokens(amount: float) -> str:
    if amount < 1000:
        return count(amount)
    if amount < 10_000:
        return f"{amount / 1e3:.2g}k"
    return f"{amount / 1e3:.0f}k" if amount < 999_500 else f"{amount / 1e6:,.1f}M"


@_figure
def cost(amount: float) -> str:
    """With no currency: agents report a bare number."""
    if 0 < amount < 0.0001:
        return "under 0.0001"
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"


def usd(amount: float) -> str:
    """Not `$`, a pair of which starts a formula on GitHub."""
    return f"{cost(amount)} USD"


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{count(number)} {one if number == 1 else many or one + 's'}"


def out_of(part: int, whole: int) -> str:
    return f"{count(part)} of {count(whole)}"


def some(items: Iterable[str], total: int, most: int) -> list[str]:
    """The first few, and how many are left out. The rest are never made."""
    left_out = [f"and {count(total - most)} more"] if total > most else []
    return [*islice(items, most), *left_out]


def relative(change: Paired | None, least: float = 0) -> str:
    """Such as ` (+4%)`. Nothing where it rounds to zero, or the two sides are within `least`."""
    if not change or not change.base > 0 or abs(change.head - change.base) < least:
        return ""
    moved = points(change.head / change.base - 1)
    return "" if moved == "0" else f" ({moved}%)"


def age(then: datetime, now: datetime) -> str | None:
    """Nothing under a day."""
    days = (now.replace(tzinfo=None) - then.replace(tzinfo=None)).days
    return counted(days, "day") + " old" if days > 0 else None


def commit(sha: str | None) -> str | None:
    return sha if sha and re.fullmatch("[0-9a-f]{7,64}", sha) else None


def sparkline(shares: Sequence[float]) -> str:
    """Scaled to its own range, but never so far that a change of one point looks large."""
    shares = [share if 0 <= share <= 1 else 0 for share in shares]
    top = max([*shares, _FLATTEST_TREND])
    bottom = min([*shares, top - _FLATTEST_TREND])
    return "".join(_BARS[round((share - bottom) / (top - bottom) * 7)] for share in shares)


def trend_in_words(shares: Sequence[float]) -> str:
    """From the first to the last, by way of a peak that the last has fallen from."""
    first, peak, last = map(percent, (shares[0], max(shares), shares[-1]))
    if len(set(shares)) == 1:
        return f"steady at {first}"
    return f"{first} → {last}" + ("" if peak in (first, last) else f", down from {peak}")


def measures(run: Run | ModelCall) -> str:
    """Such as `time 1.8 s · tokens 2.4k`, of what was measured."""
    usage = run.usage or Usage()
    measured = (
        ("time", run.latency_ms, milliseconds),
        ("first token", run.ttft_ms, milliseconds),
        ("tokens", usage.tokens, tokens),
        ("cost", usage.cost, cost),
    )
    return " · ".join(f"{name} {spell(n)}" for name, n, spell in measured if n is not None)


def remark(result: AssertionResult) -> str:
    """Such as `advisory, score 0.40`, where that adds to a pass or a failure."""
    parts = [] if result.required else ["advisory"]
    if result.score is not None and result.score not in (0, 1):
        parts.append(f"score {score(result.score)}")
    return ", ".join(parts)
