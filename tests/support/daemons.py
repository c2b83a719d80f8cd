"""`streamer run` as a subprocess with its own config file."""

import csv
import io
import os
import subprocess
import sys
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from streamer.core.clock import Clock
from tests.support.brokers import find_free_port, wait_until

STREAMER_COMMAND = [sys.executable, "-m", "streamer"]
WIND_GROUP_TOML = '[groups.turbines]\nkind = "wind"\ntopic = "sensors/{asset}/wind"\nstep = "1min"\n'
START_TIMEOUT_S = 90
STOP_TIMEOUT_S = 20


def run_command(*arguments, check=True, **options):
    result = subprocess.run(
        [*STREAMER_COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert not (check and result.returncode), result.stderr
    return result


def get_minute_start(minutes_ago):
    return (int(time.time()) // 60 - minutes_ago) * 60


def install_shifted_clock(directory):
    """Patch `Clock` in the calling process to add the offset that `set_clock_shift` stores in `directory`."""
    Clock.get_time = lambda _: time.time() + float((directory / "shift").readlink().name)


def set_clock_shift(directory, shift_s):
    """Store the offset as a symlink's target, which a rename replaces atomically."""
    (directory / "next").symlink_to(str(shift_s))
    (directory / "next").rename(directory / "shift")


def sum_metric_samples(exposition, name, labels):
    """Sum the samples of `name` that have `labels` in a Prometheus text exposition. Fail if there is none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    assert values, f"no sample of {name} has the labels {labels}"
    return sum(values)


class Daemon:
    """A daemon process. `tables` is TOML appended after the [mqtt] table, so it may start with more mqtt keys."""

    def __init__(self, directory, port, tables=WIND_GROUP_TOML, environment=None, training=False):
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.config_path = directory / "config.toml"
        self.state_directory = directory / "state"
        self.port = port
        self.metrics_port = find_free_port()
        self.training = training
        self.environment = os.environ | (environment or {})
        self.process = None
        self.configure(tables)

    def configure(self, tables):
        training = "" if self.training else "[training]\nenabled = false\n"
        self.config_path.write_text(
            f"[metrics]\nport = {self.metrics_port}\n{training}[mqtt]\nport = {self.port}\n{tables}"
        )

    def launch(self, launcher=STREAMER_COMMAND):
        """Start the process without waiting for it."""
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*launcher, "run", "--config", self.config_path], stderr=log, env=self.environment
            )

    def start(self, subscribed=True, launcher=STREAMER_COMMAND):
        """Launch the process, and wait until it serves metrics and, if `subscribed`, has subscribed."""
        self.launch(launcher)

        def is_ready():
            assert self.process.poll() is None, self.log
            try:
                return self.get_metric("mqtt_subscribed") >= subscribed
            except OSError:
                return False

        wait_until(is_ready, START_TIMEOUT_S, "the daemon")
        return self

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        return self.process.wait(STOP_TIMEOUT_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def fetch_page(self, path):
        """Return the body of an HTTP GET of `path` on the metrics port."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.metrics_port}{path}", timeout=30) as response:
            return response.read().decode()

    def get_metric(self, name, **labels):
        """Return the sum of the samples of streamer_`name` that have `labels`. Fail if there is none."""
        return sum_metric_samples(self.fetch_page("/metrics"), f"streamer_{name}", labels)

    def run_command(self, *arguments):
        return run_command(*arguments, "--config", self.config_path).stdout

    def export_slots(self, group="turbines"):
        """Return the rows of `streamer export` as dictionaries."""
        return list(csv.DictReader(io.StringIO(self.run_command("export", "--group", group))))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
