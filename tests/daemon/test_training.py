"""Fine-tuning beside the daemon, and the commands that pin or roll back its versions."""

import os
import sys
import time
from functools import partial

import psutil
import pytest

from streamer.daemon import training
from streamer.daemon.trainer_process import decode_request, encode_request
from streamer.pipeline.events import TrainingFinished
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.forked import ForkedDaemon, request_forecast
from tests.support.simulations import Simulation
from tests.support.sites import START, make_periodic_wind, to_payloads

TOPIC = "sensors/wt1/wind"
READINGS = to_payloads(make_periodic_wind(1000))
DIVERGING_TRAINER = """
from streamer.training.adam import Adam
Adam.take_step = lambda self, *_: self.values.fill_(float("nan"))
from streamer.daemon.trainer_process import main
main()
"""


def replace_trainer(code, _):
    training.TRAINER_COMMAND = [sys.executable, "-c", code]


def get_trainer_processes(daemon):
    return psutil.Process(daemon.process.pid).children()


def test_a_better_network_goes_into_service_and_can_be_pinned_or_rolled_back(mosquitto, tmp_path):
    daemon, remaining_readings = (
        ForkedDaemon(tmp_path, mosquitto.port, WIND_GROUP_TOML + "[training]\nsteps = 40\n", training=True),
        iter(READINGS[900:]),
    )
    with daemon, Client(mosquitto.port) as client:

        def is_served(version):
            wait_until(lambda: daemon.get_metric("model_version") == version, 90)
            return request_forecast(client, TOPIC, next(remaining_readings))["model"] == version

        request_forecast(client, TOPIC, READINGS[:900])
        (trainer,) = wait_until(lambda: get_trainer_processes(daemon))
        wait_until(lambda: trainer.nice() == min(19, os.nice(0) + training.TRAINER_NICENESS))
        assert is_served(0)  # while it trains
        assert is_served(1)
        wait_until(lambda: daemon.get_metric("training_runs_total", outcome="adopted") == 1)
        daemon.kill()
        daemon.start()
        assert is_served(1)
        assert "pinned" in daemon.run_command("models", "--pin", 0).splitlines()[1]
        assert is_served(0)
        assert "in use" in daemon.run_command("models", "--unpin").splitlines()[2]
        assert is_served(1)
        assert "withdrawn" in daemon.run_command("models", "--rollback").splitlines()[2]
        assert is_served(0)


@pytest.mark.parametrize(
    ("code", "timeout", "cause"),
    [
        ("import time; time.sleep(999)", "1s", "took over 1 s"),
        ("import os; os.kill(os.getpid(), 9)", "1min", "ended with status -9"),
        ("print('nonsense')", "1min", "fine-tune failed"),
        (DIVERGING_TRAINER, "1min", "are not finite"),
    ],
    ids=["hangs", "dies", "prints garbage", "returns NaN"],
)
def test_a_failed_run_changes_nothing(mosquitto, tmp_path, code, timeout, cause):
    tables = WIND_GROUP_TOML + f'[training]\nsteps = 5\ntimeout = "{timeout}"\n'
    daemon = ForkedDaemon(tmp_path, mosquitto.port, tables, training=True, fault=partial(replace_trainer, code))
    with daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, READINGS[:600])
        wait_until(lambda: daemon.get_metric("training_runs_total", outcome="failed") == 1, 90)
        assert request_forecast(client, TOPIC, READINGS[600])["model"] == 0
        assert cause in daemon.log
        assert not get_trainer_processes(daemon)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_no_trainer_outlives_the_daemon(mosquitto, tmp_path, end):
    with ForkedDaemon(tmp_path, mosquitto.port, training=True) as daemon, Client(mosquitto.port) as client:
        request_forecast(client, TOPIC, READINGS)
        (trainer,) = wait_until(lambda: get_trainer_processes(daemon))
        time.sleep(0.3)
        assert getattr(daemon, end)() in (0, None)
        wait_until(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE, 2)
        wait_until(lambda: client.get_payloads("")[-1] == {"status": "offline"})


def test_a_request_with_an_infinite_outlier_limit_reaches_the_trainer(tmp_path):
    reading = {"time": START, "power": 100}
    with Simulation(tmp_path, '[groups.g]\nkind = "power"\ntopic = "in/{asset}"\nstep = "10min"\n') as simulation:
        simulation.publish(reading["time"] + 1, "in/a", reading)
        request = training.build_training_request(simulation.runtime, simulation.runtime.groups[0])
    assert request.summaries == {0: [0, float("inf")]}
    assert decode_request(encode_request(request)) == request


def test_fine_tunes_rotate_through_a_fleet_and_resume_after_a_restart(tmp_path):
    trained_rows = []
    with Simulation(tmp_path) as simulation:
        for index in range(200):
            simulation.publish(READINGS[0]["time"], f"sensors/wt{index}/wind", READINGS[0])
        for interruption in (simulation.kill, simulation.stop) * 2:
            runtime = simulation.start().runtime
            trained_rows += training.build_training_request(runtime, runtime.groups[0]).summaries
            runtime.apply_events(runtime.groups[0], [TrainingFinished()])
            interruption()
    assert trained_rows == list(range(200))
