"""A published forecast or plan as CSV to submit: one row per interval, with power in MW."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from streamer.core.signals import SIGNALS
from streamer.core.times import parse_time

type Interval = tuple[float, float, dict[str, object]]  # start, end and the other columns


def format_local_time(seconds: float, zone: tzinfo) -> str:
    """The offset is always written, so the two hours that share a name in autumn stay apart."""
    return datetime.fromtimestamp(seconds, zone).isoformat(timespec="seconds")


def format_submission_csv(message: dict[str, Any], zone: tzinfo) -> str:
    intervals = _iter_forecast_rows(message) if "signals" in message else _iter_plan_rows(message)
    rows = [
        {"interval_start": format_local_time(start, zone), "interval_end": format_local_time(end, zone), **columns}
        for start, end, columns in intervals
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else ["interval_start", "interval_end"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _iter_forecast_rows(forecast: dict[str, Any]) -> Iterator[Interval]:
    columns: dict[str, list[float]] = {}
    for signal, statistics in forecast["signals"].items():
        is_power = SIGNALS[signal].unit == "kW"
        for statistic, values in _flatten_statistics(statistics).items():
            name = signal + ("" if statistic == "value" else f"_{statistic}") + ("_mw" if is_power else "")
            columns[name] = [round(value / 1000, 5) for value in values] if is_power else values
    origin, step = parse_time(forecast["origin"]), forecast["step_s"]
    for index, cells in enumerate(zip(*columns.values(), strict=True)):
        yield origin + index * step, origin + (index + 1) * step, dict(zip(columns, cells, strict=True))


def _flatten_statistics(statistics: dict[str, Any]) -> dict[str, list[float]]:
    """Return the series with one number per lead. Further quantiles are nested one level down."""
    flattened: dict[str, Any] = {}
    for name, values in statistics.items():
        flattened |= values if isinstance(values, dict) else {name: values}
    return {name: values for name, values in flattened.items() if isinstance(values, list)}


def _iter_plan_rows(plan: dict[str, Any]) -> Iterator[Interval]:
    for period in plan.get("periods", ()):
        yield parse_time(period["start"]), parse_time(period["end"]), {"net_mw": period["net_mw"]}
