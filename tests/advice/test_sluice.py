from itertools import pairwise

import numpy as np
import pytest

from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.core.per_asset import PerAsset
from streamer.core.periods import Period
from streamer.core.quality import Quality
from streamer.core.times import HOUR, parse_time
from tests.advice.helpers import (
    PUMPING,
    T0,
    TIDAL_PERIOD_S,
    collect_advice,
    compute_sea_level,
    make_engine,
    make_plant,
    make_sluice_advisor,
    make_tide_forecasts,
    restore_advisor,
)

STEP_S = 360


def make_advisor(step=STEP_S, **overrides):
    return make_sluice_advisor(make_engine("tide", step), make_plant(**overrides))


def advise_at(advisor, elapsed_s, **forecast_options):
    return collect_advice(advisor, make_tide_forecasts(advisor.engine, T0 + elapsed_s, **forecast_options))


def get_stage_commands(advice):
    return [(stage.start, stage.turbines, stage.sluices) for stage in advice.schedule]


def test_message_contains_mode_schedule_and_energy():
    [advice] = advise_at(make_advisor(), 3 * HOUR, basin_level=-1)
    assert (advice.turbines, advice.sluices) == get_stage_commands(advice)[0][1:]
    assert advice.turbines == "generate"
    assert (advice.basin_level_m, advice.basin_source, advice.revenue) == (-1, "measured", None)
    assert advice.sea_level_m == pytest.approx(3.5, abs=0.01)
    assert advice.schedule[0].start == advice.issued
    assert parse_time(advice.schedule_end) - parse_time(advice.issued) >= 2 * TIDAL_PERIOD_S
    assert advice.energy_mwh == pytest.approx(sum(stage.energy_mwh for stage in advice.schedule), abs=0.01)


def test_datum_shifts_only_the_levels():
    [unshifted] = advise_at(make_advisor(), 0, basin_level=-1)
    [shifted] = advise_at(make_advisor(mean_sea_level_m=6), 0, datum_m=6, basin_level=5)
    assert get_stage_commands(shifted) == get_stage_commands(unshifted)
    assert (shifted.basin_level_m, shifted.sea_level_m) == pytest.approx((5, unshifted.sea_level_m + 6))


def test_plans_are_hourly_and_an_unmeasured_basin_level_is_estimated():
    advisor = make_advisor()
    plans = [advice for elapsed_s in range(0, 13 * HOUR, STEP_S) for advice in advise_at(advisor, elapsed_s)]
    assert [parse_time(advice.issued) - T0 for advice in plans] == list(range(0, 13 * HOUR, HOUR))
    assert all(earlier.expires_at > parse_time(later.issued) for earlier, later in pairwise(plans))
    assert (plans[0].basin_level_m, plans[0].basin_source) == (0, "estimated")
    assert max(advice.basin_level_m for advice in plans) > 2
    assert min(advice.basin_level_m for advice in plans) < -2
    totals = advisor.get_totals()
    assert totals["sluice_advised_energy_joules"] == totals["sluice_conventional_energy_joules"] == 0
    assert totals["sluice_advised_switches"] > 0
    assert {advice.followed for advice in plans} == {None}


def test_turbine_outage_triggers_a_plan_and_persists_until_the_next_report():
    advisor = make_advisor(turbines={"out_of_service": 1})
    [before] = advise_at(advisor, 0, turbines_in_service=6)
    [after] = advise_at(advisor, STEP_S, turbines_in_service=2)
    assert (before.turbines_in_service, after.turbines_in_service) == (5, 2)
    assert after.energy_mwh < before.energy_mwh
    assert advise_at(advisor, 2 * STEP_S) == []
    assert advise_at(advisor, STEP_S + HOUR)[0].turbines_in_service == 2


def test_basin_level_deviation_triggers_a_plan():
    advisor = make_advisor()
    advise_at(advisor, 0, basin_level=0)
    assert advise_at(advisor, STEP_S, basin_level=0.1) == []
    [unconfirmed] = advise_at(advisor, 2 * STEP_S, basin_level=0.5)
    assert (unconfirmed.basin_source, unconfirmed.fault) == ("estimated", "basin_level_unconfirmed")
    [confirmed] = advise_at(advisor, 3 * STEP_S, basin_level=0.6)
    assert (confirmed.basin_level_m, confirmed.basin_source, confirmed.followed) == (0.6, "measured", False)


def test_minimum_mode_time_holds_across_a_restart():
    before, after = make_advisor(min_mode_time="1h"), make_advisor(min_mode_time="1h")
    assert advise_at(before, 3 * HOUR, basin_level=-1)[0].turbines == "generate"
    restore_advisor(before, after)
    [advice] = advise_at(after, 3 * HOUR + STEP_S, basin_level=3.4)
    assert advice.turbines == "generate"
    assert parse_time(advice.schedule[1].start) >= T0 + 4 * HOUR


def test_expired_schedule_does_not_constrain_a_plan_after_a_restart():
    before, after = make_advisor(), make_advisor()
    advise_at(before, 3 * HOUR, basin_level=-1)
    restore_advisor(before, after)
    assert get_stage_commands(advise_at(after, 30 * HOUR, basin_level=1)[0]) == get_stage_commands(
        advise_at(make_advisor(), 30 * HOUR, basin_level=1)[0]
    )


def test_restart_changes_neither_the_next_plan_nor_its_totals():
    uninterrupted, restarted = make_advisor(), make_advisor()
    for elapsed_s in range(0, HOUR, STEP_S):
        advise_at(uninterrupted, elapsed_s)
    restore_advisor(uninterrupted, restarted)
    assert advise_at(restarted, HOUR)[0].schedule == advise_at(uninterrupted, HOUR)[0].schedule
    assert restarted.get_totals() == uninterrupted.get_totals()


def test_plan_table_changes_only_with_a_new_plan():
    advisor = make_advisor()
    advisor.drain_changed_rows()
    advise_at(advisor, 0)
    assert advisor.drain_changed_rows()["sluice_plan"].tolist() == [0]
    advise_at(advisor, STEP_S)
    assert advisor.drain_changed_rows()["sluice_plan"].tolist() == []


def test_failed_job_withdraws_only_its_plant_until_the_next_slot():
    advisor = make_sluice_advisor(make_engine("tide", STEP_S, stream_count=2), make_plant())
    advisor.advise(make_tide_forecasts(advisor.engine, T0), T0)
    failed_job, other_job = advisor.take_jobs()
    [withdrawal] = advisor.fail_job(failed_job, T0)
    assert (withdrawal.asset, withdrawal.action, withdrawal.cause) == ("unit0", "none", "planner_failed")
    assert advisor.finish_job(other_job, other_job.run(), T0)[0].action == "operate"
    assert [(advice.asset, advice.action) for advice in advise_at(advisor, STEP_S)] == [("unit0", "operate")]


def test_failure_of_a_superseded_job_is_ignored():
    advisor = make_advisor()
    advisor.advise(make_tide_forecasts(advisor.engine, T0), T0)
    [timed_out_job] = advisor.take_jobs()
    assert advise_at(advisor, STEP_S)[0].action == "operate"
    assert advisor.fail_job(timed_out_job, T0 + STEP_S) == []


def test_one_job_runs_at_a_time_until_it_times_out():
    advisor = make_advisor(step=60)
    job_counts = []
    for elapsed_s in range(0, 420, 60):
        assert advisor.advise(make_tide_forecasts(advisor.engine, T0 + elapsed_s), T0 + elapsed_s) == []
        job_counts.append(len(advisor.take_jobs()))
    assert job_counts == [1, 0, 0, 0, 0, 1, 0]


def test_plan_is_discarded_if_advice_was_withdrawn_while_it_ran():
    advisor = make_advisor(step=60)
    advisor.advise(make_tide_forecasts(advisor.engine, T0), T0)
    [job] = advisor.take_jobs()
    assert advise_at(advisor, 60, quality=Quality.DOUBTFUL)[0].action == "none"
    assert advisor.finish_job(job, job.run(), T0 + 61) == []
    assert advise_at(advisor, 120)[0].action == "operate"


def test_late_plan_is_discarded():
    advisor = make_advisor()
    advisor.advise(make_tide_forecasts(advisor.engine, T0), T0)
    [job] = advisor.take_jobs()
    assert advisor.finish_job(job, job.run(), T0 + 600) == []


def test_backward_clock_step_triggers_a_plan():
    advisor = make_advisor()
    advise_at(advisor, 10 * HOUR)
    assert advise_at(advisor, 0)[0].action == "operate"


def test_periods_and_profile_cover_the_schedule():
    advisor = make_advisor(pumping=PUMPING, settlement_period="15min")
    advisor.engine.schedules.add_periods("unit0", [Period(T0, T0 + 10 * HOUR, {"price": 80})], T0)
    [advice] = advise_at(advisor, STEP_S)
    periods, profile = advice.periods, advice.profile
    edges = [parse_time(periods[0].start), *(parse_time(period.end) for period in periods)]
    assert (periods[0].start, periods[-1].end) == (advice.issued, advice.schedule_end)
    assert all(edge % 900 == 0 for edge in edges[1:-1])
    assert np.diff(edges) / HOUR @ [period.net_mw for period in periods] == pytest.approx(advice.energy_mwh, abs=0.05)
    assert min(period.net_mw for period in periods) == pytest.approx(-6 * PUMPING["power_mw"])
    assert [period.price for period in periods[39:41]] == [80, None]
    times = parse_time(profile.start) + profile.step_s * np.arange(len(profile.basin_level_m))
    assert times[-1] == edges[-1]
    assert profile.sea_level_m == pytest.approx(compute_sea_level(times), abs=0.01)


def test_sea_level_that_leaves_its_forecast_triggers_a_plan():
    advisor = make_advisor()
    advise_at(advisor, 0)
    assert advise_at(advisor, STEP_S, datum_m=0.1) == []
    [advice] = advise_at(advisor, 2 * STEP_S, datum_m=0.9)
    times = T0 + 2 * STEP_S + advice.profile.step_s * np.arange(3, 12)
    assert advice.profile.sea_level_m[3:12] == pytest.approx(compute_sea_level(times) + 0.9, abs=0.02)
    assert advise_at(advisor, 3 * STEP_S, datum_m=0.9) == []


def test_reported_count_of_a_scheduled_outage_does_not_outlast_it():
    advisor = make_advisor()
    advisor.engine.schedules.add_periods("unit0", [Period(T0, T0 + 2 * HOUR, {"turbines_in_service": 2})], T0)
    [advice] = advise_at(advisor, 0, turbines_in_service=2)
    assert [period.turbines_in_service for period in advice.periods[3:5]] == [2, 6]
    [advice] = advise_at(advisor, STEP_S, turbines_in_service=1)
    assert {period.turbines_in_service for period in advice.periods} == {1}


def test_wrong_datum_withdraws_advice_and_names_the_setting(caplog):
    advisor = make_advisor(mean_sea_level_m=4.1)
    [advice] = advise_at(advisor, 0, datum_m=6.8)
    assert advise_at(advisor, STEP_S, datum_m=6.8) == []
    assert advice.cause == "datum_mismatch"
    assert advisor.count_withdrawals()["datum_mismatch"] == 1
    assert caplog.text.count("mean_sea_level_m = 4.1 in the plant file, but the gauge's mean level is 6.80 m") == 1


def test_each_asset_has_its_own_plant_or_none():
    plants = PerAsset(make_plant(), {"unit1": make_plant(turbines={"count": 2}), "unit2": None})
    advisor = SluiceAdvisor(make_engine("tide", STEP_S, stream_count=3), plants, PerAsset(HOUR))
    assert {advice.asset: advice.turbines_in_service for advice in advise_at(advisor, 0)} == {"unit0": 6, "unit1": 2}
