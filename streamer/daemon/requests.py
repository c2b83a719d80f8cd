"""Applies a command's events to a group, whether or not the daemon is running."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.errors import UserError
from streamer.daemon.startup import BufferingDriver, open_synchronous_runtime
from streamer.pipeline.events import JournalEvent, encode_events
from streamer.storage import database, inbox, series
from streamer.storage.database import StoreLockedError
from streamer.storage.inbox import RequestResult

POLL_INTERVAL_S, LOCK_CHECK_INTERVAL_S = 0.02, 5.0

type SubmitEvents = Callable[[Sequence[JournalEvent]], RequestResult]


@contextmanager
def open_request_channel(settings: Settings, group_name: str) -> Iterator[SubmitEvents]:
    """Give a function that returns once its events are applied and committed, by this process or by the daemon."""
    group = settings.groups[group_name]
    with ExitStack() as stack:
        try:
            one_group = settings.model_copy(update={"groups": {group_name: group}})
            runtime = stack.enter_context(open_synchronous_runtime(one_group, BufferingDriver(), Clock()))
        except StoreLockedError:
            with database.open_store(settings.state.dir) as db:
                series_id = series.require_series(db, group_name, group.kind, group.step)
        else:
            yield lambda events: runtime.apply_request(runtime.groups[0], encode_events(events))
            return
    yield lambda events: _send_request(settings.state.dir, series_id, encode_events(events))


def _send_request(directory: Path, series_id: int, events: bytes) -> RequestResult:
    with closing(database.connect_to_store(directory, writable=True)) as db:
        request_id = inbox.add_request(db, series_id, events)
        next_lock_check = time.monotonic() + LOCK_CHECK_INTERVAL_S
        while (result := inbox.read_result(db, request_id)) is None:
            time.sleep(POLL_INTERVAL_S)
            if time.monotonic() >= next_lock_check:
                next_lock_check += LOCK_CHECK_INTERVAL_S
                with suppress(StoreLockedError), database.lock_directory(directory):
                    inbox.delete_request(db, request_id)
                    raise UserError("the daemon stopped before it finished this command; run the command again")
        inbox.delete_request(db, request_id)
    return result
