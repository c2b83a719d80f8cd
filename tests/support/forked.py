"""The daemon forked from a server that has already imported its modules, for a fast start."""

import io
import json
import multiprocessing
import os
from contextlib import redirect_stdout

from streamer.cli import main
from tests.support.brokers import wait_until
from tests.support.daemons import Daemon
from tests.support.sites import STEPS

ALL_KINDS_TOML = "".join(
    f'[groups.{kind}]\nkind = "{kind}"\ntopic = "sensors/{{asset}}/{kind}"\nstep = "{step}s"\n'
    for kind, step in STEPS.items()
)
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["streamer.daemon.service", "streamer.monitoring.http_server", "streamer.kinds.tide.gauges"]
)


def capture_output(*arguments):
    """Run a command in this process and return its standard output."""
    with redirect_stdout(io.StringIO()) as output:
        main(list(map(str, arguments)))
    return output.getvalue()


def _run_daemon(directory, fault):
    os.dup2(os.open(directory / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if fault:
        fault(directory)
    main(["run", "--config", str(directory / "config.toml")])


class _Process(_context.Process):
    """Adds the `poll` and `wait` methods of `subprocess.Popen`."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


class ForkedDaemon(Daemon):
    """`fault(directory)`, a module-level function, runs in the daemon's process before it starts."""

    def __init__(self, *args, fault=None, **options):
        super().__init__(*args, **options)
        self.fault = fault

    def launch(self, launcher=None):
        (self.directory / "log").touch()
        self.process = _Process(target=_run_daemon, args=(self.directory, self.fault))
        self.process.start()

    def run_command(self, *arguments):
        return capture_output(*arguments, "--config", self.config_path)


def request_forecast(client, topic, readings, group="turbines"):
    """Publish `readings` as one message, and return the asset's next forecast."""
    asset = topic.split("/")[1]
    forecast_topic = f"streamer/{group}/{asset}/forecast"
    start_index = len(client.messages)
    client.publish(topic, readings)
    messages = wait_until(
        lambda: [message for message in client.messages[start_index:] if message.topic == forecast_topic],
        description=forecast_topic,
    )
    return json.loads(messages[0].payload)
