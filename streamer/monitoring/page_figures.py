"""The headline of the status page: the advice for now, and one stream's main figures."""

import math
from collections.abc import Iterator

from streamer.advice.message import Move, NoAdvice, Operate, YawAdvice
from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import HOUR
from streamer.monitoring.page_stream import PageStream, find_current_stage, get_current_advice
from streamer.monitoring.page_view import StreamView
from streamer.rendering.cells import MISSING, format_cell, format_label, format_percent, format_time_span

type Figure = tuple[str, str]  # a label, and a value with its unit


def format_advice(stream: StreamView, now: float) -> str:
    """For a plan, name the stage that applies at `now`."""
    if not stream.is_advice_tracked:
        return "Not tracked on this page"
    match get_current_advice(stream.advice, now):
        case None:
            return "Expired" if stream.advice else "None yet"
        case NoAdvice(cause=cause):
            return f"None ({cause.replace('_', ' ')})"
        case Move(target_deg=target_deg):
            return f"Yaw to {round(target_deg) % 360}°"
        case Operate() as plan:
            return find_current_stage(plan, now).mode_name
        case advice:
            return format_label(advice.action)


def format_quantity(value: float, unit: str, specification: str = ",.0f") -> str:
    if not math.isfinite(value):
        return MISSING
    return format(value, specification) + ("°" if unit == "deg" else f"\N{NO-BREAK SPACE}{unit}")


def list_figures(stream: PageStream) -> list[Figure]:
    """Figures that are unknown are left out."""
    iter_figures = {"wind": _iter_wind_figures, "power": _iter_power_figures, "tide": _iter_tide_figures}
    figures = iter_figures.get(stream.group.kind_name, _iter_target_figures)(stream)
    return [(label, text) for label, text in figures if text != MISSING]


def _iter_target_figures(stream: PageStream) -> Iterator[Figure]:
    for name in stream.group.targets:
        yield format_label(name), f"{format_cell(float(stream.get_readings(name)[-1]))} {SIGNALS[name].unit}"


def _iter_wind_figures(stream: PageStream) -> Iterator[Figure]:
    speed, direction, heading, twist = (
        stream.get_readings(name)[-1] for name in ("wind_speed", "wind_direction", "nacelle_position", "cable_twist")
    )
    misalignment, heading_suffix, twist_suffix = stream.compute_misalignment()[-1], "", ""
    if isinstance(advice := stream.advice, YawAdvice):
        if math.isnan(heading):
            heading = advice.position_deg
            heading_suffix = ", estimated" if advice.position_source == "estimated" else ""
        if math.isnan(misalignment):
            misalignment = wrap_degrees(direction - heading)
        if math.isnan(twist):
            twist, twist_suffix = advice.twist_deg, ", estimated"
    yield "Wind speed", format_quantity(speed, "m/s", ".1f")
    yield "Wind direction", format_quantity(direction, "deg")
    yield f"Heading{heading_suffix}", format_quantity(heading, "deg")
    yield f"Misalignment{heading_suffix}", format_quantity(misalignment, "deg", "+z.0f")
    yield f"Cable twist{twist_suffix}", format_quantity(twist, "deg", "+z.0f")


def _iter_power_figures(stream: PageStream) -> Iterator[Figure]:
    yield "Power", format_quantity(stream.get_readings("power")[-1], "kW")
    yield "Wind speed", format_quantity(stream.get_readings("wind_speed")[-1], "m/s", ".1f")
    if (forecast := stream.forecast) and (power := forecast.signals.get("power")):
        energy_mwh = sum(power.value) * forecast.step_s / HOUR / 1000
        span = format_time_span(len(power.value) * forecast.step_s)
        yield f"Forecast energy, {span}", format_quantity(energy_mwh, "MWh", ",.1f")
        if ramp := forecast.ramp:
            yield "Ramp up, peak probability", format_percent(max(ramp.up))
            yield "Ramp down, peak probability", format_percent(max(ramp.down))


def _iter_tide_figures(stream: PageStream) -> Iterator[Figure]:
    sea_m, basin_m = (stream.get_readings(name)[-1] for name in ("level", "basin_level"))
    yield "Sea level", format_quantity(sea_m, "m", "z.2f")
    yield "Basin level", format_quantity(basin_m, "m", "z.2f")
    yield "Head", format_quantity(basin_m - sea_m, "m", "+z.2f")
    if period := stream.find_current_period():
        yield "Planned, this period", format_quantity(period.net_mw, "MW", "z.1f")
        yield "Price", format_quantity(math.nan if period.price is None else period.price, "per MWh", ",.2f")
        yield "In service", format_quantity(period.turbines_in_service, "turbines")
