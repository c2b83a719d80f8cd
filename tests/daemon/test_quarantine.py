"""A failure in the pipeline costs only the readings that cause it."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from streamer.advice.advisor import Advisor
from streamer.advice.sluice import planner
from streamer.engine.engine import Engine
from streamer.mqtt.message import Message
from streamer.pipeline.events import decode_events
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.simulations import Simulation
from tests.support.sites import START, make_site, to_payloads

POISON_SPEED = 77.0


def inject_engine_failure(monkeypatch):
    process_slots = Engine.process_slots

    def process_unless_poisoned(engine, slots, *args):
        if (slots.values == POISON_SPEED).any():
            raise ArithmeticError
        return process_slots(engine, slots, *args)

    monkeypatch.setattr(Engine, "process_slots", process_unless_poisoned)


def inject_advisor_failure(monkeypatch):
    advise = Advisor.advise

    def advise_unless_poisoned(advisor, forecasts, now):
        if (forecasts.origin_values == POISON_SPEED).any():
            raise ArithmeticError
        return advise(advisor, forecasts, now)

    monkeypatch.setattr(Advisor, "advise", advise_unless_poisoned)


def deliver_batch(simulation, speeds):
    """Deliver one reading per asset in one batch, as the broker does under load."""
    simulation.advance_clock(START + 1)
    messages = [
        Message(f"sensors/{asset}/wind", json.dumps({"time": START, "wind_speed": speed}).encode(), 0, False, False)
        for asset, speed in speeds.items()
    ]
    simulation.runtime.handle_messages(messages, False, time.perf_counter())
    simulation.advance_clock(START + 2)


def read_quarantined_readings(simulation):
    with closing(sqlite3.connect(simulation.directory / "state/streamer.db")) as db:
        rows = db.execute("SELECT events FROM quarantine").fetchall()
    readings = [reading for (events,) in rows for event in decode_events(events) for reading in event.readings]
    return [(reading.asset, reading.time, reading.values) for reading in readings]


def read_stored_speeds(simulation):
    return {slot["asset"]: float(slot["wind_speed"]) for slot in simulation.export_slots()}


@pytest.mark.parametrize("inject_failure", [inject_engine_failure, inject_advisor_failure])
def test_only_the_failing_reading_is_quarantined_and_it_can_be_replayed(tmp_path, monkeypatch, inject_failure):
    speeds = {f"wt{index}": 5.0 + index for index in range(9)} | {"wt3": POISON_SPEED}
    healthy_speeds = {asset: speed for asset, speed in speeds.items() if speed != POISON_SPEED}
    inject_failure(monkeypatch)
    with Simulation(tmp_path) as simulation:
        deliver_batch(simulation, speeds)
        assert read_quarantined_readings(simulation) == [("wt3", START, {"wind_speed": POISON_SPEED})]
        assert read_stored_speeds(simulation) == healthy_speeds
        assert simulation.get_payloads("wt3/forecast") == []
        for asset, speed in healthy_speeds.items():  # each forecast is on its own asset's topic
            (forecast,) = simulation.get_payloads(f"{asset}/forecast")
            assert forecast["signals"]["wind_speed"]["value"][0] == speed

        assert "ArithmeticError()" in simulation.run_command("quarantine")
        monkeypatch.undo()
        assert "replayed 1 readings" in simulation.run_command("quarantine", "--replay")
        assert read_stored_speeds(simulation) == speeds
        assert read_quarantined_readings(simulation) == []


def test_a_stored_reading_that_fails_in_recovery_is_quarantined_once(tmp_path, monkeypatch):
    with Simulation(tmp_path) as simulation:
        deliver_batch(simulation, {"wt1": 5.0, "wt2": POISON_SPEED, "wt3": 7.0})
        inject_engine_failure(monkeypatch)
        for _ in range(2):
            simulation.kill()
            simulation.start()
            assert read_quarantined_readings(simulation) == [("wt2", START, {"wind_speed": POISON_SPEED})]
        simulation.publish(START + 61, "sensors/wt3/wind", {"time": START + 60, "wind_speed": 8})
        assert simulation.get_payloads("wt3/forecast")[-1]["basis"]["slots"] == 2


def test_a_slot_that_fails_when_it_times_out_is_stored_and_the_stream_continues(tmp_path, monkeypatch):
    inject_engine_failure(monkeypatch)
    with Simulation(tmp_path) as simulation:
        simulation.publish(START + 30, "sensors/wt1/wind", {"time": START + 30, "wind_speed": POISON_SPEED})
        simulation.publish(START + 120, "sensors/wt1/wind", {"time": START + 120, "wind_speed": 70})
        assert [float(slot["wind_speed"]) for slot in simulation.export_slots()] == [POISON_SPEED, 70]
        assert len(simulation.get_payloads("/forecast")) == 1


def test_a_planner_failure_withdraws_only_that_plants_advice(tmp_path, monkeypatch, request):
    tables = WIND_GROUP_TOML + '[groups.lagoon]\nkind = "tide"\ntopic = "sensors/{asset}/tide"\nstep = "10min"\n'
    tables += f'sluice.plant = "{request.config.rootpath}/deploy/plant.toml"\n'
    times = (START + 600 * np.arange(-299, 2)).tolist()
    levels = [{"time": time, "level": round(5 + 3 * np.sin(time / 7116.4), 3)} for time in times]
    with Simulation(tmp_path, tables) as simulation:
        monkeypatch.setattr(planner, "compute_plan", lambda *_, **__: 1 / 0)
        simulation.publish(START + 1, "sensors/sea/tide", levels[:-1])
        simulation.publish(START + 2, "sensors/wt1/wind", to_payloads(make_site("wind", 40, start=START - 2400)))
        monkeypatch.undo()
        simulation.publish(START + 601, "sensors/sea/tide", levels[-1])
        advice = simulation.get_payloads("sea/advice")
        assert [(message["action"], message.get("cause")) for message in advice] == [
            ("none", "planner_failed"),
            ("operate", None),
        ]
        assert simulation.get_payloads("wt1/advice")[0]["action"] in ("hold", "yaw")


def test_the_forecast_of_a_single_reading_is_published_once_before_the_advisor_runs(tmp_path, monkeypatch):
    inject_advisor_failure(monkeypatch)
    with Simulation(tmp_path) as simulation:
        deliver_batch(simulation, {"wt1": POISON_SPEED})
        assert read_quarantined_readings(simulation) == [("wt1", START, {"wind_speed": POISON_SPEED})]
        assert [topic for topic, _ in simulation.published] == ["streamer/turbines/wt1/forecast"]
