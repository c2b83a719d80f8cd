"""A study's figures. They are created without pyplot, so they need no display."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamer.core.signals import SIGNALS
from streamer.engine.kind import Array
from streamer.evaluation.studies.results import ModelRun, ResultRow
from streamer.evaluation.studies.split import TrainTestSplit

MAX_PLOTTED_SLOTS = 300  # with more, the lines overlap


def create_panels(panel_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with `panel_count` axes, in rows of two."""
    row_count, column_count = math.ceil(panel_count / 2), min(panel_count, 2)
    figure = Figure(figsize=(2 + 3.5 * column_count, 3 * row_count), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def draw_comparison(axes: Axes, rows: list[ResultRow], metric: str, label: str) -> None:
    names = [str(row["model"]) for row in rows]
    axes.barh(names, _get_column(rows, metric), 0.6, xerr=_compute_error_bars(rows, metric), capsize=3)
    axes.set(title="Test error, with the range over seeds", xlabel=label)
    axes.invert_yaxis()


def draw_curve(axes: Axes, rows: list[ResultRow], x_column: str, metric: str, **labels: str) -> None:
    x_values = _get_column(rows, x_column)
    axes.errorbar(x_values, _get_column(rows, metric), _compute_error_bars(rows, metric), marker="o", capsize=3)
    axes.set(xticks=x_values, **labels)


def draw_ranking(axes: Axes, rows: list[ResultRow]) -> None:
    colors = ["C0" if row["kept"] == "yes" else "silver" for row in rows]
    axes.barh([str(row["input"]) for row in rows], _get_column(rows, "information"), 0.6, color=colors)
    axes.set(title="Inputs (grey: not selected)", xlabel="normalised mutual information with power", xlim=(0, 1))
    axes.invert_yaxis()


def plot_forecasts(models: dict[str, list[ModelRun]], split: TrainTestSplit) -> Figure:
    """Plot the first seed's forecasts at the start of the test set, and their errors."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    forecast_axes, error_axes = figure.subplots(2, sharex=True)
    offsets = split.test.slots - split.test.slots[0]
    is_plotted = offsets < MAX_PLOTTED_SLOTS

    def insert_gaps(values: Array) -> Array:
        dense = np.full(MAX_PLOTTED_SLOTS, np.nan)
        dense[offsets[is_plotted]] = values[is_plotted]
        return dense

    forecast_axes.plot(insert_gaps(split.test.targets), color="black", label="actual", linewidth=1.8)
    for name, (run, *_) in models.items():
        forecast_axes.plot(insert_gaps(run.forecast), label=name, linewidth=0.9)
        error_axes.plot(insert_gaps(run.forecast - split.test.targets), linewidth=0.9)
    signal = split.series.signal
    forecast_axes.set(ylabel=f"{signal} ({SIGNALS[signal].unit})")
    error_axes.set(ylabel=f"forecast minus actual ({SIGNALS[signal].unit})", xlabel="slots into the test set")
    figure.legend(loc="outside upper center", ncols=len(models) + 1, frameon=False)
    return figure


def _get_column(rows: list[ResultRow], name: str) -> Array:
    return np.array([row.get(name, np.nan) for row in rows], float)


def _compute_error_bars(rows: list[ResultRow], metric: str) -> Array:
    """Return the distances from the mean to the lowest and the highest seed, [2, N]."""
    distances: Array = np.abs([_get_column(rows, bound) - _get_column(rows, metric) for bound in ("lowest", "highest")])
    return distances
