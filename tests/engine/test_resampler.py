import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.quality import Quality
from streamer.core.signals import Reading
from streamer.core.times import DAY, HOUR
from streamer.engine.cadence import GRACE_PERIOD_S
from streamer.engine.resampler import Resampler
from streamer.engine.slots import CLOSED, LATE
from streamer.kinds.wind.features import Wind

NOW = 1_800_000_000
SPEED, DIRECTION, NACELLE = range(3)


@pytest.fixture
def resampler():
    return Resampler(Wind.signals, 60)


def make_reading(seconds, asset="a", stamped=True, **values):
    return Reading(asset, NOW + seconds, values or {"wind_speed": 5 + seconds % 7}, stamped)


def get_slot_ends(closed):
    return (closed.slots * 60 - NOW).tolist()


def test_a_slot_is_named_by_its_end_and_closes_on_a_reading_at_that_time(resampler):
    resampler.add_readings([make_reading(1, wind_speed=4), make_reading(30, wind_speed=5)])
    assert resampler.drain_slots() is None
    resampler.add_readings([make_reading(60, wind_speed=9)])
    closed = resampler.drain_slots()
    assert (get_slot_ends(closed), closed.readings[0], closed.values[0, SPEED]) == ([60], 3, 6)
    assert closed.lags[0] == pytest.approx((59 + 30) / 3)


def test_directions_average_as_angles_and_a_nacelle_keeps_its_last_heading(resampler):
    resampler.add_readings(
        [
            make_reading(30, wind_direction=359, nacelle_position=10),
            make_reading(60, wind_direction=1, nacelle_position=20),
        ]
    )
    assert resampler.drain_slots().values[0, DIRECTION : NACELLE + 1].tolist() == [0, 20]


def test_a_vane_is_added_to_the_nacelles_last_heading(resampler):
    resampler.add_readings([make_reading(10, nacelle_position=350), make_reading(60, vane_angle=15)])
    assert resampler.drain_slots().values[0, DIRECTION] == pytest.approx(5)


def test_a_late_reading_becomes_a_late_record_and_a_duplicate_does_not(resampler):
    resampler.add_readings(map(make_reading, (60, 120, 120, 110, 180)))
    records = resampler.drain_slots()
    assert (get_slot_ends(records), records.modes.tolist()) == ([60, 120, 120, 180], [CLOSED, CLOSED, LATE, CLOSED])
    assert resampler.rejected == {Quality.DUPLICATE: 1, Quality.LATE: 1}
    assert records.quality[-1] == Quality.DUPLICATE | Quality.LATE


@pytest.mark.parametrize(("offset_s", "jitter_s"), [(0.05, 0), (0, 0.5), (20, 0), (40, 0.5)])
def test_a_steady_sensor_closes_each_slot_with_its_only_reading(resampler, offset_s, jitter_s):
    for index, jitter in enumerate(np.random.default_rng(0).uniform(-jitter_s, jitter_s, 50)):
        second = 60 * index + offset_s + jitter
        resampler.add_readings([make_reading(second)], NOW + second + 0.3)
        closed = resampler.drain_slots()
        if index > 3:
            assert (get_slot_ends(closed), closed.readings[0]) == ([60 * (index + (offset_s > 1))], 1)


@pytest.mark.parametrize("delay_s", [0.4, 3, 7, 70])
def test_a_slot_waits_for_a_signal_that_is_usually_delayed(resampler, delay_s):
    delays_s = {"wind_speed": 0.3, "wind_direction": delay_s}
    messages = sorted((60 * i + delay, 60 * i, name) for i in range(20) for name, delay in delays_s.items())
    for arrival, second, name in messages:
        resampler.close_timed_out_slots(NOW + arrival)
        resampler.add_readings([make_reading(second, **{name: 5 + second % 7})], NOW + arrival)
    records = resampler.drain_slots()
    assert get_slot_ends(records)[-17:] == list(range(180, 1200, 60))
    assert np.isfinite(records.values[-17:, :2]).all()


def test_a_slot_stops_waiting_for_a_signal_that_has_fallen_silent(resampler):
    for second in range(0, 600, 60):
        for name in ("wind_speed", "wind_direction")[: 2 if second < 480 else 1]:
            resampler.close_timed_out_slots(NOW + second)
            resampler.add_readings([make_reading(second, **{name: 5 + second % 7})], NOW + second)
    assert get_slot_ends(resampler.drain_slots())[-2:] == [480, 540]


def test_one_timestamp_a_step_ahead_closes_no_slot_early(resampler):
    for second in range(5, 185, 5):
        resampler.add_readings([make_reading(second + 61 * (second == 80))], NOW + second)
    records = resampler.drain_slots()
    assert (records.readings.tolist(), records.modes.any()) == ([12, 11, 13], False)


def test_a_state_signal_keeps_its_own_timestamp(resampler):
    resampler.add_readings([make_reading(15, nacelle_position=10), make_reading(60)])
    assert resampler.drain_slots().weights[0, NACELLE] == 15


@pytest.mark.parametrize("message_interval_s", [0, 0.01])
def test_a_forecast_on_a_sensor_topic_is_not_taken_for_a_fast_clock(resampler, message_interval_s):
    resampler.add_readings([make_reading(60)], NOW + 59.9)
    for lead in range(3, 30):
        resampler.add_readings([make_reading(60 + 60 * lead)], NOW + 59.95 + lead * message_interval_s)
    assert get_slot_ends(resampler.drain_slots()) == [60]


def test_a_retained_message_counts_only_with_a_new_timestamp(resampler):
    resampler.add_readings(
        [make_reading(60), make_reading(60), make_reading(70, stamped=False)], NOW + 70, Quality.RETAINED
    )
    assert (get_slot_ends(resampler.drain_slots()), resampler.rejected) == ([60], {Quality.RETAINED: 2})


@pytest.mark.parametrize(("outage_s", "expected_count"), [(20, 3), (3 * HOUR, 1)])
def test_a_backlog_without_timestamps_is_kept_only_after_a_short_outage(resampler, outage_s, expected_count):
    resampler.add_readings([make_reading(10, stamped=False)], NOW + 10)
    resampler.add_readings([make_reading(10 + outage_s, stamped=False)] * 2, NOW + 10 + outage_s, Quality.CLOCK)
    resampler.close_all_slots()
    assert resampler.drain_slots().readings.tolist() == [expected_count]
    assert resampler.rejected[Quality.RETAINED] == 3 - expected_count


def test_a_slot_times_out_later_by_the_delay_of_its_stream(resampler):
    resampler.add_readings([make_reading(50, "live"), make_reading(-HOUR + 10, "old")], NOW + 50)
    assert not resampler.close_timed_out_slots(NOW + 60 + GRACE_PERIOD_S - 1)
    assert resampler.close_timed_out_slots(NOW + 60 + GRACE_PERIOD_S)
    assert resampler.drain_slots().rows.tolist() == [0]
    assert resampler.close_timed_out_slots(NOW + 100 + GRACE_PERIOD_S)
    assert resampler.drain_slots().rows.tolist() == [1]


@pytest.mark.parametrize("ahead", [600, DAY / 2, 365 * DAY])
def test_one_future_timestamp_does_not_make_later_readings_late(resampler, ahead):
    for arrival, second in ((60, 60), (61, 60 + ahead), (120, 120)):
        resampler.add_readings([make_reading(second)], NOW + arrival)
    assert (get_slot_ends(resampler.drain_slots()), resampler.rejected) == ([60, 120], {Quality.FUTURE: 1})


@pytest.mark.parametrize("behind", [HOUR, 90 * DAY, 50 * 365 * DAY])
def test_a_host_clock_that_is_behind_loses_no_reading(resampler, behind):
    for second in range(60, 1260, 60):
        resampler.add_readings([make_reading(second)], NOW + second - behind)
    resampler.add_readings([make_reading(1260)], NOW + 1260)  # the clock has been set
    closed = resampler.drain_slots()
    assert get_slot_ends(closed) == list(range(60, 1320, 60))
    assert (closed.quality & Quality.CLOCK != 0).tolist() == [True] * 20 + [False]


def test_a_stream_resumes_after_a_fast_clock_is_corrected(resampler):
    for second in (DAY, DAY + 60, 100, 160, 220):
        resampler.add_readings([make_reading(second - 10, stamped=False)], NOW + second - 10)
    assert get_slot_ends(resampler.drain_slots()) == [DAY, DAY + 60, 120, 180, 240]


def test_limits_on_rate_and_streams():
    resampler = Resampler(Wind.signals, 1, max_streams=2)
    resampler.add_readings(
        [make_reading(0.1 + 0.001 * count) for count in range(1, 151)] + [make_reading(1, "b"), make_reading(1, "c")]
    )
    assert resampler.rejected == {Quality.RATE: 50, Quality.STREAMS: 1}
    assert resampler.assets == ["a", "b"]


def test_a_rejected_reading_still_closes_its_slot(resampler):
    resampler.add_readings([make_reading(60, wind_speed=500), make_reading(120, wind_speed=math.nan)])
    closed = resampler.drain_slots()
    assert (closed.quality.tolist(), closed.readings.tolist()) == ([Quality.RANGE, Quality.UNUSABLE], [0, 0])
    assert np.isnan(closed.values).all()


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 90), st.integers(-30, 200)), max_size=30))
def test_the_next_deadline_is_never_late(events):
    resampler, arrival = Resampler(Wind.signals, 60), 0
    assert resampler.get_next_deadline() == math.inf
    for asset, interval, delay in events:
        arrival += interval
        resampler.add_readings([make_reading(arrival - delay, asset)], NOW + arrival)
        restored = Resampler(Wind.signals, 60)
        restored.restore_state(resampler.export_state())  # computes the exact deadline
        deadline = restored.get_next_deadline()
        assert resampler.get_next_deadline() <= deadline
        if deadline < math.inf:
            assert not restored.close_timed_out_slots(deadline - 0.5)
            assert restored.close_timed_out_slots(deadline)
