"""Schedules, quantiles and ramps, from a message in to a message out."""

import json

import jsonschema
import numpy as np
import pytest

from streamer.commissioning.traffic import TrafficLine
from streamer.core.times import parse_time
from streamer.mqtt.forecast_message import build_schema
from tests.support.brokers import Client, wait_until
from tests.support.daemons import get_minute_start
from tests.support.forked import ForkedDaemon
from tests.support.simulations import Simulation

STEP, RATED_KW = 600, 2000
START = parse_time("2027-01-04T00:00Z")
NOW = START + 300 * STEP
GROUP_TOML = f"""
[groups.farm]
kind = "power"
step = "10min"
topic = "sensors/{{asset}}"
rated_kw = {RATED_KW}
schedule.topic = "schedule/{{asset}}"
quantiles = [0.025, 0.5, 0.99]
ramp = {{ window = "20min", size_fraction = 0.25 }}
"""


def make_reading(time):
    speed = 9 + 2 * np.sin((time - NOW) / STEP / 15 + 1.5)
    return {"time": time, "wind_speed": speed, "power": speed**3}


@pytest.fixture
def simulation(tmp_path):
    """The assets a and b have the same readings up to NOW."""
    with Simulation(tmp_path, GROUP_TOML) as simulation:
        for asset in "ab":
            simulation.publish(NOW + 1, f"sensors/{asset}", list(map(make_reading, np.arange(START, NOW + 1, STEP))))
        yield simulation


def publish_slot(simulation, index, **changes_to_a):
    """Return the forecast messages of a and b."""
    time = NOW + index * STEP
    simulation.publish(time + 1, "sensors/a", make_reading(time) | changes_to_a)
    simulation.publish(time + 1, "sensors/b", make_reading(time))
    return [simulation.get_payloads(f"{asset}/forecast")[-1] for asset in "ab"]


def make_schedule(first_slot, last_slot, available_kw):
    return [{"start": NOW + (first_slot - 1) * STEP, "end": NOW + last_slot * STEP, "available_kw": available_kw}]


@pytest.mark.parametrize("interruption", ["kill", "stop"])
def test_a_schedule_scales_the_value_and_every_quantile(simulation, interruption):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(4, 5, 0) + make_schedule(8, 8.5, RATED_KW / 2))
    getattr(simulation, interruption)()
    limited, free = publish_slot(simulation, 1)
    jsonschema.validate(limited, build_schema())
    limited, free = limited["signals"]["power"], free["signals"]["power"]
    assert list(free) == ["value", "p10", "p50", "p90", "p2.5", "p99"]
    assert limited["unconstrained"] == free["value"]
    factors = np.array([1, 1, 0, 0, 1, 1, 0.5, 0.75, *[1] * 16])
    for name, values in free.items():
        assert limited[name] == pytest.approx(factors * values, abs=0.02)


def test_a_scheduled_outage_is_a_ramp(simulation):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(4, 40, 0))
    limited, free = (message["ramp"] for message in publish_slot(simulation, 1))
    assert (limited["window_s"], limited["size_kw"]) == (2 * STEP, 500)
    assert min(limited["down"][2:4]) > 0.9
    assert max(limited["down"][4:] + limited["up"][2:]) == 0
    assert max(free["down"]) < 0.3


@pytest.mark.parametrize("flags", [{"available": 0}, {"curtailed": 1}, {"available": 0, "wind_speed": None}])
def test_an_unscheduled_outage_keeps_the_forecast_of_a_free_plant(simulation, flags):
    for index in range(1, 4):
        stopped, free = publish_slot(simulation, index, power=0, **flags)
    assert "curtailed" in stopped["quality"]
    assert stopped["signals"]["power"]["value"][0] == pytest.approx(free["signals"]["power"]["value"][0], rel=0.1)
    assert stopped["ramp"]["up"][0] < 0.1


@pytest.mark.parametrize("factor", [0, 0.6])
def test_a_limit_in_force_is_not_applied_twice(simulation, factor):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(1, 10, factor * RATED_KW))
    for index in range(1, 4):
        limited, free = publish_slot(simulation, index, power=factor * make_reading(NOW + index * STEP)["power"])
    expected = free["signals"]["power"]["value"][0]
    assert limited["signals"]["power"]["unconstrained"][0] == pytest.approx(expected, rel=0.1)
    assert limited["signals"]["power"]["value"][0] == pytest.approx(factor * expected, rel=0.1)


def test_a_retained_schedule_that_comes_again_does_not_undo_a_later_one(simulation):
    retained = TrafficLine(NOW + 2, "schedule/a", json.dumps(make_schedule(1, 40, 0)), retain=True)
    simulation._send_line(retained)
    assert publish_slot(simulation, 1)[0]["signals"]["power"]["value"][0] == 0
    simulation.publish(NOW + STEP + 2, "schedule/a", make_schedule(1, 40, None))
    simulation.stop()
    simulation._send_line(TrafficLine(NOW + STEP + 3, retained.topic, retained.payload, retain=True))
    assert "unconstrained" not in publish_slot(simulation, 2)[0]["signals"]["power"]


def test_a_bad_schedule_is_counted_and_changes_nothing(simulation):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(1, 9, 0) + make_schedule(1, 9, -5))
    assert simulation.runtime.groups[0].statistics.bad_messages == {"shape": 1}
    assert "unconstrained" not in publish_slot(simulation, 1)[0]["signals"]["power"]


def test_a_total_agrees_with_its_members_under_their_schedules(tmp_path):
    with Simulation(tmp_path, GROUP_TOML + 'sites.north = { assets = ["a", "b"], total = "sum" }') as simulation:
        for time in np.arange(NOW - 60 * STEP, NOW + 1, STEP).tolist():
            for asset in "ab":
                simulation.publish(time + 1, f"sensors/{asset}", make_reading(time))
        simulation.publish(NOW + 2, "schedule/a", make_schedule(3, 8, 0))
        simulation.publish(NOW + 2, "schedule/b", make_schedule(6, 12, 0))
        members = [message["signals"]["power"] for message in publish_slot(simulation, 1)]
        total = simulation.get_payloads("sum/forecast")[-1]["signals"]["power"]
        simulation.publish(NOW + STEP + 2, "schedule/north", make_schedule(3, 8, 0))
        assert simulation.runtime.groups[0].statistics.bad_messages == {"shape": 1}
    for name in ("value", "unconstrained"):
        assert total[name] == pytest.approx(np.sum([member[name] for member in members], 0), abs=0.02)
    for name in ("p2.5", "p10", "p50", "p90", "p99"):
        assert total[name][4:7] == [0, 0, 0]
        assert max(total[name][1:11]) <= RATED_KW


def test_the_daemon_reads_a_retained_schedule_and_exports_its_ramp(mosquitto, tmp_path):
    now = get_minute_start(0) // STEP * STEP
    readings = [make_reading(NOW - age * STEP) | {"time": now - age * STEP} for age in range(50, -1, -1)]
    schedule = [{"start": now + 3 * STEP, "end": now + 40 * STEP, "available_kw": 0}]
    with Client(mosquitto.port) as client:
        client.publish("schedule/a", schedule, retain=True).wait_for_publish()
        with ForkedDaemon(tmp_path, mosquitto.port, GROUP_TOML) as daemon:
            client.publish("sensors/a", readings)
            forecast = wait_until(lambda: client.get_payloads("a/forecast"))[-1]
            assert forecast["signals"]["power"]["value"][-1] == 0
            assert daemon.get_metric("ramp_probability", asset="a", direction="down") > 0.9


@pytest.mark.parametrize(("factor", "expected"), [(0, True), (0.6, True), (0.98, False)])
def test_a_scheduled_limit_counts_as_curtailed_online_and_in_the_history(simulation, factor, expected):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(2, 4, factor * RATED_KW))
    publish_slot(simulation, 1)
    for index in (2, 4):
        limited, free = publish_slot(simulation, index, power=10 * index)
    simulation.publish(NOW + 4 * STEP + 2, "sensors/a", make_reading(NOW + 3 * STEP) | {"power": 30})  # late
    publish_slot(simulation, 5)
    assert ("curtailed" in limited["quality"], "curtailed" in free["quality"]) == (expected, False)
    engine = simulation.runtime.groups[0].pipeline.engine
    targets = engine.kind.extract_targets(engine.get_recent_channels(np.array([0]), 5))[0, 0]
    assert np.isnan(targets).tolist() == [False, expected, expected, expected, False]
    simulation.stop()
    stored = [slot for slot in simulation.export_slots("farm") if slot["asset"] == "a"][-5:]
    assert [float(slot["curtailed"] or 0) for slot in stored] == [0, expected, expected, expected, 0]
    assert [float(slot["power"]) for slot in stored[1:4]] == [20, 30, 40]


def test_a_renamed_asset_keeps_its_schedule_under_that_of_its_new_name(simulation):
    simulation.publish(NOW + 2, "schedule/a", make_schedule(2, 4, 0))
    simulation.publish(NOW + 2, "schedule/z", make_schedule(3, 3, RATED_KW))
    simulation.run_command("assets", "rename", "a", "z")
    for asset in "za":
        simulation.publish(NOW + STEP + 1, f"sensors/{asset}", make_reading(NOW + STEP))
    values = simulation.get_payloads("z/forecast")[-1]["signals"]["power"]["value"]
    assert [value > 0 for value in values[:4]] == [False, True, False, True]
    assert not simulation.runtime.groups[0].pipeline.engine.schedules.has_periods("a")


def test_eviction_drops_the_schedule_of_the_idle_asset_only(tmp_path):
    with Simulation(tmp_path, GROUP_TOML + "max_streams = 1") as simulation:
        simulation.publish(START + 1, "sensors/a", make_reading(START))
        for asset in "ab":
            simulation.publish(START + 2, f"schedule/{asset}", make_schedule(1, 40, 0))
        simulation.publish(NOW + 1, "sensors/b", make_reading(NOW))
        simulation.kill()
        engine = simulation.start().runtime.groups[0].pipeline.engine
        assert (engine.assets, [*map(engine.schedules.has_periods, "ab")]) == (["b"], [False, True])
