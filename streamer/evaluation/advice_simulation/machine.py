"""The interface of a simulated machine that follows advice."""

import csv
import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np

from streamer.advice.message import Advice
from streamer.core.errors import UserError
from streamer.core.times import format_time
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array
from streamer.inputs.files.reader import Table

type SummaryRow = dict[str, str | float]


class SimulatedMachine(ABC):
    """One asset's machine. It never calls the advisor, so any loop can drive it."""

    command_columns: ClassVar[tuple[str, str]]

    def __init__(self) -> None:
        self.now = math.nan  # epoch seconds; NaN until the first `advance_to`
        self._command_log: dict[float, tuple[str, str | float]] = {}  # by the time of taking effect

    def advance_to(self, time: float) -> None:
        if time > self.now:
            self._simulate_until(time)
        self.now = time

    @abstractmethod
    def read_sensors(self) -> dict[str, float]:
        """Return the machine's signals at `now`, which replace those in the file."""

    @abstractmethod
    def follow_advice(self, advice: Advice) -> None:
        """Apply a message that was issued at `now`."""

    def observe_forecast(self, forecast: Forecasts) -> None:  # noqa: B027 (an optional hook)
        """Record what `summarize` needs from a batch of one forecast."""

    @abstractmethod
    def summarize(self, totals: dict[str, float]) -> list[SummaryRow]:
        """Return a row for the advice, then one per reference controller. `totals` are the advisor's."""

    def write_commands(self, path: Path) -> None:
        try:
            with path.open("w", newline="") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(["time", *self.command_columns])
                writer.writerows([format_time(time), *commands] for time, commands in self._command_log.items())
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; check the path and its permissions") from None

    @abstractmethod
    def _simulate_until(self, end: float) -> None:
        """Update the machine's state from `now` to `end`."""


def get_finite_readings(table: Table, signal: str) -> tuple[Array, Array]:
    """Return the times and values of the finite readings of `signal`; both are empty if `table` lacks it."""
    values = table.values.get(signal, np.full(len(table.times), np.nan))
    is_finite = np.isfinite(values)
    return table.times[is_finite], values[is_finite]
