"""The causes for which advice is withdrawn, and the `none` message that names one."""

from typing import get_args

from streamer.advice.headers import Header
from streamer.advice.message import Cause, NoAdvice
from streamer.core.quality import Quality

# A stored code is an index into `Cause`, so append new causes to it.
CAUSES: tuple[Cause, ...] = get_args(Cause)
NOT_WITHDRAWN = -1
SILENT = -2  # the stream has no advice, and no message says so
STALE, OLD, AHEAD, SUSPECT, NO_FORECAST, PLANNER_FAILED = range(6)
UNAVAILABLE, CUT_OUT, CALM, ANEMOMETER_FAULT, VANE_FAULT, HEADING_FAULT, SENSOR_MISMATCH = range(6, 13)
DATUM_MISMATCH, BASIN_GAUGE_FAULT, RESET = range(13, 16)

_REASONS = {
    STALE: "readings have stopped arriving",
    OLD: "the newest readings are too old to act on",
    AHEAD: "the readings are dated ahead of this machine's clock",
    SUSPECT: "the readings are suspect",
    NO_FORECAST: "the signal that advice rests on has no forecast",
    PLANNER_FAILED: "the planner failed",
    UNAVAILABLE: "the turbine is unavailable",
    CUT_OUT: "the wind is above cut-out",
    CALM: "the anemometer is stopped, by a calm or by ice",
    ANEMOMETER_FAULT: "the anemometer has stopped in a wind",
    VANE_FAULT: "vane_angle stays constant while the nacelle turns",
    HEADING_FAULT: "nacelle_position does not respond; either its sensor is frozen or the nacelle does not move",
    SENSOR_MISMATCH: "wind_direction disagrees with nacelle_position plus vane_angle",
    DATUM_MISMATCH: "mean_sea_level_m in the plant file is far from the mean level of the sea gauge",
    BASIN_GAUGE_FAULT: "basin_level is faulty, and the level cannot be modelled across a gap in the advice",
    RESET: "the asset was retired or reset",
}


def build_withdrawal_message(header: Header, cause_code: int, quality: int) -> NoAdvice:
    reason = _REASONS[cause_code]
    if cause_code == SUSPECT:
        flag_names = (str(flag.name).lower() for flag in Quality(quality) & Quality.SUSPECT)
        reason += f" ({', '.join(flag_names)})"
    return NoAdvice(*header, f"No advice: {reason}.", CAUSES[cause_code])
