from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.advice.sluice.basins import ADVISED, CONVENTIONAL, Environment, SimulatedBasins
from streamer.advice.sluice.conditions import build_conditions
from streamer.advice.sluice.hydraulics import Hydraulics, Mode
from streamer.advice.sluice.planner import HORIZON_S, HORIZON_STEPS, SCHEDULE_STEPS, STEP_S, PlantState, compute_plan
from streamer.advice.sluice.sea_level import build_sea_curve
from streamer.core.periods import Period
from streamer.core.times import HOUR
from streamer.engine.schedules import Schedules
from tests.advice.helpers import (
    PUMPING,
    T0,
    TIDAL_PERIOD_S,
    compute_sea_level,
    make_plant,
)

GENERATING = (Mode.GENERATE, Mode.GENERATE_AND_SLUICE)
TIMES = T0 + STEP_S * np.arange(SCHEDULE_STEPS)


def make_plan(plant, basin=0.0, mode=Mode.HOLD, time_in_mode_s=np.inf, tide=compute_sea_level, periods=()):
    state = PlantState(T0, basin, mode, time_in_mode_s)
    return compute_plan(
        Hydraulics(plant), tide, make_conditions(plant, periods), state, np.full((HORIZON_STEPS, 2), 0.03)
    )


def make_conditions(plant, periods=()):
    schedules = Schedules()
    schedules.add_periods("plant", periods, T0)
    return build_conditions(plant, schedules, "plant", T0, T0 + HORIZON_S)


def simulate_plan(plant, plan):
    def get_mode(time):
        return plan.modes[int((time - T0) // STEP_S)]

    environment = Environment(Hydraulics(plant), compute_sea_level, make_conditions(plant), get_mode)
    return SimulatedBasins.from_level(0.0).simulate_period(environment, T0, TIMES[-1] + STEP_S)


def count_starts(plan):
    return np.count_nonzero(np.diff(np.isin(plan.modes, GENERATING), prepend=0) == 1)


@pytest.mark.parametrize("generation", ["two-way", "ebb", "flood"])
def test_plan_energy_matches_simulation_and_reaches_the_best_fixed_heads(generation):
    plant = make_plant(generation=generation)
    schedule = make_plan(plant)
    assert len(schedule.modes) * STEP_S >= 2 * TIDAL_PERIOD_S
    basins = simulate_plan(plant, schedule)
    assert basins.energy_mwh[ADVISED] == pytest.approx(schedule.energy_mwh.sum(), rel=0.01)
    assert (
        basins.energy_mwh[ADVISED] > 0.98 * basins.energy_mwh[CONVENTIONAL].max() > 100
    )  # fixed heads may end with no head left
    assert basins.switch_counts[ADVISED] <= 2 * 10


@pytest.mark.parametrize(("generation", "sign"), [("ebb", 1), ("flood", -1)])
def test_one_way_plant_generates_in_one_direction(generation, sign):
    schedule = make_plan(make_plant(generation=generation))
    heads = (schedule.levels_m[:-1] - compute_sea_level(TIMES))[np.isin(schedule.modes, GENERATING)]
    assert len(heads)
    assert (sign * heads > 1).all()


def test_prices_shift_generation_to_expensive_hours():
    priced_plant = make_plant(price={"per_mwh": [500 if hour in (6, 7) else 20 for hour in range(24)]})
    prices = priced_plant.price.get_prices(TIMES)
    priced_energy, unpriced_energy = make_plan(priced_plant).energy_mwh, make_plan(make_plant()).energy_mwh
    assert priced_energy @ prices > 1.05 * unpriced_energy @ prices
    assert priced_energy.sum() < unpriced_energy.sum()


def test_no_generation_at_a_negative_price():
    plant = make_plant(price={"per_mwh": [-50] * 12 + [50] * 12})
    energy = make_plan(plant).energy_mwh
    assert energy[plant.price.get_prices(TIMES) < 0].sum() == 0 < energy.sum()


@pytest.mark.parametrize(
    ("plant", "tide"),
    [(make_plant(turbines={"out_of_service": 6}), compute_sea_level), (make_plant(), np.zeros_like)],
    ids=["no turbines", "no tide"],
)
def test_plant_that_cannot_generate_holds(plant, tide):
    assert (make_plan(plant, tide=tide).modes == Mode.HOLD).all()


def test_pumping_raises_net_energy_in_both_directions():
    plant = make_plant(pumping=PUMPING)
    plan = make_plan(plant)
    assert {Mode.PUMP_IN, Mode.PUMP_OUT} <= set(plan.modes)
    assert plan.energy_mwh.sum() > 1.03 * make_plan(make_plant()).energy_mwh.sum()
    assert simulate_plan(plant, plan).energy_mwh[ADVISED] == pytest.approx(plan.energy_mwh.sum(), rel=0.01)


def test_pumping_keeps_to_its_direction():
    modes = set(make_plan(make_plant(pumping=PUMPING | {"direction": "in"})).modes)
    assert Mode.PUMP_IN in modes
    assert Mode.PUMP_OUT not in modes


def test_pumps_do_not_run_at_their_shut_off_head_for_a_negative_price():
    plan = make_plan(make_plant(pumping=PUMPING), tide=np.zeros_like, periods=[Period(T0, TIMES[-1], {"price": -50})])
    assert plan.revenue > 0
    assert (np.abs(np.diff(plan.levels_m))[plan.energy_mwh < 0] > 5e-4).all()


def test_start_costs_reduce_starts_and_revenue():
    costly_pumping = make_plan(make_plant(pumping=PUMPING | {"start_cost": 10}))
    assert not {Mode.PUMP_IN, Mode.PUMP_OUT} & set(costly_pumping.modes)
    plan = make_plan(make_plant(turbines={"start_cost": 1}))
    assert plan.revenue == pytest.approx(plan.energy_mwh.sum() - 6 * count_starts(plan))
    assert count_starts(make_plan(make_plant(turbines={"start_cost": 20}))) < count_starts(plan)


@pytest.mark.parametrize("values", [{"price": -20}, {"turbines_in_service": 0}, {"available_kw": 8000}], ids=str)
def test_no_generation_in_a_scheduled_period_that_forbids_it(values):
    start, end = T0 + 4 * HOUR, T0 + 16 * HOUR
    plan = make_plan(make_plant(), periods=[Period(start, end, values)])
    is_inside = (start <= TIMES) & (end > TIMES)
    assert not np.isin(plan.modes[is_inside], GENERATING).any()
    assert plan.energy_mwh[~is_inside].sum() > 100


def test_basin_outside_its_limit_returns_within_it():
    levels = make_plan(make_plant(basin={"max_level_m": 1.0}), basin=2.5).levels_m
    assert levels.max() == 2.5
    assert (levels[np.argmax(levels <= 1) :] <= 1).all()


def test_level_limit_takes_precedence_over_minimum_mode_time():
    plant = make_plant(basin={"min_level_m": 2.5}, min_mode_time="2h")
    schedule = make_plan(plant, basin=3.0, mode=Mode.SLUICE, time_in_mode_s=0)
    assert schedule.levels_m.min() >= 2.5


@settings(max_examples=30)
@given(
    generation=st.sampled_from(["two-way", "ebb", "flood"]),
    min_level_m=st.floats(-4, -0.5),
    max_level_m=st.floats(0.5, 4),
    minutes=st.integers(0, 90),
    amplitude=st.floats(0.5, 6),
    phase=st.floats(0, TIDAL_PERIOD_S),
    out_of_service=st.integers(0, 5),
    pumping=st.sampled_from([None, PUMPING]),
)
def test_plan_never_violates_a_limit(
    generation, min_level_m, max_level_m, minutes, amplitude, phase, out_of_service, pumping
):
    limits = {"min_level_m": min_level_m, "max_level_m": max_level_m}
    plant = make_plant(
        limits,
        {"out_of_service": out_of_service},
        generation=generation,
        min_mode_time=f"{minutes}min",
        pumping=pumping,
    )

    def compute_shifted_level(times):
        return compute_sea_level(times + phase, amplitude)

    schedule = make_plan(plant, time_in_mode_s=0, tide=compute_shifted_level)
    assert min_level_m <= schedule.levels_m.min() <= schedule.levels_m.max() <= max_level_m
    assert schedule.energy_mwh.max() <= (6 - out_of_service) * 8.5 * STEP_S / HOUR + 1e-5
    assert minutes == 0 or schedule.modes[0] == Mode.HOLD
    lengths = [len(list(steps)) * STEP_S for _, steps in groupby(schedule.modes)]
    assert all(length >= 60 * minutes for length in lengths[:-1])
    for mode, steps in groupby(range(SCHEDULE_STEPS), lambda step: schedule.modes[step]):
        assert mode not in GENERATING or schedule.energy_mwh[list(steps)].sum() > 0


def test_sea_level_is_reconstructed_from_hourly_means():
    readings = np.arange(-9, 1) * 360
    lag, ends = -readings.mean(), T0 + HOUR * np.arange(-3, 13)

    def compute_slot_means(times, curve=compute_sea_level):
        return curve(times[:, None] + lag + readings).mean(axis=1)

    def compute_surge_level(times):
        return compute_sea_level(times) + 0.3

    curve = build_sea_curve(
        compute_slot_means, ends - lag, compute_slot_means(ends - lag, compute_surge_level), HOUR, lag, (T0, T0 + 4e5)
    )
    minutes = T0 + 60 * np.arange(600)
    assert np.abs(curve(minutes) - compute_surge_level(minutes)).max() < 0.002
    later = minutes + 3.6e5
    assert np.abs(curve(later) - compute_sea_level(later)).max() < 0.01  # the surge decays to the astronomical tide
