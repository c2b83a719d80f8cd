"""`streamer simulate`: the daemon's runtime on a simulated clock, with lines of JSON in place of the broker."""

import asyncio
import base64
import math
import time
from typing import BinaryIO

import msgspec

from streamer.commissioning.traffic import TrafficLine
from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.errors import UserError
from streamer.daemon.output_encoder import Publication
from streamer.daemon.runtime import Runtime
from streamer.daemon.startup import BufferingDriver, open_synchronous_runtime, require_groups
from streamer.daemon.training import train_due_groups
from streamer.inputs.payloads.decoder import MAX_PAYLOAD_BYTES
from streamer.inputs.timestamps import LAST_TIME
from streamer.mqtt.message import Message

MIN_TIMER_INTERVAL_S = 0.25
MAX_LINE_BYTES = 8 * MAX_PAYLOAD_BYTES  # JSON may escape one byte as six


class SimulatedClock(Clock):
    def __init__(self) -> None:
        self.time = math.nan
        self._elapsed_s = 0.0

    def set_time(self, now: float) -> None:
        if now > self.time:
            self._elapsed_s += now - self.time
        self.time = now

    def get_time(self) -> float:
        return self.time

    def get_monotonic_time(self) -> float:
        return self._elapsed_s


class Simulator:
    def __init__(self, runtime: Runtime, driver: BufferingDriver, clock: SimulatedClock) -> None:
        self._runtime, self._driver, self._clock = runtime, driver, clock
        self._earliest_timer = -math.inf

    def handle_line(self, line: TrafficLine) -> list[Publication]:
        """Advance the clock to the line's arrival, and deliver its message. Return all that was published."""
        runtime, driver = self._runtime, self._driver
        runtime.poll_model_registry()
        if line.arrival >= self._clock.time:
            self._fire_timers(line.arrival)
        else:  # the first line, or a clock that was set back
            self._earliest_timer = -math.inf
        self._clock.set_time(line.arrival)
        if line.topic is not None:
            message = Message(line.topic, line.get_payload(), 0, line.retain, False)
            runtime.handle_messages([message], is_backlog=False, received=time.perf_counter())
            driver.run_jobs()
        self._fire_timers(line.arrival)
        while runtime.poll_inbox():
            pass
        if runtime.settings.training.enabled and any(group.needs_training for group in runtime.groups):
            asyncio.run(train_due_groups(runtime))
        for group in runtime.groups:
            group.log_rejections()
        runtime.run_maintenance()
        publications, driver.publications = driver.publications, []
        return publications

    def _fire_timers(self, until: float) -> None:
        while (due := max(self._runtime.get_next_deadline(), self._clock.time, self._earliest_timer)) <= until:
            self._clock.set_time(due)
            self._earliest_timer = due + MIN_TIMER_INTERVAL_S
            self._runtime.handle_timers(is_backlog=False)
            self._driver.run_jobs()


def run_simulation(settings: Settings, input_file: BinaryIO, output_file: BinaryIO) -> None:
    require_groups(settings)
    driver, clock = BufferingDriver(), SimulatedClock()
    with open_synchronous_runtime(settings, driver, clock) as runtime:
        simulator = Simulator(runtime, driver, clock)
        for line_number, text in enumerate(iter(lambda: input_file.readline(MAX_LINE_BYTES + 1), b""), 1):
            publications = simulator.handle_line(_parse_line(text, line_number)) if text.strip() else []
            output_file.write(msgspec.json.encode(list(map(_describe_publication, publications))) + b"\n")
            output_file.flush()


def _parse_line(text: bytes, line_number: int) -> TrafficLine:
    try:
        if len(text) > MAX_LINE_BYTES:
            raise ValueError(f"it is longer than {MAX_LINE_BYTES} bytes")
        line = msgspec.json.decode(text.decode("utf-8-sig"), type=TrafficLine)
        if not 0 <= line.arrival <= LAST_TIME:
            raise ValueError(f"arrival = {line.arrival} is not a time in epoch seconds")
        line.get_payload()
    except (ValueError, RecursionError) as error:
        example = '{"arrival": 1767571260, "topic": "sensors/a", "payload": "7.1"}'
        raise UserError(f"input line {line_number}: {error}; write lines such as {example}") from None
    return line


def _describe_publication(publication: Publication) -> dict[str, object]:
    topic, payload = publication
    if payload.startswith(b"{"):
        return {"topic": topic, "payload": payload.decode(), "retain": False}
    return {"topic": topic, "payload_base64": base64.b64encode(payload).decode(), "retain": False}
