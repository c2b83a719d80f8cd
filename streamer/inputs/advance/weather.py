"""Decoding of weather messages: Streamer's own format, and the responses of Open-Meteo and MET Norway."""

from datetime import timedelta, timezone
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from streamer.core.errors import BadMessage
from streamer.core.times import DAY, format_time
from streamer.core.weather import WeatherRun
from streamer.inputs.advance.documents import convert_document, parse_document, parse_times
from streamer.inputs.advance.weather_variables import identify_variable, select_signals

MAX_TIMES_PER_RUN = 5000
MAX_VARIABLES = 200
MAX_ISSUE_LEAD_S = 7 * DAY  # of `issued` over the arrival time; such a run is held until then


class _RawRun(NamedTuple):
    issued: str | float | None
    times: list[float]
    columns: dict[str, Any]
    units: dict[str, str]


class _NativeRun(msgspec.Struct):
    forecast: list[dict[str, Any]]
    issued: str | float | None = None
    units: dict[str, str] = {}


class _OpenMeteoResponse(msgspec.Struct):
    utc_offset_seconds: Annotated[int, Meta(gt=-DAY, lt=DAY)] = 0
    issued: str | float | None = None  # not in the response, but a publisher that knows it may add it
    hourly: dict[str, list[Any]] = {}
    hourly_units: dict[str, str] = {}
    minutely_15: dict[str, list[Any]] = {}
    minutely_15_units: dict[str, str] = {}


class _MetMeta(msgspec.Struct):
    updated_at: str
    units: dict[str, str] = {}


class _MetInstant(msgspec.Struct):
    details: dict[str, Any] = {}


class _MetData(msgspec.Struct):
    instant: _MetInstant


class _MetStep(msgspec.Struct):
    time: str
    data: _MetData


class _MetProperties(msgspec.Struct):
    meta: _MetMeta
    timeseries: list[_MetStep]


def decode_weather_run(payload: bytes, location: str, arrival: float, height_m: float) -> WeatherRun:
    """Return the run in `payload`, with the wind nearest to `height_m`. Raises BadMessage."""
    raw = _read_document(parse_document(payload))
    issued = arrival if raw.issued is None else parse_times([raw.issued])[0]
    if issued > arrival + MAX_ISSUE_LEAD_S:
        raise BadMessage("time", f"issued = {format_time(issued)} is in the future; it is {format_time(arrival)}")
    columns = {
        name: convert_document(column, list[float | None], f"numbers in {name:.60}")
        for name, column in raw.columns.items()
        if identify_variable(name, height_m)
    }
    if any(len(column) != len(raw.times) for column in columns.values()):
        raise BadMessage("shape", f"expected {len(raw.times)} values of each variable, one per time")
    signals = select_signals(columns or dict.fromkeys(raw.columns, ()), raw.units, height_m)
    times, indices = np.unique(raw.times, return_index=True)
    return WeatherRun(location, issued, times.tolist(), {name: one[indices].tolist() for name, one in signals.items()})


def _read_document(document: Any) -> _RawRun:
    match document:
        case {"forecast": _}:
            run = convert_document(document, _NativeRun, "a weather run")
            return _transpose_rows(run.issued, [row.get("time") for row in run.forecast], run.forecast, run.units)
        case {"properties": properties}:
            met = convert_document(properties, _MetProperties, "a MET Norway locationforecast")
            rows = [step.data.instant.details for step in met.timeseries]
            return _transpose_rows(met.meta.updated_at, [step.time for step in met.timeseries], rows, met.meta.units)
        case {"hourly": _} | {"minutely_15": _}:
            return _read_open_meteo(convert_document(document, _OpenMeteoResponse, "an Open-Meteo response"))
        case {"error": True, "reason": reason}:
            raise BadMessage("shape", f"the weather service returned an error: {reason!s:.200}")
        case [{"latitude": _}, *_]:
            raise BadMessage("shape", "the response is a list of locations; publish each on a topic of its own")
    raise BadMessage("shape", "expected an object with forecast, hourly (Open-Meteo) or properties (MET Norway)")


def _read_open_meteo(response: _OpenMeteoResponse) -> _RawRun:
    """Its local times all have the one offset `utc_offset_seconds`, even across a daylight saving change."""
    blocks = (response.minutely_15, response.minutely_15_units), (response.hourly, response.hourly_units)
    columns, units = max(blocks, key=lambda block: sum(name.startswith("wind") for name in block[0]))
    columns, units = (columns, units) if columns else blocks[1]
    timestamps = columns.pop("time", [])
    _check_size(len(timestamps), len(columns))
    default_units = {name: "km/h" for name in columns if name.startswith(("wind_speed", "windspeed"))}
    times = parse_times(timestamps, timezone(timedelta(seconds=response.utc_offset_seconds)))
    return _RawRun(response.issued, times, columns, default_units | units)


def _transpose_rows(
    issued: str | float | None, timestamps: list[Any], rows: list[dict[str, Any]], units: dict[str, str]
) -> _RawRun:
    names = dict.fromkeys(name for row in rows for name in row if name != "time")
    _check_size(len(rows), len(names))
    return _RawRun(issued, parse_times(timestamps), {name: [row.get(name) for row in rows] for name in names}, units)


def _check_size(time_count: int, variable_count: int) -> None:
    if time_count > MAX_TIMES_PER_RUN or variable_count > MAX_VARIABLES:
        limits = f"the limits are {MAX_TIMES_PER_RUN} and {MAX_VARIABLES}"
        raise BadMessage("too_large", f"the run has {time_count} times and {variable_count} variables; {limits}")
