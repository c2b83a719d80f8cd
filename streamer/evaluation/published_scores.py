"""Scores the forecast messages that were published against the stored history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import msgspec
import numpy as np

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import parse_time
from streamer.engine.error_sums import BASELINE_INDEX, BLEND_INDEX, FORECASTERS, ErrorSums
from streamer.engine.kind import Array

BATCH_SIZE = 20_000  # messages that are held in decoded form


class _Statistics(msgspec.Struct, gc=False):
    value: list[float]
    p10: list[float]
    p90: list[float]


class _Message(msgspec.Struct, gc=False):
    origin: str
    signals: dict[str, _Statistics]


class Actuals(NamedTuple):
    """One asset's stored slots."""

    slots: Array  # ascending
    values: dict[str, Array]  # by signal

    def get_values(self, signal: str, slots: Array) -> Array:
        """Return the value of each of `slots`, or NaN where there is none."""
        indices = np.searchsorted(self.slots, slots).clip(max=len(self.slots) - 1)
        return np.where(self.slots[indices] == slots, self.values[signal][indices], np.nan)


class ScoreKey(NamedTuple):
    asset: str
    signal: str
    horizon: int


def score_messages(
    messages: Iterable[tuple[str, bytes]], actuals: dict[str, Actuals], step: float, start: float, end: float
) -> dict[ScoreKey, ErrorSums]:
    """Score the messages whose origin is from `start` until `end`. The baseline is persistence."""
    scores: dict[ScoreKey, ErrorSums] = {}
    for batch in batched(_iter_signal_forecasts(messages, actuals, start, end), BATCH_SIZE, strict=False):
        forecasts_by_key = defaultdict(list)
        for key, origin, statistics in batch:
            forecasts_by_key[key].append((origin, (statistics.value, statistics.p10, statistics.p90)))
        for key, forecasts in forecasts_by_key.items():
            origins, values = map(np.array, zip(*forecasts, strict=True))
            slots = np.rint(origins / step)[:, None] + np.arange(key.horizon + 1)
            sums = scores.setdefault(key, ErrorSums.create_empty(1, key.horizon))
            _add_errors(sums, values, actuals[key.asset].get_values(key.signal, slots), SIGNALS[key.signal].angle)
    return scores


def _iter_signal_forecasts(
    messages: Iterable[tuple[str, bytes]], actuals: dict[str, Actuals], start: float, end: float
) -> Iterator[tuple[ScoreKey, float, _Statistics]]:
    decode, parse_origin = msgspec.json.Decoder(_Message).decode, lru_cache(1024)(parse_time)
    for asset, payload in messages:
        if asset in actuals and start <= (origin := parse_origin((message := decode(payload)).origin)) < end:
            for signal, statistics in message.signals.items():
                if signal in actuals[asset].values:
                    yield ScoreKey(asset, signal, len(statistics.value)), origin, statistics


def _add_errors(sums: ErrorSums, forecasts: Array, actuals: Array, is_angle: bool) -> None:
    """`forecasts` is [N, (value, p10, p90), leads], and `actuals` is [N, 1 + leads], from the origin."""
    (value, p10, p90), future = forecasts.swapaxes(0, 1), actuals[:, 1:]
    errors = np.full((len(forecasts), len(FORECASTERS), future.shape[1]), np.nan)
    errors[:, BLEND_INDEX], errors[:, BASELINE_INDEX] = value - future, actuals[:, :1] - future
    excess, width = future - p10, p90 - p10
    if is_angle:
        errors, excess, width = wrap_degrees(errors), excess % 360, width % 360
    is_valid = np.isfinite(errors)
    is_covered = is_valid & ((excess >= 0) & (excess <= width))[:, None]
    sums.add(*(terms[:, None, None] for terms in (np.nan_to_num(errors), is_valid, is_covered)))
