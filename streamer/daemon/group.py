"""One configured group: its pipeline, kept consistent with the store even when an event raises."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from streamer.advice.advisor import Job
from streamer.config.settings import Settings
from streamer.core.errors import UserError
from streamer.core.logs import RateLimitedLogger
from streamer.core.quality import Quality, get_flag_names
from streamer.core.times import format_time
from streamer.daemon.message_reader import MessageReader
from streamer.daemon.operation_log import OperationLog
from streamer.daemon.output_encoder import OutputEncoder, Publication
from streamer.daemon.step_change import iter_carried_events
from streamer.engine.forecasts import Forecasts
from streamer.monitoring.conditions import iter_conditions
from streamer.monitoring.status import MAX_LATEST_ADVICE, GroupStatistics
from streamer.pipeline.events import AssetRenamed, AssetsReset, Event, JournalEvent, ModelActivated, encode_events
from streamer.pipeline.eviction import EvictionPlanner
from streamer.pipeline.isolation import isolate_failure
from streamer.pipeline.outputs import Outputs
from streamer.pipeline.pipeline import Pipeline
from streamer.storage import advice_log, model_registry, quarantine, series
from streamer.storage.database import Write, open_transaction
from streamer.storage.recorder import Recorder
from streamer.storage.recovery import recover_pipeline
from streamer.storage.stored_pipeline import build_pipeline_spec
from streamer.storage.writer import Writer

log = logging.getLogger(__name__)

FLUSH_TIMEOUT_S = 5.0  # for the earlier commits, which a rollback or a reload reads back
DECODER_KEYS = ("kind", "step", "topic", "payload")


class EncodedForecasts(NamedTuple):
    assets: list[str]
    publications: list[Publication]  # one for each of `assets`


type Publisher = Callable[[EncodedForecasts], None]


@dataclass(slots=True)
class Effects:
    """What the driver must do after a group has applied some events."""

    forecasts: list[EncodedForecasts] = field(default_factory=list)  # those that are not yet published
    publications: list[Publication] = field(default_factory=list)  # the other messages
    writes: list[Write] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    has_forecasts: bool = False


class Group:
    def __init__(
        self, name: str, settings: Settings, db: sqlite3.Connection, writer: Writer, previous: Group | None = None
    ) -> None:
        """Recover the group. `db` is a connection for this thread; all later writes go through `writer`.

        `previous` is the group that this one replaces in a reload.
        """
        self.name, self.settings = name, settings.groups[name]
        self._db, self._writer = db, writer
        self.statistics: GroupStatistics = previous.statistics if previous else GroupStatistics()
        self.reader = MessageReader(name, self.settings, self.statistics)
        self.is_training = False
        self.eviction_planner = EvictionPlanner()
        self._instance: str | None = None
        self._log_rate_limited = RateLimitedLogger(log)
        kind = self.settings.make_kind()
        with open_transaction(db):
            self.series_id = series.register_series(db, name, kind)
            self._settings_id = advice_log.register_settings(db, name, self.settings.describe(), kind)
        if decoder_state := series.read_decoder_state(db, self.series_id):
            self.reader.decoder.restore_state(decoder_state)
        self.model_version = model_registry.get_active_version(db, self.series_id)
        self.operation_log = OperationLog(self.series_id, kind.step, self.statistics)
        self._encoder = OutputEncoder(f"{settings.mqtt.prefix}/{name}", kind, self.settings, self.statistics)
        self._spec = build_pipeline_spec(db, self.series_id, name, settings)
        self._recover_pipeline()
        if not self.pipeline.engine.assets:
            self._carry_history_over()
        if previous:
            self._continue_counters(previous.pipeline)
            if all(getattr(self.settings, key) == getattr(previous.settings, key) for key in DECODER_KEYS):
                self.reader.decoder = previous.reader.decoder  # it holds the values that are reported by exception

    def set_sender(self, instance: str | None, can_publish: bool) -> None:
        """Set the name that advice carries, and whether any advice can be issued."""
        self._instance = instance
        if advisor := self.pipeline.advisor:
            advisor.can_deliver = can_publish

    def handle_disconnect(self, now: float) -> None:
        self.reader.decoder.handle_disconnect()
        if advisor := self.pipeline.advisor:
            advisor.handle_disconnect(now)

    def apply_events(self, events: Sequence[Event], age_s: float, publish_early: Publisher | None = None) -> Effects:
        """Apply `events`, and quarantine those that raise. Submit the writes before calling this again.

        `publish_early` receives the forecasts before the advisor runs, which may yet raise.
        """
        try:
            effects = self._run_pipeline(events, age_s, publish_early)
        except Exception as error:
            effects = self._apply_with_quarantine(events, age_s, error)
        effects.publications += self.reader.decoder.drain_requests()
        effects.writes += self._record_decoder_state()
        return effects

    def close_decoder(self) -> list[Write]:
        """Return the writes that store where the decoder's sessions stopped, so that a missed birth is detected."""
        self.reader.decoder.handle_disconnect()
        return self._record_decoder_state()

    def _record_decoder_state(self) -> list[Write]:
        state = self.reader.decoder.export_state()
        return [] if state is None else [partial(series.write_decoder_state, series_id=self.series_id, state=state)]

    def run_deferred_learning(self) -> bool:
        try:
            return self.pipeline.run_deferred_learning()
        except Exception:
            log.exception("group %s: online learning failed; rolling back to the last commit", self.name)
            self._roll_back()
            return False

    def poll_model_registry(self) -> list[ModelActivated]:
        """Return the event that serves the store's active version, which training or `streamer models` changes."""
        self.model_version = model_registry.get_active_version(self._db, self.series_id)
        if self.model_version.version == self.pipeline.model_state.version:
            return []
        log.info("group %s: serving model %d", self.name, self.model_version.version)
        return [ModelActivated(self.model_version.version)]

    @property
    def needs_training(self) -> bool:
        return self.pipeline.needs_training and model_registry.get_pinned_version(self._db, self.series_id) is None

    def log_rejections(self) -> None:
        last_rejected = self.pipeline.engine.resampler.last_rejected
        while last_rejected:
            flag, reading = last_rejected.popitem()
            (verdict,) = get_flag_names(flag)
            hint = "; raise max_streams, or check the topic" if flag == Quality.STREAMS else ""
            outcome = "stored after its slot closed" if flag == Quality.LATE else "rejected"
            details = (self.name, outcome, verdict, reading.asset, format_time(reading.time), reading.values, hint)
            self._log_rate_limited(verdict, "group %s: reading %s (%s): %r at %s: %s%s", *details)

    def _run_pipeline(self, events: Sequence[Event], age_s: float, publish_early: Publisher | None = None) -> Effects:
        started, effects = time.perf_counter(), Effects()

        def handle_forecasts(forecasts: Forecasts) -> None:
            self.statistics.inference_time.observe(time.perf_counter() - started)
            (publish_early or effects.forecasts.append)(self._encode_forecasts(forecasts))

        outputs = self.pipeline.apply(*events, on_forecasts=handle_forecasts)
        for batch in outputs.advice:
            for message in batch.messages:
                message.instance = self._instance
        effects.jobs, effects.has_forecasts = outputs.jobs, bool(outputs.forecasts)
        if outputs.forecasts or outputs.advice:
            self._update_statistics(outputs)
            self._log_conditions(outputs)
            effects.publications = self._encoder.encode_advice(outputs.advice)
        self._forget_assets(outputs.journal)
        if outputs.journal:
            effects.writes.append(self.recorder.record_outputs(outputs))
        for batch in outputs.advice:
            write = partial(advice_log.add_advice, batch=batch, settings_id=self._settings_id, age_s=age_s)
            effects.writes.append(write)
        effects.writes += map(self.operation_log.record_ledger, outputs.ledgers)
        return effects

    def _encode_forecasts(self, forecasts: Forecasts) -> EncodedForecasts:
        assets = self.pipeline.engine.assets
        used_inputs = self.pipeline.kind.get_used_inputs(self.model_version.report)
        publications = self._encoder.encode_forecasts(forecasts, assets, used_inputs)
        return EncodedForecasts([assets[row] for row in forecasts.rows.tolist()], publications)

    def _log_conditions(self, outputs: Outputs) -> None:
        for forecasts in outputs.forecasts:
            for flag_name, asset, explanation in iter_conditions(forecasts, self.pipeline.engine.assets):
                self._log_rate_limited(flag_name, "group %s: %r is %s: %s", self.name, asset, flag_name, explanation)

    def _update_statistics(self, outputs: Outputs) -> None:
        statistics = self.statistics
        statistics.forecast_count += sum(map(len, outputs.forecasts))
        latest_advice = statistics.latest_advice
        for batch in outputs.advice:
            for message in batch.messages:
                statistics.advice_counts[message.action] += 1
                if len(latest_advice) < MAX_LATEST_ADVICE or message.asset in latest_advice:
                    latest_advice[message.asset] = message

    def _forget_assets(self, events: list[JournalEvent]) -> None:
        """Update what is keyed by asset name outside the pipeline: the decoder's senders and the latest messages."""
        for event in events:
            if isinstance(event, AssetRenamed) and event.is_same_asset:
                self.reader.decoder.rename_asset(event.name, event.new_name)
            elif isinstance(event, AssetRenamed):
                self.reader.decoder.evict_asset(event.name)
            if isinstance(event, AssetRenamed | AssetsReset):
                for asset in event.assets if isinstance(event, AssetsReset) else [event.name]:
                    self.statistics.latest_forecasts.pop(asset, None)
                    self.statistics.latest_advice.pop(asset, None)

    def _apply_with_quarantine(self, events: Sequence[Event], age_s: float, error: Exception) -> Effects:
        log.error("group %s: the pipeline failed; its input is kept in the table quarantine", self.name, exc_info=error)
        self._roll_back()
        accepted, rejected = isolate_failure(self.pipeline, events)
        try:
            effects = self._run_pipeline(accepted, age_s)
        except Exception:  # the failure is outside the pipeline, as in encoding its outputs
            self._roll_back()
            effects, rejected = Effects(), [event for event in events if isinstance(event, JournalEvent)]
        if rejected:
            self.statistics.quarantined_count += 1
            encoded = encode_events(rejected)
            effects.writes.append(partial(quarantine.add_entry, series_id=self.series_id, error=error, events=encoded))
        return effects

    def _roll_back(self) -> None:
        """Replace the pipeline, whose state is undefined after an exception, with the stored one."""
        try:
            self._writer.flush(FLUSH_TIMEOUT_S)
        except TimeoutError as error:
            raise UserError(f"group {self.name} cannot roll back: {error}; check the disk's free space") from None
        previous = self.pipeline
        self._recover_pipeline()
        self._continue_counters(previous)
        self.set_sender(self._instance, previous.advisor is None or previous.advisor.can_deliver)

    def _continue_counters(self, previous: Pipeline) -> None:
        resampler = self.pipeline.engine.resampler
        resampler.accepted, resampler.rejected = previous.engine.resampler.accepted, previous.engine.resampler.rejected

    def _carry_history_over(self) -> None:
        """Start from the history at the group's previous step, if there is one. All of it is one commit."""
        events = iter_carried_events(self._db, self.pipeline)
        self._writer.submit([self.recorder.record_outputs(self.pipeline.apply(event)) for event in events])

    def _recover_pipeline(self) -> None:
        with open_transaction(self._db, writable=False):
            recovery = recover_pipeline(self._db, self.series_id, self._spec)
        self.pipeline, self.recorder = recovery.pipeline, Recorder(self.series_id, recovery)
        self.statistics.quarantined_count += len(recovery.repairs)
        self._writer.submit(recovery.repairs)
