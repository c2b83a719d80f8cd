"""The style, axes and SVG encoding that all charts share."""

import base64
import io
import math
from datetime import UTC, tzinfo

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from streamer.engine.kind import Array

TEXT_COLOUR = "#1b2733"
MUTED_COLOUR = "#5d6b79"
GRID_COLOUR = "#e3e8ee"
COMPASS_POINTS = dict(zip(range(0, 360, 45), ("N", "NE", "E", "SE", "S", "SW", "W", "NW"), strict=True))
COMPASS_TICK_STEPS_DEG = (2, 5, 10, 15, 45, 90)
MAX_COMPASS_TICKS = 7
MIN_COMPASS_SPAN_DEG = 10  # so that a steady direction still gets ticks at whole degrees
LEGEND_ROW_HEIGHT_IN = 0.2

matplotlib.rcdefaults()  # a user's matplotlibrc must not change the pages
matplotlib.rcParams.update(
    {
        "svg.fonttype": "none",
        "svg.hashsalt": "streamer",  # the same input gives the same file
        "font.size": 9,
        "font.sans-serif": ["Liberation Sans", "Arial", "Helvetica", "DejaVu Sans"],
        "text.color": MUTED_COLOUR,
        "axes.labelcolor": MUTED_COLOUR,
        "xtick.color": MUTED_COLOUR,
        "ytick.color": MUTED_COLOUR,
        "ytick.major.size": 0,
        "axes.edgecolor": MUTED_COLOUR,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.spines.left": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "axes.xmargin": 0.01,
        "grid.color": GRID_COLOUR,
        "lines.linewidth": 1.5,
    }
)


def create_axes(size: tuple[float, float]) -> Axes:
    """`size` is the width and height in inches."""
    return Figure(size).subplots()


def to_dates(epoch_seconds: Array | list[float]) -> Array:
    return np.asarray(epoch_seconds).astype(np.int64).astype("datetime64[s]")


def format_time_axis(axes: Axes) -> None:
    """Label the axis in UTC, with the date in its corner."""
    locator = AutoDateLocator(UTC)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    offset_formats = ["UTC", "%Y, UTC", "%Y-%m, UTC", "%Y-%m-%d, UTC", "%Y-%m-%d, UTC", "%Y-%m-%d %H:%M, UTC"]
    formatter = ConciseDateFormatter(locator, UTC, offset_formats=offset_formats)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(formatter)


def format_local_time_axis(axes: Axes, zone: tzinfo, max_tick_count: int) -> None:
    """Label the axis in `zone`. The tick at midnight shows the date."""
    locator = AutoDateLocator(zone, minticks=2, maxticks=max_tick_count)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    zero_formats = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
    formatter = ConciseDateFormatter(  # type: ignore[no-untyped-call]
        locator, zone, formats=formats, zero_formats=zero_formats, show_offset=False
    )
    axes.xaxis.set_major_formatter(formatter)


def format_compass_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    padding = max(MIN_COMPASS_SPAN_DEG - (high - low), 0) / 2
    axes.set_ylim(low - padding, high + padding)
    fitting_steps = (step for step in COMPASS_TICK_STEPS_DEG if high - low < MAX_COMPASS_TICKS * step)
    axes.yaxis.set_major_locator(MultipleLocator(next(fitting_steps, COMPASS_TICK_STEPS_DEG[-1])))
    axes.yaxis.set_major_formatter(_format_bearing)


def _format_bearing(degrees: float, _tick_position: float) -> str:
    bearing = round(degrees) % 360
    return f"{COMPASS_POINTS.get(bearing, '')} {bearing}°".strip()


def to_data_url(axes: Axes, max_legend_columns: int = 8, bottom_margin_in: float = 0.45) -> str:
    """Finish the chart. Unlike inline SVG, an image can run no script and needs no inline style.

    Margins are fixed: charts then align, and a layout engine would draw each one twice.
    """
    figure, svg = axes.get_figure(), io.BytesIO()
    assert isinstance(figure, Figure)
    width, height = figure.get_size_inches()
    top_margin_in = 0.08 + LEGEND_ROW_HEIGHT_IN * _add_legend(axes, max_legend_columns)
    figure.subplots_adjust(0.75 / width, bottom_margin_in / height, 1 - 0.2 / width, 1 - top_margin_in / height)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _add_legend(axes: Axes, max_column_count: int) -> int:
    """Add one entry for each distinct label, above the plot. Return the number of rows."""
    handles, labels = axes.get_legend_handles_labels()
    handles_by_label = dict(zip(labels, handles, strict=True))
    if handles_by_label:
        axes.legend(
            handles_by_label.values(),
            handles_by_label.keys(),
            ncols=min(len(handles_by_label), max_column_count),
            frameon=False,
            handlelength=1.4,
            columnspacing=1.2,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            borderaxespad=0,
        )
    return math.ceil(len(handles_by_label) / max_column_count)
