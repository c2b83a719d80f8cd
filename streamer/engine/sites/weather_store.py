"""Weather runs on the slot grid, read as of a forecast origin."""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from streamer.core.times import DAY, HOUR
from streamer.core.weather import WeatherRun
from streamer.engine.sites.features import Weather
from streamer.engine.state import StateMismatchError, check_shapes
from streamer.engine.types import Array, State

CHANNEL_COUNT = len(Weather._fields)
MAX_RUNS_PER_LOCATION = 6  # older runs are merged into one
MAX_INTERPOLATION_GAP_S = 12 * HOUR
MAX_LEAD_S = 16 * DAY  # after the issue time; later values are dropped
MAX_RUN_SLOTS = 20_000  # bounds the memory of a run at a short step


class StoredRun(NamedTuple):
    issued: float
    first_origin: int  # the first origin slot that may read this run
    first_slot: int
    values: Array  # [channels, T], in the order of the fields of `Weather`


class WeatherStore:
    state_version: ClassVar[int] = 1

    def __init__(self, step: float, past_slots: int, max_locations: int) -> None:
        """`past_slots` is how far before its origin a forecast reads."""
        self._step, self._past_slots, self._max_locations = step, past_slots, max_locations
        self._runs: dict[str, list[StoredRun]] = {}  # by location, least recently updated first; each by issue time

    def add_run(self, run: WeatherRun, available_at: float) -> None:
        """Store `run` for the origins at or after its issue time.

        An origin's forecast is computed a little after the origin, so it may read a run that has arrived since. An
        origin that is more than one step before `available_at` comes from a backlog, and may not.
        """
        first_origin = max(ceil(run.issued / self._step), floor(available_at / self._step))
        slots = self._select_slots(run, first_origin)
        if not len(slots):
            return
        runs = self._runs.pop(run.location, [])
        runs.append(StoredRun(run.issued, first_origin, int(slots[0]), _interpolate_run(run, slots * self._step)))
        self._store_runs(run.location, runs)

    def copy_location(self, location: str, new_location: str) -> None:
        if location in self._runs:
            self._store_runs(new_location, self._runs[location] + self._runs.pop(new_location, []))

    def remove_location(self, location: str) -> None:
        self._runs.pop(location, None)

    def list_first_origins(self, locations: Iterable[str]) -> list[int]:
        """Return the origin slots, ascending, at which a run for any of `locations` becomes visible."""
        return sorted({run.first_origin for location in locations for run in self._runs.get(location, ())})

    def get_weather(self, locations: Sequence[tuple[str, ...]], origin: int, slots: Array) -> Weather:
        """Return the weather at the consecutive `slots`, as of the slot `origin`.

        `locations` has each stream's locations, the most specific last. At each slot and for each signal, the run with
        the latest issue time applies; of two with the same, the more specific one.
        """
        keys = [tuple(name for name in names if name in self._runs) for names in locations]
        key_indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
        values = np.full((len(key_indices), CHANNEL_COUNT, len(slots)), np.nan, np.float32)
        for key, index in key_indices.items():
            visible_runs = [run for name in key for run in self._runs[name] if run.first_origin <= origin]
            _overlay_runs(sorted(visible_runs, key=lambda run: run.issued), int(slots[0]), values[index])
        return Weather(*values[[key_indices[key] for key in keys]].swapaxes(0, 1))

    def export_state(self) -> State:
        runs = {name: [(*run[:-1], run.values.tobytes()) for run in runs] for name, runs in self._runs.items()}
        return {"msgpack": np.frombuffer(msgspec.msgpack.encode(runs), np.uint8)}

    def restore_state(self, state: State) -> None:
        check_shapes(state, {"msgpack": (None,)})
        try:
            decoded = msgspec.msgpack.decode(
                state["msgpack"].tobytes(), type=dict[str, list[tuple[float, int, int, bytes]]]
            )
        except msgspec.DecodeError as error:
            raise StateMismatchError(f"cannot decode the weather runs: {error}") from error
        self._runs = {
            name: [StoredRun(*run[:-1], np.frombuffer(run[-1], np.float32).reshape(CHANNEL_COUNT, -1)) for run in runs]
            for name, runs in decoded.items()
        }

    def _store_runs(self, location: str, runs: list[StoredRun]) -> None:
        runs.sort(key=lambda stored: stored.issued)
        while len(runs) > MAX_RUNS_PER_LOCATION:
            runs[:2] = [self._merge_runs(*runs[:2])]
        self._runs[location] = runs
        if len(self._runs) > self._max_locations:
            del self._runs[next(iter(self._runs))]

    def _select_slots(self, run: WeatherRun, first_origin: int) -> Array:
        """Return the slots that `run` covers and that a forecast can read."""
        if not run.times:
            return np.zeros(0, np.int64)
        first_slot = max(ceil(run.times[0] / self._step), first_origin - self._past_slots)
        last_slot = floor(min(run.times[-1], run.issued + MAX_LEAD_S) / self._step)
        return np.arange(first_slot, max(first_slot, min(last_slot + 1, first_slot + MAX_RUN_SLOTS)))

    def _merge_runs(self, older: StoredRun, newer: StoredRun) -> StoredRun:
        """Return one run that is visible once both are."""
        first_origin = max(older.first_origin, newer.first_origin)
        first_slot = max(min(older.first_slot, newer.first_slot), first_origin - self._past_slots)
        end_slot = max(run.first_slot + run.values.shape[1] for run in (older, newer))
        values = np.full((CHANNEL_COUNT, min(end_slot - first_slot, MAX_RUN_SLOTS)), np.nan, np.float32)
        _overlay_runs([older, newer], first_slot, values)
        return StoredRun(newer.issued, first_origin, first_slot, values)


def _overlay_runs(runs: list[StoredRun], first_slot: int, values: Array) -> None:
    """Write each run in turn over `values`, [channels, T] from `first_slot`, except where the run is NaN."""
    for run in runs:
        offset = run.first_slot - first_slot
        start, stop = max(offset, 0), min(offset + run.values.shape[1], values.shape[1])
        if start < stop:
            source = run.values[:, start - offset : stop - offset]
            np.copyto(values[:, start:stop], source, where=~np.isnan(source))


def _interpolate_run(run: WeatherRun, times: Array) -> Array:
    """Return [channels, len(times)]. Directions are interpolated as unit vectors."""
    run_times, absent = np.array(run.times), np.full(len(run.times), np.nan)
    speed, direction, pressure = (
        np.asarray(run.values.get(name, absent), float) for name in ("wind_speed", "wind_direction", "pressure")
    )
    channels = Weather(speed, np.sin(np.radians(direction)), np.cos(np.radians(direction)), pressure)
    return np.array([_interpolate_channel(run_times, channel, times) for channel in channels], np.float32)


def _interpolate_channel(run_times: Array, values: Array, times: Array) -> Array:
    """Interpolate linearly between finite `values`. Return NaN outside them and within long gaps."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.full(len(times), np.nan)
    run_times, values = run_times[is_finite], values[is_finite]
    bounded_times = np.concatenate([[-np.inf], run_times, [np.inf]])
    next_times = bounded_times[np.searchsorted(bounded_times, times)]
    previous_times = bounded_times[np.searchsorted(bounded_times, times, "right") - 1]
    return np.where(next_times - previous_times <= MAX_INTERPOLATION_GAP_S, np.interp(times, run_times, values), np.nan)
