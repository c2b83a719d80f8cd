"""The schedule that each plant was last given, and the simulated basins at its start."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamer.advice.sluice.basins import SimulatedBasins
from streamer.advice.sluice.hydraulics import Mode
from streamer.advice.sluice.planner import SCHEDULE_STEPS, STEP_S, Plan
from streamer.advice.table import TrackedTable
from streamer.core.times import HOUR
from streamer.engine.kind import Array

_PAST_STEPS = 13 * HOUR // STEP_S
_STEP_OFFSETS_S = STEP_S * np.arange(-_PAST_STEPS, SCHEDULE_STEPS)


class Schedule(NamedTuple):
    """A plant is assumed to hold outside `start` to `end`. Times are epoch seconds, and -inf before the first plan."""

    start: float
    end: float  # when the advice expired or was withdrawn
    first_mode_start: float  # precedes `start` if the first mode continues the previous schedule's
    advised_since: float  # the plant has had advice without a gap from then until `end`
    modes: Array  # [SCHEDULE_STEPS]
    levels_m: Array  # modelled, at _STEP_OFFSETS_S from `start`; those before it follow the earlier schedules

    def get_mode(self, time: float) -> int:
        return int(self.modes[int((time - self.start) // STEP_S)]) if self.start <= time < self.end else Mode.HOLD

    def get_mode_before(self, time: float) -> tuple[int, float]:
        """Return the mode immediately before `time`, and the time at which that mode started."""
        if time > self.end:
            return Mode.HOLD, self.end
        if time < self.start:
            return Mode.HOLD, -math.inf
        modes = self.modes[: max(1, math.ceil((time - self.start) / STEP_S))]
        change_indices = np.flatnonzero(np.diff(modes))
        if not len(change_indices):
            return int(modes[-1]), self.first_mode_start
        return int(modes[-1]), self.start + (int(change_indices[-1]) + 1) * STEP_S

    def get_levels(self, times: Array) -> Array:
        """Return the modelled basin level at `times`."""
        offsets_s = np.minimum(times, self.end) - self.start if math.isfinite(self.start) else np.zeros(len(times))
        levels_m: Array = np.interp(offsets_s, _STEP_OFFSETS_S, self.levels_m)
        return levels_m

    def compute_travel(self, start: float, end: float) -> float:
        """Return the modelled distance that the basin level covers from `start` to `end`, in metres."""
        return float(np.abs(np.diff(self.get_levels(np.linspace(start, end, _PAST_STEPS)))).sum())


@dataclass(eq=False)
class PlanTable(TrackedTable):
    """State that changes once per plan. Levels are metres above mean sea level."""

    start: Array  # this field and the next six are a Schedule
    end: Array
    first_mode_start: Array
    advised_since: Array
    modes: Array
    past_levels_m: Array  # [_PAST_STEPS]
    expected_levels_m: Array  # [SCHEDULE_STEPS]
    expected_sea_levels_m: Array  # [SCHEDULE_STEPS]
    turbines_in_service: Array  # the upper bound that the plan assumed
    basin_levels_m: Array  # this field and the rest are the SimulatedBasins at `start`
    basin_modes: Array
    basin_energy_mwh: Array
    basin_revenue: Array
    basin_switch_counts: Array

    @classmethod
    def create_empty(cls) -> Self:
        never, basins = np.array(-np.inf), SimulatedBasins.from_level(0.0)
        return cls(
            start=never,
            end=never,
            first_mode_start=never,
            advised_since=never,
            modes=np.zeros(SCHEDULE_STEPS, np.int8),
            past_levels_m=np.zeros(_PAST_STEPS, np.float32),
            expected_levels_m=np.zeros(SCHEDULE_STEPS, np.float32),
            expected_sea_levels_m=np.full(SCHEDULE_STEPS, np.nan, np.float32),
            turbines_in_service=np.array(0, np.int32),
            **{f"basin_{name}": values for name, values in basins._asdict().items()},
        )

    def get_schedule(self, row: int) -> Schedule:
        """Return a copy, which another thread may read."""
        return Schedule(
            start=float(self.start[row]),
            end=float(self.end[row]),
            first_mode_start=float(self.first_mode_start[row]),
            advised_since=float(self.advised_since[row]),
            modes=self.modes[row].copy(),
            levels_m=np.concatenate([self.past_levels_m[row], self.expected_levels_m[row]]),
        )

    def get_basins(self, row: int) -> SimulatedBasins:
        """Return a copy, which another thread may read."""
        return SimulatedBasins(*(column[row].copy() for column in self._get_basin_columns()))

    def get_expected_level(self, row: int, time: float) -> float:
        return float(self.get_schedule(row).get_levels(np.array([time]))[0])

    def get_expected_sea_level(self, row: int, time: float) -> float:
        """Return NaN if `time` precedes the plan."""
        offset_s = time - self.start[row]
        return float(np.interp(offset_s, _STEP_OFFSETS_S[_PAST_STEPS:], self.expected_sea_levels_m[row], left=np.nan))

    def store_plan(self, row: int, plan: Plan, end: float, turbines_in_service: int, basins: SimulatedBasins) -> None:
        previous = self.get_schedule(row)
        mode, mode_start = previous.get_mode_before(plan.start)
        self.first_mode_start[row] = mode_start if plan.modes[0] == mode else plan.start
        if not previous.start <= plan.start <= previous.end:
            self.advised_since[row] = plan.start
        past_levels_m = previous.get_levels(plan.start + _STEP_OFFSETS_S[: _PAST_STEPS + 1])
        self.past_levels_m[row] = past_levels_m[:-1] + (plan.levels_m[0] - past_levels_m[-1])
        self.start[row], self.end[row], self.modes[row] = plan.start, end, plan.modes
        self.expected_levels_m[row], self.expected_sea_levels_m[row] = plan.levels_m[:-1], plan.sea_levels_m[:-1]
        self.turbines_in_service[row] = turbines_in_service
        for column, values in zip(self._get_basin_columns(), basins, strict=True):
            column[row] = values
        self.mark_changed([row])

    def end_schedules(self, rows: Array, now: float) -> None:
        self.end[rows] = np.minimum(self.end[rows], now)
        self.mark_changed(rows)

    def _get_basin_columns(self) -> SimulatedBasins:
        return SimulatedBasins(
            self.basin_levels_m, self.basin_modes, self.basin_energy_mwh, self.basin_revenue, self.basin_switch_counts
        )
