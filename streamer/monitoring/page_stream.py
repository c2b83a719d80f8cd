"""Everything that the page shows of one stream: its view, its stored readings and its published messages."""

import math
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from streamer.advice.message import Advice, NoAdvice, Operate, SettlementPeriod, Stage
from streamer.core.errors import UserError
from streamer.core.signals import wrap_degrees
from streamer.core.times import parse_time
from streamer.engine.kind import Array
from streamer.monitoring.page_view import GroupView, StreamDetail
from streamer.mqtt.forecast_message import ForecastMessage
from streamer.storage import database, history, series

_MODE_NAMES = {
    ("stop", "closed"): "Hold",
    ("generate", "closed"): "Generate",
    ("generate", "open"): "Generate and sluice",
    ("pump_in", "closed"): "Pump in",
    ("pump_out", "closed"): "Pump out",
}


class TimedStage(NamedTuple):
    start: float  # epoch seconds
    end: float
    mode_name: str
    stage: Stage


class Outage(NamedTuple):
    start: float  # epoch seconds
    end: float
    available_kw: float
    asset: str


class PageStream:
    def __init__(self, group: GroupView, detail: StreamDetail, now: float, state_directory: Path) -> None:
        self.group, self.detail, self.now = group, detail, now
        self.times = detail.slots * group.step_s
        self._readings = _read_stored_readings(state_directory, group, detail)
        for name, actuals in zip(group.targets, detail.window_actuals, strict=True):
            if not self.has_readings(name):
                self._readings[name] = actuals
        payload = detail.forecast_payload
        self.forecast = msgspec.json.decode(payload, type=ForecastMessage) if payload else None
        self.advice = get_current_advice(detail.stream.advice, now)
        self.plan = self.advice if isinstance(self.advice, Operate) else None
        self.stages = list_stages(self.plan) if self.plan else []
        self.outages = sorted(
            Outage(start, end, available_kw, asset)
            for asset, periods in detail.outages.items()
            for start, end, available_kw in periods.tolist()
        )

    def get_readings(self, signal: str) -> Array:
        """Return `signal` at `times`, with NaN where it was not measured."""
        return self._readings.get(signal, np.full(len(self.times), np.nan))

    def has_readings(self, signal: str) -> bool:
        return bool(np.isfinite(self.get_readings(signal)).any())

    def get_forecast_times(self) -> Array:
        if self.forecast is None:
            return np.zeros(0)
        origin, end = parse_time(self.forecast.origin), parse_time(self.forecast.valid_until)
        return np.asarray(np.arange(origin, end, self.forecast.step_s) + self.forecast.step_s)

    def compute_misalignment(self) -> Array:
        """Return the wind direction clockwise from the nacelle, in degrees, at `times`."""
        difference = self.get_readings("wind_direction") - self.get_readings("nacelle_position")
        vane_angle = self.get_readings("vane_angle")
        return wrap_degrees(np.where(np.isnan(vane_angle), difference, vane_angle))

    def find_current_period(self) -> SettlementPeriod | None:
        periods = self.plan.periods if self.plan else []
        return next((period for period in periods if self.now < parse_time(period.end)), None)


def get_current_advice(advice: Advice | None, now: float) -> Advice | None:
    """Return `advice` unless it has expired. A withdrawal applies until it is replaced."""
    return advice if advice and (isinstance(advice, NoAdvice) or now < advice.expires_at) else None


def list_stages(plan: Operate) -> list[TimedStage]:
    edges = [*(parse_time(stage.start) for stage in plan.schedule), parse_time(plan.schedule_end)]
    return [
        TimedStage(edges[index], edges[index + 1], _MODE_NAMES.get((stage.turbines, stage.sluices), "Sluice"), stage)
        for index, stage in enumerate(plan.schedule)
    ]


def find_current_stage(plan: Operate, now: float) -> TimedStage:
    stages = list_stages(plan)
    return next((stage for stage in stages if now < stage.end), stages[-1])


def _read_stored_readings(state_directory: Path, group: GroupView, detail: StreamDetail) -> dict[str, Array]:
    """Return every signal at `detail.slots`, or nothing if the store cannot be read.

    The engine's windows hold neither state signals nor the power that was measured during an outage.
    """
    try:
        with database.open_store(state_directory) as db:
            series_id = series.require_series(db, group.name, group.kind_name, group.step_s)
            signals = series.read_signals(db, series_id)
            ids = {name: asset_id for asset_id, name, _, _ in series.list_asset_records(db, series_id)}
            if (asset_id := ids.get(detail.stream.asset)) is None:
                return {}
            # A stale stream's slots lie behind the newer ones of the other streams in its shard.
            depth = len(detail.slots) + max(0, math.ceil(detail.stream.age_s / group.step_s))
            max_slot_count = min(depth, 10 * len(detail.slots)) * min(len(ids), history.SHARD_SIZE)
            stored = next(history.iter_shards(db, series_id, asset_id // history.SHARD_SIZE, max_slot_count), None)
    except UserError:
        return {}
    if stored is None or not (mask := (stored.rows == asset_id) & np.isin(stored.slots, detail.slots)).any():
        return {}
    stored = history.deduplicate_slots(stored.select(mask))
    values = np.full((len(detail.slots), len(signals)), np.nan)
    values[stored.slots - detail.slots[0]] = stored.values
    return dict(zip(signals, values.T, strict=True))
