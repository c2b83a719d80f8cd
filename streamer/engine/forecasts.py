"""The engine's output."""

from dataclasses import dataclass, fields, replace

import numpy as np

from streamer.engine.types import Array, Curve

EXPERTS = ("baseline", "linear", "network")
BASELINE, LINEAR, NETWORK = range(len(EXPERTS))


@dataclass(slots=True)
class Forecasts:
    """N forecasts, in order of origin within each stream."""

    rows: Array
    origins: Array  # slot ends, in epoch seconds
    lags: Array  # seconds; the value at lead k is valid at origin + k * step - lag
    values: Array  # [N, S, 4, H]: value, p10, p50, p90; NaN for a target that the stream lacks
    origin_values: Array  # [N, signals] of the origin slot; NaN where missing or stuck
    quality: Array  # `Quality` flags
    regimes: Array
    weights: Array  # [N, 3], each expert's mean weight
    valid_counts: Array  # slots of the window that have a valid target
    expert_values: Array  # [N, S, 3, 4, H], each expert's own forecast, if requested; otherwise [N, 0]
    curves: list[Curve]  # each origin's deterministic curve; empty if the kind has none
    model: int | None  # the network's version
    origin_lags: Array | None = None  # seconds from the mean time of the origin slot's readings to its end
    # [N, signals]: seconds from a state signal's timestamp to the origin; NaN for other signals, and where unknown.
    state_ages: Array | None = None
    bounds: Array | None = None  # [N, 2], the lower and upper bound of a free plant; None if the kind has none
    astronomical: Array | None = None  # [N, H], the astronomical tide; None if the kind has none
    # These are None unless a schedule limits one of the forecasts.
    unconstrained: Array | None = None  # [N, H], the point forecast without the limit; NaN for a stream with none
    upper_limits: Array | None = None  # [N, H], the upper bound with the limit

    def __len__(self) -> int:
        return len(self.rows)

    def get_upper_limits(self) -> Array:
        """Return [N, H]: the upper bound, with any scheduled limit."""
        if self.upper_limits is not None:
            return self.upper_limits
        upper = np.full((len(self), 1), np.inf) if self.bounds is None else self.bounds[:, 1:]
        return np.repeat(upper, self.values.shape[-1], 1)

    def select(self, index: Array) -> Forecasts:
        """Return the forecasts at `index`, an integer array or a boolean mask."""
        arrays = {name: array[index] for name in _ARRAY_FIELDS if (array := getattr(self, name)) is not None}
        curves = [self.curves[i] for i in np.arange(len(self))[index].tolist()] if self.curves else []
        return Forecasts(**arrays, curves=curves, model=self.model)

    def select_newest(self) -> Forecasts:
        """Return each stream's last forecast."""
        _, reversed_indices = np.unique(self.rows[::-1], return_index=True)
        return self if len(reversed_indices) == len(self) else self.select(np.sort(len(self) - 1 - reversed_indices))


_ARRAY_FIELDS = [field.name for field in fields(Forecasts) if field.name not in ("curves", "model")]


def concatenate_forecasts(batches: list[Forecasts]) -> Forecasts:
    if len(batches) == 1:
        return batches[0]
    if any(batch.unconstrained is not None for batch in batches):
        batches = list(map(_fill_limits, batches))
    parts = {name: [getattr(batch, name) for batch in batches] for name in _ARRAY_FIELDS}
    arrays = {name: np.concatenate(part) for name, part in parts.items() if all(one is not None for one in part)}
    if any(batch.unconstrained is not None for batch in batches):
        arrays |= _concatenate_limits(batches)
    curves = [curve for batch in batches for curve in batch.curves]
    return Forecasts(**arrays, curves=curves, model=batches[-1].model)


def _concatenate_limits(batches: list[Forecasts]) -> dict[str, Array]:
    """Return `unconstrained` and `upper_limits`, where a schedule limits only some of `batches`."""
    unconstrained, upper_limits = [], []
    for batch in batches:
        no_values = np.full_like(batch.values[:, 0, 0], np.nan)
        no_limits = np.broadcast_to(np.inf if batch.bounds is None else batch.bounds[:, 1:], no_values.shape)
        unconstrained.append(no_values if batch.unconstrained is None else batch.unconstrained)
        upper_limits.append(no_limits if batch.upper_limits is None else batch.upper_limits)
    return {"unconstrained": np.concatenate(unconstrained), "upper_limits": np.concatenate(upper_limits)}


def _fill_limits(forecasts: Forecasts) -> Forecasts:
    """Give `unconstrained` and `upper_limits`, where they are None, the values that mean no limit."""
    missing = np.full_like(forecasts.values[:, 0, 0], np.nan)
    unconstrained = missing if forecasts.unconstrained is None else forecasts.unconstrained
    return replace(forecasts, unconstrained=unconstrained, upper_limits=forecasts.get_upper_limits())
