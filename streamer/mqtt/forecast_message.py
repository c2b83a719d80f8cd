"""The published forecast message. docs/schemas/forecast.json is generated from these types."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, cast

import msgspec
import numpy as np
from msgspec import Meta

from streamer.core.quality import get_flag_names
from streamer.core.times import format_time
from streamer.engine.distribution import DEFAULT_QUANTILES, compute_quantiles, format_quantile_name
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import VALUE, Kind
from streamer.engine.ramps import RampForecasts

Timestamp = Annotated[str, Meta(description="ISO 8601, UTC")]


class _OptionalSignalFields(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    unconstrained: Annotated[list[float] | None, Meta(description="The value without a scheduled available_kw")] = None
    surge: Annotated[list[float] | None, Meta(description="Tide only: the value minus the astronomical tide")] = None


class SignalForecast(_OptionalSignalFields):
    """The point forecast and quantiles, one number per lead. A direction's interval runs clockwise from p10 to p90."""

    value: list[float]
    p10: list[float]
    p50: list[float]
    p90: list[float]


_EXTRA_QUANTILE_SCHEMA = {"patternProperties": {"^p[0-9.]+$": {"type": "array", "items": {"type": "number"}}}}


class Ramp(msgspec.Struct, gc=False):
    """For each lead, the probability that power has changed by `size_kw` or more over the `window_s` before it."""

    window_s: int
    size_kw: float
    up: list[float]
    down: list[float]


class ExpertWeights(msgspec.Struct, gc=False):
    """Each expert's weight in the ensemble, averaged over leads and signals."""

    baseline: float
    linear: float
    network: float


class Basis(msgspec.Struct, gc=False):
    """The data and the models that produced the forecast."""

    slots: Annotated[int, Meta(description="The number of slots in the input window that have a valid reading")]
    window: Annotated[int, Meta(description="The length of the input window, in slots")]
    inputs: Annotated[tuple[str, ...], Meta(description="The signals of the origin slot that the models use")]
    weights: ExpertWeights


class Extremum(msgspec.Struct, gc=False):
    """A high or low water."""

    type: Annotated[str, Meta(description="high or low")]
    time: Timestamp
    level: float


class ForecastMessage(msgspec.Struct, gc=False, omit_defaults=True):
    origin: Annotated[str, Meta(description="The end of the last input slot; lead k is origin + k * step_s")]
    step_s: int
    valid_until: Timestamp
    model: Annotated[int | None, Meta(description="The network's version: 0 if shipped, null if there is no network")]
    regime: int
    quality: Annotated[tuple[str, ...], Meta(description="Quality flags; empty in normal operation")]
    basis: Basis
    signals: dict[str, Annotated[SignalForecast, Meta(extra_json_schema=_EXTRA_QUANTILE_SCHEMA)]]
    waters: Annotated[list[Extremum] | None, Meta(description="Tide only: the extrema of the next 26 hours")] = None
    ramp: Annotated[Ramp | None, Meta(description="Power only, if the group defines a ramp")] = None


def build_schema() -> dict[str, Any]:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "streamer/<group>/<asset>/forecast"}
    return header | msgspec.json.schema(ForecastMessage)


class ForecastEncoder:
    """Serializes one kind's forecasts as JSON payloads."""

    def __init__(self, kind: Kind, quantiles: Sequence[float] = ()) -> None:
        """`quantiles` are published in addition to p10, p50 and p90."""
        self.kind = kind
        self._extra_levels = [level for level in quantiles if level not in DEFAULT_QUANTILES]
        self._signal_type = _define_signal_type(self._extra_levels)
        self._json_encoder = msgspec.json.Encoder()
        self._signal_bits = 1 << np.arange(len(kind.signals))
        self._input_names_cache: dict[tuple[int, tuple[str, ...]], tuple[str, ...]] = {}

    def encode(
        self, forecasts: Forecasts, used_inputs: tuple[str, ...], ramps: RampForecasts | None = None
    ) -> list[bytes]:
        """Return one payload per forecast. `used_inputs` names the signals that the active models read."""
        kind = self.kind
        step_s = int(kind.step)
        horizon_s = kind.step * kind.horizon
        rounded_values = kind.round_values(forecasts.values)
        if self._extra_levels:
            extra_quantiles = kind.round_values(compute_quantiles(kind, forecasts, self._extra_levels))
            rounded_values = np.concatenate([rounded_values, extra_quantiles], 2)
        regimes = forecasts.regimes.tolist()
        quality_flags = forecasts.quality.tolist()
        bases = self._build_bases(forecasts, used_inputs)
        payloads = []
        for index, origin in enumerate(forecasts.origins.tolist()):
            # Converting one forecast at a time reuses the float objects while they are in the CPU cache.
            signals = self._build_signals(rounded_values[index].tolist())
            if (
                forecasts.unconstrained is not None
                and np.isfinite(unconstrained := forecasts.unconstrained[index]).all()
            ):
                signals["power"].unconstrained = kind.round_values(unconstrained).tolist()
            if forecasts.astronomical is not None and "level" in signals:
                surge = forecasts.values[index, 0, VALUE] - forecasts.astronomical[index]
                signals["level"].surge = kind.round_values(surge).tolist()
            message = ForecastMessage(
                origin=format_time(origin),
                step_s=step_s,
                valid_until=format_time(origin + horizon_s),
                model=forecasts.model,
                regime=regimes[index],
                quality=get_flag_names(quality_flags[index]),
                basis=bases[index],
                signals=signals,
                waters=self._build_extrema(forecasts, index) if signals else None,
                ramp=None if ramps is None else _build_ramp(ramps, index),
            )
            payloads.append(self._json_encoder.encode(message))
        return payloads

    def _build_signals(self, values: list[list[list[float]]]) -> dict[str, SignalForecast]:
        """Map each target to its part of `values` [targets, statistics, horizon], omitting the targets that are NaN."""
        return {
            target: self._signal_type(*statistics)
            for target, statistics in zip(self.kind.targets, values, strict=True)
            if not math.isnan(statistics[0][0])
        }

    def _build_bases(self, forecasts: Forecasts, used_inputs: tuple[str, ...]) -> list[Basis]:
        valid_counts = forecasts.valid_counts.tolist()
        signal_masks = (np.isfinite(forecasts.origin_values) @ self._signal_bits).tolist()
        expert_weights = forecasts.weights.astype(np.float64).round(3).tolist()
        window = self.kind.window
        return [
            Basis(valid_count, window, self._get_input_names(signal_mask, used_inputs), ExpertWeights(*weights))
            for valid_count, signal_mask, weights in zip(valid_counts, signal_masks, expert_weights, strict=True)
        ]

    def _get_input_names(self, signal_mask: int, used_inputs: tuple[str, ...]) -> tuple[str, ...]:
        """Return the signals in `used_inputs` whose bit is set in `signal_mask`."""
        key = signal_mask, used_inputs
        if (names := self._input_names_cache.get(key)) is None:
            present = (name for bit, name in enumerate(self.kind.signals) if signal_mask >> bit & 1)
            names = self._input_names_cache[key] = tuple(name for name in present if name in used_inputs)
        return names

    def _build_extrema(self, forecasts: Forecasts, index: int) -> list[Extremum] | None:
        extrema = self.kind.find_extrema(forecasts, index)
        if extrema is None:
            return None
        return [Extremum(extremum_type, format_time(time), round(level, 3)) for extremum_type, time, level in extrema]


def _define_signal_type(extra_levels: Sequence[float]) -> type[SignalForecast]:
    """Return a subclass that takes one more positional field for each of `extra_levels`."""
    names = {f"quantile_{index}": format_quantile_name(level) for index, level in enumerate(extra_levels)}
    signal_type = msgspec.defstruct("SignalForecast", list(names), bases=(SignalForecast,), rename=names)
    return cast("type[SignalForecast]", signal_type)


def _build_ramp(ramps: RampForecasts, index: int) -> Ramp | None:
    if not np.isfinite(probabilities := ramps.probabilities[index]).all():
        return None
    return Ramp(ramps.window_s, round(float(ramps.sizes_kw[index]), 2), *probabilities.round(3).tolist())
