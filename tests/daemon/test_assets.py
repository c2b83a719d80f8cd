"""Eviction, `streamer assets`, and a change of step."""

import pytest

from streamer.core.times import DAY, format_time
from streamer.daemon.training import build_training_request
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML, get_minute_start
from tests.support.forked import ALL_KINDS_TOML, ForkedDaemon, request_forecast
from tests.support.simulations import Simulation
from tests.support.sites import START, STEPS, make_site, to_payloads

READINGS = to_payloads(make_site("wind", 41))


def publish_readings(simulation, asset, readings, kind="wind"):
    simulation.publish(readings[-1]["time"] + 1, f"sensors/{asset}/{kind}", readings)
    return next(reversed(simulation.get_payloads(f"/{asset}/forecast")), None)


def read_values(simulation, asset, signal="wind_speed", group="turbines"):
    return [float(slot[signal]) for slot in simulation.export_slots(group) if slot["asset"] == asset and slot[signal]]


def read_states(simulation, *options):
    return dict(line.split()[:2] for line in simulation.run_command("assets", "list", *options).splitlines()[1:])


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("interruption", ["stop", "kill"])
def test_an_idle_asset_gives_up_its_row_and_keeps_its_history(tmp_path, kind, interruption):
    old, new = (to_payloads(make_site(kind, 20, seed, START + seed * 3 * DAY)) for seed in range(2))
    tables = ALL_KINDS_TOML.replace("step =", "max_streams = 1\nstep =")
    with Simulation(tmp_path / "full", tables) as full, Simulation(tmp_path / "empty", tables) as empty:
        publish_readings(full, "old", old, kind)
        assert publish_readings(full, "new", old[-1:], kind) is None  # "old" is not idle yet
        for simulation in (full, empty):
            publish_readings(simulation, "new", new[:10], kind)
            getattr(simulation, interruption)()
            publish_readings(simulation, "new", new[10:], kind)
        assert full.get_payloads("/forecast")[-1]["signals"] == empty.get_payloads("/forecast")[-1]["signals"]
        group = full.runtime.groups[list(STEPS).index(kind)]
        assert list(build_training_request(full.runtime, group).summaries) == [1]
        target = group.pipeline.kind.targets[0]
        for asset, readings in (("old", old), ("new", new)):
            assert read_values(full, asset, target, kind) == [reading[target] for reading in readings]
        assert read_states(full, "--group", kind) == {"new": "stale", "old": "evicted"}


def test_an_evicted_asset_returns_to_its_own_history_even_after_a_rebuild(tmp_path):
    sites = [to_payloads(make_site("wind", 20, index, START + index * 2 * DAY)) for index in range(3)]
    with Simulation(tmp_path, WIND_GROUP_TOML + "max_streams = 1\n") as simulation:
        for asset, readings in zip("aba", sites, strict=True):
            publish_readings(simulation, asset, readings[:-1])
        simulation.stop()
        simulation.configure(WIND_GROUP_TOML + "max_streams = 1\nhorizon = 5\n")
        assert publish_readings(simulation, "a", sites[2][-1:])["basis"]["slots"] == 20
        assert read_values(simulation, "a") == [reading["wind_speed"] for reading in sites[0][:-1] + sites[2]]


def test_a_retired_asset_loses_its_advice_and_raises_no_alert(mosquitto, tmp_path):
    readings = to_payloads(make_site("wind", 40, start=get_minute_start(40)))
    with ForkedDaemon(tmp_path, mosquitto.port) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, "sensors/stale/wind", READINGS)
        request_forecast(client, "sensors/live/wind", readings)
        wait_until(lambda: len(daemon.export_slots()) == 81)
        assert daemon.get_metric("streams", state="stale") == 1
        for asset in ("stale", "live"):
            daemon.run_command("assets", "retire", asset)
        assert daemon.get_metric("streams") == 0
        wait_until(lambda: client.get_payloads("live/advice")[-1].get("cause") == "reset")
        assert (read_states(daemon), len(daemon.export_slots())) == ({"live": "retired", "stale": "retired"}, 81)


def test_a_renamed_asset_keeps_its_history_and_state_and_a_reset_one_its_history(tmp_path, capsys):
    with Simulation(tmp_path) as simulation:
        for asset in ("a", "b", "c"):
            publish_readings(simulation, asset, READINGS[:40])
        with pytest.raises(SystemExit):
            simulation.run_command("assets", "rename", "a", "b")
        assert "exists already" in capsys.readouterr().err
        simulation.run_command("assets", "rename", "a", "z")
        simulation.run_command("assets", "reset", "c")
        renamed, unchanged, reset = (publish_readings(simulation, asset, READINGS[40:]) for asset in "zbc")
        assert renamed["signals"] == unchanged["signals"]
        assert reset["basis"]["slots"] == 1
        assert [len(read_values(simulation, asset)) for asset in "azc"] == [0, 41, 41]


def test_a_span_of_history_can_be_deleted_or_corrected(tmp_path):
    def get_span(first_minute, last_minute):
        return "--from", format_time(START + 60 * first_minute), "--to", format_time(START + 60 * last_minute)

    speeds = [reading["wind_speed"] for reading in READINGS]
    with Simulation(tmp_path) as simulation:
        publish_readings(simulation, "a", READINGS[:40])
        assert "changed 5 slots" in simulation.run_command("assets", "delete", "a", *get_span(30, 35))
        correction = ("assets", "correct", "a", *get_span(0, 10), "--signal", "wind_speed")
        with pytest.raises(SystemExit):
            simulation.run_command(*correction, "--scale", 1000)
        simulation.run_command(*correction, "--scale", 2, "--offset", 1)
        assert publish_readings(simulation, "a", READINGS[40:])["basis"]["slots"] == 25
        expected = [2 * speed + 1 for speed in speeds[:10]] + speeds[10:30] + speeds[35:]
        assert read_values(simulation, "a") == pytest.approx(expected)


def test_a_longer_step_carries_history_and_cable_twist_over(tmp_path):
    def make_reading(minute):
        heading = 10 * min(minute, 50) % 360
        values = {"wind_speed": 8 + minute % 2 + minute % 7 / 10, "wind_direction": heading + minute % 3}
        return {"time": START + 60 * minute, "nacelle_position": heading, **values}

    with Simulation(tmp_path) as simulation:
        for minute in range(1, 71):
            if minute == 61:
                twist_deg = simulation.get_payloads("/advice")[-1]["twist_deg"]
                simulation.kill()
                simulation.configure(WIND_GROUP_TOML.replace("1min", "2min"))
            forecast = publish_readings(simulation, "a", [make_reading(minute)])
        assert (forecast["step_s"], forecast["basis"]["slots"]) == (120, 30)
        assert simulation.get_payloads("/advice")[-1]["twist_deg"] == twist_deg > 360
        assert read_values(simulation, "a")[60] == pytest.approx((9.1 + 8.2) / 2)


def test_a_sender_with_a_qualified_name_follows_a_rename(tmp_path):
    tables = '[groups.turbines]\nkind = "wind"\nstep = "1min"\ntopic = "gw"\npayload = "influx"\n'
    with Simulation(tmp_path, tables) as simulation:
        for minute in range(4):
            if minute == 2:
                simulation.run_command("assets", "rename", "s-west", "z")
            time = int(START) + 60 * minute
            for measurement in ("east", "west"):
                simulation.publish(time + 1, "gw", f"{measurement},site=s wind_speed={minute + 5} {time}")
        simulation.stop()
        assert read_states(simulation).keys() == {"s", "z"}
        assert read_values(simulation, "z") == [5, 6, 7, 8]
