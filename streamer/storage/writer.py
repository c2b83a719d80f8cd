"""Commits writes in the order that they were submitted."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from streamer.storage.database import Write, open_transaction

log = logging.getLogger(__name__)

COMMIT_DELAY_S = 30.0  # non-urgent commits wait this long to be grouped, which reduces flash writes
MAX_DELAYED_BYTES = 1 << 20
RETRY_INTERVAL_S = 1.0

type Callback = Callable[[], object]


class Writer(Protocol):
    is_failing: bool

    def submit(
        self, writes: Sequence[Write], on_commit: Callback | None = None, byte_count: int = 0, is_urgent: bool = True
    ) -> None:
        """Commit `writes` in one transaction, then call `on_commit`. `byte_count` counts toward the backlog."""

    def flush(self, timeout_s: float) -> None:
        """Block until every submitted write is committed, or raise TimeoutError."""


class ImmediateWriter:
    """Commits within `submit`, for the drivers that have no event loop."""

    is_failing = False

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def submit(
        self, writes: Sequence[Write], on_commit: Callback | None = None, byte_count: int = 0, is_urgent: bool = True
    ) -> None:
        _commit_writes(self._db, writes)
        if on_commit:
            on_commit()

    def flush(self, timeout_s: float) -> None:
        pass


class _Submission(NamedTuple):
    writes: Sequence[Write]
    on_commit: Callback | None
    byte_count: int


class ThreadedWriter:
    """Commits in groups on its own thread, so that the disk never delays a forecast.

    A commit that fails for lack of space is retried, so nothing is dropped. Callbacks run on the event loop.
    """

    def __init__(self, db: sqlite3.Connection, on_fatal_error: Callable[[BaseException], None]) -> None:
        self._db, self._on_fatal_error, self._loop = db, on_fatal_error, asyncio.get_running_loop()
        self.backlog_bytes = self.commit_count = self.failure_count = 0
        self.is_failing = False
        self.commit_started: float | None = None  # monotonic time, while a commit is in progress
        self._queue: list[_Submission] = []
        self._is_urgent = self._is_closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run_commits, name="writer", daemon=True)
        self._thread.start()

    def submit(
        self, writes: Sequence[Write], on_commit: Callback | None = None, byte_count: int = 0, is_urgent: bool = True
    ) -> None:
        with self._changed:
            self._queue.append(_Submission(writes, on_commit, byte_count))
            self.backlog_bytes += byte_count
            is_urgent = is_urgent or self.backlog_bytes >= MAX_DELAYED_BYTES
            self._is_urgent |= is_urgent
            if is_urgent or len(self._queue) == 1:
                self._changed.notify_all()

    def flush(self, timeout_s: float) -> None:
        self.submit([])
        with self._changed:
            if not self._changed.wait_for(lambda: not self._queue, timeout_s):
                raise TimeoutError(f"the store did not commit within {timeout_s:g} s")

    def close(self, timeout_s: float) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join(timeout_s)
        if not self._thread.is_alive():
            self._db.close()

    def _run_commits(self) -> None:
        while submissions := self._wait_for_submissions():
            try:
                self._commit_submissions(submissions)
            except Exception as error:
                if self._is_closing:
                    return
                if not isinstance(error, sqlite3.OperationalError):  # which a full or failing disk raises
                    self._loop.call_soon_threadsafe(self._on_fatal_error, error)
                    return
                self._wait_to_retry(error)
            else:
                self._finish_submissions(submissions)
            del submissions  # they may hold a whole snapshot

    def _wait_for_submissions(self) -> list[_Submission]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closing)
            self._changed.wait_for(lambda: self._is_urgent or self._is_closing, COMMIT_DELAY_S)
            self._is_urgent = False
            return list(self._queue)

    def _commit_submissions(self, submissions: list[_Submission]) -> None:
        writes = [write for submission in submissions for write in submission.writes]
        self.commit_started = time.monotonic()
        try:
            _commit_writes(self._db, writes)
            self.commit_count += bool(writes)
        finally:
            self.commit_started = None

    def _wait_to_retry(self, error: Exception) -> None:
        if not self.is_failing:
            log.error("cannot write to the store (%s); readings stay unacknowledged until it works", error)
        self.failure_count += 1
        self.is_failing = self._is_urgent = True
        time.sleep(RETRY_INTERVAL_S)

    def _finish_submissions(self, submissions: list[_Submission]) -> None:
        if self.is_failing:
            log.info("the store can be written again")
            self.is_failing = False
        with self._changed:
            del self._queue[: len(submissions)]
            self.backlog_bytes -= sum(submission.byte_count for submission in submissions)
            self._changed.notify_all()
        callbacks = [submission.on_commit for submission in submissions if submission.on_commit]
        if callbacks and not self._is_closing:
            self._loop.call_soon_threadsafe(_run_callbacks, callbacks)


def _commit_writes(db: sqlite3.Connection, writes: Sequence[Write]) -> None:
    if writes:
        with open_transaction(db):
            for write in writes:
                write(db)


def _run_callbacks(callbacks: list[Callback]) -> None:
    for callback in callbacks:
        callback()
