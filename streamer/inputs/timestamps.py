"""Parsing of message timestamps, and the time zones and epoch units that file parsing shares."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from streamer.core.errors import BadMessage

LAST_TIME = 253_402_214_400.0  # the start of the last day of 9999, which leaves room to round up to a slot
EPOCH_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_MAX_CLOCK_CHANGE = timedelta(hours=2)
# Only abbreviations that have one meaning; CST, IST and BST have several.
_LABEL_OFFSETS_H = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_LABEL_OFFSETS_H |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11}


class RepeatedTime(float):
    """The second occurrence of a local time that occurs twice. `first_pass` is the first."""

    first_pass: float


def parse_zone(name: str) -> tzinfo:
    """Parse an IANA zone name or a fixed offset such as UTC+01:00. Raises ValueError."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name, re.IGNORECASE):
        sign, hours, minutes = offset.groups()
        magnitude = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return timezone(-magnitude if sign == "-" else magnitude)
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(
            "not a time zone; write a name such as Europe/Berlin, or an offset such as UTC+01:00"
        ) from None


def check_time_format(time_format: str) -> str:
    """Return `time_format` if it is an epoch unit or a strptime pattern with year, month and day."""
    if time_format not in EPOCH_UNITS:
        try:
            sample = datetime(2001, 2, 3, tzinfo=UTC)
            parsed = datetime.strptime(sample.strftime(time_format), time_format)  # noqa: DTZ007
            has_full_date = parsed.date() == sample.date()
        except ValueError, re.error:
            has_full_date = False
        if not has_full_date:
            raise ValueError('write s, ms, us, ns, or a pattern with a whole date, such as "%d.%m.%Y %H:%M"')
    return time_format


def infer_ticks_per_second(epoch: float) -> int:
    """Infer the unit of `epoch` from its magnitude. The units' ranges do not overlap between 1973 and 5138."""
    return 1 if epoch < 1e11 else 10**3 if epoch < 1e14 else 10**6 if epoch < 1e17 else 10**9


class TimestampParser:
    """Converts a message's timestamp to the end of its interval, in seconds since the epoch.

    Args:
        time_format: "auto", "arrival", a key of EPOCH_UNITS, or a strptime pattern.
        zone: the time zone of timestamps that have no UTC offset.
        offset_s: added to each timestamp; the interval's length if timestamps mark its start.
    """

    def __init__(self, time_format: str, zone: tzinfo, offset_s: float) -> None:
        self._uses_arrival_time = time_format == "arrival"
        self._ticks_per_second = EPOCH_UNITS.get(time_format)
        self._pattern = time_format if "%" in time_format else None
        self._zone = zone
        self._offset_s = offset_s

    def parse_timestamp(self, timestamp: Any, arrival: float) -> float | None:
        """Return the time of `timestamp`, or None if the arrival time applies. Raises BadMessage."""
        if timestamp is None or self._uses_arrival_time:
            return None
        try:
            if self._pattern or (type(timestamp) is str and (timestamp[4:5] == "-" or not _is_decimal(timestamp))):
                is_iso_utc = not self._pattern and timestamp[-1:] == "Z" and timestamp[10:11] == "T"  # fast path
                parsed = datetime.fromisoformat(timestamp) if is_iso_utc else self._parse_text(str(timestamp).strip())
                return (
                    self.convert_seconds(parsed.timestamp()) if parsed.tzinfo else self._localize_time(parsed, arrival)
                )
            if type(timestamp) is bool:
                raise TypeError
            epoch = float(timestamp) if type(timestamp) is str else timestamp
            if 2e13 < epoch < 2.1e13 and not self._ticks_per_second:  # 20260517093000, which as an epoch is in 2612
                return self._localize_time(datetime.strptime(str(int(epoch)), "%Y%m%d%H%M%S"), arrival)  # noqa: DTZ007
            seconds = epoch / (self._ticks_per_second or infer_ticks_per_second(epoch))
        except ValueError, TypeError, OverflowError:
            expected = self._pattern or "ISO 8601 or an epoch number"
            raise BadMessage("time", f"the time {timestamp!r:.60} is not {expected}; set payload.time_format") from None
        return self.convert_seconds(seconds)

    def convert_seconds(self, seconds: float) -> float | None:
        """Like `parse_timestamp`, for a timestamp that is already in seconds since the epoch."""
        if self._uses_arrival_time:
            return None
        if not 0 <= seconds < LAST_TIME - self._offset_s:
            raise BadMessage("time", f"the time {seconds:g} s is not within the years 1970 to 9999")
        return seconds + self._offset_s

    def _parse_text(self, text: str) -> datetime:
        """Parse `text` by the pattern or as ISO 8601. A trailing label such as CEST is the zone of a naive time."""
        head, _, label = text.upper().rpartition(" ")
        offset_h = _LABEL_OFFSETS_H.get(label)
        if self._pattern:
            parsed = datetime.strptime(text, self._pattern.replace("%Z", label.replace("%", "%%")))  # noqa: DTZ007
            if offset_h is None and "%Z" in self._pattern and not parsed.tzinfo:
                raise ValueError(label)
        else:
            parsed = datetime.fromisoformat(head if offset_h is not None else text.upper())
        if parsed.tzinfo or offset_h is None:
            return parsed
        return parsed.replace(tzinfo=timezone(timedelta(hours=offset_h)))

    def _localize_time(self, parsed: datetime, arrival: float) -> float | None:
        """Apply the configured zone to the naive `parsed`. A time that occurs twice is the one nearer to `arrival`."""
        earlier = parsed.replace(tzinfo=self._zone).timestamp()
        is_near_change = self._zone.utcoffset(parsed) != self._zone.utcoffset(parsed + _MAX_CLOCK_CHANGE)
        later = parsed.replace(tzinfo=self._zone, fold=1).timestamp() if is_near_change else earlier
        if later <= earlier or arrival <= (earlier + later) / 2:
            return self.convert_seconds(earlier)
        time = RepeatedTime(later + self._offset_s)
        time.first_pass = earlier + self._offset_s
        return time


def _is_decimal(text: str) -> bool:
    return text.strip().replace(".", "", 1).isdigit()
