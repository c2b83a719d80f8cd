"""Decoding of schedule messages."""

import math
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamer.core.errors import BadMessage
from streamer.core.periods import SCHEDULE_FIELDS, Period
from streamer.core.signals import SIGNALS
from streamer.core.times import format_time
from streamer.inputs.advance.documents import convert_document, parse_document, parse_times
from streamer.inputs.payloads.formats.documents import as_list

MAX_PERIODS_PER_MESSAGE = 5000
MAX_PRICE = 1e9  # per MWh, in any currency


class _ScheduleEntry(msgspec.Struct):
    start: str | float
    end: str | float
    price: Annotated[float, Meta(ge=-MAX_PRICE, le=MAX_PRICE)] | UnsetType | None = UNSET
    turbines_in_service: Annotated[int, Meta(ge=0, le=int(SIGNALS["turbines_in_service"].high))] | UnsetType | None = (
        UNSET
    )
    available_kw: Annotated[float, Meta(ge=0, le=SIGNALS["power"].high)] | UnsetType | None = UNSET


def decode_schedule(payload: bytes) -> list[Period]:
    """Return the periods of a message. One invalid period rejects them all, with BadMessage."""
    document = as_list(parse_document(payload))
    if len(document) > MAX_PERIODS_PER_MESSAGE:
        raise BadMessage(
            "too_large", f"the schedule has {len(document)} periods; the limit is {MAX_PERIODS_PER_MESSAGE}"
        )
    return [_build_period(entry) for entry in convert_document(document, list[_ScheduleEntry], "a list of periods")]


def _build_period(entry: _ScheduleEntry) -> Period:
    start, end = parse_times([entry.start, entry.end])
    if end <= start:
        raise BadMessage("time", f"a period's end, {format_time(end)}, is not after its start, {format_time(start)}")
    values = {
        field: math.nan if value is None else float(value)
        for field in SCHEDULE_FIELDS
        if (value := getattr(entry, field)) is not UNSET
    }
    if not values:
        raise BadMessage("shape", f"the period from {format_time(start)} has none of {', '.join(SCHEDULE_FIELDS)}")
    return Period(start, end, values)
