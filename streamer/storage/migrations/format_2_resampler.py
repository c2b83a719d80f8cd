"""Converts format 1's resampler state, which had one slot per stream, open or closed."""

from typing import Any

import msgspec
import numpy as np

from streamer.engine.types import State

_OPEN_PHASE = 0
_GRACE_PERIOD_S = 5
_FORMAT_1_FIELDS = (
    *("slot", "phase", "aggregates", "signal_masks", "reading_count", "lag_sum_s", "quality", "stuck_signal_mask"),
    *("newest_time", "newest_arrival", "expected_signal_mask", "sensors", "future_buffer"),
)
_SLOT_FIELDS = ("slot", "aggregates", "signal_masks", "reading_count", "lag_sum_s", "stuck_signal_mask")
_STREAM_FIELDS = ("quality", "newest_time", "newest_arrival", "future_buffer")
_SENSOR_FIELDS = (
    *("value", "time", "run_start", "repeat_count", "max_normal_repeats", "sample_count", "interval_s", "slope"),
    *("max_error", "peak", "follows_spike", "resolution"),
)


def convert_resampler_state(state: State, step: float) -> State:
    assets, streams = msgspec.msgpack.decode(state["msgpack"].tobytes())
    converted = [_convert_stream(stream, step) for stream in streams]
    return {"msgpack": np.frombuffer(msgspec.msgpack.encode((assets, converted)), np.uint8)}


def _convert_stream(fields: list[Any], step: float) -> dict[str, Any]:
    """Return the fields of `engine.accumulators.Stream`."""
    old = dict(zip(_FORMAT_1_FIELDS, fields, strict=True))
    stream = {name: old[name] for name in _STREAM_FIELDS}
    stream["sensors"] = {name: dict(zip(_SENSOR_FIELDS, state, strict=True)) for name, state in old["sensors"].items()}
    if old["phase"] != _OPEN_PHASE:
        return stream | {"closed_slot": old["slot"], "closed_signal_masks": old["signal_masks"]}
    deadline = old["slot"] * step + old["newest_arrival"] - old["newest_time"] + _GRACE_PERIOD_S
    open_slot = {name: old[name] for name in _SLOT_FIELDS}
    return stream | {"open_slots": [open_slot], "closed_slot": old["slot"] - 1, "deadline": deadline}
