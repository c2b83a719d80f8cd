"""Hand-built engines, forecasts and plants, so that a test controls exactly what an advisor receives."""

from pathlib import Path

import numpy as np

from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.sluice.plant import Plant
from streamer.core.per_asset import PerAsset
from streamer.core.settings import read_toml
from streamer.core.times import HOUR, parse_time
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.kinds.registry import get_kind_spec

ROOT = Path(__file__).parents[2]
EXAMPLE_PLANT = ROOT / "deploy/plant.toml"
T0 = parse_time("2027-01-04T00:00:00Z")
TIDAL_PERIOD_S = 12.42 * HOUR
PUMPING = {"power_mw": 1.5, "head_m": [0, 1, 2], "flow_m3_s": [150, 90, 0]}


def make_plant(basin=None, turbines=None, **overrides):
    """Return the example plant, but two-way, with its datum at mean sea level, and without limits or prices."""
    table = read_toml(EXAMPLE_PLANT) | {"generation": "two-way", "mean_sea_level_m": 0, "price": None} | overrides
    table["basin"] |= {"min_level_m": None, "max_level_m": None} | (basin or {})
    table["turbines"] |= turbines or {}
    return Plant.model_validate(table)


def make_sluice_advisor(engine, plant):
    return SluiceAdvisor(engine, PerAsset(plant), PerAsset(HOUR))


def compute_sea_level(times, amplitude_m=3.5):
    return amplitude_m * np.sin(2 * np.pi * (np.asarray(times) - T0) / TIDAL_PERIOD_S)


def make_engine(kind_name, step_s, stream_count=1):
    engine = Engine("site", get_kind_spec(kind_name).kind_type(step_s), None)
    engine.assets.extend(f"unit{row}" for row in range(stream_count))
    return engine


def make_forecasts(engine, origin, values, half_widths, signals, quality=0, curves=()):
    """Return one forecast per stream. `values` broadcasts to [stream, target, lead]; `half_widths` is per target."""
    stream_count, kind = len(engine.assets), engine.kind
    values = np.broadcast_to(values, (stream_count, len(kind.targets), kind.horizon))
    quantile_offsets = np.array([0, -1, 0, 1])[:, None] * np.reshape(half_widths, (-1, 1, 1))
    readings = np.full((stream_count, len(kind.signals)), np.nan, np.float32)
    for name, value in signals.items():
        readings[:, kind.signals.index(name)] = value
    zeros = np.zeros(stream_count, int)
    return Forecasts(
        rows=np.arange(stream_count),
        origins=zeros + float(origin),
        lags=zeros + 0.0,
        values=(values[:, :, None] + quantile_offsets).astype(np.float32),
        origin_values=readings,
        quality=zeros + quality,
        regimes=zeros,
        weights=np.zeros((stream_count, 3)),
        valid_counts=zeros,
        expert_values=np.zeros((stream_count, 0)),
        curves=list(curves) * stream_count,
        model=0,
    )


def make_wind_forecasts(engine, origin, direction, speed=8.0, half_width=5.0, quality=0, **signals):
    values = np.stack(np.broadcast_arrays(speed, direction), axis=-1)[..., None]
    signals = {"wind_speed": speed, "wind_direction": direction} | signals
    batch = make_forecasts(engine, origin, values, (0.5, half_width), signals, quality)
    batch.values[:, engine.kind.targets.index("wind_direction")] %= 360
    return batch


def make_tide_forecasts(engine, origin, datum_m=0.0, quality=0, **signals):
    def compute_gauge_level(times):
        return compute_sea_level(times) + datum_m

    values = compute_gauge_level(origin + engine.step * np.arange(1, engine.horizon + 1))
    signals = {"level": compute_gauge_level(origin)} | signals
    return make_forecasts(engine, origin, values, 0.05, signals, quality, [compute_gauge_level])


def collect_advice(advisor, batch, now=None):
    """Return the advice for `batch`, including that of its jobs. `now` defaults to the origin."""
    now = float(batch.origins[0]) if now is None else now
    advice = advisor.advise(batch, now)
    for job in advisor.take_jobs():
        advice += advisor.finish_job(job, job.run(), now)
    return advice


def restore_advisor(source, destination):
    """Copy the state of `source` to `destination`, as a restart does."""
    for name, table in source.tables.items():
        destination.tables[name].restore_state({key: array.copy() for key, array in table.export_state().items()})
    destination.resume()
