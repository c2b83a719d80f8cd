"""Each asset's scheduled prices and availability, as step functions of time."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from streamer.core.periods import SCHEDULE_FIELDS, Period
from streamer.core.times import DAY
from streamer.core.weather import ALL_ASSETS
from streamer.engine.state import check_shapes
from streamer.engine.types import Array, State

RETENTION_S = 2 * DAY  # after a period's end, so that late readings still find it
PRUNE_INTERVAL_S = DAY
START, END, VALUE = range(3)  # the columns of a step function, [periods, 3], whose rows are sorted and disjoint
_NO_PERIODS = np.zeros((0, 3))


class Schedules:
    """Keyed by asset name, because a schedule may precede its asset's first reading."""

    state_version: ClassVar[int] = 1

    def __init__(self) -> None:
        self._functions: dict[str, dict[str, Array]] = {}  # by asset, then by field
        self._pruned_at = -math.inf

    def __bool__(self) -> bool:
        return bool(self._functions)

    def has_periods(self, asset: str) -> bool:
        return asset in self._functions or ALL_ASSETS in self._functions

    def count_periods(self, now: float) -> int:
        """Return the number of periods, over all assets and fields, that have not expired by `now`."""
        functions = (function for by_field in self._functions.values() for function in by_field.values())
        return sum(int((function[:, END] > now - RETENTION_S).sum()) for function in functions)

    def get_values(self, asset: str, field: str, times: Array) -> Array:
        """Return `field` at `times`, or NaN where it is unset. An asset's own periods override the group's."""
        values = np.full(np.shape(times), np.nan)
        for name in (ALL_ASSETS, asset):
            if (function := self._functions.get(name, {}).get(field)) is not None:
                indices = np.searchsorted(function[:, START], times, "right") - 1
                values = np.where((indices >= 0) & (times < function[indices, END]), function[indices, VALUE], values)
        return values

    def list_periods(self, asset: str, field: str, start: float, end: float) -> Array:
        """Return [N, 3], the start, end and value of each period of `field` that overlaps `start` to `end`."""
        functions = [self._functions.get(name, {}).get(field, _NO_PERIODS) for name in (ALL_ASSETS, asset)]
        shared, own = (function[(function[:, END] > start) & (function[:, START] < end)] for function in functions)
        return _overlay_periods(shared, own) if len(own) else shared

    def add_periods(self, asset: str, periods: Sequence[Period], now: float) -> None:
        """Apply `periods` in order, each overriding the fields that it has, and drop the expired ones."""
        by_field = self._functions.setdefault(asset, {})
        for field in SCHEDULE_FIELDS:
            if rows := [(one.start, one.end, one.values[field]) for one in periods if field in one.values]:
                by_field[field] = _overlay_periods(by_field.get(field, _NO_PERIODS), np.array(rows))
        if abs(now - self._pruned_at) < PRUNE_INTERVAL_S:
            self._prune_asset(asset, now)
            return
        self._pruned_at = now
        for name in list(self._functions):
            self._prune_asset(name, now)

    def rename_asset(self, asset: str, new_name: str) -> None:
        """Move the periods of `asset` to `new_name`, whose own periods take precedence."""
        for field, function in self._functions.pop(asset, {}).items():
            by_field = self._functions.setdefault(new_name, {})
            by_field[field] = _overlay_periods(function, by_field.get(field, _NO_PERIODS))

    def remove_asset(self, asset: str) -> None:
        self._functions.pop(asset, None)

    def export_state(self) -> State:
        keys = [(asset, field) for asset, by_field in self._functions.items() for field in by_field]
        functions = [self._functions[asset][field] for asset, field in keys]
        names = [asset.encode(errors="surrogatepass") for asset, _ in keys]
        return {
            "names": np.frombuffer(b"".join(names), np.uint8),
            "name_lengths": np.array(list(map(len, names)), np.int64),
            "fields": np.array([SCHEDULE_FIELDS.index(field) for _, field in keys], np.int64),
            "period_counts": np.array(list(map(len, functions)), np.int64),
            "periods": np.concatenate([_NO_PERIODS, *functions]),
            "pruned_at": np.array([self._pruned_at]),
        }

    def restore_state(self, state: State) -> None:
        vectors = dict.fromkeys(("names", "name_lengths", "fields", "period_counts"), (None,))
        check_shapes(state, {**vectors, "periods": (None, 3), "pruned_at": (1,)})
        names = np.split(state["names"], state["name_lengths"].cumsum())[:-1]
        functions = np.split(state["periods"], state["period_counts"].cumsum())[:-1]
        restored: dict[str, dict[str, Array]] = {}
        for name, field_index, function in zip(names, state["fields"], functions, strict=True):
            asset = name.tobytes().decode(errors="surrogatepass")
            restored.setdefault(asset, {})[SCHEDULE_FIELDS[field_index]] = function
        self._functions, self._pruned_at = restored, float(state["pruned_at"][0])

    def _prune_asset(self, asset: str, now: float) -> None:
        by_field = self._functions[asset]
        for field, function in list(by_field.items()):
            by_field[field] = function[function[:, END] > now - RETENTION_S]
            if not len(by_field[field]):
                del by_field[field]
        if not by_field:
            del self._functions[asset]


def _overlay_periods(function: Array, periods: Array) -> Array:
    """Return `function` with `periods`, [N, 3], written over it in order."""
    rows = np.concatenate([function, periods])
    edges = np.unique(rows[:, :VALUE])
    values = np.full(len(edges) - 1, np.nan)
    for (first, last), value in zip(np.searchsorted(edges, rows[:, :VALUE]).tolist(), rows[:, VALUE], strict=True):
        values[first:last] = value
    begins = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)  # merges neighbours that have the same value
    merged = np.column_stack([edges[begins], edges[[*begins[1:], -1]], values[begins]])
    return merged[np.isfinite(merged[:, VALUE])]
