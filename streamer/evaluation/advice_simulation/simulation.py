"""The closed loop between a pipeline's advisor and a simulated machine."""

from pathlib import Path

import numpy as np

from streamer.advice.advisor import Advisor
from streamer.engine.forecasts import Forecasts
from streamer.evaluation.advice_simulation.machine import SimulatedMachine, SummaryRow
from streamer.pipeline.events import AdviceRequested, AdviceTimeout, JobFinished
from streamer.pipeline.pipeline import Pipeline

_STALE_CHECK_DELAY_S = 1.0  # from the moment a stream becomes stale to its withdrawal


class AdviceSimulation:
    def __init__(self, pipeline: Pipeline, advisor: Advisor, machine: SimulatedMachine, start: float) -> None:
        """`advisor` belongs to `pipeline`, and is only read."""
        self._pipeline, self._advisor, self._machine, self._start = pipeline, advisor, machine, start

    def add_forecasts(self, forecasts: Forecasts) -> None:
        """Process one stream's next forecasts from `start` on, each at the time of its origin."""
        for index in np.flatnonzero(forecasts.origins >= self._start).tolist():
            self._process_forecast(forecasts.select(np.array([index])))

    def write_advice(self, path: Path) -> None:
        self._machine.write_commands(path)

    def summarize(self) -> list[SummaryRow]:
        return self._machine.summarize(self._advisor.get_totals())

    def _process_forecast(self, forecast: Forecasts) -> None:
        """`forecast` must be a copy, because the machine's signals are written into it."""
        machine, origin = self._machine, float(forecast.origins[0])
        if (stale_at := machine.now + self._advisor.stale_after + _STALE_CHECK_DELAY_S) < origin:
            machine.advance_to(stale_at)
            self._apply_event(AdviceTimeout(stale_at))
        machine.advance_to(origin)
        machine.observe_forecast(forecast)
        forecast.state_ages = None  # the machine's signals are read at the origin
        for signal, value in machine.read_sensors().items():
            forecast.origin_values[0, self._pipeline.kind.signals.index(signal)] = value
        self._apply_event(AdviceRequested(origin, forecast))

    def _apply_event(self, event: AdviceRequested | AdviceTimeout | JobFinished) -> None:
        """Pass the resulting advice to the machine. Jobs run at once, and take no simulated time."""
        outputs = self._pipeline.apply(event)
        for batch in outputs.advice:
            for advice in batch.messages:
                self._machine.follow_advice(advice)
        for job in outputs.jobs:
            self._apply_event(JobFinished(event.now, job, job.run()))
