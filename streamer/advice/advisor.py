"""The base of every advisor: it validates forecasts, and withdraws advice when they are unusable."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from streamer.advice import withdrawal
from streamer.advice.headers import HeaderFactory
from streamer.advice.message import Advice
from streamer.advice.table import TrackedTable
from streamer.core.quality import Quality
from streamer.engine.engine import Engine
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array

CLOCK_TOLERANCE_S = 10.0
_MAX_AGE_SLOTS = 1.5  # a slot may stay open until the next reading, which is up to one step after its end


class Job(Protocol):
    """Slow work that an advisor delegates to its caller."""

    def run(self) -> object:
        """Return the result for `Advisor.finish_job`. Reads no shared state, so any thread may call it."""


@dataclass(eq=False)
class WithdrawalTable(TrackedTable):
    cause_code: Array  # the cause that was last published, NOT_WITHDRAWN or SILENT
    stale_at: Array  # epoch seconds after which the stream is stale; inf if there is nothing to withdraw
    standby_until: Array  # epoch seconds until which another instance advises this stream


class Advisor(ABC):
    """Advice for the streams of one engine. It reads no clock: `now` is in epoch seconds.

    `tables` holds all persistent state. Totals, message numbers and unfinished jobs last for one process.
    """

    has_jobs: ClassVar[bool] = False
    total_descriptions: ClassVar[dict[str, str]]
    """The help text of each key of `get_totals()`."""

    def __init__(self, engine: Engine, target_signal: str, tables: dict[str, TrackedTable]) -> None:
        self.engine = engine
        self.can_deliver = True  # while this is false, no advice is issued, so none is assumed to be followed
        self._target_index = engine.kind.targets.index(target_signal)
        self._max_age_s = _MAX_AGE_SLOTS * engine.step + CLOCK_TOLERANCE_S
        self.stale_after = self._max_age_s + engine.step  # seconds after a stream's newest origin
        self._headers = HeaderFactory(engine)
        self._withdrawals = WithdrawalTable(
            cause_code=np.array(withdrawal.NOT_WITHDRAWN, np.int8),
            stale_at=np.array(np.inf),
            standby_until=np.array(0.0),
        )
        self.tables: dict[str, TrackedTable] = {"advisor": self._withdrawals, **tables}

    def advise(self, forecasts: Forecasts, now: float) -> list[Advice]:
        """Return the advice for `forecasts`, which holds at most one forecast per stream."""
        self._grow_tables()
        table, rows = self._withdrawals, forecasts.rows
        cause_codes = self._find_cause_codes(forecasts, now)
        is_timely = (cause_codes != withdrawal.OLD) & (cause_codes != withdrawal.AHEAD)
        if len(timely := is_timely.nonzero()[0]):
            fault_codes, codes = self._check_sensors(forecasts, timely, now), cause_codes[timely]
            cause_codes[timely] = np.where(codes == withdrawal.NOT_WITHDRAWN, fault_codes, codes)
        is_silent = self._find_disabled(rows) | (now < table.standby_until[rows])
        cause_codes[is_silent | (not self.can_deliver)] = withdrawal.SILENT
        is_usable = cause_codes == withdrawal.NOT_WITHDRAWN
        withdrawn = ((cause_codes != table.cause_code[rows]) & ~is_usable).nonzero()[0]
        table.cause_code[rows] = cause_codes
        table.stale_at[rows] = np.where(is_timely & ~is_silent, forecasts.origins + self.stale_after, np.inf)
        table.mark_changed(rows)

        advice: list[Advice] = []
        if len(withdrawn):
            advice += self._withdraw_advice(rows[withdrawn], cause_codes[withdrawn], now, forecasts.quality[withdrawn])
        if len(unadvised := (is_timely & ~is_usable).nonzero()[0]):
            self._observe_unadvised(forecasts, unadvised, now)
        if len(usable := is_usable.nonzero()[0]):
            advice += self._process_forecasts(forecasts, usable, now)
        return advice

    def withdraw_stale(self, now: float) -> list[Advice]:
        """Withdraw the advice of each stream whose newest origin is more than `stale_after` seconds old."""
        table = self._withdrawals
        rows = np.flatnonzero(table.stale_at[: table.row_count] < now)
        if not len(rows) or not self.can_deliver:
            return []
        table.stale_at[rows] = np.inf
        return self._withdraw_advice(rows, withdrawal.STALE, now)

    def withdraw_for_reset(self, rows: Array, now: float) -> list[Advice]:
        """Withdraw the advice of those of `rows` that have any, because their streams start anew."""
        self._grow_tables()
        table = self._withdrawals
        rows = rows[np.isfinite(table.stale_at[rows])]
        table.stale_at[rows] = np.inf
        return self._withdraw_advice(rows, withdrawal.RESET, now) if len(rows) else []

    def get_next_deadline(self) -> float:
        """Return the earliest `now` at which `withdraw_stale` returns a message, or inf."""
        table = self._withdrawals
        return math.nextafter(table.stale_at[: table.row_count].min(initial=np.inf), math.inf)

    def handle_disconnect(self, now: float) -> None:
        """Record that clients have discarded their advice, and may have missed the last message of each stream."""
        table = self._withdrawals
        rows = np.arange(table.row_count)
        table.stale_at[rows[table.cause_code[rows] == withdrawal.STALE]] = now
        self._withdraw_advice(rows, withdrawal.SILENT, now)

    def is_serving(self, row: int, now: float) -> bool:
        """Return whether `row` has advice turned on and receives readings."""
        rows = np.array([row])
        if row >= self._withdrawals.row_count or self._find_disabled(rows)[0]:
            return False
        return bool(now < int(self.engine.get_newest_slots(rows)[0]) * self.engine.step + self.stale_after)

    def enter_standby(self, row: int, now: float, until: float) -> None:
        """Publish nothing for `row` before `until`, not even a `none`, which would cancel another instance's advice."""
        self._withdrawals.standby_until[row], self._withdrawals.stale_at[row] = until, np.inf
        self._withdraw_advice(np.array([row]), withdrawal.SILENT, now)

    def count_withdrawals(self) -> dict[str, int]:
        """Return the number of streams whose advice is withdrawn, for every cause."""
        codes = self._withdrawals.cause_code[: self._withdrawals.row_count]
        counts = np.bincount(codes[codes >= 0], minlength=len(withdrawal.CAUSES))
        return dict(zip(withdrawal.CAUSES, counts.tolist(), strict=True))

    def count_fallback_assets(self) -> int:
        """Return the number of streams whose advice does without a faulty sensor."""
        return 0

    def count_ignoring_assets(self) -> int:
        """Return the number of streams whose controllers are known not to follow their advice."""
        return 0

    def handle_schedule_change(self, row: int, now: float) -> None:  # noqa: B027
        """React to a change in `engine.schedules` for `row`, which has a forecast. `take_jobs` is called next."""

    def take_jobs(self) -> list[Job]:
        """Return the jobs to start. Report the end of each to `finish_job` or `fail_job`."""
        return []

    def finish_job(self, job: Any, result: Any, now: float) -> list[Advice]:
        """Return the advice that follows from `result`, which `job.run()` returned."""
        return []

    def fail_job(self, job: Any, now: float) -> list[Advice]:
        """Withdraw the advice of the stream whose `job.run()` raised."""
        return []

    @abstractmethod
    def get_totals(self) -> dict[str, float]:
        """Return the counters accumulated since construction."""

    def drain_changed_rows(self) -> dict[str, Array]:
        """Return, for each of `tables`, the rows written since the last call."""
        return {name: table.drain_changed_rows() for name, table in self.tables.items()}

    def resume(self) -> None:
        """Make each stream publish again at its next slot. Call this after restoring any of `tables`.

        Clients discard their advice when they receive the daemon's last will.
        """
        self._grow_tables()
        rows = np.arange(self._withdrawals.row_count)
        self._withdrawals.cause_code[rows] = withdrawal.NOT_WITHDRAWN
        self._withdrawals.mark_changed(rows)
        self._request_renewal(rows)

    @abstractmethod
    def _process_forecasts(self, forecasts: Forecasts, indices: Array, now: float) -> list[Advice]:
        """Return the advice for the forecasts at `indices`, which are timely and valid."""

    @abstractmethod
    def _handle_withdrawal(self, rows: Array, now: float) -> None:
        """Record that the controllers of `rows` have no advice from `now`."""

    @abstractmethod
    def _request_renewal(self, rows: Array) -> None:
        """Make the next usable forecast of each of `rows` produce a message."""

    def _find_disabled(self, rows: Array) -> Array:
        """Return a mask of the `rows` whose settings turn advice off. They get no message."""
        return np.zeros(len(rows), bool)

    def _check_sensors(self, forecasts: Forecasts, indices: Array, now: float) -> Array:
        """Return a cause code or NOT_WITHDRAWN for each of `indices`. Every timely forecast passes through this."""
        return np.full(len(indices), withdrawal.NOT_WITHDRAWN, np.int8)

    def _observe_unadvised(self, forecasts: Forecasts, indices: Array, now: float) -> None:  # noqa: B027
        """Track the machines at `indices`, whose forecasts are timely but get no advice."""

    def _grow_tables(self) -> None:
        row_count = max(len(self.engine.assets), self._withdrawals.row_count)
        for table in self.tables.values():
            table.grow(row_count)

    def _find_cause_codes(self, forecasts: Forecasts, now: float) -> Array:
        """Return why each forecast is unusable, or NOT_WITHDRAWN. A later check takes precedence."""
        age_s = now - forecasts.origins
        first_lead = forecasts.values[:, self._target_index, :, 0]
        cause_codes = np.full(len(forecasts), withdrawal.NOT_WITHDRAWN, np.int8)
        cause_codes[np.isnan(first_lead.sum(axis=1))] = withdrawal.NO_FORECAST
        cause_codes[forecasts.quality & int(Quality.SUSPECT) != 0] = withdrawal.SUSPECT
        # A slot closes with its last reading, which may come well before the slot's end.
        reading_age_s = age_s if forecasts.origin_lags is None else age_s + forecasts.origin_lags
        cause_codes[reading_age_s < -CLOCK_TOLERANCE_S] = withdrawal.AHEAD
        cause_codes[age_s > self._max_age_s] = withdrawal.OLD
        return cause_codes

    def _withdraw_advice(
        self, rows: Array, cause_codes: Array | int, now: float, quality: Array | int = 0
    ) -> list[Advice]:
        table = self._withdrawals
        table.cause_code[rows] = cause_codes if self.can_deliver else withdrawal.SILENT
        table.mark_changed(rows)
        self._handle_withdrawal(rows, now)
        self._request_renewal(rows)
        is_published = table.cause_code[rows] != withdrawal.SILENT
        rows, flags = rows[is_published], np.broadcast_to(quality, rows.shape)[is_published].tolist()
        headers = self._headers.create_headers(rows, now, now + self._max_age_s)
        codes = table.cause_code[rows].tolist()
        return list(map(withdrawal.build_withdrawal_message, headers, codes, flags, strict=True))
