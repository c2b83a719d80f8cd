"""Charts of forecasts and their scores, as SVG data URLs. They contain no user-supplied text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.engine.forecasts import EXPERTS, Forecasts
from streamer.engine.kind import P10, P50, P90, VALUE, Array
from streamer.rendering.axes import (
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_axes,
    format_compass_axis,
    format_time_axis,
    to_data_url,
    to_dates,
)

FORECASTER_COLOURS = {"blend": "#0b6fb8", "baseline": "#8a96a3", "linear": "#e69f00", "network": "#009e73"}
WIDE_SIZE_IN = (12.0, 2.8)
NARROW_SIZE_IN = (6.0, 2.6)
NOMINAL_COVERAGE = 0.8  # of the p10-p90 prediction interval


class ForecastFan(NamedTuple):
    """One forecast of one signal, with its quantiles."""

    times: Array  # [horizon], epoch seconds
    values: Array  # [4, horizon]: value, p10, p50, p90

    @classmethod
    def from_forecasts(cls, forecasts: Forecasts, index: int, target: int, step_s: float) -> Self:
        values = forecasts.values[index, target]
        return cls(forecasts.origins[index] + step_s * np.arange(1, values.shape[1] + 1), values)


def draw_forecast_chart(
    signal: str, times: Array, actuals: Array, fans: Sequence[ForecastFan], size: tuple[float, float] = WIDE_SIZE_IN
) -> str:
    """Draw `actuals` at `times` (epoch seconds), and each forecast with its prediction interval."""
    axes = create_axes(size)
    plot_forecasts(axes, signal, times, actuals, fans)
    if SIGNALS[signal].angle:
        format_compass_axis(axes)
    format_time_axis(axes)
    return to_data_url(axes)


def plot_forecasts(axes: Axes, signal: str, times: Array, actuals: Array, fans: Sequence[ForecastFan]) -> float:
    """Add `actuals` and `fans` to `axes`. Return the direction that an angle is centred on, and otherwise 0."""
    dates, centre = to_dates(times), 0.0
    if SIGNALS[signal].angle:
        centre = _compute_circular_mean(np.concatenate([actuals, *(fan.values[VALUE] for fan in fans)]))
        dates, actuals = centre_directions(dates, actuals, centre)
        fans = [ForecastFan(fan.times, _unwrap_forecast(fan.values, centre)) for fan in fans]
    else:
        axes.set_ylabel(SIGNALS[signal].unit)
    # Markers keep a value between two gaps visible.
    axes.plot(dates, actuals, ".-", color=TEXT_COLOUR, linewidth=1, markersize=2.5, label="actuals", zorder=3)
    for fan in fans:
        _plot_fan(axes, fan)
    return centre


def centre_directions(dates: Array, degrees: Array, centre: float) -> tuple[Array, Array]:
    """Move `degrees` to within 180 of `centre`. Insert NaN where they wrap, so that no line crosses the chart."""
    degrees = centre + wrap_degrees(degrees - centre)
    indices = np.flatnonzero(np.abs(np.diff(degrees)) > 180) + 1
    return np.insert(dates, indices, dates[indices]), np.insert(degrees, indices, np.nan)


def draw_error_chart(axis_label: str, errors: Mapping[str, Array]) -> str:
    """`errors` maps each forecaster to its error at leads 1, 2 and so on."""
    axes = create_axes(NARROW_SIZE_IN)
    for forecaster, values in errors.items():
        line_width = 3.2 if forecaster == "blend" else 1.1  # keeps the blend visible under an expert that it equals
        _plot_by_lead(axes, values, color=FORECASTER_COLOURS[forecaster], label=forecaster, linewidth=line_width)
    axes.set_ylim(bottom=0)
    axes.set_ylabel(axis_label)
    return to_data_url(axes)


def draw_coverage_chart(coverage: Array) -> str:
    """`coverage` is a fraction for each lead."""
    axes = create_axes(NARROW_SIZE_IN)
    _plot_by_lead(axes, coverage, color=FORECASTER_COLOURS["blend"], label="observed")
    axes.axhline(NOMINAL_COVERAGE, color=MUTED_COLOUR, linestyle="--", linewidth=1, label="nominal")
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return to_data_url(axes)


def draw_weights_chart(times: Array, weights: Array, adoption_times: Array) -> str:
    """`weights` is [times, experts]. `adoption_times` marks each adoption of a fine-tuned network."""
    axes = create_axes(WIDE_SIZE_IN)
    colours = [FORECASTER_COLOURS[expert] for expert in EXPERTS]
    axes.stackplot(to_dates(times), weights.T, labels=EXPERTS, colors=colours, alpha=0.7)
    for date in to_dates(adoption_times):
        axes.axvline(date, color=TEXT_COLOUR, linestyle=":", linewidth=1, label="fine-tune adopted")
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    format_time_axis(axes)
    return to_data_url(axes)


def _plot_fan(axes: Axes, fan: ForecastFan) -> None:
    dates, colour = to_dates(fan.times), FORECASTER_COLOURS["blend"]
    axes.plot(dates, fan.values[VALUE], ".-", color=colour, markersize=2.5, label="forecast", zorder=4)
    edge_width = 1 if len(dates) > 1 else 6  # with one lead, the interval has no area and only its edge is visible
    label = "80 % prediction interval"
    axes.fill_between(dates, *fan.values[[P10, P90]], color=colour, alpha=0.18, linewidth=edge_width, label=label)


def _plot_by_lead(axes: Axes, values: Array, **style: Any) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, ".-", markersize=3, **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("lead time, steps")


def _compute_circular_mean(degrees: Array) -> float:
    return float(np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(degrees))))))


def _unwrap_forecast(values: Array, centre: float) -> Array:
    """Make a direction forecast continuous, starting near `centre`. Its interval runs clockwise from p10 to p90."""
    median = np.unwrap(centre + wrap_degrees(values[P50] - centre), period=360)
    unwrapped: Array = median + wrap_degrees(values - values[P50])
    return unwrapped
