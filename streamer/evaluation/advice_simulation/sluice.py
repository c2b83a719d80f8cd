"""A simulated tidal plant that follows sluice advice."""

import math
from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamer.advice.message import Advice, Operate, Stage
from streamer.advice.sluice.basins import (
    ADVISED,
    CONVENTIONAL,
    START_HEADS_M,
    STOP_HEADS_M,
    Environment,
    SimulatedBasins,
)
from streamer.advice.sluice.conditions import build_conditions
from streamer.advice.sluice.datum import find_reading_datum_error
from streamer.advice.sluice.gauge_check import TIDAL_PERIOD_S
from streamer.advice.sluice.hydraulics import Mode, get_hydraulics
from streamer.advice.sluice.plant import Plant
from streamer.advice.sluice.sea_level import build_cubic_curve
from streamer.core.errors import UserError
from streamer.core.times import parse_time
from streamer.engine.schedules import Schedules
from streamer.evaluation.advice_simulation.machine import SimulatedMachine, SummaryRow, get_finite_readings
from streamer.inputs.files.reader import Table

_INTERPOLATION_READING_COUNT = 3  # earlier readings that the cubic needs


class _ModePeriod(NamedTuple):
    """A mode that lasts until the next period's start. The defaults apply when there is no advice."""

    start: float
    commands: tuple[str, str] = ("none", "closed")
    mode: Mode = Mode.HOLD

    @classmethod
    def from_stage(cls, stage: Stage) -> _ModePeriod:
        commands = stage.turbines, stage.sluices
        return cls(parse_time(stage.start), commands, Mode.from_commands(*commands))


class SimulatedTidalPlant(SimulatedMachine):
    command_columns = ("turbines", "sluices")

    def __init__(self, plant: Plant, table: Table, max_gap_s: float) -> None:
        """No basin is simulated across a gap in the sea level readings that exceeds `max_gap_s`."""
        super().__init__()
        self._plant, self._max_gap_s = plant, max_gap_s
        self._reading_times, gauge_levels_m = get_finite_readings(table, "level")
        if error := find_reading_datum_error(plant, self._reading_times, gauge_levels_m):
            raise UserError(error)
        self._sea_levels_m = gauge_levels_m - plant.mean_sea_level_m
        self._hydraulics, self._turbine_count = get_hydraulics(plant), plant.turbines_in_service
        self._basins, self._simulated_s = SimulatedBasins.from_level(0.0), 0.0
        self._periods = [_ModePeriod(-math.inf)]
        self._logged_commands: tuple[str, str] | None = None

    def read_sensors(self) -> dict[str, float]:
        return {"basin_level": self._basins.advised_level_m + self._plant.mean_sea_level_m}

    def follow_advice(self, advice: Advice) -> None:
        if not isinstance(advice, Operate):
            self._periods = [_ModePeriod(self.now)]
            return
        self._turbine_count = advice.turbines_in_service
        end, periods = advice.expires_at, map(_ModePeriod.from_stage, advice.schedule)
        self._periods = [*(period for period in periods if period.start < end), _ModePeriod(end)]

    def summarize(self, totals: dict[str, float]) -> list[SummaryRow]:
        best_index, min_head_m = int(self._basins.revenue[CONVENTIONAL].argmax()), self._plant.turbines.min_head_m
        start_head_m, stop_head_m = min_head_m + START_HEADS_M[best_index], min_head_m + STOP_HEADS_M[best_index]
        controller = f"best fixed heads (start {start_head_m:g} m, stop {stop_head_m:g} m)"
        best_basin_index = CONVENTIONAL.start + best_index
        return [self._summarize_basin("advice", ADVISED), self._summarize_basin(controller, best_basin_index)]

    def _summarize_basin(self, controller: str, index: int) -> SummaryRow:
        basins = self._basins
        row: SummaryRow = {"controller": controller, "energy (MWh)": round(float(basins.energy_mwh[index]), 1)}
        if self._plant.price:
            row["revenue"] = round(float(basins.revenue[index]))
        duration_s = max(self._simulated_s, TIDAL_PERIOD_S)
        row["switches a tide"] = round(float(basins.switch_counts[index]) * TIDAL_PERIOD_S / duration_s, 1)
        return row

    def _simulate_until(self, end: float) -> None:
        self._log_command_changes(end)
        start_index, end_index = np.searchsorted(self._reading_times, [self.now, end], "right")
        if not end_index or max(end - self._reading_times[end_index - 1], end - self.now) > self._max_gap_s:
            return
        # Readings after `end` are excluded: the advisor reads the resulting basin level, so they would leak.
        readings = slice(max(start_index - _INTERPOLATION_READING_COUNT, 0), end_index)
        sea = build_cubic_curve(self._reading_times[readings], self._sea_levels_m[readings])
        conditions = build_conditions(self._plant, Schedules(), "", self.now, end).limit_turbines(self._turbine_count)
        environment = Environment(self._hydraulics, sea, conditions, lambda time: self._get_period(time).mode)
        self._basins = self._basins.simulate_period(environment, self.now, end)
        self._simulated_s += end - self.now

    def _log_command_changes(self, end: float) -> None:
        for time in [self.now, *(period.start for period in self._periods if self.now < period.start < end)]:
            if (commands := self._get_period(time).commands) != self._logged_commands:
                self._command_log[time] = self._logged_commands = commands

    def _get_period(self, time: float) -> _ModePeriod:
        return self._periods[bisect_right(self._periods, time, key=attrgetter("start")) - 1]
