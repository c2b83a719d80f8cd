"""Compares the plant file's `mean_sea_level_m` with the mean level that the sea gauge reads."""

import numpy as np

from streamer.advice.sluice.plant import Plant
from streamer.core.quality import Quality
from streamer.core.times import DAY, HOUR
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array

_MAX_DATUM_ERROR_M = 1.0  # above the seasonal cycle, and above a day's mean surge in all but extreme storms
_LUNAR_DAY_S = 24.8412 * HOUR
_OUTLIER_QUANTILES = (0.05, 0.95)
_SAMPLE_OFFSETS_S = np.linspace(-_LUNAR_DAY_S, 0, 24, endpoint=False)


def find_datum_error(plant: Plant, forecasts: Forecasts, index: int) -> str | None:
    """Return a description of the error if `plant` contradicts the fitted tide of the forecast at `index`."""
    if forecasts.quality[index] & int(Quality.SUSPECT):
        return None
    origin = float(forecasts.origins[index])
    return _compare_datum(plant, float(forecasts.curves[index](origin - origin % DAY + _SAMPLE_OFFSETS_S).mean()))


def find_reading_datum_error(plant: Plant, times: Array, levels_m: Array) -> str | None:
    """Return a description of the error if `plant` contradicts these readings. Less than a day's cannot."""
    if not len(times) or np.ptp(times) < _LUNAR_DAY_S:
        return None
    return _compare_datum(plant, float(np.clip(levels_m, *np.quantile(levels_m, _OUTLIER_QUANTILES)).mean()))


def _compare_datum(plant: Plant, mean_level_m: float) -> str | None:
    if abs(mean_level_m - plant.mean_sea_level_m) <= _MAX_DATUM_ERROR_M:
        return None
    return (
        f"mean_sea_level_m = {plant.mean_sea_level_m:g} in the plant file, but the gauge's mean level is "
        f"{mean_level_m:.2f} m; correct mean_sea_level_m, or the gauge's datum"
    )
