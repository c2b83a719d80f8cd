"""A plant that follows the advice while sensors, the network and the daemon fail at random. A seed reproduces a run.

The invariants: every valid reading is stored once, the plant stays within its limits, and no forecast without a flag
is beyond physical reach.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import DAY, parse_time
from tests.support.plants import PLANTS
from tests.support.simulations import Simulation

TOPIC = "sensors/a"
SENSOR_FAULTS = ("burst", "frozen", "absent")
NETWORK_FAULTS = ("outage", "redelivery", "split_signals", "jitter", "wrong_year")
PROCESS_FAULTS = ("restart", "kill", "new_horizon")
WARNING_FLAGS = {"spike", "doubtful", "fallback", "learning", "shifted"}  # no other flag excuses a wrong forecast
FAULTS_PER_RUN = 4  # on average, from each of the three lists
MAX_FAULT_FRACTION = 0.12  # of the live readings


class Fault(NamedTuple):
    name: str
    indices: range
    choice: float  # from 0 to 1; selects the signal, the value or the order

    def choose(self, options):
        return options[int(self.choice * len(options))]


def draw_faults(random, names, plant):
    """Return the fault that is active at each index. Faults of one list do not overlap."""
    faults, index = {}, plant.history_count
    while (index := index + 2 + int(random.exponential(plant.live_count / FAULTS_PER_RUN))) < len(plant.times):
        length = int(random.integers(1, MAX_FAULT_FRACTION * plant.live_count + 1))
        fault = Fault(str(random.choice(names)), range(index, min(index + length, len(plant.times))), random.random())
        faults |= dict.fromkeys(fault.indices, fault)
        index += length
    return faults


class FaultSimulation:
    def __init__(self, kind, seed, directory):
        self._random, self._simulation = np.random.default_rng(seed), Simulation(directory)
        self._plant = plant = PLANTS[kind](self._random, directory)
        self._sensor_faults, self._network_faults, self._process_faults = (
            draw_faults(self._random, names, plant) for names in (SENSOR_FAULTS, NETWORK_FAULTS, PROCESS_FAULTS)
        )
        self._expected_values, self._previous_values, self._backlog, self._advice = {}, {}, [], None
        self.violations, self.counts = [], Counter()
        self._configure(horizon=24)

    def list_faults(self):
        schedules = (self._sensor_faults, self._network_faults, self._process_faults)
        return sorted({fault for faults in schedules for fault in faults.values()}, key=lambda fault: fault.indices[0])

    def run(self):
        """Fill `violations` with descriptions, and `counts` with the number of each type of message."""
        plant = self._plant
        with self._simulation:
            history = [self._read_sensors(index) for index in range(plant.history_count)]
            self._publish(history[-1]["time"] + 1, history)
            for index in range(plant.history_count, len(plant.times)):
                plant.advance(index, self._get_advice)
                if violation := plant.find_violation():
                    self.violations.append(f"at index {index}, {violation}")
                self._interrupt_daemon(index)
                self._transmit(index, self._read_sensors(index))
            self._handle_messages(self._simulation.advance_clock(float(plant.times[-1] + 3 * plant.step_s)))
            self._check_history()
        return self

    def _configure(self, horizon):
        plant = self._plant
        keys = f'kind = "{plant.kind}"\ntopic = "sensors/{{asset}}"\nstep = "{plant.step_s}s"\nhorizon = {horizon}'
        self._simulation.configure(f"[groups.site]\n{keys}\n{plant.options}")

    def _interrupt_daemon(self, index):
        fault = self._process_faults.get(index)
        if not fault or index != fault.indices[0]:
            return
        if fault.name == "kill":
            self._simulation.kill()
        else:
            self._simulation.stop()
        if fault.name == "new_horizon":
            self._configure(fault.choose((12, 18, 30)))
        self._advice = None  # the daemon's status is offline

    def _read_sensors(self, index):
        """Return the payload at `index`, and record its valid values."""
        plant, time = self._plant, int(self._plant.times[index])
        values = {name: round(float(value), 3) for name, value in plant.read_sensors(index).items()}
        self._expected_values[time] = expected = dict(values)
        # The first value after a fault may be rejected as a spike.
        if fault := self._sensor_faults.get(index) or self._sensor_faults.get(index - 1):
            signal = plant.target if fault.name == "burst" else fault.choose(plant.freezable_signals)
            expected.pop(signal, None)
            if index in fault.indices and fault.name == "absent":
                values.pop(signal, None)
            elif index in fault.indices and signal in values:
                is_burst = fault.name == "burst"
                values[signal] = fault.choose(plant.burst_values) if is_burst else self._previous_values[signal]
        self._previous_values |= values
        return {"time": time, **values}

    def _transmit(self, index, payload):
        time, fault = payload["time"], self._network_faults.get(index)
        match fault and fault.name:
            case "outage":
                self._backlog.append(payload)
                self._handle_messages(self._simulation.advance_clock(time + 1))
                if index == fault.indices[-1]:
                    self._send_backlog(time + 2, fault)
            case "redelivery":
                self._backlog.append(payload)
                self._publish(time + 1, payload)
                if index == fault.indices[-1]:
                    self._send_backlog(time + 2, fault)
            case "split_signals":
                for position, name in enumerate(list(payload)[1:]):
                    self._publish(time + 1 + 7 * position, {"time": time, name: payload[name]})
            case "jitter":
                self._publish(time + 1, payload | {"time": time + self._random.uniform(-0.3, 0.3)})
            case "wrong_year":
                del self._expected_values[time]
                self._publish(time + 1, payload | {"time": time + 365 * DAY})
            case _:
                self._publish(time + 1, payload)
        self._handle_messages(self._simulation.advance_clock(time + 29))

    def _send_backlog(self, arrival, fault):
        backlog, self._backlog = self._backlog, []
        shuffled = [backlog[index] for index in self._random.permutation(len(backlog))]
        for position, payload in enumerate(fault.choose((backlog, backlog[-1:] + backlog[:-1], shuffled))):
            self._publish(arrival + position / 100, payload)

    def _publish(self, arrival, payload):
        self._handle_messages(self._simulation.publish(arrival, TOPIC, payload))

    def _handle_messages(self, messages):
        for topic, message in messages:
            if topic.endswith("/advice"):
                self._advice = message
                self.counts[message["action"]] += 1
            elif topic.endswith("/forecast"):
                self._check_forecast(message)

    def _get_advice(self, time):
        advice = self._advice
        return advice if advice and advice["action"] != "none" and time < parse_time(advice["expires"]) else None

    def _check_forecast(self, forecast):
        is_flagged = not WARNING_FLAGS.isdisjoint(forecast["quality"])
        self.counts["flagged" if is_flagged else "unflagged"] += 1
        (low, high), signal = self._plant.reach, forecast["signals"].get(self._plant.target)
        if signal and not is_flagged and not low <= min(signal["value"]) <= max(signal["value"]) <= high:
            index = (parse_time(forecast["origin"]) - self._plant.times[0]) // self._plant.step_s
            self.violations.append(f"at index {index:.0f}, the unflagged forecast is {signal['value']}")

    def _check_history(self):
        rows = self._simulation.export_slots("site")
        stored = {parse_time(row["time"]): row for row in rows}
        for time, values in self._expected_values.items():
            index, row = (time - self._plant.times[0]) // self._plant.step_s, stored.get(time, {})
            if values and row.get("readings") != "1":
                self.violations.append(f"at index {index}, the stored count of readings is {row.get('readings')}")
            for name, value in values.items():
                error = float(row.get(name) or "nan") - value
                if not abs(wrap_degrees(error) if SIGNALS[name].angle else error) < 0.002:
                    self.violations.append(f"at index {index}, {name} = {value} is stored as {row.get(name)!r}")
