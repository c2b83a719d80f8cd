"""The tables of `streamer report`: what a group published over a period, and what its advice earned."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from streamer.core.signals import SIGNALS
from streamer.core.times import HOUR
from streamer.engine.error_sums import BLEND_INDEX, ErrorSums
from streamer.engine.kind import MAX_HORIZON
from streamer.evaluation.published_scores import Actuals, ScoreKey, score_messages
from streamer.rendering.cells import format_time_span
from streamer.storage import forecast_log, history, ledger
from streamer.storage.series import StoredSeries, list_assets

type Row = dict[str, object]


@dataclass(frozen=True)
class ReportQuery:
    start: float
    end: float
    asset_pattern: str = "*"
    has_every_lead: bool = False
    rated_kw: float | None = None  # converts yaw's full-load hours to MWh
    price_per_mwh: float | None = None  # converts MWh to money where the plant had no prices


def build_report_tables(
    db: sqlite3.Connection, series: StoredSeries, targets: tuple[str, ...], query: ReportQuery
) -> dict[str, list[Row]]:
    actuals = _read_actuals(db, series, targets, query)
    # A forecast is published after its origin, and one that is published over a horizon later has expired.
    messages = forecast_log.iter_forecasts(
        db, series.id, query.start - series.step, query.end + MAX_HORIZON * series.step
    )
    scores = score_messages(messages, actuals, series.step, query.start, query.end)
    counters = ledger.sum_ledgers(db, series.id, query.start, query.end)
    tables = {
        "Published forecasts": [
            row for key in sorted(scores) for row in _describe_scores(key, scores[key], series.step, query)
        ],
        "Data availability": [
            row
            for asset in sorted(actuals)
            for row in _describe_availability(asset, actuals[asset], series.step, query)
        ],
        "Advice": [
            _describe_advice(asset, counters[asset], query)
            for asset in sorted(counters)
            if fnmatchcase(asset, query.asset_pattern)
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}


def _read_actuals(
    db: sqlite3.Connection, series: StoredSeries, targets: tuple[str, ...], query: ReportQuery
) -> dict[str, Actuals]:
    assets, actuals = list_assets(db, series.id), {}
    first_slot, last_slot = query.start // series.step, query.end // series.step + MAX_HORIZON
    for stored in map(history.deduplicate_slots, history.iter_shards(db, series.id)):
        slots = stored.select((stored.slots >= first_slot) & (stored.slots <= last_slot))
        values = slots.mask_stuck_values()
        for indices in np.split(np.arange(len(slots.rows)), np.flatnonzero(np.diff(slots.rows)) + 1):
            if len(indices) and fnmatchcase(asset := assets[slots.rows[indices[0]]], query.asset_pattern):
                columns = {signal: values[indices, series.signals.index(signal)] for signal in targets}
                actuals[asset] = Actuals(slots.slots[indices], columns)
    return actuals


def _describe_scores(key: ScoreKey, sums: ErrorSums, step: float, query: ReportQuery) -> Iterator[Row]:
    leads = range(1, key.horizon + 1) if query.has_every_lead else sorted({1, -(-key.horizon // 2), key.horizon})
    parts = [(format_time_span(lead * step), sums, lead - 1) for lead in leads] + [("all", sums.merge_leads(), 0)]
    for lead_time, part, lead_index in parts:
        index, metrics = (0, BLEND_INDEX, lead_index), part.compute_metrics()
        if sample_count := int(part.sample_count[index]):
            yield {
                "asset": key.asset,
                "signal": key.signal,
                "lead time": lead_time,
                "unit": SIGNALS[key.signal].unit,
                "samples": sample_count,
                "MAE": float(metrics.mae[index]),
                "RMSE": float(metrics.rmse[index]),
                "skill over persistence": float(metrics.skill[index]),
                "p10-p90 coverage": float(metrics.coverage[index]),
            }


def _describe_availability(asset: str, actuals: Actuals, step: float, query: ReportQuery) -> Iterator[Row]:
    first_slot, end_slot = math.floor(query.start / step) + 1, math.floor(query.end / step) + 1
    is_in_period = (actuals.slots >= first_slot) & (actuals.slots < end_slot)
    for signal, values in actuals.values.items():
        if np.isfinite(values).any():
            valid_count, slot_count = int(np.isfinite(values[is_in_period]).sum()), end_slot - first_slot
            availability = _divide(100 * valid_count, slot_count)
            yield {"asset": asset, "signal": signal, "valid samples": valid_count, "availability (%)": availability}


def _describe_advice(asset: str, counters: Mapping[str, float], query: ReportQuery) -> Row:
    """Energy is counted only while the advice was followed, for the advised and the conventional controller alike."""
    row: Row = {
        "asset": asset,
        "messages": round(counters["advice_count"]),
        "advised (h)": counters["observed_s"] / HOUR,
        "followed (%)": _divide(100 * counters["followed_s"], counters["observed_s"]),
    }
    gain_mwh = None
    if "energy_full_load_s" in counters:
        gain_hours = (counters["energy_full_load_s"] - counters["conventional_energy_full_load_s"]) / HOUR
        gain_mwh = gain_hours * query.rated_kw / 1000 if query.rated_kw else None
        row |= {
            "moves advised": round(counters["move_count"]),
            "moves followed": round(counters["followed_move_count"]),
            "yaw starts": round(counters["start_count"]),
            "conventional starts": round(counters["conventional_start_count"]),
            "travel (deg)": counters["travel_deg"],
            "conventional travel (deg)": counters["conventional_travel_deg"],
            "mean misalignment (deg)": _divide(counters["misalignment_deg_s"], counters["observed_s"]),
            "energy gain (full-load h)": gain_hours,
        }
    elif "energy_mwh" in counters:
        gain_mwh = counters["energy_mwh"] - counters["conventional_energy_mwh"]
        row |= {"energy (MWh)": counters["energy_mwh"], "conventional (MWh)": counters["conventional_energy_mwh"]}
    if gain_mwh is not None:
        row["energy gain (MWh)"] = gain_mwh
        if counters.get("revenue") or counters.get("conventional_revenue"):
            row["revenue gain"] = counters["revenue"] - counters["conventional_revenue"]
        elif query.price_per_mwh is not None:
            row["revenue gain"] = gain_mwh * query.price_per_mwh
    return row


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
