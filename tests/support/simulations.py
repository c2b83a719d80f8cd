"""The simulator of `streamer simulate` in the test's own process, where a restart or a kill takes milliseconds."""

import csv
import io
import json
from contextlib import ExitStack

from streamer.commissioning.traffic import TrafficLine
from streamer.config.settings import load_settings
from streamer.daemon.simulation import SimulatedClock, Simulator
from streamer.daemon.startup import BufferingDriver, open_synchronous_runtime
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.forked import capture_output


class KilledError(Exception):
    pass


class Simulation:
    """It starts at the first line after each stop or kill. `published` collects each topic with its parsed payload."""

    def __init__(self, directory, tables=WIND_GROUP_TOML):
        directory.mkdir(exist_ok=True)
        self.directory, self.config_path = directory, directory / "config.toml"
        self.published, self._stack = [], None
        self.configure(tables)

    def configure(self, tables):
        self.config_path.write_text(f"{tables}\n[training]\nenabled = false\n")

    def start(self):
        if self._stack is None:
            settings, driver, clock = load_settings(self.config_path), BufferingDriver(), SimulatedClock()
            stack = ExitStack()
            self.runtime = stack.enter_context(open_synchronous_runtime(settings, driver, clock))
            self._stack, self._simulator = stack, Simulator(self.runtime, driver, clock)
        return self

    def stop(self):
        if self._stack:
            self._stack.close()
            self._stack = None

    def kill(self):
        """End without the final snapshot."""
        if self._stack:
            self._stack.__exit__(KilledError, KilledError(), None)
            self._stack = None

    def publish(self, arrival, topic, payload):
        """Return what this message, and the timers before it, caused to be published."""
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        return self._send_line(TrafficLine.from_message(arrival, topic, payload, False))

    def advance_clock(self, arrival):
        return self._send_line(TrafficLine(arrival))

    def get_payloads(self, topic_suffix):
        return [payload for topic, payload in self.published if topic.endswith(topic_suffix)]

    def run_command(self, *arguments):
        """Stop the simulation first, because a command that changes the store would wait for its next line."""
        self.stop()
        return capture_output(*arguments, "--config", self.config_path)

    def export_slots(self, group="turbines"):
        export = capture_output("export", "--group", group, "--config", self.config_path)
        return list(csv.DictReader(io.StringIO(export)))

    def _send_line(self, line):
        publications = self.start()._simulator.handle_line(line)
        messages = [(topic, json.loads(payload)) for topic, payload in publications]
        self.published += messages
        return messages

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
