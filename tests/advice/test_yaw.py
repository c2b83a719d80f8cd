import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.advice.settings import YawSettings
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.quality import Quality
from streamer.core.signals import wrap_degrees
from streamer.core.times import HOUR
from tests.advice.helpers import (
    T0,
    make_engine,
    make_wind_forecasts,
    restore_advisor,
)


def make_advisor(stream_count=1, step=60, **overrides):
    return YawAdvisor(make_engine("wind", step, stream_count), YawSettings(**overrides))


def advise_at(advisor, elapsed_s, direction, **forecast_options):
    return advisor.advise(
        make_wind_forecasts(advisor.engine, T0 + elapsed_s, direction, **forecast_options), T0 + elapsed_s
    )


def get_first_advice(direction, settings=None, nacelle_position=0.0, **forecast_options):
    [advice] = advise_at(
        make_advisor(**settings or {}), 0, direction, nacelle_position=nacelle_position, **forecast_options
    )
    return advice


@pytest.mark.parametrize(("position", "direction", "turn"), [(350, 20, "clockwise"), (10, 340, "anticlockwise")])
def test_direction_shift_is_followed_by_the_shortest_turn_across_north(position, direction, turn):
    move = get_first_advice(direction, nacelle_position=position)
    assert (move.action, move.turn) == ("yaw", turn)
    assert 20 < move.travel_deg <= 30
    assert abs(wrap_degrees(move.target_deg - position)) == pytest.approx(move.travel_deg)
    assert abs(wrap_degrees(move.target_deg - direction)) < 10
    assert move.gain_s > move.wear_s > 0


@pytest.mark.parametrize(
    "overrides",
    [{"half_width": 60}, {"speed": 3.6}, {"speed": 20}, {"settings": {"wear_price": 20}}],
    ids=["wide interval", "low power", "above rated speed", "high wear price"],
)
def test_move_is_not_advised_when_wear_exceeds_gain(overrides):
    assert get_first_advice(9).action == "yaw"
    hold = get_first_advice(9, **overrides)
    assert hold.action == "hold"
    assert hold.gain_s <= hold.wear_s


def test_large_error_is_corrected_above_rated_speed():
    assert get_first_advice(25, speed=20).action == "yaw"


def test_no_move_below_cut_in():
    hold = get_first_advice(90, {"wear_price": 1e-3}, speed=2.9)
    assert (hold.action, hold.reason) == ("hold", "Hold: the wind is below cut-in.")


def test_move_is_advised_without_an_anemometer():
    move = get_first_advice(30, speed=np.nan)
    assert move.action == "yaw"
    assert np.isnan(move.wind_speed_m_s)


def test_calibration_offset_is_added_to_the_direction():
    assert get_first_advice(340, {"offset_deg": 20}).action == "hold"
    assert get_first_advice(0, {"offset_deg": 20}).target_deg == get_first_advice(20).target_deg


def test_twist_limit_shortens_a_move_or_causes_unwinding():
    assert get_first_advice(20, cable_twist=710).travel_deg == 10
    assert get_first_advice(10, cable_twist=720).action == "hold"
    unwind = get_first_advice(40, cable_twist=720)
    assert (unwind.turn, unwind.travel_deg, unwind.target_deg) == ("anticlockwise", 320, 40)
    assert get_first_advice(330, cable_twist=900).turn == "anticlockwise"


def test_unmeasured_nacelle_is_assumed_to_follow_advice():
    advisor = make_advisor()
    [hold], [move] = advise_at(advisor, 0, 100), advise_at(advisor, 60, 120)
    assert (hold.position_deg, hold.position_source) == (100, "estimated")
    [after] = advise_at(advisor, 120, 120)
    assert (after.position_deg, after.twist_deg) == (move.target_deg, move.travel_deg)


@pytest.mark.parametrize(("heading", "twist"), [(40, 400), (0, 720)], ids=["followed", "ignored"])
def test_twist_is_tracked_through_a_turn_of_over_180_degrees_in_one_slot(heading, twist):
    advisor = make_advisor(step=900)
    assert advise_at(advisor, 0, 40, nacelle_position=0, cable_twist=720)[0].travel_deg == 320
    assert advise_at(advisor, 900, 40, nacelle_position=heading)[0].twist_deg == twist


def test_unadvised_move_restarts_the_minimum_interval():
    advisor = make_advisor(min_interval="3min")
    advise_at(advisor, 0, 0, nacelle_position=0)
    actions = [
        [advice.action for advice in advise_at(advisor, 60 * minute, 60, nacelle_position=20)] for minute in range(1, 5)
    ]
    assert actions == [[], [], [], ["yaw"]]


def test_holds_are_renewed_only_before_they_expire():
    advisor = make_advisor()
    holds = {
        T0 + elapsed_s: hold
        for elapsed_s in range(0, 3600, 60)
        for hold in advise_at(advisor, elapsed_s, 0, nacelle_position=0)
    }
    assert len(holds) == 15
    assert all(hold.expires_at > time for hold, time in zip(holds.values(), list(holds)[1:], strict=False))


def test_restart_preserves_twist_and_the_minimum_interval():
    before, after = make_advisor(), make_advisor()
    [move] = advise_at(before, 0, 60, nacelle_position=0, cable_twist=400)
    restore_advisor(before, after)
    [hold] = advise_at(after, 120, 120, nacelle_position=move.target_deg)
    assert (hold.reason, hold.twist_deg) == ("Hold: the last move was too recent.", 400 + move.travel_deg)
    assert advise_at(after, 180, 120, nacelle_position=move.target_deg)[0].action == "yaw"


def test_unknown_last_move_time_delays_the_next_move():
    advisor = make_advisor()
    advise_at(advisor, 0, 0, nacelle_position=0)
    advisor.tables["yaw"].free_at[:] = np.nan
    assert advise_at(advisor, 5 * HOUR, 60, nacelle_position=0)[0].action == "hold"
    assert advise_at(advisor, 5 * HOUR + 60, 60, nacelle_position=0)[0].action == "yaw"


def test_unmeasured_nacelle_is_assumed_aligned_after_a_withdrawal():
    advisor = make_advisor()
    advise_at(advisor, 0, 0)
    advise_at(advisor, 60, 50, quality=Quality.DOUBTFUL)
    [hold] = advise_at(advisor, 120, 50)
    assert (hold.action, hold.position_deg) == ("hold", 50)


def test_totals_compare_the_advice_with_a_deadband_controller():
    advisor = make_advisor()
    moves = []
    for elapsed_s in range(0, 3600, 60):
        heading = moves[-1].target_deg if moves else 0
        messages = advise_at(advisor, elapsed_s, 40 * (elapsed_s > 600), nacelle_position=heading)
        moves += [advice for advice in messages if advice.action == "yaw"]
    totals = advisor.get_totals()
    assert totals.keys() == YawAdvisor.total_descriptions.keys()
    assert totals["yaw_advised_moves"] == len(moves) > 0
    assert totals["yaw_advised_travel_degrees"] == pytest.approx(sum(move.travel_deg for move in moves), abs=0.1)
    assert totals["yaw_aligned_full_load_seconds"] == pytest.approx(3600 * (8 / 12.5) ** 3)
    assert 32 <= totals["yaw_conventional_travel_degrees"] <= 40
    energy = [totals[f"yaw_{name}_full_load_seconds"] for name in ("conventional", "advised", "aligned")]
    assert energy[0] < energy[1] < energy[2]
    ledger = advisor.tables["ledger"].export_rows(0)
    assert ledger["move_count"] == ledger["followed_move_count"] == ledger["start_count"] == len(moves)
    assert ledger["travel_deg"] == pytest.approx(heading)
    assert 2700 < ledger["followed_s"] < ledger["observed_s"] == 3600
    gain_s = ledger["energy_full_load_s"] - ledger["conventional_energy_full_load_s"]
    assert gain_s == pytest.approx(energy[1] - energy[0])


def test_state_is_under_300_bytes_per_stream():
    advisor = make_advisor(stream_count=100)
    advise_at(advisor, 0, 0)
    arrays = [array for table in advisor.tables.values() for array in table.export_state().values()]
    assert sum(array.nbytes for array in arrays) < 100 * 300


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    rate=st.floats(0.2, 3),
    min_interval_s=st.integers(0, 600),
    max_twist_deg=st.floats(180, 720),
    sensors=st.sampled_from([(), ("nacelle_position",), ("nacelle_position", "cable_twist")]),
)
def test_moves_never_violate_a_limit(seed, rate, min_interval_s, max_twist_deg, sensors):
    random, stream_count = np.random.default_rng(seed), 8
    advisor = make_advisor(
        stream_count, rate_deg_s=rate, min_interval=f"{min_interval_s}s", max_twist_deg=max_twist_deg, wear_price=0.1
    )
    direction, drift = np.zeros(stream_count), random.normal(0, 15, stream_count)
    twist, remaining_travel, free_at = np.zeros((3, stream_count))
    for elapsed_s in range(0, 2 * HOUR, 60):
        speed = random.uniform(2, 15, stream_count)
        readings = {"nacelle_position": twist % 360, "cable_twist": twist}
        for move in advise_at(
            advisor, elapsed_s, direction % 360, speed=speed, **{name: readings[name] for name in sensors}
        ):
            if move.action == "yaw":
                row = advisor.engine.assets.index(move.asset)
                remaining_travel[row] = move.travel_deg * (1 if move.turn == "clockwise" else -1)
                assert elapsed_s >= free_at[row] - 0.1
                assert speed[row] >= 3
                assert abs(twist[row] + remaining_travel[row]) <= max_twist_deg + 0.2
                assert abs(wrap_degrees(twist[row] + remaining_travel[row] - move.target_deg)) < 0.2
                free_at[row] = elapsed_s + move.travel_deg / rate + min_interval_s
        travel = np.clip(remaining_travel, -60 * rate, 60 * rate)
        twist, remaining_travel, direction = (
            twist + travel,
            remaining_travel - travel,
            direction + drift + random.normal(0, 10, stream_count),
        )
    assert free_at.all()
