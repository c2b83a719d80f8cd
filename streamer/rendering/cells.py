"""Formats values for tables and pages."""

import math

from streamer.core.times import DAY, HOUR

MISSING = "-"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TIME_UNITS = (("d", DAY), ("h", HOUR), ("min", 60), ("s", 1))


def format_cell(value: object) -> str:
    """Format floats to four significant digits, without an exponent if they are large. Flatten lists and dicts."""
    match value:
        case None:
            return MISSING
        case float() if math.isnan(value):
            return MISSING
        case float():
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        case dict():
            return ", ".join(f"{name} {format_cell(item)}" for name, item in value.items())
        case list():
            return ", ".join(map(format_cell, value))
        case _:
            return str(value)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return "'" * text.startswith(_FORMULA_STARTS) + text


def unescape_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS) else text


def format_percent(fraction: float) -> str:
    return f"{round(100 * fraction)}\N{NO-BREAK SPACE}%" if math.isfinite(fraction) else MISSING


def format_label(identifier: str) -> str:
    """Turn `wind_speed` into `Wind speed`."""
    return identifier.replace("_", " ").capitalize()


def format_time_span(seconds: float) -> str:
    """Format a non-negative duration in mixed units, such as `4 h 48 min`."""
    parts = []
    for unit, unit_s in _TIME_UNITS[:-1]:
        count, seconds = divmod(seconds, unit_s)
        if count:
            parts.append(f"{count:.0f} {unit}")
    if seconds or not parts:
        parts.append(f"{seconds:g} s")
    return " ".join(parts)


def format_age(seconds: float) -> str:
    """Round to the largest unit that fits twice, such as `90 min ago`. A negative age is in the future."""
    magnitude = abs(seconds)
    unit, unit_s = next((entry for entry in _TIME_UNITS if magnitude >= 2 * entry[1]), _TIME_UNITS[-1])
    return f"{magnitude / unit_s:.0f} {unit} {'ago' if seconds >= 0 else 'ahead'}"
