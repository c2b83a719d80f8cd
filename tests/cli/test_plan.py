import json

import pytest

from streamer.cli import main
from streamer.commissioning.datum_check import iter_received_datum_errors
from streamer.commissioning.group_checker import GroupChecker
from streamer.commissioning.listener import ReceivedMessage
from streamer.config.settings import load_settings
from streamer.core.times import DAY, HOUR, format_time
from tests.advice.helpers import EXAMPLE_PLANT, T0, compute_sea_level
from tests.support.forked import capture_output
from tests.support.simulations import Simulation

GROUP_TOML = """
[groups.lagoons]
kind = "tide"
topic = "sensors/{asset}"
step = "1h"
network = false
schedule.topic = "schedule/{asset}"
sluice.plant = "plant.toml"
asset_settings.gauge.sluice.enabled = false
"""
START, END = format_time(T0 + 2 * HOUR), format_time(T0 + 14 * HOUR)


@pytest.fixture
def simulation(tmp_path):
    """It keeps running, as a daemon does beside the command."""
    (tmp_path / "plant.toml").write_text(EXAMPLE_PLANT.read_text())
    times = [T0 + HOUR * index for index in range(-3 * DAY // HOUR, 1)]
    readings = [{"time": time, "level": 4.1 + float(compute_sea_level(time))} for time in times]
    with Simulation(tmp_path, GROUP_TOML) as simulation:
        for asset in ("lagoon", "gauge"):
            simulation.publish(T0 + 1, f"sensors/{asset}", readings)
        simulation.advance_clock(T0 + 60)
        yield simulation


def run_plan(simulation, *arguments):
    return capture_output("plan", *arguments, "--config", simulation.config_path)


def get_powers_mw(plan):
    return {period["net_mw"] for period in plan["periods"] if START <= period["start"] < END}


def test_plan_prints_the_published_plan(simulation):
    [published] = simulation.get_payloads("/advice")
    assert json.loads(run_plan(simulation, "--json")) == published
    assert len(run_plan(simulation, "lagoon", "--csv").splitlines()) == 1 + len(published["periods"])
    assert f"Net energy (MWh): {published['energy_mwh']:,.1f}\n" in run_plan(simulation)


@pytest.mark.parametrize("what_if", [("--outage", START, END, 6), ("--price", START, END, -20)], ids=lambda one: one[0])
def test_what_if_changes_its_output_only(simulation, what_if):
    assert get_powers_mw(json.loads(run_plan(simulation, *what_if, "--json"))) == {0}
    assert " (-" in run_plan(simulation, *what_if)
    assert max(get_powers_mw(json.loads(run_plan(simulation, "--json")))) > 0


def test_schedule_message_triggers_the_plan_that_its_what_if_gave(simulation):
    periods = [{"start": START, "end": END, "turbines_in_service": 0}]
    (schedule_path := simulation.directory / "schedule.json").write_text(json.dumps(periods))
    what_if = json.loads(run_plan(simulation, "--schedule", schedule_path, "--json"))
    [(_, plan)] = simulation.publish(T0 + 90, "schedule/lagoon", periods)
    assert get_powers_mw(plan) == {0}
    assert plan["revenue"] == pytest.approx(what_if["revenue"], rel=0.05)
    assert simulation.publish(T0 + 100, "schedule/gauge", periods) == []


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["gauge"], "asset 'gauge' of group lagoons has no plan"),
        (["--outage", START, END, 7], "COUNT must be a whole number from 0 to 6"),
        (["--price", START, END, "high"], "PRICE must be a number"),
        (["--price", END, START, 50], "is not after its start"),
    ],
)
def test_invalid_arguments_are_named(simulation, capsys, arguments, expected_message):
    with pytest.raises(SystemExit):
        run_plan(simulation, *arguments)
    assert expected_message in capsys.readouterr().err


def test_check_fails_on_a_datum_that_the_store_contradicts(simulation, capsys):
    assert "mean_sea_level_m" not in capture_output("check", "--offline", "--config", simulation.config_path)
    (simulation.directory / "plant.toml").write_text(EXAMPLE_PLANT.read_text().replace("_m = 4.1", "_m = 6.8"))
    with pytest.raises(SystemExit) as exit_info:
        main(["check", "--offline", "--config", str(simulation.config_path)])
    assert exit_info.value.code == 1
    assert "asset 'lagoon': mean_sea_level_m = 6.8 in the plant file" in capsys.readouterr().out


def test_check_finds_a_wrong_datum_in_a_received_backfill(simulation):
    checker = GroupChecker(load_settings(simulation.config_path).groups["lagoons"])
    times = [T0 - HOUR * index for index in reversed(range(30))]
    payload = json.dumps([{"time": time, "level": 6.8 + float(compute_sea_level(time))} for time in times]).encode()
    list(checker.check_message(ReceivedMessage(topic="sensors/lagoon", payload=payload, arrival=T0, retained=False)))
    [error] = iter_received_datum_errors("lagoons", checker.settings, checker.level_readings)
    assert "mean_sea_level_m = 4.1" in error
