import numpy as np
import pytest

from streamer.advice.sluice.hydraulics import GRAVITY_M_S2, Hydraulics, Mode
from streamer.advice.sluice.plant import read_plant
from streamer.core.errors import UserError
from streamer.core.times import DAY, HOUR, parse_time
from tests.advice.helpers import (
    EXAMPLE_PLANT,
    PUMPING,
    T0,
    make_plant,
)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("rpm = 88.0", "rmp = 88.0", "turbines.rmp = 88.0: unknown key; did you mean rpm?"),
        ("rpm = 88.0", "", "turbines.rpm is missing; add it"),
        ("rpm = 88.0", "rpm = -1", "turbines.rpm = -1: Input should be greater than 0"),
        ('"ebb"  ', '"both"', "generation = 'both': Input should be 'two-way', 'ebb' or 'flood'"),
        ('"15min"', "15", "min_mode_time = 15: write a number and a unit"),
        ("[-4.0, -1.5,", "[-1.0, -1.5,", "in rising order"),
        ("[1.1, 2.6,", "[2.6,", "basin: area_km2 = [2.6, 3.5, 4.2, 4.6]: give 5 values"),
        ("[0.89,", "[89,", "turbines.efficiency.0 = 89: Input should be less than or equal to 1"),
        ("max_level_m = 3.4", "max_level_m = -2", "min_level_m = -1 must be below max_level_m = -2"),
        ("out_of_service = 0", "out_of_service = 7", "out_of_service = 7 must be at most count = 6"),
        ("52, 48,", "48,", "give 24 prices from midnight, or 168 from Monday's midnight, not 23"),
        ("Europe/London", "London", "price.timezone = 'London'"),
    ],
)
def test_invalid_plant_file_error_names_the_key(tmp_path, old, new, expected_message):
    path = tmp_path / "plant.toml"
    path.write_text(EXAMPLE_PLANT.read_text().replace(old, new))
    with pytest.raises(UserError) as error:
        read_plant(path)
    assert expected_message in str(error.value)


def test_prices_use_local_time_and_weekday():
    winter, summer = parse_time("2027-01-04T17:30Z"), parse_time("2027-07-05T17:30Z")
    assert read_plant(EXAMPLE_PLANT).price.get_prices(np.array([winter, summer])).tolist() == [128, 120]
    weekly = make_plant(price={"per_mwh": list(range(168))})
    assert weekly.price.get_prices(T0 + np.array([0, DAY + HOUR, 7 * DAY])).tolist() == [0, 25, 0]


def compute_power_mw(plant, head):
    return 60 * Hydraulics(plant).advance_basin(0.5, 0.5 - head, Mode.GENERATE, plant.turbines_in_service, 60)[1]


def test_power_follows_the_hill_chart():
    head = (88 * 5.2 / 300) ** 2  # where n11 is one of the chart's points
    flow = 6 * 3.6 * 5.2**2 * head**0.5
    level, energy = Hydraulics(make_plant()).advance_basin(0.5, 0.5 - head, Mode.GENERATE, 6, 60)
    assert 0.5 - level == pytest.approx(60 * flow / 3.5e6, rel=1e-3)
    assert energy * 60 == pytest.approx(1022 * GRAVITY_M_S2 * flow * head * 0.72 / 1e6, rel=2e-3)
    assert compute_power_mw(make_plant(), -head) == pytest.approx(0.8 * energy * 60, rel=2e-3)


def test_power_respects_rating_minimum_head_and_direction():
    assert compute_power_mw(make_plant(turbines={"out_of_service": 2}), 9) == pytest.approx(4 * 8.5)
    assert compute_power_mw(make_plant(), 1.29) == compute_power_mw(make_plant(generation="ebb"), -3) == 0
    assert compute_power_mw(make_plant(generation="flood"), 3) == 0


def test_basin_level_does_not_overshoot_sea_level():
    assert Hydraulics(make_plant()).advance_basin(0.004, 0.0, Mode.SLUICE, 6, 120)[0] == 0


@pytest.mark.parametrize(("mode", "sign"), [(Mode.PUMP_IN, 1), (Mode.PUMP_OUT, -1)])
@pytest.mark.parametrize(("lift_m", "flow_m3_s"), [(-1, 150), (0, 150), (1, 90), (3, 0)])
def test_pumps_follow_their_curve(mode, sign, lift_m, flow_m3_s):
    hydraulics = Hydraulics(make_plant(pumping=PUMPING))
    level_m, energy_mwh = hydraulics.advance_basin(0.5, 0.5 - sign * lift_m, mode, 4, 60)
    assert level_m - 0.5 == pytest.approx(sign * 4 * 60 * flow_m3_s / 3.5e6, rel=2e-3)
    assert energy_mwh == pytest.approx(-4 * 1.5 / 60)


def test_pump_curve_must_reach_its_shut_off_head():
    with pytest.raises(ValueError, match="flow_m3_s ends with 40; end with 0"):
        make_plant(pumping=PUMPING | {"flow_m3_s": [150, 90, 40]})


def test_commands_omit_unavailable_equipment():
    assert [Mode.from_commands(*Hydraulics(make_plant()).get_commands(mode)) for mode in Mode] == list(Mode)
    assert Hydraulics(make_plant(turbines={"idle_discharge": 0})).get_commands(Mode.SLUICE) == ("stop", "open")
    assert Hydraulics(make_plant(sluices={"area_m2": 0})).get_commands(Mode.SLUICE) == ("idle", "closed")
