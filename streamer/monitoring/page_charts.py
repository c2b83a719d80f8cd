"""The charts of one stream, on one time axis. A chart is drawn only if the stream has data for it."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamer.advice.message import Move, Operate
from streamer.core.signals import SIGNALS
from streamer.core.times import parse_time
from streamer.engine.kind import Array
from streamer.monitoring.page_stream import PageStream
from streamer.rendering.axes import MUTED_COLOUR, TEXT_COLOUR, format_compass_axis, to_dates
from streamer.rendering.cells import format_label, format_time_span
from streamer.rendering.charts import FORECASTER_COLOURS, ForecastFan, centre_directions, plot_forecasts
from streamer.rendering.timeline import TALL_HEIGHT_IN, Chart, Timeline

FORECAST_COLOUR = FORECASTER_COLOURS["blend"]
MACHINE_COLOUR = "#d55e00"  # of a nacelle or a basin
MODE_COLOURS = {
    "Generate": "#009e73",
    "Generate and sluice": "#a6c64c",
    "Sluice": "#56b4e9",
    "Pump in": "#cc79a7",
    "Pump out": "#7b5ea7",
}
WIND_ARROW_COUNT = 18
MAX_NOW_OFFSET_RATIO = 0.5  # of the time axis, by which it may grow to include the present


def draw_charts(stream: PageStream, zone: tzinfo) -> list[Chart]:
    start, end = stream.times[0], stream.times[-1] + stream.group.horizon * stream.group.step_s
    if stream.plan:
        end = max(end, parse_time(stream.plan.schedule_end))
    if end < stream.now < end + MAX_NOW_OFFSET_RATIO * (end - start):
        end = stream.now + stream.group.step_s
    iter_charts = {"wind": _iter_wind_charts, "power": _iter_power_charts, "tide": _iter_tide_charts}
    timeline = Timeline(start, end, stream.now, zone)
    return list(iter_charts.get(stream.group.kind_name, _iter_target_charts)(stream, timeline))


def _iter_target_charts(stream: PageStream, timeline: Timeline) -> Iterator[Chart]:
    for signal in filter(stream.has_readings, stream.group.targets):
        axes = timeline.create_axes(TALL_HEIGHT_IN)
        _plot_target(axes, stream, signal)
        if SIGNALS[signal].angle:
            format_compass_axis(axes)
        yield timeline.finish_chart(format_label(signal), axes)


def _iter_wind_charts(stream: PageStream, timeline: Timeline) -> Iterator[Chart]:
    if stream.has_readings("wind_direction"):
        yield _draw_direction_chart(stream, timeline)
    for title, degrees in (
        ("Misalignment, wind clockwise of the nacelle", stream.compute_misalignment()),
        ("Cable twist, clockwise", stream.get_readings("cable_twist")),
    ):
        if np.isfinite(degrees).any():
            axes = timeline.create_axes(unit="degrees")
            _plot_about_zero(axes, stream.times, degrees)
            yield timeline.finish_chart(title, axes)
    if stream.has_readings("wind_speed"):
        axes = timeline.create_axes(TALL_HEIGHT_IN)
        _plot_target(axes, stream, "wind_speed")
        yield timeline.finish_chart("Wind speed", axes)


def _draw_direction_chart(stream: PageStream, timeline: Timeline) -> Chart:
    axes, title = timeline.create_axes(TALL_HEIGHT_IN), "Wind direction"
    centre = _plot_target(axes, stream, "wind_direction")
    if stream.has_readings("nacelle_position"):
        heading = centre_directions(to_dates(stream.times), stream.get_readings("nacelle_position"), centre)
        axes.plot(*heading, color=MACHINE_COLOUR, linewidth=2, label="heading", zorder=4)
        title += " and nacelle heading"
    if isinstance(move := stream.advice, Move):
        target = centre_directions(to_dates([stream.now]), np.array([move.target_deg]), centre)
        axes.plot(*target, "D", color=MACHINE_COLOUR, label="advised heading", zorder=6)
    format_compass_axis(axes)
    return timeline.finish_chart(title, axes)


def _iter_power_charts(stream: PageStream, timeline: Timeline) -> Iterator[Chart]:
    forecast, dates = stream.forecast, to_dates(stream.get_forecast_times())
    axes = timeline.create_axes(TALL_HEIGHT_IN)
    _plot_target(axes, stream, "power")
    if forecast and (power := forecast.signals.get("power")) and power.unconstrained:
        axes.plot(dates, power.unconstrained, "--", color=FORECAST_COLOUR, linewidth=1, label="unconstrained")
    for outage in stream.outages:
        if outage.start < timeline.end:
            _shade_period(axes, outage.start, outage.end, MACHINE_COLOUR, "outage or curtailment")
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    yield timeline.finish_chart("Power", axes)
    if forecast and (ramp := forecast.ramp):
        axes = timeline.create_axes()
        axes.plot(dates, ramp.up, color=MODE_COLOURS["Generate"], label="up")
        axes.plot(dates, ramp.down, color=MACHINE_COLOUR, label="down")
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        window = format_time_span(ramp.window_s)
        yield timeline.finish_chart(f"Probability of a ramp of {ramp.size_kw:,.0f} kW in {window}", axes)
    yield from _iter_weather_charts(stream, timeline)


def _iter_weather_charts(stream: PageStream, timeline: Timeline) -> Iterator[Chart]:
    weather = stream.detail.weather
    if weather is None or not np.isfinite(weather.speed).any():
        return
    speed, sine, cosine = (np.ma.masked_invalid(values).mean(0) for values in weather[:3])
    dates = to_dates(stream.times[0] + stream.group.step_s * np.arange(len(speed)))
    axes = timeline.create_axes(0.8 * TALL_HEIGHT_IN, "m/s")
    if stream.has_readings("wind_speed"):
        measured = stream.get_readings("wind_speed")
        axes.plot(to_dates(stream.times), measured, color=TEXT_COLOUR, linewidth=1, label="measured")
    axes.plot(dates, speed, color=FORECAST_COLOUR, label="weather forecast")
    top = 1.2 * axes.get_ylim()[1]
    arrows = np.linspace(0, len(dates) - 1, 2 * WIND_ARROW_COUNT + 1).astype(int)[1::2]
    heights = np.full(len(arrows), 0.92 * top)
    style: dict[str, Any] = {"units": "inches", "scale": 6, "width": 0.014, "pivot": "middle", "color": MUTED_COLOUR}
    axes.quiver(dates[arrows], heights, -sine[arrows], -cosine[arrows], **style)
    axes.set_ylim(0, top)
    yield timeline.finish_chart("Weather forecast: wind speed, with arrows pointing downwind", axes)


def _iter_tide_charts(stream: PageStream, timeline: Timeline) -> Iterator[Chart]:
    plan, basin_m = stream.plan, stream.get_readings("basin_level")
    levels, head = timeline.create_axes(1.3 * TALL_HEIGHT_IN), timeline.create_axes(unit="m")
    _plot_target(levels, stream, "level")
    _mark_waters(levels, stream, timeline)
    if has_basin := stream.has_readings("basin_level"):
        levels.plot(to_dates(stream.times), basin_m, color=MACHINE_COLOUR, label="basin")
        _plot_about_zero(head, stream.times, basin_m - stream.get_readings("level"))
    if plan and (profile := plan.profile):
        times = parse_time(profile.start) + profile.step_s * np.arange(len(profile.sea_level_m))
        style: dict[str, Any] = {"linestyle": "--", "linewidth": 1.2}
        levels.plot(to_dates(times), profile.sea_level_m, color=FORECAST_COLOUR, label="expected sea", **style)
        levels.plot(to_dates(times), profile.basin_level_m, color=MACHINE_COLOUR, label="planned basin", **style)
        _plot_about_zero(head, times, np.subtract(profile.basin_level_m, profile.sea_level_m), "--")
    for axes in (levels, head):
        _shade_stages(axes, stream, is_labelled=False)
    yield timeline.finish_chart("Sea and basin level" if has_basin or plan else "Sea level", levels)
    if has_basin or plan:
        yield timeline.finish_chart("Head, basin above sea", head)
    if plan and plan.periods:
        yield from _iter_plan_charts(stream, plan, timeline)
    yield from _iter_weather_charts(stream, timeline)


def _iter_plan_charts(stream: PageStream, plan: Operate, timeline: Timeline) -> Iterator[Chart]:
    edges = to_dates([parse_time(plan.periods[0].start), *(parse_time(period.end) for period in plan.periods)])

    def create_step_axes(values: list[float], height_in: float, unit: str) -> Axes:
        axes = timeline.create_axes(height_in, unit)
        axes.step(edges, np.array([*values, values[-1]], float), where="post", color=TEXT_COLOUR, linewidth=1.2)
        return axes

    axes = create_step_axes([period.net_mw for period in plan.periods], 0.75 * TALL_HEIGHT_IN, "MW")
    _shade_stages(axes, stream, is_labelled=True)
    yield timeline.finish_chart("Schedule, and net power by settlement period", axes)
    prices = [np.nan if period.price is None else period.price for period in plan.periods]
    if np.isfinite(prices).any():
        axes = create_step_axes(prices, 0.5 * TALL_HEIGHT_IN, "per MWh")
        _shade_stages(axes, stream, is_labelled=False)
        yield timeline.finish_chart("Price", axes)
    if len(set(counts := [float(period.turbines_in_service) for period in plan.periods])) > 1:
        axes = create_step_axes(counts, 0.4 * TALL_HEIGHT_IN, "turbines")
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        yield timeline.finish_chart("Turbines in service", axes)


def _plot_target(axes: Axes, stream: PageStream, signal: str) -> float:
    """Add the actuals and the published forecast. Return the direction that an angle is centred on."""
    fans = []
    if stream.forecast and (published := stream.forecast.signals.get(signal)):
        values = np.array([published.value, published.p10, published.p50, published.p90])
        fans.append(ForecastFan(stream.get_forecast_times(), values))
    return plot_forecasts(axes, signal, stream.times, stream.get_readings(signal), fans)


def _plot_about_zero(axes: Axes, times: Array, values: Array, line_style: str = "-") -> None:
    axes.axhline(0, color=MUTED_COLOUR, linewidth=0.8)
    axes.plot(to_dates(times), values, line_style, color=MACHINE_COLOUR, linewidth=1.2)


def _mark_waters(axes: Axes, stream: PageStream, timeline: Timeline) -> None:
    waters = stream.forecast.waters if stream.forecast else None
    for water in waters or ():
        if (time := parse_time(water.time)) < timeline.end:
            date, is_high = to_dates([time])[0], water.type == "high"
            label = f"{'HW' if is_high else 'LW'} {datetime.fromtimestamp(time, timeline.zone):%H:%M}"
            axes.plot(date, water.level, "^" if is_high else "v", color=FORECAST_COLOUR, markersize=5)
            offset = (0, 6 if is_high else -13)
            axes.annotate(label, (date, water.level), offset, textcoords="offset points", ha="center", fontsize=8)
    axes.margins(y=0.12)


def _shade_stages(axes: Axes, stream: PageStream, is_labelled: bool) -> None:
    """A hold is left unshaded."""
    for stage in stream.stages:
        if colour := MODE_COLOURS.get(stage.mode_name):
            _shade_period(axes, stage.start, stage.end, colour, stage.mode_name.lower() if is_labelled else None)


def _shade_period(axes: Axes, start: float, end: float, colour: str, label: str | None) -> None:
    axes.axvspan(*to_dates([start, end]), color=colour, alpha=0.22, linewidth=0, label=label, zorder=0)
