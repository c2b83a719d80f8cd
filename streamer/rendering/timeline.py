"""Charts that share one time axis, each encoded for a wide and for a narrow screen."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamer.rendering.axes import create_axes, format_local_time_axis, to_data_url, to_dates

NOW_COLOUR = "#c0392b"
BOTTOM_MARGIN_IN = 0.28
TALL_HEIGHT_IN, SHORT_HEIGHT_IN = 2.5, 1.4


class _Layout(NamedTuple):
    width_in: float
    max_tick_count: int
    max_legend_columns: int


_WIDE, _NARROW = _Layout(9.0, 14, 7), _Layout(4.0, 5, 2)


class Chart(NamedTuple):
    title: str
    wide_url: str
    narrow_url: str


@dataclass(frozen=True)
class Timeline:
    """Times are epoch seconds."""

    start: float
    end: float
    now: float
    zone: tzinfo

    def create_axes(self, height_in: float = SHORT_HEIGHT_IN, unit: str = "") -> Axes:
        axes = create_axes((_WIDE.width_in, height_in))
        axes.set_ylabel(unit)
        return axes

    def finish_chart(self, title: str, axes: Axes) -> Chart:
        axes.axvline(to_dates([self.now])[0], color=NOW_COLOUR, linewidth=1, zorder=5)
        axes.set_xlim(*to_dates([self.start, self.end]))
        return Chart(title, self._encode_chart(axes, _WIDE), self._encode_chart(axes, _NARROW))

    def _encode_chart(self, axes: Axes, layout: _Layout) -> str:
        figure = axes.get_figure()
        assert isinstance(figure, Figure)
        figure.set_figwidth(layout.width_in)
        format_local_time_axis(axes, self.zone, layout.max_tick_count)
        return to_data_url(axes, layout.max_legend_columns, BOTTOM_MARGIN_IN)
