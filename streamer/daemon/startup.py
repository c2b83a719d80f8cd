"""Opens the store and recovers a runtime from it."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamer.advice.advisor import Job
from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.errors import UserError
from streamer.daemon.output_encoder import Publication
from streamer.daemon.runtime import Runtime
from streamer.networks.runtime import limit_to_one_thread
from streamer.storage import database
from streamer.storage.writer import ImmediateWriter


class BufferingDriver:
    """Collects publications and jobs, for a caller that has no event loop."""

    instance: str | None = None
    can_publish = True

    def __init__(self) -> None:
        self.publications: list[Publication] = []
        self._jobs: deque[tuple[Job, Callable[[Callable[[], object]], None]]] = deque()

    def publish(self, topic: str, payload: bytes) -> None:
        self.publications.append((topic, payload))

    def flush(self) -> None:
        pass

    def start_job(self, job: Job, on_done: Callable[[Callable[[], object]], None]) -> None:
        self._jobs.append((job, on_done))

    def run_jobs(self) -> None:
        while self._jobs:
            job, on_done = self._jobs.popleft()
            on_done(job.run)


def require_groups(settings: Settings) -> None:
    if not settings.groups:
        raise UserError('the config has no group; add [groups.NAME] with kind, topic and step, as in "config.toml"')


def recover_from_store[Result](directory: Path, recover: Callable[[sqlite3.Connection], Result]) -> Result:
    """Call `recover` on the store. If that finds it damaged, archive it and call again on a new one."""
    db = database.open_for_writing(directory)
    try:
        return recover(db)
    except sqlite3.DatabaseError as error:
        db.close()
        if not database.is_corruption(error):
            raise UserError(f"cannot use {directory / database.STORE_FILE}: {error}; check the disk") from None
        database.archive_damaged_store(directory, str(error))
        return recover(database.open_for_writing(directory))


@contextmanager
def open_synchronous_runtime(settings: Settings, driver: BufferingDriver, clock: Clock) -> Iterator[Runtime]:
    """Lock the store, and give a runtime that commits at once. Leaving without an exception takes snapshots."""
    limit_to_one_thread()
    with database.lock_directory(settings.state.dir):
        db, runtime = recover_from_store(
            settings.state.dir, lambda db: (db, Runtime(settings, db, ImmediateWriter(db), driver, clock))
        )
        with closing(db):
            try:
                yield runtime
                runtime.run_maintenance(is_final=True)
            except sqlite3.OperationalError as error:
                raise UserError(f"cannot write to the store: {error}; check the disk's free space") from None
