"""Quality flags of readings, slots and forecasts."""

from enum import IntFlag
from functools import cache


class Quality(IntFlag):
    """The lowercase member names are published in messages and metric labels, and the values are stored."""

    # Validation results of a reading
    UNUSABLE = 1 << 0
    RANGE = 1 << 1
    SPIKE = 1 << 2
    STUCK = 1 << 3
    ICED = 1 << 4
    DUPLICATE = 1 << 5
    LATE = 1 << 6
    RETAINED = 1 << 7
    FUTURE = 1 << 8
    RATE = 1 << 9
    STREAMS = 1 << 10
    # Conditions of a forecast
    STALE = 1 << 11
    CLOCK = 1 << 12
    CURTAILED = 1 << 13
    BRIDGED = 1 << 14
    DOUBTFUL = 1 << 15
    FALLBACK = 1 << 16
    LEARNING = 1 << 17
    NO_WEATHER = 1 << 18
    PARTIAL = 1 << 19
    SHIFTED = 1 << 20
    OVER_RATED = 1 << 21

    SUSPECT = CLOCK | DOUBTFUL | FALLBACK | LEARNING  # any of these suppresses advice


VERDICTS = [flag for flag in Quality if flag <= Quality.STREAMS]


@cache
def get_flag_names(flags: int) -> tuple[str, ...]:
    """Return the published name of each bit that is set in `flags`."""
    return tuple(str(flag.name).lower() for flag in Quality(flags))
