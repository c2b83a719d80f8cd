"""The advice stage: it runs the advisor, and records what each message rested on and what it changed."""

from collections import deque
from contextlib import suppress

import numpy as np
import safetensors.numpy

from streamer.advice.advisor import Advisor
from streamer.advice.message import Advice
from streamer.core.times import format_time
from streamer.core.weather import ALL_ASSETS
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array, State
from streamer.engine.state import StateMismatchError
from streamer.pipeline.events import (
    AdviceRequested,
    AdviceTimeout,
    AdvisorEvent,
    AdvisorUpdated,
    AssetsReset,
    JobFinished,
    LedgerClosed,
)
from streamer.pipeline.outputs import AdviceBatch, Ledger, Outputs

RECENT_BASIS_COUNT = 4  # per stream; a job finishes within this many slots or is discarded
NO_MODEL = -1
LEDGER_TABLE = "ledger"


class AdviceStage:
    def __init__(self, advisor: Advisor, engine: Engine, is_logged: bool) -> None:
        """Unless `is_logged`, the outputs carry no basis and no journal events."""
        self.advisor, self._engine, self._is_logged = advisor, engine, is_logged
        self._recent_bases: dict[int, deque[State]] = {}

    def apply(self, event: AdvisorEvent, outputs: Outputs) -> None:
        forecasts = None
        if isinstance(event, LedgerClosed):
            messages = []
            outputs.ledgers += self._drain_ledger()
        elif isinstance(event, AdviceRequested):
            forecasts = event.forecasts
            messages = self.advisor.advise(forecasts, event.now)
        elif isinstance(event, AdviceTimeout):
            messages = self.advisor.withdraw_stale(event.now)
        elif isinstance(event, JobFinished) and self.advisor.can_deliver:
            messages = self.advisor.finish_job(event.job, event.result, event.now)
        else:
            messages = self.advisor.fail_job(event.job, event.now)
        outputs.jobs += self.advisor.take_jobs()
        if messages:
            outputs.advice.append(
                AdviceBatch(messages, self._find_basis(messages, forecasts) if self._is_logged else {})
            )
        if self._is_logged:
            outputs.journal += self._drain_updates()
            if forecasts and self.advisor.has_jobs:
                self._keep_bases(forecasts)

    def handle_schedule_change(self, asset: str, now: float, outputs: Outputs) -> None:
        for row in self._engine.get_started_rows().tolist():
            if asset in (ALL_ASSETS, self._engine.assets[row]):
                self.advisor.handle_schedule_change(row, now)
        outputs.jobs += self.advisor.take_jobs()
        if self._is_logged:
            outputs.journal += self._drain_updates()

    def release_rows(self, rows: Array, event: AssetsReset, outputs: Outputs) -> None:
        """Withdraw the advice of assets that are about to be reset."""
        if messages := self.advisor.withdraw_for_reset(rows, event.now):
            outputs.advice.append(AdviceBatch(messages, self._find_basis(messages, None)))
        for name, table in self.advisor.tables.items():
            if event.is_retired and name != LEDGER_TABLE:
                table.reset_rows(rows)
                table.mark_changed(rows)
        for row in rows.tolist():
            self._recent_bases.pop(row, None)
        outputs.journal += self._drain_updates()

    def restore_update(self, update: AdvisorUpdated) -> None:
        """Skip an update that the current settings have no table for."""
        if table := self.advisor.tables.get(update.table):
            with suppress(StateMismatchError):
                table.restore_rows(np.array(update.rows), safetensors.numpy.load(update.arrays))

    def _drain_ledger(self) -> list[Ledger]:
        if (table := self.advisor.tables.get(LEDGER_TABLE)) is None:
            return []
        rows = np.flatnonzero(np.any(list(table.export_state().values()), axis=0))
        counters = {name: values.tolist() for name, values in table.export_rows(rows).items()}
        table.reset_rows(rows)
        table.mark_changed(rows)
        return [Ledger([self._engine.assets[row] for row in rows.tolist()], counters)] if len(rows) else []

    def _drain_updates(self) -> list[AdvisorUpdated]:
        tables = self.advisor.tables
        return [
            AdvisorUpdated(name, rows.tolist(), safetensors.numpy.save(tables[name].export_rows(rows)))
            for name, rows in self.advisor.drain_changed_rows().items()
            if len(rows)
        ]

    def _keep_bases(self, forecasts: Forecasts) -> None:
        """A job's advice comes later, and must be logged with the forecast that it was planned from."""
        for index, row in enumerate(forecasts.rows.tolist()):
            bases = self._recent_bases.setdefault(row, deque(maxlen=RECENT_BASIS_COUNT))
            bases.append(self._build_basis(forecasts, np.array([index])))

    def _find_basis(self, messages: list[Advice], forecasts: Forecasts | None) -> State:
        rows = [self._engine.resampler.rows[message.asset] for message in messages]
        if forecasts is None and all(row in self._recent_bases for row in rows):
            bases = [self._find_recent_basis(row, message) for row, message in zip(rows, messages, strict=True)]
            return {name: np.concatenate([basis[name] for basis in bases]) for name in bases[0]}
        forecasts = forecasts or self._engine.recompute_forecasts(np.array(rows))
        index_of_row = {row: index for index, row in enumerate(forecasts.rows.tolist())}
        return self._build_basis(forecasts, np.array([index_of_row[row] for row in rows]))

    def _find_recent_basis(self, row: int, message: Advice) -> State:
        origin, bases = getattr(message, "origin", None), self._recent_bases[row]
        return next((basis for basis in bases if format_time(float(basis["origin"][0])) == origin), bases[-1])

    def _build_basis(self, forecasts: Forecasts, indices: Array) -> State:
        window = self._engine.get_recent_channels(forecasts.rows[indices], self._engine.kind.window)
        return {
            "origin": forecasts.origins[indices],
            "model": np.full(len(indices), NO_MODEL if forecasts.model is None else forecasts.model, np.int32),
            "quality": forecasts.quality[indices],
            "weights": forecasts.weights[indices],
            "forecast": forecasts.values[indices],
            "window": np.ascontiguousarray(window),
        }
