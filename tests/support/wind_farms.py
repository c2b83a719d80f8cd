"""A simulated hourly site with weather runs. The wind reaches each asset DELAY_SLOTS after the previous one."""

from typing import NamedTuple

import numpy as np

from streamer.config.groups import ModelSettings
from streamer.config.sections import TrainingSettings
from streamer.core.times import HOUR
from streamer.core.weather import WeatherRun
from streamer.engine.forecasts import concatenate_forecasts
from streamer.evaluation.backtest import Backtest
from streamer.inputs.files.reader import Table
from tests.support.sites import START

HORIZON, RUN_INTERVAL_SLOTS, RUN_SLOTS, DELAY_SLOTS, RATED_KW = 12, 6, 24, 2, 2000


class WindFarm(NamedTuple):
    times: np.ndarray
    tables: dict
    runs: list


def make_wind_speeds(random, slot_count):
    impulse_response = 0.9 ** np.arange(60)
    noise = random.normal(size=slot_count + len(impulse_response) - 1)
    return np.abs(8 + 1.2 * np.convolve(noise, impulse_response, "valid"))


def make_runs(location, times, values):
    """Return a run of RUN_SLOTS after every RUN_INTERVAL_SLOTS, from `values` at `times`."""
    runs = []
    for start in range(0, len(times) - RUN_SLOTS, RUN_INTERVAL_SLOTS):
        span = slice(start + 1, start + 1 + RUN_SLOTS)
        columns = {name: series[span].round(2).tolist() for name, series in values.items()}
        runs.append(WeatherRun(location, float(times[start]), times[span].tolist(), columns))
    return runs


def make_wind_farm(slot_count, assets="abc"):
    random, length = np.random.default_rng(0), slot_count + RUN_SLOTS
    times = START + HOUR * np.arange(length, dtype=float)
    wind = make_wind_speeds(random, length + DELAY_SLOTS * len(assets))
    tables, runs = {}, []
    for index, asset in enumerate(assets):
        speeds = wind[DELAY_SLOTS * (len(assets) - index) :][:length]
        power_kw = RATED_KW / (1 + np.exp(4 - speeds / 2)) * random.uniform(0.97, 1, length)
        tables[asset] = Table(times[:slot_count], {"power": power_kw[:slot_count].round(1)})
        runs += make_runs(asset, times, {"wind_speed": np.abs(0.8 * speeds + random.normal(0, 0.5, length))})
    return WindFarm(times[:slot_count], tables, sorted(runs, key=lambda run: run.issued))


def run_site_backtest(tables, kind="power", **options):
    """Return the backtest, and each asset's forecasts by name."""
    settings = ModelSettings(kind=kind, step="1h", horizon=HORIZON)
    backtest = Backtest(tables, settings, TrainingSettings(enabled=False), **options)
    forecasts = concatenate_forecasts(list(backtest))
    return backtest, {name: forecasts.select(forecasts.rows == row) for row, name in enumerate(backtest.engine.assets)}
