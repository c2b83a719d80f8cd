"""The prices and the number of turbines that a plant has at each time."""

import math
from typing import NamedTuple

import numpy as np

from streamer.advice.sluice.plant import Plant
from streamer.engine.kind import Array
from streamer.engine.schedules import Schedules

_RESOLUTION_S = 60
_KW_PER_MW = 1000


class Conditions(NamedTuple):
    """Step functions, with one entry per minute from `start`. They are constant beyond their ends."""

    start: float
    prices: Array  # per MWh; 1 throughout for a plant without prices
    is_price_known: Array  # False where `prices` is an assumption
    turbine_counts: Array

    def find_indices(self, times: Array | float) -> Array:
        indices: Array = np.clip((times - self.start) // _RESOLUTION_S, 0, len(self.prices) - 1).astype(np.intp)
        return indices

    def sample_steps(self, start: float, step_s: int, step_count: int) -> tuple[Array, Array]:
        """Return each step's mean price and its lowest turbine count."""
        step_starts = start + step_s * np.arange(step_count)[:, None]
        price_indices = self.find_indices(step_starts + np.arange(_RESOLUTION_S / 2, step_s, _RESOLUTION_S))
        count_indices = self.find_indices(step_starts + np.append(np.arange(0, step_s, _RESOLUTION_S), step_s - 1))
        return self.prices[price_indices].mean(axis=1), self.turbine_counts[count_indices].min(axis=1)

    def limit_turbines(self, max_count: int) -> Conditions:
        return self._replace(turbine_counts=np.minimum(self.turbine_counts, max_count))


def build_conditions(plant: Plant, schedules: Schedules, asset: str, start: float, end: float) -> Conditions:
    """Combine the plant file with the scheduled periods of `asset`, from `start` to `end`."""
    start -= start % _RESOLUTION_S
    times = start + _RESOLUTION_S * (np.arange(math.floor((end - start) / _RESOLUTION_S) + 1) + 0.5)
    prices = schedules.get_values(asset, "price", times)
    if plant.price:
        prices = np.where(np.isnan(prices), plant.price.get_prices(times), prices)
    is_price_known = np.isfinite(prices)
    prices[~is_price_known] = _estimate_price(prices[is_price_known])

    available_mw = schedules.get_values(asset, "available_kw", times) / _KW_PER_MW
    counts = np.fmin(schedules.get_values(asset, "turbines_in_service", times), available_mw / plant.turbines.rated_mw)
    counts = np.fmin(counts.round(6), plant.turbines_in_service).astype(np.int16)  # rounds down to whole turbines
    return Conditions(start, prices, is_price_known, counts)


def _estimate_price(known_prices: Array) -> float:
    """Return the price for times that have none. It is positive, so that stored water keeps a value."""
    for prices in (known_prices[known_prices > 0], -known_prices[known_prices < 0]):
        if len(prices):
            return float(prices.mean())
    return 1.0
