"""Parsing of the date and the time of day in one cell, in the formats that loggers and spreadsheets write."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime
from functools import lru_cache

from streamer.inputs.timestamps import parse_zone

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
DATE_PATTERN = re.compile(
    r"^\W?(?:[a-z]{2,9}[.,]? )?(?:"  # an optional weekday, then one of:
    r"\d{1,4}([-/. ]) ?\d\d?\1 ?\d{2,4}"  # 04.03.2027
    r"|\d{4}[-/.年]\d\d?[-/.月]\d"  # 2027/3/4
    r"|\d{8}[T _]\d"  # 20270304T2340
    rf"|\d{{1,4}}\W{{0,2}}{_MONTH}\W{{0,2}}\d"  # 04-Mar-27
    rf"|{_MONTH}\W{{1,2}}\d\d?\W{{1,2}}\d)",  # March 4, 2027
    re.IGNORECASE,
)
TIME_OF_DAY_PATTERN = re.compile(r"^\d\d?:\d")

_DATE_AND_HOUR = re.compile(r"(.*\d日?)(?:[-\s,_]+|T)(\d\d?)")
_TIME_SUFFIX = re.compile(
    r":([0-5]?\d)(?::([0-5]?\d|60)([.,]\d+)?)?"  # minute, second and fraction
    r"\s*(?:([AP])\.?M\b\.?)?"
    r"[\s(]*(Z|UTC|GMT)?\s*([-+]\d\d?(?::?\d\d)?)?"  # UTC and an offset from it
    r"[\s(\[]*(?:[A-Z]{3,5}|[A-Z]+/[A-Z/_-]+)?[)\]]?"  # a zone label, which `RowParser` resolves
)
_MERIDIEM_HOURS = {"A": 0, "P": 12}
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_CENTURY_PIVOT = 69  # two-digit years from here on are in the 1900s, as in POSIX
_MAX_TEXT_LENGTH = 60


def parse_date_and_hour(text: str) -> tuple[float, ...]:
    """Parse the text before a timestamp's first colon.

    Return days since 1970 under each of DATE_ORDERS, then the hour. Each is NaN if invalid or absent.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    match = _DATE_AND_HOUR.fullmatch(text) if len(text) < _MAX_TEXT_LENGTH else None
    if match and (days := _parse_date(match[1])):
        return *days, int(match[2])
    days = _parse_date(text[:_MAX_TEXT_LENGTH]) or (math.nan,) * len(DATE_ORDERS)
    return *days, math.nan


def parse_time_suffix(text: str) -> tuple[float, float, float]:
    """Parse a timestamp from its first colon on. `text` is empty if it has none.

    Return the seconds into the hour, 0 for AM or 12 for PM, and the UTC offset in seconds. Each is NaN if unknown.
    """
    if not text:
        return 0, math.nan, math.nan
    match = _TIME_SUFFIX.fullmatch(unicodedata.normalize("NFKC", text[:_MAX_TEXT_LENGTH]).upper())
    if not match:
        return math.nan, math.nan, math.nan
    minute, second, fraction, meridiem, utc_label, offset = match.groups()
    offset_s = 0 if utc_label else math.nan
    if offset:
        try:
            offset_s = get_utc_offset(datetime.now(parse_zone(offset)))
        except ValueError:
            return math.nan, math.nan, math.nan
    seconds = int(minute) * 60 + int(second or 0) + float((fraction or "0").replace(",", "."))
    return seconds, _MERIDIEM_HOURS.get(meridiem, math.nan), offset_s


def parse_with_format(text: str, time_format: str) -> tuple[float, float]:
    """Return the local time in seconds since 1970 and the UTC offset in seconds, given a strptime format."""
    try:
        parsed = datetime.strptime(text, time_format)  # noqa: DTZ007
    except ValueError:
        return math.nan, math.nan
    return parsed.replace(tzinfo=UTC).timestamp(), get_utc_offset(parsed)


def get_utc_offset(value: datetime) -> float:
    offset = value.utcoffset()
    return math.nan if offset is None else offset.total_seconds()


@lru_cache(1024)
def _parse_date(text: str) -> tuple[float, ...] | None:
    """Return days since 1970 under each of DATE_ORDERS, NaN where invalid, or None unless `text` has three fields."""
    text = re.sub(r"^'?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?", "", text.lower())
    fields = re.findall(r"[0-9]+|[a-z]+", text)
    if len(fields) == 1 and len(fields[0]) == 8:
        fields = [fields[0][:4], fields[0][4:6], fields[0][6:]]
    if len(fields) != 3:
        return None
    implied_order = _infer_order(fields)
    return tuple(_to_epoch_days(dict(zip(implied_order or order, fields, strict=True))) for order in DATE_ORDERS)


def _infer_order(fields: list[str]) -> str | None:
    """Return the date order that a leading four-digit year or a month name implies."""
    if len(fields[0]) == 4 and fields[0].isdigit():
        return "ymd"
    if fields[0].isalpha():
        return "mdy"
    return "dmy" if fields[1].isalpha() else None


def _to_epoch_days(fields: dict[str, str]) -> float:
    try:
        month = _MONTHS.index(fields["m"][:3]) + 1 if fields["m"].isalpha() else int(fields["m"])
        year = int(fields["y"])
        if len(fields["y"]) == 2:
            year += 2000 if year < _CENTURY_PIVOT else 1900
        return date(year, month, int(fields["d"])).toordinal() - _EPOCH_ORDINAL if year >= 1000 else math.nan
    except ValueError, OverflowError:
        return math.nan
