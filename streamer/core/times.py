"""Parsing and formatting of timestamps and durations."""

import re
from datetime import UTC, datetime
from functools import lru_cache

HOUR = 3600
DAY = 86400
_UNIT_SECONDS = {"d": DAY, "h": HOUR, "min": 60, "s": 1}  # largest first
_UNIT_ALIASES = {
    **dict.fromkeys(("day", "days"), "d"),
    **dict.fromkeys(("hour", "hours"), "h"),
    **dict.fromkeys(("m", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("sec", "second", "seconds"), "s"),
}


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as "10min"."""
    if match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", text.lower()):
        number, unit = match.groups()
        if unit_seconds := _UNIT_SECONDS.get(_UNIT_ALIASES.get(unit, unit)):
            return float(number) * unit_seconds
    raise ValueError('write a number and a unit (s, min, h or d), such as "10min"')


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that divides it exactly."""
    unit = next((unit for unit, size in _UNIT_SECONDS.items() if seconds and seconds % size == 0), "s")
    return f"{seconds / _UNIT_SECONDS[unit]:g}{unit}"


def parse_time(text: str) -> float:
    """Return the epoch seconds of an ISO 8601 timestamp. One without an offset is UTC."""
    timestamp = datetime.fromisoformat(text)
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()


@lru_cache(maxsize=1024)  # the streams of a group share slot boundaries
def format_time(seconds: float) -> str:
    """Format epoch seconds as ISO 8601 in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
