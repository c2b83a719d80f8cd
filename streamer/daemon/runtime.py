"""All the groups of a config, on one store. The daemon, `simulate` and offline commands drive it."""

import logging
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from streamer.advice.advisor import Job
from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.quality import get_flag_names
from streamer.core.times import HOUR
from streamer.daemon.backfill import BackfillQueue
from streamer.daemon.commit_policy import CommitPolicy
from streamer.daemon.group import FLUSH_TIMEOUT_S, EncodedForecasts, Group
from streamer.daemon.output_encoder import Publication
from streamer.mqtt.message import Message
from streamer.pipeline.events import (
    AdviceTimeout,
    ClockTick,
    Event,
    JobFailed,
    JobFinished,
    LedgerClosed,
    ReadingsReceived,
    decode_events,
)
from streamer.storage import inbox, retention
from streamer.storage.inbox import RequestResult
from streamer.storage.writer import Callback, Writer

log = logging.getLogger(__name__)

SNAPSHOT_INTERVAL_S, PRUNE_INTERVAL_S = 6 * HOUR, HOUR
MESSAGE_OVERHEAD_BYTES = 400


class Driver(Protocol):
    """The effects that differ between the daemon and a simulation."""

    instance: str | None  # the sender's name in advice

    @property
    def can_publish(self) -> bool:
        """Whether `publish` would send a message. It stays the same until the next `flush`."""

    def publish(self, topic: str, payload: bytes) -> None:
        """Queue a message for the next `flush`."""

    def flush(self) -> None: ...

    def start_job(self, job: Job, on_done: Callable[[Callable[[], object]], None]) -> None:
        """Run `job`, then call `on_done` with a function that returns its result or raises its exception."""


class Runtime:
    def __init__(
        self, settings: Settings, db: sqlite3.Connection, writer: Writer, driver: Driver, clock: Clock
    ) -> None:
        """Recover every group. `db` is a connection for this thread, apart from the writer's."""
        self.settings, self.writer, self.clock = settings, writer, clock
        self._db, self._driver = db, driver
        self.groups = [Group(name, settings, db, writer) for name in settings.groups]
        self.snapshot_count = 0
        self._age_offset_s = retention.read_store_age(db) - clock.get_monotonic_time()
        self._next_snapshot_age_s, self._next_prune_age_s = self.age_s + SNAPSHOT_INTERVAL_S, self.age_s
        self.commit_policy = CommitPolicy()
        self.backfills = BackfillQueue()
        self._last_request_id = 0
        self.poll_model_registry()

    @property
    def age_s(self) -> float:
        """The seconds that daemons have run on this store."""
        return self.clock.get_monotonic_time() + self._age_offset_s

    def handle_messages(
        self, messages: list[Message], is_backlog: bool, received: float, acknowledge: Callback | None = None
    ) -> bool:
        """Publish what `messages` cause, commit it, and then `acknowledge`. Return whether any forecast was made.

        `received` is the `time.perf_counter()` at which they were read. With `acknowledge`, a backfill is left for
        `apply_backfill_piece`, and the acknowledgement waits for it.
        """
        now, has_forecasts, is_deferred = self.clock.get_time(), False, False
        for group in self.groups:
            events = group.reader.read_messages(messages, now, is_backlog, group.pipeline)
            if eviction := group.eviction_planner.plan_eviction(group.pipeline.engine, events):
                self.apply_events(group, [eviction.reset])
                self.apply_events(group, eviction.renames)
            if acknowledge:
                is_deferred |= self.backfills.defer_readings(group.name, events, group.pipeline.engine.resampler)
            has_forecasts |= self.apply_events(group, events, received)
        if is_deferred:
            self.backfills.add_callback(partial(self.writer.submit, [], acknowledge))
            acknowledge = None
        is_urgent = self.commit_policy.add_messages(len(messages), self.age_s, has_forecasts)
        byte_count = sum(len(message.payload) + MESSAGE_OVERHEAD_BYTES for message in messages)
        self.writer.submit([], acknowledge, byte_count, is_urgent)
        return has_forecasts

    def apply_backfill_piece(self) -> None:
        """Apply a few tens of milliseconds of the queued readings, of which there must be some."""
        piece, started = self.backfills.take_piece(self.clock.get_time()), time.perf_counter()
        if not isinstance(piece, tuple):
            piece()
        elif group := next((group for group in self.groups if group.name == piece[0]), None):
            self.apply_events(group, [piece[1]], started)
            self.backfills.adapt_piece_size(len(piece[1].readings), time.perf_counter() - started)

    def handle_timers(self, is_backlog: bool) -> bool:
        """Close timed-out slots, unless a backlog may still fill them, and withdraw stale advice."""
        now, has_forecasts = self.clock.get_time(), False
        for group in self.groups:
            events: list[Event] = [] if is_backlog else [*group.reader.read_held_values(now), ClockTick(now)]
            has_forecasts |= self.apply_events(group, [*events, AdviceTimeout(now)])
            group.log_rejections()
        if self.commit_policy.detect_stall(self.age_s):
            self.writer.submit([])
        return has_forecasts

    def get_next_deadline(self) -> float:
        """Return the earliest time at which `handle_timers` can have an effect."""
        return min(
            min(group.pipeline.get_next_deadline(), group.reader.decoder.get_next_deadline()) for group in self.groups
        )

    def apply_events(self, group: Group, events: Sequence[Event], received: float | None = None) -> bool:
        """Apply `events` to `group`, and carry out the effects. Return whether any forecast was made."""
        if group not in self.groups:  # a job or a fine-tune has outlasted a reload
            return False
        started = received or time.perf_counter()
        group.set_sender(self._driver.instance, self._driver.can_publish)
        # A batch's forecasts wait for the advisor, because a failure there repeats the batch without its cause.
        publish_early = partial(self._publish_forecasts, group, started) if _is_single_reading(events) else None
        effects = group.apply_events(events, self.age_s, publish_early)
        for forecasts in effects.forecasts:
            self._queue_forecasts(group, started, forecasts)
        if effects.forecasts or effects.publications:
            self._queue_publications(effects.publications)
            self._driver.flush()
        if effects.writes:
            # For messages, the submission that acknowledges them sets the urgency.
            self.writer.submit(effects.writes, is_urgent=received is None)
            if group.recorder.needs_snapshot and not self.writer.is_failing:
                self._take_snapshot(group)
        for job in effects.jobs:
            self._driver.start_job(job, partial(self._finish_job, group, job))
        return effects.has_forecasts

    def apply_request(self, group: Group, encoded_events: bytes, request_id: int | None = None) -> RequestResult:
        """Apply a command's events, and publish no forecast. The same commit completes `request_id`."""
        resampler, quarantined_count = group.pipeline.engine.resampler, group.statistics.quarantined_count
        accepted_before, rejected_before = resampler.accepted, Counter(resampler.rejected)
        effects = group.apply_events(decode_events(encoded_events), self.age_s)
        self._queue_publications(effects.publications)
        self._driver.flush()
        resampler = group.pipeline.engine.resampler
        rejected = {get_flag_names(flag)[0]: count for flag, count in (resampler.rejected - rejected_before).items()}
        result = RequestResult(resampler.accepted - accepted_before, rejected)
        if group.statistics.quarantined_count > quarantined_count:
            result.error = "some readings made the pipeline fail; `streamer quarantine` lists them"
        if request_id is not None:
            effects.writes.append(partial(inbox.finish_request, request_id=request_id, result=result))
        self.writer.submit(effects.writes)
        if group.recorder.needs_snapshot and not self.writer.is_failing:
            self._take_snapshot(group)
        return result

    def poll_inbox(self) -> bool:
        """Apply the next request that a command has left. Return whether there was one."""
        if (request := inbox.find_next_request(self._db, self._last_request_id)) is None:
            return False
        self._last_request_id = request.id
        if group := next((group for group in self.groups if group.series_id == request.series_id), None):
            self.apply_request(group, request.events, request.id)
        else:
            result = RequestResult(error="the running daemon does not serve this group; check its config")
            self.writer.submit([partial(inbox.finish_request, request_id=request.id, result=result)])
        return True

    def poll_model_registry(self) -> None:
        for group in self.groups:
            if events := group.poll_model_registry():
                self.apply_events(group, events)

    def run_deferred_learning(self) -> bool:
        """Do a few milliseconds of learning in each group. Return whether more remains."""
        has_more = [group.run_deferred_learning() for group in self.groups]
        return any(has_more)

    def run_maintenance(self, is_final: bool = False) -> None:
        """Take snapshots and delete expired rows, when they are due or `is_final`."""
        if self.writer.is_failing:
            return
        age_s = self.age_s
        self._write_operation_logs(is_final)
        if is_final:
            self.writer.submit([write for group in self.groups for write in group.close_decoder()])
        if is_final or age_s >= self._next_snapshot_age_s:
            self._next_snapshot_age_s = age_s + SNAPSHOT_INTERVAL_S
            for group in self.groups:
                if group.recorder.has_changes and not (is_final and group.recorder.is_snapshot_slow):
                    self._take_snapshot(group)
        if is_final or age_s >= self._next_prune_age_s:
            self._next_prune_age_s = age_s + PRUNE_INTERVAL_S
            self.writer.submit([partial(retention.prune_store, settings=self.settings.state, age_s=age_s)])

    def replace_settings(self, settings: Settings) -> None:
        """Rebuild every group from the store under `settings`. If that raises, the current groups stay."""
        self._write_operation_logs(is_final=True)
        previous_groups = {group.name: group for group in self.groups}
        for group in self.groups:
            if group.recorder.has_changes:
                self._take_snapshot(group)
        self.writer.flush(FLUSH_TIMEOUT_S)
        groups = [Group(name, settings, self._db, self.writer, previous_groups.get(name)) for name in settings.groups]
        self.settings, self.groups = settings, groups
        self.poll_model_registry()

    def close(self) -> None:
        self._db.close()

    def _queue_publications(self, publications: list[Publication]) -> None:
        for topic, payload in publications:
            self._driver.publish(topic, payload)

    def _queue_forecasts(self, group: Group, received: float, forecasts: EncodedForecasts) -> None:
        self._queue_publications(forecasts.publications)
        group.statistics.latency.observe(time.perf_counter() - received, len(forecasts.assets))
        if self._driver.can_publish:
            sent = [(asset, payload) for asset, (_, payload) in zip(*forecasts, strict=True)]
            stream_count = len(group.pipeline.engine.assets)
            group.operation_log.add_forecasts(sent, stream_count, self.clock.get_time(), self.age_s)

    def _publish_forecasts(self, group: Group, received: float, forecasts: EncodedForecasts) -> None:
        self._queue_forecasts(group, received, forecasts)
        self._driver.flush()
        group.set_sender(self._driver.instance, self._driver.can_publish)  # the connection may have failed

    def _write_operation_logs(self, is_final: bool) -> None:
        now = self.clock.get_time()
        for group in self.groups:
            if math.isfinite(now) and (group.operation_log.advance_hour(now) or is_final):
                self.apply_events(group, [LedgerClosed()])
            if writes := group.operation_log.forecasts.drain_chunk(self.age_s, is_final):
                self.writer.submit(writes, is_urgent=False)

    def _take_snapshot(self, group: Group) -> None:
        self.writer.submit([group.recorder.record_snapshot(self.age_s)], self._count_snapshot)

    def _count_snapshot(self) -> None:
        self.snapshot_count += 1

    def _finish_job(self, group: Group, job: Job, get_result: Callable[[], object]) -> None:
        event: Event
        try:
            event = JobFinished(self.clock.get_time(), job, get_result())
        except Exception:
            log.exception("group %s: planning failed; that plant's advice is withdrawn", group.name)
            event = JobFailed(self.clock.get_time(), job)
        self.apply_events(group, [event])


def _is_single_reading(events: Sequence[Event]) -> bool:
    return len(events) == 1 and isinstance(event := events[0], ReadingsReceived) and len(event.readings) == 1
