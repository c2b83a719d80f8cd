"""Weather runs on the slot grid."""

import numpy as np
import pytest

from streamer.core.times import HOUR
from streamer.core.weather import WeatherRun
from streamer.engine.sites.weather_store import MAX_RUNS_PER_LOCATION, WeatherStore

NAN = np.nan


@pytest.fixture
def store():
    return WeatherStore(HOUR, past_slots=48, max_locations=3)


def add_run(store, issued_hour, speeds_by_hour, location="a", arrival_hour=0, **values):
    times = [hour * HOUR for hour in speeds_by_hour]
    run = WeatherRun(location, issued_hour * HOUR, times, {"wind_speed": list(speeds_by_hour.values()), **values})
    store.add_run(run, max(issued_hour, arrival_hour) * HOUR)


def get_speeds(store, origin, slots, locations=("", "a")):
    return store.get_weather([locations], origin, np.array(slots)).speed[0]


def test_a_run_is_interpolated_to_slots_and_not_extrapolated(store):
    add_run(store, 0, {1: 3, 4: 6, 5: NAN, 6: 10})
    np.testing.assert_allclose(get_speeds(store, 0, range(8)), [NAN, 3, 4, 5, 6, 8, 10, NAN])


def test_a_long_gap_is_not_interpolated(store):
    add_run(store, 0, {1: 3, 20: 6})
    np.testing.assert_allclose(get_speeds(store, 0, range(1, 21)), [3, *[NAN] * 18, 6])


def test_a_direction_is_interpolated_across_north(store):
    add_run(store, 0, {1: 5, 3: 5}, wind_direction=[350, 10])
    weather = store.get_weather([("a",)], 0, np.array([2]))
    assert np.arctan2(weather.direction_sine, weather.direction_cosine) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("issued_hour", "arrival_hour", "first_origin"), [(2, 2, 2), (2.01, 2.01, 3), (2, 2.01, 2), (2, 5.5, 5)]
)
def test_a_run_is_invisible_before_its_issue_time_and_to_a_backlog(store, issued_hour, arrival_hour, first_origin):
    add_run(store, issued_hour, {9: 7}, arrival_hour=arrival_hour)
    assert np.isnan(get_speeds(store, first_origin - 1, [9]))
    assert get_speeds(store, first_origin, [9]) == 7


def test_the_latest_issue_time_applies_whatever_the_arrival_order_and_location(store):
    add_run(store, 2, {4: 2, 5: 2}, location="")
    add_run(store, 1, {3: 1, 6: 1})
    add_run(store, 2, {5: 3})
    np.testing.assert_allclose(get_speeds(store, 2, range(3, 7)), [1, 2, 3, 1])
    np.testing.assert_allclose(get_speeds(store, 2, range(3, 7), ("", "b")), [NAN, 2, 2, NAN])


def test_merged_runs_keep_their_values_in_bounded_state(store):
    sizes = []
    for hour in range(30 * MAX_RUNS_PER_LOCATION):
        add_run(store, hour, {hour + 1: hour, hour + 3: hour})
        sizes.append(store.export_state()["msgpack"].size)
    assert sizes[-1] < 1.1 * sizes[len(sizes) // 2]
    restored = WeatherStore(HOUR, past_slots=48, max_locations=3)
    restored.restore_state(store.export_state())
    np.testing.assert_allclose(get_speeds(restored, hour, range(hour - 39, hour + 1)), range(hour - 40, hour))


def test_the_least_recently_updated_location_is_evicted(store):
    for location in "abacd":
        add_run(store, 0, {1: 5}, location)
    assert [np.isfinite(get_speeds(store, 0, [1], (name,))[0]) for name in "abcd"] == [True, False, True, True]
