import numpy as np
import pytest

from streamer.core.quality import Quality
from streamer.engine.validation import check_value
from streamer.kinds.wind.simulator import add_logger_effects
from tests.support.sites import make_site


def find_rejections(step, is_held=False, **series):
    """Return, for each signal, the quality flag at each rejected index."""
    sensors, rejections = {}, {name: {} for name in series}
    for index, row in enumerate(zip(*series.values(), strict=True)):
        for name, value in zip(series, row, strict=True):
            if flag := check_value(sensors, name, float(value), index * step, is_held):
                rejections[name][index] = flag
    return rejections


def make_levels(step, count=300, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * np.arange(count) * step / 44714)


def make_speeds(count):
    return 8 + np.random.default_rng(0).normal(size=count)


@pytest.mark.parametrize("kind", ["wind", "power", "tide"])
@pytest.mark.parametrize("seed", range(6))
def test_valid_series_are_accepted(kind, seed):
    table = make_site(kind, 3000, seed)
    values = add_logger_effects(np.random.default_rng(seed), table.values) if kind == "wind" else table.values
    flagged = find_rejections(table.cadence, **values)
    # A simulated plant is sometimes held at a set point with no flag to say so.
    assert {name: rejections for name, rejections in flagged.items() if rejections and name != "power"} == {}
    assert Quality.SPIKE not in flagged.get("power", {}).values()


@pytest.mark.parametrize(("step", "jump"), [(360, 1.0), (360, -1.0), (3600, 3.0), (1, 1.0)])
def test_an_isolated_spike_in_level_is_rejected(step, jump):
    level = make_levels(step)
    level[200] += jump
    assert find_rejections(step, level=level)["level"] == {200: Quality.SPIKE}


def test_a_frozen_vane_is_rejected_without_an_anemometer():
    rejections = find_rejections(60, wind_direction=[200.0, 201.0] + [202.0] * 40)["wind_direction"]
    assert rejections == dict.fromkeys(range(22, 42), Quality.ICED)


def test_a_tsunami_is_accepted():
    level = make_levels(3600)
    level[200:210] += [0.4, -0.3, 0.6, -0.5, 0.2, 0.7, -0.9, 0.1, 0.8, -0.4]
    assert find_rejections(3600, level=level)["level"] == {}


def test_a_level_shift_rejects_only_its_first_reading():
    level = make_levels(360)
    level[200:] += 2
    assert find_rejections(360, level=level)["level"] == {200: Quality.SPIKE}


def test_a_gap_is_not_a_spike():
    sensors, times = {}, [*range(0, 36000, 360), *range(56000, 70000, 360)]
    assert not any(check_value(sensors, "level", 5 * np.sin(2 * np.pi * time / 44714), time, False) for time in times)


def test_a_constant_wind_speed_is_stuck_unless_it_is_calm_or_reported_by_exception():
    assert find_rejections(60, wind_speed=[*make_speeds(50), *[7.3] * 30, 8])["wind_speed"] == dict.fromkeys(
        range(70, 80), Quality.STUCK
    )
    assert find_rejections(60, wind_speed=[*make_speeds(50), *[0] * 900, *[0.4] * 200])["wind_speed"] == {}
    assert find_rejections(60, is_held=True, wind_speed=[7.3] * 200)["wind_speed"] == {}


def test_a_constant_direction_is_iced_only_while_the_wind_blows():
    assert set(
        find_rejections(60, wind_speed=make_speeds(60), wind_direction=[45] * 60)["wind_direction"].values()
    ) == {Quality.ICED}
    assert find_rejections(60, wind_speed=[0.4] * 600, wind_direction=[45] * 600)["wind_direction"] == {}


def test_zero_wind_speed_at_a_producing_turbine_is_iced():
    rejections = find_rejections(600, power=100 * make_speeds(200), wind_speed=[*make_speeds(190), *[0] * 10])
    assert rejections["wind_speed"] == dict.fromkeys(range(190, 200), Quality.ICED)


def test_rated_power_standstill_and_a_first_start_are_kept_but_a_frozen_value_is_not():
    power = [*[-7] * 700, *(100 * make_speeds(600)), *[2000] * 300, *[0] * 300]
    assert find_rejections(600, power=power)["power"] == {}
    assert find_rejections(600, power=[*power, 65535, 900])["power"] == {len(power): Quality.SPIKE}
    assert set(find_rejections(600, power=[*power, *[900] * 30])["power"].values()) == {Quality.STUCK}


def test_a_burst_of_power_does_not_disable_the_checks():
    power = [*(100 * make_speeds(600)), 1.9e6, 1.8e6, 1.9e6, 800, -5e5, 810, 65535, *[900] * 30]
    rejections = find_rejections(600, power=power)["power"]
    assert [index for index, flag in rejections.items() if flag == Quality.SPIKE] == [600, 604, 606]
    assert rejections[len(power) - 1] == Quality.STUCK


def test_a_burst_of_levels_does_not_disable_the_spike_check():
    level = make_levels(360)
    level[200:203] += 25
    level[220] += 10
    assert set(find_rejections(360, level=level)["level"]) == {200, 203, 220}
