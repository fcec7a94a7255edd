"""Find the current date and time in a request's text, and leave every other date alone."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

MARK = "\0"
"""Starts each placeholder. It is doubled wherever the text itself has it."""

_DAY_SECONDS = 86400
_NEAR = 40
# Not `calendar`'s names, which follow the locale.
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_TIME = re.compile(
    r"(?=\d)(?<![\d:+])(?<!\d[T ])(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,]\d{1,9})?)?(?![\d:]\d)(?:\s?(?P<half>[AaPp])[Mm]\b)?"
    r"(?P<zone>(?: ?(?:GMT|UTC))?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>00|30|45))?"
)
_YEAR_OR_TIME = re.compile(r"[0-9](?:[0-9]{3}|:[0-9]{2})")
_EPOCH = re.compile(r"\b([12]\d{9})(\d{3})?(\.\d+)?\b")
_DATE_FIELD = re.compile(r"(\d+(?:st|nd|rd|th)?)|([A-Za-z]{4,})|([A-Za-z]+)|( +)")


class Period(NamedTuple):
    """When requests were made, in seconds since the epoch."""

    start: int
    end: int
    utc_offset: int
    """Of the local time zone."""

    @property
    def days(self) -> set[date]:
        return {
            datetime.fromtimestamp(moment + offset, UTC).date()
            for moment in (self.start, self.end)
            for offset in (0, self.utc_offset)
        }


def period_since(start: float) -> Period:
    now = datetime.now().astimezone()
    offset = now.utcoffset() or timedelta()
    return Period(int(start), int(now.timestamp()) + 1, int(offset.total_seconds()))


class Clock:
    """Replaces the dates and times of some periods by placeholders that keep their format."""

    def __init__(self, periods: Sequence[Period]) -> None:
        self._periods = periods
        self._days = frozenset(day for period in periods for day in period.days)
        self._years = {str(day.year) for day in self._days}

    def set_aside(self, text: str) -> str:
        if not _YEAR_OR_TIME.search(text):
            return text
        if any(year in text for year in self._years):
            text = _dates(self._days).sub(_date_placeholder, text)
        if ":" in text:
            text = _TIME.sub(self._time_placeholder, text)
        return _EPOCH.sub(self._epoch_placeholder, text)

    def _time_placeholder(self, found: re.Match[str]) -> str:
        second = int(found["second"] or 0)
        around = found.string[max(0, found.start() - _NEAR) : found.end() + _NEAR]
        # A round time far from today's date is more likely an opening hour than the clock.
        if not second and f"{MARK}date" not in around:
            return found[0]
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] in "Pp")
        shown = hour * 3600 + int(found["minute"]) * 60 + second
        rounding = 0 if found["second"] else 59
        for period in self._periods:
            offsets = [0, period.utc_offset]
            if found["zone"]:
                stated = int(found["hours"]) * 3600 + int(found["minutes"]) * 60
                offsets = [stated if found["sign"] == "+" else -stated]
            earliest = period.start - rounding
            if any(
                (shown - by - earliest) % _DAY_SECONDS <= period.end - earliest for by in offsets
            ):
                return f"{MARK}time({bool(found['second'])},{bool(found['half'])},{found['zone']})"
        return found[0]

    def _epoch_placeholder(self, found: re.Match[str]) -> str:
        if any(period.start <= int(found[1]) <= period.end for period in self._periods):
            return f"{MARK}epoch({bool(found[2])},{bool(found[3])})"
        return found[0]


@lru_cache(maxsize=64)
def _dates(days: frozenset[date]) -> re.Pattern[str]:
    """One group for each order of year, month and day."""
    orders = zip(*(_spellings(day) for day in days), strict=True)
    return re.compile("|".join(f"({'|'.join(spellings)})" for spellings in orders))


def _spellings(day: date) -> list[str]:
    def name(names: str, index: int) -> str:
        whole = names.split()[index]
        return rf"{whole[:3]}(?:{whole[3:]})?\b"

    weekday, named = name(_WEEKDAYS, day.weekday()), name(_MONTHS, day.month - 1)
    year, month, number = day.year, f"0?{day.month}", f"0?{day.day}"
    ordinal = f"{number}(?:st|nd|rd|th)?"
    forms = [
        rf"{year}[-/.]{month}[-/.]{number}",
        rf"{month}[-/.]{number}[-/.]{year}",
        rf"{number}[-/.]{month}[-/.]{year}",
        rf"{named}\.? +{ordinal}(?:,? {year}|(?= \d\d:\d\d:\d\d (?:[A-Z]+ )?{year}))",
        rf"{ordinal}[ -](?:of )?{named},?[ -]{year}",
    ]
    return [rf"(?:{weekday},? )?(?<!\d){form}(?!\d)(?:,? \(?{weekday})?" for form in forms]


def _date_placeholder(found: re.Match[str]) -> str:
    shape = _DATE_FIELD.sub(lambda field: str(field.lastindex), found[0])
    return f"{MARK}date({found.lastindex},{shape})"
