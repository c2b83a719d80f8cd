"""Conversion of local times to UTC, across daylight saving (DST) transitions."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
lazy import pandas as pd

from streamer.core.errors import UserError
from streamer.core.times import DAY
from streamer.inputs.files.dates import get_utc_offset
from streamer.inputs.timestamps import parse_zone

ZONE_LABEL = re.compile(
    r"(?i:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?|(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Pacific|US)/[\w/+-]+"
    r"|(?<![A-Za-z])(?:(?:A[KECW]|NZ|[ECMPHAJKIB])[SD]T|[CEW]ES?T|MES?Z)(?![A-Za-z])"
)
# A zone for each abbreviation that has one meaning. CST and IST have several.
_ABBREVIATED_ZONES = (
    "Europe/Berlin", "Europe/Helsinki", "Europe/Lisbon", "Europe/London", "America/New_York", "America/Denver",
    "America/Los_Angeles", "America/Anchorage", "Pacific/Auckland", "Asia/Tokyo", "Asia/Seoul", "Australia/Sydney",
)  # fmt: skip


def find_labelled_zone(labels: set[str], local_times: np.ndarray) -> tzinfo:
    """Return the zone that `labels` name. CET in July is rejected: it means UTC+01:00 in only some files."""
    with suppress(ValueError):
        zones = {parse_zone(label) for label in labels if not re.fullmatch(r"(?!UTC|GMT)[A-Z]+", label)}
        if len(zones) == 1 and "BST" not in labels:  # GMT/BST is British local time
            return zones.pop()
    abbreviations = {{"MEZ": "CET", "MESZ": "CEST"}.get(label, label) for label in labels}
    noons = (np.unique(local_times // DAY) + 0.5) * DAY
    for zone in map(ZoneInfo, _ABBREVIATED_ZONES):
        if all(_localize_time(noon, zone).tzname() in abbreviations for noon in noons):
            return zone
    raise UserError(f"the timestamps are marked {' and '.join(sorted(labels))}; give the zone with --timezone")


def convert_to_utc(local_times: np.ndarray, zone: tzinfo, is_empty: np.ndarray, notes: list[str]) -> np.ndarray:
    """Return epoch seconds. `local_times` is one series' wall-clock time as seconds since 1970, in file order.

    A time that does not exist gives NaN where `is_empty` is true, as some files pad the skipped hour.
    """
    if (fixed_offset := zone.utcoffset(None)) is not None:
        return np.asarray(local_times - fixed_offset.total_seconds())
    days = (local_times / DAY - (first_day := local_times.min() // DAY)).astype(int)
    midnight_offsets = _get_utc_offsets((first_day + np.arange(days.max() + 2)) * DAY, zone)
    times: np.ndarray = local_times - midnight_offsets[days]
    for day in np.flatnonzero(np.diff(midnight_offsets)):  # only these days have a transition
        rows = np.flatnonzero(days == day)
        if len(rows) and local_times[0] > local_times[-1]:  # the file is in descending order
            rows = rows[::-1]
        earlier, later = (local_times[rows] - _get_utc_offsets(local_times[rows], zone, fold) for fold in (0, 1))
        times[rows] = np.where(later < earlier, np.nan, earlier)
        if (is_ambiguous := later > earlier).any():
            is_second = _is_second_occurrence(local_times[rows[is_ambiguous]], local_times, notes)
            times[rows[is_ambiguous][is_second]] = later[is_ambiguous][is_second]
        for row in rows[(later < earlier) & ~is_empty[rows]]:
            times[row] = _resolve_nonexistent_time(local_times[row], zone)
    return times


def _resolve_nonexistent_time(local_time: float, zone: tzinfo) -> float:
    """Accept the instant at which DST starts, which may label the last interval in standard time. Reject the rest."""
    earlier, later = (_localize_time(local_time - 1, zone, fold).timestamp() for fold in (0, 1))
    if earlier != later:
        hint = "if the logger uses standard time all year, give --timezone as an offset such as UTC+01:00"
        raise UserError(f"{_localize_time(local_time, UTC):%F %R} does not exist in {zone}, as DST starts; {hint}")
    return earlier + 1


def _is_second_occurrence(ambiguous_times: np.ndarray, all_times: np.ndarray, notes: list[str]) -> np.ndarray:
    """Return a mask of the times in one repeated hour that follow the transition."""
    count = len(ambiguous_times)
    backward_steps = np.flatnonzero(np.diff(ambiguous_times) < 0)
    if len(backward_steps) == 1:
        return np.arange(count) > int(backward_steps[0])
    starts_file = ambiguous_times.min() == all_times.min()
    ends_file = ambiguous_times.max() == all_times.max()
    if len(np.unique(ambiguous_times)) == count and starts_file != ends_file:
        return np.full(count, starts_file)
    if count != 2 or ambiguous_times[0] != ambiguous_times[1]:
        hour = f"{_localize_time(ambiguous_times.min(), UTC):%F %R}"
        notes.append(f"the hour of {hour} is ambiguous, as daylight saving ends; its rows are assigned in file order")
    groups = pd.Series(ambiguous_times).groupby(ambiguous_times)
    return np.asarray(groups.cumcount() >= groups.transform("size") / 2)


def _get_utc_offsets(local_times: np.ndarray, zone: tzinfo, fold: int = 0) -> np.ndarray:
    return np.array([get_utc_offset(_localize_time(time, zone, fold)) for time in local_times.tolist()])


def _localize_time(local_time: float, zone: tzinfo, fold: int = 0) -> datetime:
    return datetime.fromtimestamp(local_time, UTC).replace(tzinfo=zone, fold=fold)
