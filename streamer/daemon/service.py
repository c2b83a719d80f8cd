"""The daemon's event loop: read a batch of messages, publish its forecasts, commit it, acknowledge it."""

import asyncio
import gc
import logging
import signal
import sqlite3
import sys
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from streamer.advice.advisor import Job
from streamer.config.settings import Settings
from streamer.core.clock import Clock
from streamer.core.errors import UserError
from streamer.core.logs import configure_logging
from streamer.daemon import memory, systemd
from streamer.daemon.backfill import MAX_QUEUED_READINGS
from streamer.daemon.peers import PeerMonitor
from streamer.daemon.reloading import load_changed_settings
from streamer.daemon.runtime import Runtime
from streamer.daemon.startup import recover_from_store, require_groups
from streamer.daemon.training import train_due_groups, wait_for_commit
from streamer.monitoring.http_server import serve_http
from streamer.monitoring.status import DaemonStatus, GroupStatus
from streamer.mqtt.client import merge_overlapping_filters, uses_mqtt_5
from streamer.mqtt.connection import MAX_BATCH_BYTES, MqttConnection
from streamer.mqtt.message import Message
from streamer.networks.runtime import limit_to_one_thread
from streamer.storage import database
from streamer.storage.writer import ThreadedWriter
lazy from streamer.mqtt.embedded_broker import run_embedded_broker

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 64 << 20  # of messages that wait for the disk; beyond it, the broker must queue them
COMMIT_WATCHDOG_TIMEOUT_S = 120
SHUTDOWN_TIMEOUT_S = 3.0  # for the last commit and snapshot
TRAINING_POLL_INTERVAL_S, INBOX_POLL_INTERVAL_S = 0.5, 0.25
MIN_INBOX_POLL_INTERVAL_S = 0.01
BACKFILL_PAUSE_S = 0.001  # lets the loop run several iterations between two pieces
THREAD_SWITCH_INTERVAL_S = 0.0002  # by default, a scrape or a plan would hold the interpreter for 5 ms

type Work = Coroutine[Any, Any, None]


class Daemon:
    """Connects a `Runtime` to the broker, the writer thread, the wall clock and systemd."""

    def __init__(self, settings: Settings, clock: Clock, db: sqlite3.Connection) -> None:
        self.settings, self.clock, self.loop = settings, clock, asyncio.get_running_loop()
        self.stopping = asyncio.Event()
        self._failure: BaseException | None = None
        self._executor = ThreadPoolExecutor(1, "planner")
        self._is_learning, self._has_backfills = False, asyncio.Event()
        self._is_config_current = True
        self._needs_heap_trim, self._trimmed_snapshot_count = True, 0
        self._writer = ThreadedWriter(db, self._stop_with_error)
        client_id = settings.mqtt.client_id or database.load_client_id(settings.state.dir)
        self.instance: str | None = client_id
        self._peers = PeerMonitor(settings.mqtt.prefix, client_id)
        filters, filters_path = self._list_topic_filters(), settings.state.dir / "subscriptions.json"
        self.connection = MqttConnection(
            settings.mqtt, client_id, filters, self._on_messages, self._on_disconnect, filters_path
        )
        if settings.mqtt.detect_conflicts and not settings.mqtt.embedded:
            self.connection.subscriptions.peer_filter = self._peers.topic_filter
        self.runtime = Runtime(settings, database.connect_to_store(settings.state.dir, True), self._writer, self, clock)

    async def serve_until_stopped(self, *companions: Work) -> None:
        self.loop.set_exception_handler(
            lambda _, context: self._stop_with_error(context.get("exception") or RuntimeError(context))
        )
        loops = (
            self.connection.run(),
            self._run_timers(),
            self._run_training(),
            self._run_inbox(),
            self._run_backfills(),
            *companions,
        )
        tasks = [asyncio.create_task(self._run_or_stop(work)) for work in loops]
        systemd.send_notification("READY=1")
        await self.stopping.wait()
        systemd.send_notification("STOPPING=1")
        self.connection.stop_reading()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._close_store_and_connection()
        if self._failure and database.is_corruption(self._failure):
            (self.settings.state.dir / database.DAMAGE_MARKER_FILE).touch()
            raise UserError(f"the store is damaged ({self._failure}); the next start keeps it and begins a new one")
        if self._failure:
            raise self._failure

    def reload_config(self, path: Path) -> None:
        """Apply the config in `path` on the same connection, so that clients keep their advice."""
        try:
            settings = load_changed_settings(path, self.settings)
            self.runtime.replace_settings(settings)
        except (UserError, TimeoutError, sqlite3.OperationalError) as error:
            self._is_config_current = False
            log.error("cannot reload: %s; the previous config stays in use", error)
            return
        self.settings, self._is_config_current = settings, True
        configure_logging(settings.log.level)
        self.connection.set_filters(self._list_topic_filters())
        log.info("reloaded %s", path)

    def get_status(self) -> DaemonStatus:
        """Call it on the event loop."""
        connection, writer = self.connection, self._writer
        groups = [
            GroupStatus(
                name=group.name,
                engine=group.pipeline.engine,
                advisor=group.pipeline.advisor,
                training_report=group.model_version.report,
                is_training=group.is_training,
                statistics=group.statistics,
            )
            for group in self.runtime.groups
        ]
        return DaemonStatus(
            now=self.clock.get_time(),
            connected=connection.connected,
            subscribed=connection.subscribed,
            is_broker_limited=connection.is_limited,
            connection_count=connection.connection_count,
            dropped_count=connection.dropped_count,
            store_writable=not writer.is_failing,
            commit_count=writer.commit_count,
            commit_failure_count=writer.failure_count,
            backlog_bytes=writer.backlog_bytes,
            groups=groups,
            is_config_current=self._is_config_current,
        )

    # The runtime's `Driver`.

    @property
    def can_publish(self) -> bool:
        return self.connection.can_publish

    def publish(self, topic: str, payload: bytes) -> None:
        self.connection.publish(topic, payload)

    def flush(self) -> None:
        self.connection.flush()

    def start_job(self, job: Job, on_done: Callable[[Callable[[], object]], None]) -> None:
        def report_result(future: asyncio.Future[object]) -> None:
            if not future.cancelled() and not self.stopping.is_set():
                on_done(future.result)

        self.loop.run_in_executor(self._executor, job.run).add_done_callback(report_result)

    def _list_topic_filters(self) -> list[str]:
        return merge_overlapping_filters(
            [topic for group in self.settings.groups.values() for topic in group.topic_filters]
        )

    def _on_messages(self, messages: list[Message], received: float) -> None:
        if self._failure:  # they stay unacknowledged, so the broker sends them again
            return
        messages = self._peers.consume_advice(messages, self.runtime.groups, self.clock.get_time())
        if not messages:
            return
        connection = self.connection
        acknowledge = connection.make_acknowledger([message.packet_id for message in messages if message.packet_id])
        if self.runtime.handle_messages(messages, connection.is_receiving_backlog, received, acknowledge):
            self._start_learning()
        if self.runtime.backfills:
            self._has_backfills.set()
        self._needs_heap_trim |= self._writer.backlog_bytes >= MAX_BATCH_BYTES
        if self._writer.backlog_bytes > MAX_BACKLOG_BYTES:
            message = "write backlog of %d bytes exceeds %d; disconnecting from the broker"
            log.error(message, self._writer.backlog_bytes, MAX_BACKLOG_BYTES)
            connection.stop_reading()
            connection.close()

    def _on_disconnect(self) -> None:
        for group in self.runtime.groups:
            group.handle_disconnect(self.clock.get_time())

    def _start_learning(self) -> None:
        if not self._is_learning:
            self._is_learning = True
            self.loop.call_soon(self._run_learning)

    def _run_learning(self) -> None:
        """Learn in small batches, so that the loop reads the socket between them."""
        self._is_learning = not self._failure and self.runtime.run_deferred_learning()
        if self._is_learning:
            self.loop.call_soon(self._run_learning)

    async def _run_timers(self) -> None:
        while True:
            self.connection.check_keepalive()
            self.runtime.commit_policy.uses_mqtt_5 = uses_mqtt_5(self.connection.settings)
            if self.runtime.handle_timers(self.connection.is_receiving_backlog):
                self._start_learning()
            if self._writer.backlog_bytes < MAX_BACKLOG_BYTES / 2:
                self.connection.is_reading_enabled = True
            self.runtime.poll_model_registry()
            self.runtime.run_maintenance()
            self._trim_heap()
            self._notify_watchdog()
            await asyncio.sleep(1 if self.clock.speed == 1 else 0.1)

    async def _run_training(self) -> None:
        while True:
            await asyncio.sleep(TRAINING_POLL_INTERVAL_S)
            if self.settings.training.enabled:
                await train_due_groups(self.runtime)

    async def _run_inbox(self) -> None:
        """A command usually sends its next request as soon as one is answered, so polling slows down gradually."""
        interval_s = INBOX_POLL_INTERVAL_S
        while True:
            await asyncio.sleep(interval_s)
            has_request = self.runtime.poll_inbox()
            interval_s = MIN_INBOX_POLL_INTERVAL_S if has_request else min(1.5 * interval_s, INBOX_POLL_INTERVAL_S)

    async def _run_backfills(self) -> None:
        while await self._has_backfills.wait():
            while self.runtime.backfills and not self._failure:
                self.runtime.apply_backfill_piece()
                self.connection.set_reading_paused(self.runtime.backfills.reading_count > MAX_QUEUED_READINGS)
                await asyncio.sleep(BACKFILL_PAUSE_S)
            self._has_backfills.clear()
            self._needs_heap_trim = True

    def _trim_heap(self) -> None:
        """Return the memory that recovery, a backlog or a snapshot has freed."""
        if self._needs_heap_trim or self.runtime.snapshot_count > self._trimmed_snapshot_count:
            self._needs_heap_trim, self._trimmed_snapshot_count = False, self.runtime.snapshot_count
            self.loop.run_in_executor(self._executor, memory.trim_heap)

    def _notify_watchdog(self) -> None:
        """The engine runs on this loop, so this call shows that it is not blocked. The disk may still be."""
        commit_started = self._writer.commit_started
        if commit_started is None or time.monotonic() - commit_started < COMMIT_WATCHDOG_TIMEOUT_S:
            systemd.send_notification("WATCHDOG=1")

    async def _close_store_and_connection(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
        if not self._failure:
            with suppress(TimeoutError):  # the last acknowledgements follow this commit
                await asyncio.wait_for(wait_for_commit(self._writer), SHUTDOWN_TIMEOUT_S)
            self.runtime.run_maintenance(is_final=True)
        self.connection.close()
        self.runtime.close()
        self._writer.close(deadline - time.monotonic())

    async def _run_or_stop(self, work: Work) -> None:
        try:
            await work
        except Exception as error:
            self._stop_with_error(error)

    def _stop_with_error(self, error: BaseException) -> None:
        """Stop, so that systemd starts a new process from the stored state."""
        self._failure = self._failure or error
        self.stopping.set()


async def run_daemon(
    settings: Settings, clock: Clock, *companions: Callable[[Daemon], Work], config_path: Path | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, with each of `companions` on the same loop. SIGHUP reloads `config_path`."""
    require_groups(settings)
    limit_to_one_thread()
    memory.configure_allocator()
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_S)
    gc.set_threshold(50_000)
    with ExitStack() as stack:
        stack.enter_context(database.lock_directory(settings.state.dir))
        if settings.mqtt.embedded:
            stack.enter_context(run_embedded_broker(settings.mqtt.host, settings.mqtt.port))
        daemon = recover_from_store(settings.state.dir, partial(Daemon, settings, clock))
        if settings.metrics.enabled:
            stack.enter_context(serve_http(settings, daemon.loop, daemon.get_status))
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            daemon.loop.add_signal_handler(signal_number, daemon.stopping.set)
        if config_path:
            daemon.loop.add_signal_handler(signal.SIGHUP, daemon.reload_config, config_path)
        gc.collect()
        gc.freeze()  # or each collection would traverse every imported module
        await daemon.serve_until_stopped(*(start_companion(daemon) for start_companion in companions))
