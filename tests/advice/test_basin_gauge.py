"""A simulated basin in a closed loop with the advisor, with faults in its gauge or its controller."""

import numpy as np
import pytest

from streamer.advice.sluice.hydraulics import Hydraulics, Mode
from streamer.core.times import HOUR, parse_time
from tests.advice.helpers import (
    PUMPING,
    T0,
    collect_advice,
    compute_sea_level,
    make_engine,
    make_plant,
    make_sluice_advisor,
    make_tide_forecasts,
    restore_advisor,
)

LIMIT_M = 2.0


class ClosedLoop:
    def __init__(self, reading_age_s=0, **plant_overrides):
        self.plant = make_plant({"min_level_m": -LIMIT_M, "max_level_m": LIMIT_M}, **plant_overrides)
        self.advisor = make_sluice_advisor(make_engine("tide", HOUR), self.plant)
        self.hydraulics, self.reading_age_s = Hydraulics(self.plant), reading_age_s
        self.time, self.levels_m, self.advice = T0, [0.0] * 60, []  # one level per minute

    def run_hours(self, hour_count, read_gauge=float, choose_mode=None):
        """Return the new advice. `choose_mode` replaces the controller that follows it."""
        first_index = len(self.advice)
        for _ in range(hour_count):
            reading_m = read_gauge(self.levels_m[-1 - self.reading_age_s // 60])
            forecasts = make_tide_forecasts(self.advisor.engine, self.time, basin_level=reading_m)
            forecasts.state_ages = np.full(forecasts.origin_values.shape, self.reading_age_s)
            self.advice += collect_advice(self.advisor, forecasts)
            for time in self.time + np.arange(30, HOUR, 60):
                mode = (choose_mode or self.get_advised_mode)(time)
                level_m, _ = self.hydraulics.advance_basin(self.levels_m[-1], compute_sea_level(time), mode, 6, 60)
                self.levels_m.append(float(level_m))
            self.time += HOUR
        return self.advice[first_index:]

    def get_advised_mode(self, time):
        stages = [stage for stage in getattr(self.advice[-1], "schedule", []) if parse_time(stage.start) <= time]
        return Mode.from_commands(stages[-1].turbines, stages[-1].sluices) if stages else Mode.HOLD

    def get_peak_level(self):
        return np.abs(self.levels_m).max()


@pytest.mark.parametrize("reading_age_s", [0, 2400])
def test_sound_gauge_is_trusted_and_the_energy_is_credited(reading_age_s):
    loop = ClosedLoop(reading_age_s, pumping=PUMPING)
    plans = loop.run_hours(14)
    assert {(plan.basin_source, plan.followed, plan.fault) for plan in plans} == {("measured", True, None)}
    assert [plan.basin_level_m for plan in plans] == pytest.approx(loop.levels_m[59:-1:60], abs=0.1)
    assert LIMIT_M - 0.2 < loop.get_peak_level() <= LIMIT_M
    ledger = loop.advisor.tables["ledger"]
    assert (ledger.advice_count[0], ledger.observed_s[0], ledger.followed_s[0]) == (14, 13 * HOUR, 13 * HOUR)
    assert ledger.energy_mwh[0] > 50
    assert loop.advisor.get_totals()["sluice_advised_energy_joules"] / 3.6e9 >= ledger.energy_mwh[0] - 1e-6


@pytest.mark.parametrize("fault_hour", [3, 6, 10])
@pytest.mark.parametrize("fault", ["frozen", "zero", "offset"])
def test_faulty_gauge_is_replaced_by_the_model_until_it_recovers(fault, fault_hour):
    loop = ClosedLoop()
    loop.run_hours(fault_hour)
    last_reading_m = loop.levels_m[-61]
    read_gauge = {"frozen": lambda _: last_reading_m, "zero": lambda _: 0, "offset": lambda level: level + 6}[fault]
    plans = loop.run_hours(10, read_gauge)
    assert (plans[-1].basin_source, plans[-1].followed) == ("estimated", None)
    assert plans[-1].fault.startswith("basin_gauge_")
    assert loop.advisor.count_fallback_assets() == 1
    assert loop.get_peak_level() <= LIMIT_M
    assert loop.run_hours(7)[-1].basin_source == "measured"


def test_controller_that_ignores_the_advice_is_reported_and_earns_no_credit():
    loop = ClosedLoop()
    plans = loop.run_hours(16, choose_mode=lambda _: Mode.SLUICE)
    assert {(plan.basin_source, plan.followed, plan.fault) for plan in plans[5:]} == {
        ("measured", False, "not_followed")
    }
    assert loop.advisor.count_ignoring_assets() == 1
    totals = loop.advisor.get_totals()
    assert totals["sluice_advised_energy_joules"] == totals["sluice_conventional_energy_joules"] == 0
    assert loop.run_hours(14)[-1].followed


def test_gauge_fault_survives_a_restart_and_withdraws_advice_after_a_gap():
    loop = ClosedLoop()
    loop.run_hours(9, lambda _: 0)
    restarted = make_sluice_advisor(make_engine("tide", HOUR), loop.plant)
    restore_advisor(loop.advisor, restarted)
    loop.advisor = restarted
    assert loop.run_hours(1, lambda _: 0)[0].fault == "basin_gauge_frozen"
    loop.time += 3 * HOUR
    assert [advice.cause for advice in loop.run_hours(2, lambda _: 0)] == ["basin_gauge_fault"]
    assert loop.run_hours(1, lambda _: 1)[0].basin_source == "measured"
