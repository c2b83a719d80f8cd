"""The demo's site, three wind turbines beside a tidal lagoon: its settings, its messages and its console summary."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from streamer.advice.message import Advice
from streamer.advice.sluice.plant import read_plant
from streamer.commissioning.demo_machines import RATED_KW, SLOT_S, TURBINES, Lagoon, Maintenance, Values, WindTurbine
from streamer.commissioning.demo_weather import MINUTE, DemoWeather
from streamer.commissioning.traffic import TrafficLine
from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.times import DAY, HOUR, format_duration
from streamer.monitoring.health import get_latest_actuals
from streamer.monitoring.status import GroupStatus
from streamer.mqtt.forecast_message import ForecastMessage
from streamer.mqtt.publisher import Publisher

type AdviceGetter = Callable[[str, str], Advice | None]  # takes a group and an asset

SITE, TOTAL, LAGOON = "coast", "wind-farm", "lagoon"
PLANT_FILE = "plant.toml"
# The history before the demo starts, so that models and error metrics exist at once.
WIND_HISTORY_S, POWER_HISTORY_S, TIDE_HISTORY_S = 10 * HOUR, 10 * DAY, 16 * DAY
WEATHER_INTERVAL_S = 6 * HOUR
SCHEDULE_DAYS = 3  # ahead
SETTLEMENT_PERIOD_S = 1800
POLL_INTERVAL_S = 0.02
PLANT_TOML = """
[basin]
level_m = [-5.0, 0.0, 5.0]
area_km2 = [2.0, 3.5, 4.0]
[turbines]
count = 6
diameter_m = 5.0
rpm = 85.0
rated_mw = 8.0
min_head_m = 1.0
n11 = [150.0, 260.0, 430.0]
q11 = [2.5, 3.8, 4.0]
efficiency = [0.88, 0.75, 0.45]
flood_factor = 0.85
idle_discharge = 1.1
[sluices]
area_m2 = 300.0
discharge = 1.0
"""


def make_demo_settings(state_directory: Path, port: int, metrics_port: int) -> Settings:
    """Write the plant file to `state_directory`, and return settings with one group of each kind."""
    plant_path = state_directory / PLANT_FILE
    plant_path.write_text(PLANT_TOML)
    groups = {
        "turbines": {"kind": "wind", "topic": "sensors/{asset}/wind", "step": format_duration(MINUTE)},
        "output": {
            "kind": "power",
            "topic": "sensors/{asset}/power",
            "step": format_duration(SLOT_S),
            "horizon": 72,
            "rated_kw": RATED_KW,
            "weather": {"topic": "weather/{asset}"},
            "schedule": {"topic": "schedule/{asset}/power"},
            "ramp": {"window": "2h", "size_fraction": 0.25},
            "sites": {SITE: {"assets": list(TURBINES), "total": TOTAL}},
        },
        "gauges": {
            "kind": "tide",
            "topic": "sensors/{asset}/tide",
            "step": format_duration(SLOT_S),
            "schedule": {"topic": "schedule/{asset}/tide"},
            "sluice": {"plant": plant_path},
        },
    }
    return Settings.model_validate(
        {
            "mqtt": {"port": port, "embedded": True},
            "metrics": {"port": metrics_port},
            "state": {"dir": state_directory},
            "groups": groups,
        }
    )


@dataclass
class _Sensor:
    group: str
    asset: str
    measure_values: Callable[[float, Advice | None], Values]
    next_time: float


class DemoSite:
    """Produces the site's messages, as topics and payloads, in order of time."""

    def __init__(self, settings: Settings, start_time: float) -> None:
        self._groups, self._start_time = settings.groups, start_time
        self._maintenance = maintenance = Maintenance(start_time)
        aligned_start = start_time // WEATHER_INTERVAL_S * WEATHER_INTERVAL_S
        self._next_run_time = aligned_start - POWER_HISTORY_S
        self._next_schedule_time = start_time
        self._weather = DemoWeather(start_time - TIDE_HISTORY_S, len(TURBINES))
        tide_start = aligned_start - TIDE_HISTORY_S
        self._plant = read_plant(settings.state.dir / PLANT_FILE)
        self._sensors = [
            _Sensor("gauges", LAGOON, Lagoon(self._plant, tide_start, maintenance).measure_levels, tide_start)
        ]
        for index, asset in enumerate(TURBINES):
            turbine = WindTurbine(index, self._weather, maintenance)
            self._sensors.append(_Sensor("turbines", asset, turbine.measure_wind, aligned_start - WIND_HISTORY_S))
            self._sensors.append(_Sensor("output", asset, turbine.measure_power, self._next_run_time))

    def iter_power_history(self) -> Iterator[TrafficLine]:
        """Yield the wind farm's past traffic. A backlog cannot replace it: a run is visible only from its arrival."""
        sensors = [sensor for sensor in self._sensors if sensor.group == "output"]
        while (now := self._next_run_time) < self._start_time:
            for topic, payload in (*self._iter_readings(sensors, now, lambda *_: None), *self._iter_runs(now)):
                yield TrafficLine.from_message(now, topic, msgspec.json.encode(payload), retain=False)

    def drain_messages(self, now: float, get_advice: AdviceGetter) -> list[tuple[str, bytes]]:
        """Return the messages up to `now` that no earlier call returned."""
        messages = (
            *self._iter_runs(now),
            *self._iter_schedules(now),
            *self._iter_readings(self._sensors, now, get_advice),
        )
        return [(topic, msgspec.json.encode(payload)) for topic, payload in messages]

    def _iter_readings(
        self, sensors: list[_Sensor], now: float, get_advice: AdviceGetter
    ) -> Iterator[tuple[str, object]]:
        for sensor in sensors:
            group, readings = self._groups[sensor.group], []
            while (time := sensor.next_time) <= now:
                readings.append({"time": time, **sensor.measure_values(time, get_advice(sensor.group, sensor.asset))})
                sensor.next_time += group.step
            if readings:
                yield group.topic.format(asset=sensor.asset), readings

    def _iter_runs(self, now: float) -> Iterator[tuple[str, object]]:
        while self._next_run_time <= now:
            yield f"weather/{SITE}", self._weather.build_run(self._next_run_time)
            self._next_run_time += WEATHER_INTERVAL_S

    def _iter_schedules(self, now: float) -> Iterator[tuple[str, object]]:
        """Once a day, yield the next days' outages and prices."""
        if now < self._next_schedule_time:
            return
        self._next_schedule_time = now + DAY
        today = int((now - self._start_time) // DAY)
        lagoon_periods = _build_price_periods(now)
        for index, start, end in map(self._maintenance.get_outage, range(today - 1, today + SCHEDULE_DAYS)):
            yield f"schedule/{TURBINES[index]}/power", [{"start": start, "end": end, "available_kw": 0}]
            lagoon_periods.append({"start": start, "end": end, "turbines_in_service": self._plant.turbines.count - 1})
        yield f"schedule/{LAGOON}/tide", lagoon_periods


def _build_price_periods(now: float) -> list[dict[str, float]]:
    """Return prices per MWh, with a peak in the morning and a higher one in the evening."""
    first_start = now // SETTLEMENT_PERIOD_S * SETTLEMENT_PERIOD_S
    periods = []
    for start in np.arange(first_start, first_start + SCHEDULE_DAYS * DAY, SETTLEMENT_PERIOD_S).tolist():
        hour = start % DAY / HOUR
        price = 50 + 35 * math.exp(-(((hour - 8) / 2.5) ** 2)) + 75 * math.exp(-(((hour - 17.5) / 2.5) ** 2))
        periods.append({"start": start, "end": start + SETTLEMENT_PERIOD_S, "price": round(price, 2)})
    return periods


def send_messages(
    site: DemoSite, settings: Settings, clock: Clock, get_advice: AdviceGetter, stop: threading.Event
) -> None:
    """Publish the site's messages as `clock` reaches their times, until `stop` is set."""
    with Publisher(settings.mqtt) as publisher:
        while not stop.wait(POLL_INTERVAL_S):
            for topic, payload in site.drain_messages(clock.get_time(), get_advice):
                publisher.send(topic, payload)


def build_summary_rows(group: GroupStatus) -> Iterator[dict[str, object]]:
    """Yield a row per target: one asset's published forecast and the whole group's scores, both at the last lead."""
    engine, payloads = group.engine, group.statistics.latest_forecasts
    asset = TOTAL if TOTAL in payloads else min(payloads)
    forecast = msgspec.json.decode(payloads[asset], type=ForecastMessage)
    actuals = get_latest_actuals(engine, np.array([engine.resampler.rows[asset]]))[0].tolist()
    metrics = engine.forecaster.scores.compute_metrics()
    advice = group.statistics.latest_advice.get(asset)
    for target_index, name in enumerate(engine.kind.targets):
        if signal := forecast.signals.get(name):
            yield {
                "asset": asset,
                "signal": name,
                "now": actuals[target_index],
                "lead time": format_duration(engine.step * engine.horizon),
                "forecast": signal.value[-1],
                "10-90 %": f"{signal.p10[-1]:.4g} to {signal.p90[-1]:.4g}",
                "MAE": float(metrics["mae"][target_index, 0, -1]),
                "skill": f"{metrics['skill'][target_index, -1]:.0%}",
                "model": forecast.model,
                "advice": advice.action if advice else None,
            }
