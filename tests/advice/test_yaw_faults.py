"""A simulated turbine, in closed loop with the advisor, whose sensors or controller fail."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from streamer.advice.settings import YawSettings
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.signals import wrap_degrees
from tests.advice.helpers import T0, make_engine, make_wind_forecasts
from tests.advice.test_yaw import advise_at, make_advisor

FAULT_MINUTE, END_MINUTE = 60, 240


@dataclass
class Run:
    advisor: YawAdvisor = field(default_factory=make_advisor)
    advice: list = field(default_factory=list)  # from FAULT_MINUTE
    travel_deg: list = field(default_factory=list)  # per minute
    errors_deg: list = field(default_factory=list)  # per minute

    @property
    def causes(self):
        return [advice.cause for advice in self.advice if advice.action == "none"]


def run_turbine(seed=0, signals=("wind_direction", "nacelle_position"), frozen=(), absent=(), controller="following"):
    """The wind veers by half a degree per minute. Without advice, a deadband controller with valid sensors acts."""
    random, run = np.random.default_rng(seed), Run()
    heading, readings, last_advice = 0.0, {}, None
    for minute in range(END_MINUTE):
        has_failed, mean_direction = minute >= FAULT_MINUTE, minute / 2
        direction = mean_direction + random.normal(0, 1.5)
        values = {
            "wind_direction": direction % 360,
            "nacelle_position": heading % 360,
            "vane_angle": wrap_degrees(direction - heading),
            "cable_twist": heading,
        }
        readings |= {name: values[name] for name in signals if not (has_failed and name in frozen)}
        reported = {name: value for name, value in readings.items() if not (has_failed and name in absent)}
        if "wind_direction" not in reported:
            reported["wind_direction"] = (readings["nacelle_position"] + readings["vane_angle"]) % 360
        messages = advise_at(run.advisor, 60 * minute, reported.pop("wind_direction"), **reported)
        run.advice += messages * has_failed
        last_advice = messages[-1] if messages else last_advice

        travel, error = 0.0, wrap_degrees(mean_direction - heading)
        if controller == "stationary":
            pass
        elif controller == "independent" or last_advice.action == "none":
            travel = error * (abs(error) > 12)
        elif messages and last_advice.action == "yaw":
            travel = (last_advice.target_deg - heading) % 360 - 360 * (last_advice.turn == "anticlockwise")
        heading += travel
        run.travel_deg.append(abs(travel))
        run.errors_deg.append(abs(error))
    return run


VANE_SIGNALS = ("vane_angle", "nacelle_position")


@pytest.mark.parametrize("signals", [VANE_SIGNALS, (*VANE_SIGNALS, "wind_direction", "cable_twist")])
def test_valid_sensors_cause_no_withdrawal(signals):
    run = run_turbine(signals=signals)
    assert run.causes == []
    assert {advice.followed for advice in run.advice} == {True}
    assert run.advisor.count_ignoring_assets() == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("options", "expected_cause"),
    [
        ({"frozen": ["nacelle_position"]}, "heading_fault"),
        ({"signals": VANE_SIGNALS, "frozen": ["nacelle_position"]}, "heading_fault"),
        ({"signals": VANE_SIGNALS, "absent": ["nacelle_position"]}, "heading_fault"),
        ({"signals": (*VANE_SIGNALS, "cable_twist"), "frozen": ["nacelle_position"]}, "heading_fault"),
        ({"signals": (*VANE_SIGNALS, "wind_direction"), "frozen": ["wind_direction"]}, "sensor_mismatch"),
    ],
)
def test_sensor_fault_never_turns_the_nacelle_the_long_way_round(seed, options, expected_cause):
    run = run_turbine(seed, **options)
    assert run.causes[-1] == expected_cause
    assert run.advice[-1].action == "none"
    assert max(run.travel_deg) < 45
    assert np.mean(run.errors_deg) < 10
    assert run.advisor.count_withdrawals()[run.causes[-1]] == 1


def test_vane_that_stays_constant_while_the_nacelle_turns_is_faulty():
    advisor, heading, messages = make_advisor(), 0.0, []
    for minute in range(10):
        for advice in advise_at(
            advisor, 60 * minute, heading + 20, speed=np.nan, nacelle_position=heading, vane_angle=20
        ):
            heading = getattr(advice, "target_deg", heading)
            messages.append(advice)
    assert (messages[-1].cause, heading) == ("vane_fault", 30)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {"controller": "independent"},
        {"controller": "independent", "signals": VANE_SIGNALS},
        {"controller": "stationary", "signals": VANE_SIGNALS},
    ],
)
def test_controller_that_does_not_follow_is_reported_and_still_advised(seed, options):
    run = run_turbine(seed, **options)
    assert run.causes == []
    assert sum(advice.action == "yaw" for advice in run.advice) >= 5
    assert run.advice[-1].followed is False
    assert run.advisor.count_ignoring_assets() == 1


def test_metrics_claim_no_gain_without_a_heading_that_follows():
    for run in (run_turbine(signals=["wind_direction"]), run_turbine(controller="independent")):
        totals = run.advisor.get_totals()
        assert totals["yaw_advised_full_load_seconds"] == totals["yaw_conventional_full_load_seconds"] > 0


def list_outcomes(advisor, **series):
    """Return each minute's causes or actions. Every series has one value per minute."""
    outcomes = []
    for minute, values in enumerate(zip(*series.values(), strict=True)):
        options = {"direction": 0, "nacelle_position": 0} | dict(zip(series, values, strict=True))
        outcomes.append([getattr(one, "cause", one.action) for one in advise_at(advisor, 60 * minute, **options)])
    return outcomes


def test_unavailable_turbine_gets_no_advice_until_it_reports_otherwise():
    outcomes = list_outcomes(make_advisor(), available=[1, 0, np.nan, 1], direction=[0, 40, 40, 40])
    assert outcomes == [["hold"], ["unavailable"], [], ["yaw"]]


def test_cut_out_withdraws_advice_until_the_wind_has_dropped():
    outcomes = list_outcomes(make_advisor(cut_out_m_s=20), speed=[19, 21, 19, 17])
    assert outcomes == [["hold"], ["cut_out"], [], ["hold"]]


def test_anemometer_that_collapses_to_zero_is_ignored_until_it_changes():
    advisor = make_advisor()
    advise_at(advisor, 0, 0, speed=8, nacelle_position=0)
    [move] = advise_at(advisor, 60, 30, speed=0, nacelle_position=0)
    assert (move.action, move.fault, advisor.count_fallback_assets()) == ("yaw", "anemometer_fault", 1)
    [hold] = advise_at(advisor, 120, 30, speed=7, nacelle_position=move.target_deg)
    assert (hold.wind_speed_m_s, hold.fault, advisor.count_fallback_assets()) == (7, None, 0)


def test_anemometer_that_collapses_in_a_storm_does_not_end_cut_out():
    assert list_outcomes(make_advisor(), speed=[30, 0, 0]) == [["cut_out"], [], []]


@pytest.mark.parametrize(("vane_amplitude_deg", "expected_cause"), [(0, "calm"), (3, "anemometer_fault")])
def test_stopped_anemometer_is_faulty_only_if_the_vane_moves(vane_amplitude_deg, expected_cause):
    outcomes = list_outcomes(make_advisor(), speed=[0.2] * 40, direction=[0, vane_amplitude_deg] * 20)
    assert {outcome for minute in outcomes for outcome in minute} == {"hold", expected_cause}


def test_twist_is_counted_while_advice_is_withdrawn():
    advisor = make_advisor()
    list_outcomes(advisor, speed=[30] * 6, nacelle_position=[0, 100, 200, 300, 40, 140])
    assert advise_at(advisor, 360, 140, nacelle_position=140)[0].twist_deg == 500


def test_each_asset_uses_its_own_settings():
    overrides = {"unit1": YawSettings(offset_deg=-30), "unit2": YawSettings(enabled=False)}
    advisor = YawAdvisor(make_engine("wind", 60, 3), YawSettings(), overrides)
    advice = advisor.advise(make_wind_forecasts(advisor.engine, T0, 30, nacelle_position=0), T0)
    assert {one.asset: one.action for one in advice} == {"unit0": "yaw", "unit1": "hold"}
    assert [one.asset for one in advisor.withdraw_stale(T0 + 3600)] == ["unit0", "unit1"]


def test_move_that_cannot_be_sent_is_not_issued_or_assumed_followed():
    advisor = make_advisor()
    advise_at(advisor, 0, 0, nacelle_position=0)
    advisor.can_deliver = False
    assert advise_at(advisor, 60, 40, nacelle_position=0) == []
    advisor.can_deliver = True
    [move] = advise_at(advisor, 120, 40, nacelle_position=0)
    assert (move.action, move.followed, advisor.get_totals()["yaw_advised_moves"]) == ("yaw", None, 1)


def test_withdrawal_is_sent_when_delivery_resumes_and_again_after_a_disconnect():
    advisor = make_advisor()
    advisor.can_deliver = False
    assert advise_at(advisor, 0, 0, speed=30) == []
    advisor.can_deliver = True
    assert [advice.cause for advice in advise_at(advisor, 60, 0, speed=30)] == ["cut_out"]
    advisor.can_deliver = False
    assert advisor.withdraw_stale(T0 + 600) == []
    advisor.can_deliver = True
    assert [advice.cause for advice in advisor.withdraw_stale(T0 + 601)] == ["stale"]
    advisor.handle_disconnect(T0 + 602)
    assert [advice.cause for advice in advisor.withdraw_stale(T0 + 603)] == ["stale"]
    assert advisor.withdraw_stale(T0 + 604) == []


def test_heading_that_freezes_during_a_move_withdraws_advice():
    outcomes = list_outcomes(make_advisor(), direction=[120] * 10, nacelle_position=[0, *[30] * 9])
    assert [outcome for slot in outcomes for outcome in slot if outcome != "hold"] == ["yaw", "heading_fault"]
