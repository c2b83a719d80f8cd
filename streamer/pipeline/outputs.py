"""What a pipeline gives its driver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamer.advice.advisor import Job
from streamer.advice.message import Advice
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import State
from streamer.engine.slots import Slots
from streamer.pipeline.events import JournalEvent

type ForecastCallback = Callable[[Forecasts], None]


class AdviceBatch(NamedTuple):
    """Advice issued together. Row i of each array in `basis` is what message i rested on."""

    messages: list[Advice]
    basis: State


class Ledger(NamedTuple):
    """Counters of advice and its effect. Each has one value per asset."""

    assets: list[str]
    counters: dict[str, list[float]]


@dataclass(slots=True)
class Outputs:
    forecasts: list[Forecasts] = field(default_factory=list)
    advice: list[AdviceBatch] = field(default_factory=list)
    ledgers: list[Ledger] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)  # run each, then apply JobFinished or JobFailed
    slots: list[Slots] = field(default_factory=list)  # for the history
    journal: list[JournalEvent] = field(default_factory=list)  # the events that reproduce this change
    on_forecasts: ForecastCallback | None = None

    def add_forecasts(self, forecasts: Forecasts) -> None:
        self.forecasts.append(forecasts)
        if self.on_forecasts:
            self.on_forecasts(forecasts)
