"""One group's resampling, forecasting and advice, in the order that every driver shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamer.config.groups import ModelSettings
from streamer.engine.engine import Engine
from streamer.engine.forecaster import Network
from streamer.engine.revisions import split_into_phases
from streamer.engine.site_config import NO_SITES, SiteConfig
from streamer.engine.slot_encoding import PackedSlots
from streamer.engine.slots import AMENDED, Slots
from streamer.engine.state import Component, StateMismatchError
from streamer.pipeline.advising import AdviceStage
from streamer.pipeline.events import (
    AdvanceEvent,
    AdviceRequested,
    AdvisorUpdated,
    AssetEvent,
    AssetRenamed,
    AssetsReset,
    ClockTick,
    Event,
    HistoryEdited,
    ModelActivated,
    ReadingsReceived,
    ScheduleReceived,
    SlotsImported,
    TrainingFinished,
    WeatherReceived,
)
from streamer.pipeline.outputs import ForecastCallback, Outputs
from streamer.pipeline.state import AdvanceReceipts, ComponentSnapshot, ModelState, Receipts, Snapshot


@dataclass(frozen=True)
class PipelineSpec:
    """All that a pipeline is built from."""

    name: str
    settings: ModelSettings
    load_network: Callable[[int], Network | None]  # by version; 0 is the shipped one
    max_streams: int = 2**31
    train_every_s: float | None = None
    is_backtest: bool = False  # forecast from every slot, with each expert's own forecast, and log no advice
    site_config: SiteConfig = NO_SITES


class Pipeline:
    """Deterministic: the same events give the same outputs. After an exception its state is undefined."""

    def __init__(self, spec: PipelineSpec) -> None:
        self.spec, self.kind = spec, spec.settings.make_kind()
        self.receipts, self.advance_receipts, self.model_state = Receipts(), AdvanceReceipts(), ModelState()
        network = spec.load_network(self.model_state.version)
        self.engine = Engine(
            spec.name, self.kind, network, spec.settings.regimes, spec.max_streams, spec.train_every_s, spec.site_config
        )
        self.advisor = spec.settings.create_advisor(self.engine)
        self._advice_stage = AdviceStage(self.advisor, self.engine, not spec.is_backtest) if self.advisor else None

    def apply(self, *events: Event, advise: bool = True, on_forecasts: ForecastCallback | None = None) -> Outputs:
        """Apply `events` in order. The slots that consecutive events close go through the engine as one batch.

        Recovery passes `advise=False`, because the journal already holds the effects of the advice.
        `on_forecasts` receives each batch of forecasts before the advisor does.
        """
        outputs, resampler = Outputs(on_forecasts=on_forecasts), self.engine.resampler
        now: float | None = None  # when the slots that await the engine were closed; None if they came from a file
        for event in events:
            match event:
                case ReadingsReceived(is_partial=True) | SlotsImported():
                    self._forecast_closed_slots(outputs, now if advise else None)
                    self._apply_past_event(event, outputs)
                case ReadingsReceived():
                    now = event.arrival
                    self.receipts.checksums.update(event.receipts)
                    resampler.add_readings(event.readings, event.arrival, event.delivery_flag)
                    self._pass_site_barrier(outputs, now)
                case ClockTick(skip_engine=False):
                    now = event.now
                    if not resampler.close_timed_out_slots(now) and now < self._get_site_deadline():
                        continue
                    self._pass_site_barrier(outputs, now)
                case AdvisorUpdated():
                    if self._advice_stage:
                        self._advice_stage.restore_update(event)
                case ClockTick() | ModelActivated() | TrainingFinished():
                    self._forecast_closed_slots(outputs, now if advise else None)
                    self._apply_control_event(event, outputs)
                case WeatherReceived() | ScheduleReceived():
                    self._forecast_closed_slots(outputs, now if advise else None)
                    outputs.journal.append(event)
                    self._apply_advance_event(event, outputs, advise)
                    continue
                case AssetsReset() | AssetRenamed() | HistoryEdited():
                    self._forecast_closed_slots(outputs, now if advise else None)
                    self._apply_asset_event(event, outputs, advise)
                case _:
                    self._forecast_closed_slots(outputs, now if advise else None)
                    if self._advice_stage:
                        self._advice_stage.apply(event, outputs)
                    continue
            outputs.journal.append(event)
        self._forecast_closed_slots(outputs, now if advise else None)
        return outputs

    def run_deferred_learning(self) -> bool:
        """Do a few milliseconds of the learning that the next slots would trigger. Return whether more remains.

        No output depends on when this runs, so drivers call it while they are idle.
        """
        return self.engine.update_completed_blocks(self.spec.settings.spec.limits.update_batch_size)

    @property
    def needs_training(self) -> bool:
        return self.engine.forecaster.network is not None and self.engine.training_schedule.is_due

    def get_next_deadline(self) -> float:
        """Return the earliest time at which a ClockTick or an AdviceTimeout can have an effect."""
        advice_deadline = self.advisor.get_next_deadline() if self.advisor else math.inf
        return min(self.engine.resampler.get_next_deadline(), self._get_site_deadline(), advice_deadline)

    @property
    def components(self) -> dict[str, Component]:
        advisor_tables = self.advisor.tables if self.advisor else {}
        return {
            **self.engine.components,
            **advisor_tables,
            "schedules": self.engine.schedules,
            "receipts": self.receipts,
            "advance_receipts": self.advance_receipts,
            "model": self.model_state,
        }

    def take_snapshot(self) -> Snapshot:
        return {
            name: ComponentSnapshot(
                component.state_version, {key: array.copy() for key, array in component.export_state().items()}
            )
            for name, component in self.components.items()
        }

    def restore_snapshot(self, snapshot: Snapshot) -> dict[str, Exception]:
        """Restore each component that `snapshot` has, taking over its arrays. Return the error of each that failed."""
        errors = {}
        for name, component in self.components.items():
            if name not in snapshot:
                continue
            try:
                version, arrays = snapshot[name]
                if version != component.state_version:
                    raise StateMismatchError(f"state version is {version}; expected {component.state_version}")
                component.restore_state(arrays)
            except Exception as error:
                errors[name] = error
        self.engine.forecaster.network = self.spec.load_network(self.model_state.version)
        return errors

    def _apply_past_event(self, event: ReadingsReceived | SlotsImported, outputs: Outputs) -> None:
        """Store and learn from `event`, and discard its forecasts, which are outdated."""
        resampler, discarded = self.engine.resampler, Outputs()
        if isinstance(event, SlotsImported):
            slots = PackedSlots(event.slots, len(self.kind.signals)).unpack_with_timestamps()
            resampler.add_slots(event.assets, slots)
        else:
            resampler.add_readings(event.readings, event.arrival, event.delivery_flag)
        self._pass_site_barrier(discarded, None if isinstance(event, SlotsImported) else event.arrival)
        self._forecast_closed_slots(discarded, None)
        outputs.slots += discarded.slots

    def _apply_advance_event(self, event: AdvanceEvent, outputs: Outputs, advise: bool) -> None:
        if event.checksum is not None:
            self.advance_receipts.add_checksum(event.checksum)
        if isinstance(event, WeatherReceived):
            self.engine.add_weather_run(event.run, max(event.run.issued, event.arrival or -math.inf))
            return
        self.engine.schedules.add_periods(event.asset, event.periods, event.arrival)
        if self._advice_stage and advise:
            self._advice_stage.handle_schedule_change(event.asset, event.arrival, outputs)

    def _apply_asset_event(self, event: AssetEvent, outputs: Outputs, advise: bool) -> None:
        resampler = self.engine.resampler
        if isinstance(event, AssetRenamed):
            self.engine.rename_row(event.row, event.name, event.new_name, event.is_same_asset)
        elif isinstance(event, HistoryEdited):
            slots = Slots.from_table(np.array(event.table), np.array(event.weights))
            slots.rows[:], slots.modes[:] = resampler.rows[event.asset], AMENDED
            self.engine.overwrite_slots(slots)
            outputs.slots.append(slots)
        else:
            rows = np.array([resampler.rows[asset] for asset in event.assets if asset in resampler.rows], np.int64)
            if self._advice_stage and advise:
                self._advice_stage.release_rows(rows, event, outputs)
            resampler.restart_streams(rows)
            self._drain_resampler(outputs)
            self.engine.reset_rows(rows)

    def _apply_control_event(self, event: ClockTick | ModelActivated | TrainingFinished, outputs: Outputs) -> None:
        if isinstance(event, ModelActivated):
            self.model_state.version = event.version
            self.engine.forecaster.network = self.spec.load_network(event.version)
        elif isinstance(event, TrainingFinished):
            self.model_state.training_run_count += 1
            self.engine.training_schedule.mark_started()
        else:
            self.engine.resampler.close_timed_out_slots(event.now)
            self._pass_site_barrier(outputs, event.now)
            self._drain_batches(outputs)

    def _get_site_deadline(self) -> float:
        return self.engine.site_barrier.get_next_deadline() if self.engine.site_barrier else math.inf

    def _pass_site_barrier(self, outputs: Outputs, now: float | None) -> None:
        """Run after each event, so that what a site waits for does not depend on how events are batched."""
        if barrier := self.engine.site_barrier:
            barrier.add_slots(self._drain_resampler(outputs), now)

    def _drain_resampler(self, outputs: Outputs) -> Slots | None:
        """Return the resampler's new records, and add them to `outputs` for the history."""
        if (slots := self.engine.resampler.drain_slots()) is not None:
            outputs.slots.append(self.engine.mark_curtailed(slots))
        return slots

    def _drain_batches(self, outputs: Outputs) -> list[Slots]:
        """Return the slots that await the engine, and add those that the history lacks to `outputs`."""
        if barrier := self.engine.site_barrier:
            batches = barrier.drain_batches()
            outputs.slots += [totals for totals in map(barrier.select_totals, batches) if len(totals.rows)]
            return batches
        return [] if (slots := self._drain_resampler(outputs)) is None else [slots]

    def _forecast_closed_slots(self, outputs: Outputs, advice_time: float | None) -> None:
        for slots in self._drain_batches(outputs):
            for revisions, closed in split_into_phases(slots):
                if revisions:
                    self.engine.revise_windows(revisions)
                if forecasts := self.engine.process_slots(closed, self.spec.is_backtest):
                    outputs.add_forecasts(forecasts)
                    if self._advice_stage and advice_time is not None:
                        self._advice_stage.apply(AdviceRequested(advice_time, forecasts), outputs)
