"""The demo's turbines and lagoon. Each follows its advice while that is valid, and otherwise its own controller."""

from typing import NamedTuple

import numpy as np

from streamer.advice.message import Advice, Move, Operate, YawAdvice
from streamer.advice.sluice.hydraulics import Hydraulics, Mode
from streamer.advice.sluice.plant import Plant
from streamer.commissioning.demo_weather import MINUTE, DemoWeather, describe_wind
from streamer.core.signals import wrap_degrees
from streamer.core.times import DAY, HOUR, parse_time
from streamer.kinds.random_processes import FloatArray
from streamer.kinds.tide.simulator import simulate_tide

type Values = dict[str, float]

TURBINES = ("wt1", "wt2", "wt3")
SLOT_S = 10 * MINUTE  # of power and of the tide
RATED_KW = 3000
CUT_IN_M_S, RATED_M_S, CUT_OUT_M_S = 3, 12.5, 25
YAW_DEG_PER_MINUTE = 30
YAW_DEADBAND_DEG = 15
OUTAGE_DELAY_S, OUTAGE_DURATION_S = 4 * HOUR, 3 * HOUR
START_HEAD_M, STOP_HEAD_M, EQUALISED_HEAD_M = 2.5, 1.2, 0.1
TIDE_SEED = 3
SIMULATED_TIDE_SLOTS = 100_000  # the tide repeats after this


class Maintenance(NamedTuple):
    """One outage a day, of each wind turbine in turn and of one of the lagoon's turbines."""

    start_time: float  # of the demo

    def get_outage(self, day: int) -> tuple[int, float, float]:
        """Return the wind turbine's index, and the start and end. `day` counts from the demo's start."""
        start = self.start_time // HOUR * HOUR + OUTAGE_DELAY_S + day * DAY
        return (day - 1) % len(TURBINES), start, start + OUTAGE_DURATION_S

    def find_stopped_turbine(self, interval_end: float) -> int | None:
        _, first_start, _ = self.get_outage(0)
        index, start, end = self.get_outage(int((interval_end - first_start) // DAY))
        return index if start < interval_end <= end else None


class WindTurbine:
    def __init__(self, index: int, weather: DemoWeather, maintenance: Maintenance) -> None:
        self._index, self._weather, self._maintenance = index, weather, maintenance
        self._heading_deg: float | None = None  # not wrapped, so that it gives the cable twist
        self._untwisted_deg = self._target_deg = 0.0

    def measure_power(self, time: float, _advice: Advice | None) -> Values:
        """Return the means of the slot that ends at `time`."""
        winds = self._weather.get_wind(self._index, time - np.arange(0.0, SLOT_S, MINUTE))
        speeds, is_available = np.abs(winds), self._is_available(time)
        return {
            **describe_wind(winds.mean()),
            "power": round(float(compute_power(speeds).mean()) * is_available, 1),
            "available": float(is_available),
        }

    def measure_wind(self, time: float, advice: Advice | None) -> Values:
        """Turn the nacelle through the minute that ends at `time`, and return that minute's readings."""
        wind = describe_wind(self._weather.get_wind(self._index, np.array([time]))[0])
        if self._heading_deg is None:
            self._heading_deg = self._target_deg = self._untwisted_deg = wind["wind_direction"]
        misalignment_deg = wrap_degrees(wind["wind_direction"] - self._heading_deg)
        if isinstance(advice, YawAdvice) and time < advice.expires_at + MINUTE:
            if isinstance(advice, Move):
                travel_deg = advice.travel_deg if advice.turn == "clockwise" else -advice.travel_deg
                self._target_deg = self._untwisted_deg + advice.twist_deg + travel_deg
        elif abs(misalignment_deg) > YAW_DEADBAND_DEG and self._is_available(time):
            self._target_deg = self._heading_deg + misalignment_deg
        self._heading_deg += min(max(self._target_deg - self._heading_deg, -YAW_DEG_PER_MINUTE), YAW_DEG_PER_MINUTE)
        return {
            **wind,
            "nacelle_position": round(self._heading_deg % 360, 1),
            "cable_twist": round(self._heading_deg - self._untwisted_deg, 1),
            "available": float(self._is_available(time)),
        }

    def _is_available(self, time: float) -> bool:
        return self._maintenance.find_stopped_turbine(time) != self._index


def compute_power(speeds_m_s: FloatArray) -> FloatArray:
    load_factors = ((speeds_m_s**3 - CUT_IN_M_S**3) / (RATED_M_S**3 - CUT_IN_M_S**3)).clip(0, 1)
    return np.asarray(RATED_KW * load_factors * (speeds_m_s < CUT_OUT_M_S))


class Lagoon:
    def __init__(self, plant: Plant, first_time: float, maintenance: Maintenance) -> None:
        self._hydraulics, self._maintenance = Hydraulics(plant), maintenance
        self._times = first_time + SLOT_S * np.arange(float(SIMULATED_TIDE_SLOTS))
        self._sea_levels_m = simulate_tide(np.random.default_rng(TIDE_SEED), self._times, amplitude=2.8)["level"]
        self._basin_level_m, self._mode = 0.0, Mode.HOLD

    def measure_levels(self, time: float, advice: Advice | None) -> Values:
        """Run the plant through the slot that ends at `time`, and return the levels at `time`."""
        if time > self._maintenance.start_time - DAY:  # no page or plan reads an earlier basin level
            for step_time in np.arange(time - SLOT_S + MINUTE / 2, time, MINUTE).tolist():
                self._advance_basin(step_time, advice)
            return {"level": self._get_sea_level(time), "basin_level": round(self._basin_level_m, 3)}
        return {"level": self._get_sea_level(time)}

    def _get_sea_level(self, time: float) -> float:
        position = (time - self._times[0]) / SLOT_S % (SIMULATED_TIDE_SLOTS - 1)
        before_m, after_m = self._sea_levels_m[int(position) : int(position) + 2].tolist()
        return round(float(before_m + position % 1 * (after_m - before_m)), 3)

    def _advance_basin(self, time: float, advice: Advice | None) -> None:
        sea_level_m = self._get_sea_level(time)
        self._mode = self._choose_mode(time, abs(self._basin_level_m - sea_level_m), advice)
        turbine_count = self._hydraulics.plant.turbines.count
        turbine_count -= self._maintenance.find_stopped_turbine(time) is not None
        level_m, _ = self._hydraulics.advance_basin(self._basin_level_m, sea_level_m, self._mode, turbine_count, MINUTE)
        self._basin_level_m = float(level_m)

    def _choose_mode(self, time: float, head_m: float, advice: Advice | None) -> Mode:
        if isinstance(advice, Operate) and time < advice.expires_at:
            started = [stage for stage in advice.schedule if parse_time(stage.start) <= time]
            return Mode.from_commands(started[-1].turbines, started[-1].sluices) if started else self._mode
        if head_m >= (STOP_HEAD_M if self._mode == Mode.GENERATE else START_HEAD_M):
            return Mode.GENERATE
        return Mode.SLUICE if self._mode != Mode.HOLD and head_m > EQUALISED_HEAD_M else Mode.HOLD
