"""The forecast flags that an operator must act on, for the log and for the metric `flagged_streams`."""

from collections.abc import Iterator

import numpy as np

from streamer.core.quality import Quality, get_flag_names
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array

_EXPLANATIONS = {
    Quality.SHIFTED: "its datum, unit or rating has changed, and forecasts follow the new one; check the sensor",
    Quality.OVER_RATED: "its power exceeds rated_kw, which caps its forecasts; correct rated_kw or the unit",
    Quality.NO_WEATHER: "it is new, or no weather run covers its whole horizon; check what publishes on weather.topic",
    Quality.PARTIAL: "a member of its site is absent; check that member, or retire it",
}
_CONDITION_MASK = sum(_EXPLANATIONS)


def iter_conditions(forecasts: Forecasts, assets: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the flag's name, an asset that has it and an explanation, for each condition in `forecasts`."""
    if not (forecasts.quality & _CONDITION_MASK).any():
        return
    for flag, explanation in _EXPLANATIONS.items():
        for row in forecasts.rows[forecasts.quality & flag.value != 0][:1]:
            yield get_flag_names(flag)[0], assets[row], explanation


def count_conditions(engine: Engine, rows: Array) -> dict[str, int]:
    """Return, by flag name, how many of `rows` have each condition in their newest forecast."""
    quality = engine.get_quality(rows)
    return {get_flag_names(flag)[0]: int(np.count_nonzero(quality & flag.value)) for flag in _EXPLANATIONS}
