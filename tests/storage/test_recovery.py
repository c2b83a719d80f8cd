"""What a pipeline keeps over a stop, a kill, a change of settings or a damaged snapshot."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.support.daemons import WIND_GROUP_TOML
from tests.support.simulations import Simulation
from tests.support.sites import START, make_site, to_payloads

TOPIC = "sensors/wt1/wind"
READINGS = to_payloads(make_site("wind", 200))


def get_components(simulation):
    return simulation.start().runtime.groups[0].pipeline.take_snapshot()


def find_changed_components(before, after):
    def is_unchanged(name):
        arrays = after[name].arrays
        return all(np.array_equal(array, arrays[key], equal_nan=True) for key, array in before[name].arrays.items())

    return {name for name in before if not is_unchanged(name)}


def learn_and_restart(simulation):
    simulation.publish(READINGS[-2]["time"] + 1, TOPIC, READINGS[:-1])
    simulation.stop()
    components = get_components(simulation)
    simulation.stop()
    return components


@pytest.mark.parametrize("interruption", ["stop", "kill"])
@pytest.mark.parametrize("new_settings", ["", "horizon = 12\n"])
def test_cable_twist_survives_a_restart(tmp_path, interruption, new_settings):
    with Simulation(tmp_path) as simulation:
        for minute in range(70):
            if minute == 60:
                getattr(simulation, interruption)()
                simulation.configure(WIND_GROUP_TOML + new_settings)
            heading = 10 * min(minute, 58) % 360
            reading = {
                "wind_speed": 8 + minute % 3,
                "wind_direction": heading + minute % 2,
                "nacelle_position": heading,
            }
            simulation.publish(START + 60 * minute + 1, TOPIC, reading | {"time": START + 60 * minute})
        *_, last = (advice for advice in simulation.get_payloads("/advice") if "twist_deg" in advice)
        assert last["twist_deg"] == 580


def test_a_new_horizon_rebuilds_only_the_components_that_depend_on_it(tmp_path):
    with Simulation(tmp_path) as simulation:
        before = learn_and_restart(simulation)
        simulation.configure(WIND_GROUP_TOML + "horizon = 20\n")
        changed = find_changed_components(before, get_components(simulation))
        assert changed == {"pending", "linear", "ensemble", "calibration", "scores", "slot_tails"}
        simulation.publish(READINGS[-1]["time"] + 1, TOPIC, READINGS[-1])
        forecast = simulation.get_payloads("/forecast")[-1]
        assert (len(forecast["signals"]["wind_speed"]["value"]), forecast["basis"]["slots"]) == (20, 30)


@pytest.mark.parametrize("damage", ["crc = crc + 1", "version = 99"])
def test_an_unreadable_component_costs_only_its_own_state(tmp_path, caplog, damage):
    with Simulation(tmp_path) as simulation:
        before = learn_and_restart(simulation)
        store_path = tmp_path / "state/streamer.db"
        intact_store = store_path.read_bytes()
        for name in before:
            store_path.write_bytes(intact_store)
            with closing(sqlite3.connect(store_path)) as db, db:
                db.execute(f"UPDATE snapshots SET {damage} WHERE component = ?", (name,))
            assert find_changed_components(before, get_components(simulation)) <= {name}
            assert f"cannot restore component {name}" in caplog.text
            simulation.publish(READINGS[-1]["time"] + 1, TOPIC, READINGS[-1])
            assert simulation.get_payloads("/forecast")[-1]["basis"]["slots"] == 30
            simulation.stop()
