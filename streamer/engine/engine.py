"""The forecasting engine of one group of streams. Each stream is one row of its state tables.

Online learning happens once per block of slots, and blocks are aligned to the epoch. No parameter changes within a
block, so one round can process a whole block of every stream and give the same result as one slot at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamer.core.weather import WeatherRun
from streamer.engine.availability import Availability
from streamer.engine.forecaster import Forecaster, Network
from streamer.engine.forecasts import Forecasts, concatenate_forecasts
from streamer.engine.kind import Array, Kind
from streamer.engine.regimes import UPDATE_INTERVAL_SLOTS, Regimes
from streamer.engine.resampler import Resampler
from streamer.engine.revisions import WindowReviser
from streamer.engine.schedules import Schedules
from streamer.engine.site_config import NO_SITES, SiteConfig
from streamer.engine.sites.barrier import SiteBarrier
from streamer.engine.sites.stage import SiteStage
from streamer.engine.slots import CLOSED, Slots
from streamer.engine.state import Component, StreamTable
from streamer.engine.training_schedule import TrainingSchedule
from streamer.engine.windows import NO_SLOT

CHUNK_SIZE = 256  # origins per batch, so that their features fit in the CPU cache
DRIFT_STREAM_COUNT = 8  # only the first rows feed the drift detector


@dataclass(eq=False)
class StreamState(StreamTable):
    slot_count: Array
    regime: Array  # of the newest forecast; -1 before the first
    quality: Array  # of the newest forecast


class Engine:
    def __init__(
        self,
        name: str,
        kind: Kind,
        network: Network | None,
        regimes: int = 4,
        max_streams: int = 2**31,
        train_every: float | None = None,
        site_config: SiteConfig = NO_SITES,
    ) -> None:
        self.name, self.kind, self.step, self.horizon = name, kind, kind.step, kind.horizon
        self.resampler = Resampler(kind.signals, kind.step, max_streams)
        self.assets = self.resampler.assets
        self.site_config = site_config
        self.forecaster = forecaster = Forecaster(kind, network)
        forecaster.covariates.bind_assets(self.assets)
        self.schedules = Schedules()
        self.availability = Availability(kind, self.schedules, forecaster.covariates, self.assets)
        self.regimes = Regimes(regimes, kind.window)
        self.training_schedule = TrainingSchedule(kind.step, train_every)
        self._windows = forecaster.windows
        self._reviser = WindowReviser(kind, forecaster.windows.state)
        self._streams = StreamState(
            slot_count=np.array(0, np.int64), regime=np.array(-1, np.int16), quality=np.array(0, np.int32)
        )
        self._tables: dict[str, StreamTable] = {
            "windows": forecaster.windows.state,
            "streams": self._streams,
            "pending": forecaster.pending.state,
            "linear": forecaster.linear.state,
            "outliers": forecaster.outliers.state,
            "ensemble": forecaster.ensemble.state,
            "calibration": forecaster.calibration.state,
            "slot_tails": forecaster.slot_tails.state,
        }
        self._may_have_completed_blocks = True

        self.site_stage: SiteStage | None = None
        self.site_barrier: SiteBarrier | None = None  # between the resampler and `process_slots`
        self._site_components: dict[str, Component] = {}
        if (site_config.uses_weather or site_config.sites) and (features := kind.make_site_features()):
            self.site_stage = SiteStage(forecaster, self.availability, features, site_config, self.assets, max_streams)
            self._tables |= self.site_stage.tables
            self._site_components |= self.site_stage.components
            if site_config.sites:
                self.site_barrier = SiteBarrier(self.resampler, self.site_stage.membership, kind.horizon)
                self._tables["site_progress"] = self.site_barrier.progress
                self._site_components["site_barrier"] = self.site_barrier

    @property
    def components(self) -> dict[str, Component]:
        """All of the engine's state. Restore any subset, then call `finish_restore`."""
        return {
            "resampler": self.resampler,
            **self._tables,
            **self._site_components,
            "scores": self.forecaster.scores,
            "regimes": self.regimes,
            "training_schedule": self.training_schedule,
            "covariates": self.forecaster.covariates,
        }

    def finish_restore(self) -> None:
        """Give every component one row per registered asset, and align the covariates with the windows."""
        self._resize_tables()
        windows = self._windows.state
        rows = np.flatnonzero(windows.block_start[: windows.row_count] != NO_SLOT)
        self.forecaster.covariates.begin_block(rows, windows.block_start[rows])
        self._may_have_completed_blocks = True

    def process_slots(self, closed: Slots | None, every_origin: bool = False) -> Forecasts | None:
        """Learn from all of `closed`, and return a forecast from each stream's newest slot.

        With `every_origin`, return a forecast from every slot, with each expert's own values.
        """
        if closed is not None and closed.modes.any():
            closed = closed.select(closed.modes == CLOSED)
        if closed is None or not len(closed.rows):
            return None
        if self._streams.row_count != len(self.assets):
            self._resize_tables()
        self._may_have_completed_blocks = True

        if self.site_stage:
            forecasts = self._forecast_with_sites(self.site_stage, closed, every_origin)
        else:
            forecasts = self._forecast_plain(closed, every_origin, with_experts=every_origin)
            self.availability.apply_limits(forecasts)
        self._streams.regime[forecasts.rows] = forecasts.regimes
        self._streams.quality[forecasts.rows] = forecasts.quality
        return forecasts

    def _forecast_with_sites(self, stage: SiteStage, closed: Slots, every_origin: bool) -> Forecasts:
        """The stage learns from every origin, and reads each batch's block before the next batch replaces it."""
        batches = []
        for indices in stage.split_into_batches(closed.rows, closed.slots):
            batches.append(self._forecast_plain(closed.select(indices), every_origin=True, with_experts=every_origin))
            stage.complete_forecasts(batches[-1], for_learning=True)
            if not every_origin:
                batches[-1] = batches[-1].select_newest()
        forecasts = concatenate_forecasts(batches)
        return forecasts if every_origin else forecasts.select_newest()

    def _forecast_plain(self, closed: Slots, every_origin: bool, with_experts: bool) -> Forecasts:
        """Forecast each stream from its own past alone."""
        rounds, is_newest = _split_into_rounds(closed, self.kind.block_length)
        is_returned = is_newest | every_origin
        is_origin = is_returned | (closed.slots % self.kind.origin_stride == 0)
        batches, cluster_windows, chunks = [], [], []
        for indices in rounds:
            self._write_slots(closed if len(rounds) == 1 else closed.select(indices))
            for chunk in _split_into_chunks(indices[is_origin[indices]]):
                origins = closed if len(chunk) == len(closed.rows) else closed.select(chunk)
                batch, windows = self.forecaster.forecast(origins, for_learning=True, with_experts=with_experts)
                mask = is_returned[chunk]
                batches.append(batch if mask.all() else batch.select(mask))
                cluster_windows.append(windows)
                chunks.append(chunk)

        forecasts, origin_indices = concatenate_forecasts(batches), np.concatenate(chunks)
        regimes = self._assign_regimes(closed, origin_indices, np.concatenate(cluster_windows))
        forecasts.regimes = regimes[is_returned[origin_indices]]
        return forecasts

    def add_weather_run(self, run: WeatherRun, available_at: float) -> None:
        """Make `run` visible to the origins at or after `available_at`."""
        if self.site_stage:
            self.site_stage.add_weather_run(run, available_at)

    def revise_windows(self, records: Slots) -> None:
        """Merge LATE, FILL and REPLACE records into the windows. What has been learned from those slots stays."""
        if self._streams.row_count != len(self.assets):
            self._resize_tables()
        # Deferred learning must see the same windows whenever it runs.
        self._complete_blocks(np.intersect1d(self._windows.find_completed_rows(), records.rows))
        records = self._reviser.select_revisable(records)
        if len(records.rows):
            free_records, is_curtailed = self.availability.remove_limits(records)
            channels = self.kind.to_channels(free_records.mask_stuck_values())
            self.forecaster.covariates.align_late_channels(records.rows, records.slots, records.lags, channels)
            self._reviser.revise_windows(records, self.availability.exclude_targets(channels, is_curtailed))

    def reset_rows(self, rows: Array) -> None:
        """Discard all that was learned about these streams."""
        self._resize_tables()
        for table in self._tables.values():
            table.reset_rows(rows)
        self.forecaster.covariates.reset_rows(rows)
        if self.site_barrier:
            self.site_barrier.reset_rows(rows)

    def rename_row(self, row: int, name: str, new_name: str, is_same_asset: bool) -> None:
        """Rename a stream. Its schedule and weather runs follow it, or are dropped if another asset takes the row."""
        self.resampler.rename_row(row, new_name)
        if is_same_asset:
            self.schedules.rename_asset(name, new_name)
        else:
            self.resampler.reset_rows(np.array([row]))
            self.schedules.remove_asset(name)
        if self.site_stage:
            self.site_stage.move_weather(name, new_name if is_same_asset else None)

    def mark_curtailed(self, records: Slots) -> Slots:
        """Return the resampler's `records` as the history stores them, with scheduled limits as `curtailed`."""
        if self.schedules and self._streams.row_count != len(self.assets):
            self._resize_tables()
        return self.availability.mark_curtailed(records)

    def overwrite_slots(self, slots: Slots) -> None:
        """Replace those of `slots` that are still in the windows. What was learned from them stays."""
        self._resize_tables()
        recent = self._reviser.select_revisable(slots)
        self._windows.write_slots(recent.rows, recent.slots, self.kind.to_channels(recent.mask_stuck_values()))

    def update_completed_blocks(self, limit: int = 2**31) -> bool:
        """Learn from up to `limit` completed blocks ahead of their streams' next slots. Return True if more remain."""
        if self._may_have_completed_blocks:
            rows = self._windows.find_completed_rows()
            self._complete_blocks(rows[:limit])
            self._may_have_completed_blocks = len(rows) > limit
        return self._may_have_completed_blocks

    def recompute_forecasts(self, rows: Array) -> Forecasts:
        """Forecast again from each stream's newest slot, without changing any state."""
        missing_values = np.full((len(rows), len(self.kind.signals)), np.nan)
        origins = Slots.from_values(rows, self.get_newest_slots(rows), missing_values)
        origins.quality[:] = self.get_quality(rows)
        forecasts, _ = self.forecaster.forecast(origins, for_learning=False)
        forecasts.regimes = self.get_regimes(rows)
        if self.site_stage:
            return self.site_stage.recompute_forecasts(forecasts, origins.slots)
        self.availability.apply_limits(forecasts)
        return forecasts

    def get_started_rows(self) -> Array:
        """Return the rows that have a forecast. The other getters accept only these."""
        row_count = self._streams.row_count
        has_window = self._windows.state.newest_slot[:row_count] != NO_SLOT
        return np.flatnonzero(has_window & (self._streams.slot_count[:row_count] > 0))

    def get_newest_slots(self, rows: Array) -> Array:
        return self._windows.state.newest_slot.take(rows)

    def get_quality(self, rows: Array) -> Array:
        return self._streams.quality.take(rows)

    def get_regimes(self, rows: Array) -> Array:
        return self._streams.regime.take(rows)

    def get_expert_weights(self, rows: Array) -> Array:
        """Return [N, 3]: each expert's weight, averaged over targets and leads."""
        return self.forecaster.average_weights(self.forecaster.ensemble.state.weights[rows])

    def get_earlier_forecasts(self, rows: Array) -> Array:
        """Return [N, S, 3]: the value, p10 and p90 that were forecast for the newest slot at the longest lead."""
        return self.forecaster.pending.get_earliest_forecasts(rows, self.get_newest_slots(rows))

    def get_recent_channels(self, rows: Array, slot_count: int) -> Array:
        """Return [N, channels, slot_count], ending at each stream's newest slot."""
        return self._windows.get_history(rows, self.get_newest_slots(rows))[..., -slot_count:]

    def _resize_tables(self) -> None:
        for table in self._tables.values():
            table.resize(len(self.assets))
        self.forecaster.covariates.resize(len(self.assets))

    def _write_slots(self, closed: Slots) -> None:
        """Write slots, from at most one block per stream, to the windows."""
        rows, slots, windows = closed.rows, closed.slots, self._windows.state
        block_starts = slots - slots % self.kind.block_length
        begins_block = (block_starts != windows.block_start[rows]) | (slots <= windows.newest_slot[rows])
        if begins_block.any():
            unique_rows, first = np.unique(rows[begins_block], return_index=True)
            self._begin_blocks(unique_rows, block_starts[begins_block][first], slots[begins_block][first])

        free_slots, is_curtailed = self.availability.remove_limits(closed)
        channels = self.kind.to_channels(free_slots.mask_stuck_values()).astype(np.float32)
        self.forecaster.covariates.align_channels(rows, slots, closed.lags, channels)
        self.forecaster.covariates.mask_outliers(rows, slots, channels)
        self._windows.write_slots(rows, slots, self.availability.exclude_targets(channels, is_curtailed))
        if self.kind.impute_channels(channels, lambda index: self._windows.get_history(rows[index], slots[index])):
            self._windows.write_slots(rows, slots, self.availability.exclude_targets(channels, is_curtailed))
        self._reviser.record_coverage(closed)
        np.add.at(self._streams.slot_count, rows, 1)
        self.training_schedule.count_slots(len(rows), int(self._streams.slot_count[rows].max()))

    def _begin_blocks(self, rows: Array, block_starts: Array, first_slots: Array) -> None:
        """Complete the current blocks of `rows`, and move to the blocks at `block_starts` to write `first_slots`."""
        windows = self._windows.state
        newest_slots = windows.newest_slot[rows]
        self._complete_blocks(rows[(newest_slots >= windows.block_start[rows]) & (newest_slots != NO_SLOT)])

        # A slot that is not after the newest one means that the stream's clock was set back.
        windows.newest_slot[rows] = np.minimum(newest_slots, first_slots - 1)
        self.forecaster.pending.discard_forecasts(rows[first_slots <= newest_slots])

        shifts = block_starts - windows.block_start[rows]
        for shift in set(shifts.tolist()) - {0}:
            self._windows.shift_blocks(rows[shifts == shift], shift)
        self.forecaster.covariates.begin_block(rows, block_starts)

    def _complete_blocks(self, rows: Array) -> None:
        for chunk in _split_into_chunks(rows):
            relative_losses = self.forecaster.complete_block(chunk)
            self.training_schedule.detect_drift(relative_losses[chunk < DRIFT_STREAM_COUNT])

    def _assign_regimes(self, closed: Slots, indices: Array, cluster_windows: Array) -> Array:
        """Return the regime of each slot of `closed` at `indices`.

        The streams share their regimes, so windows are clustered in closing order, not in the order of the rounds.
        """
        order = np.argsort(indices)
        ordered = indices[order]
        staggered_slots = closed.slots[ordered] + self.kind.origin_stride * closed.rows[ordered]
        is_training_sample = staggered_slots % UPDATE_INTERVAL_SLOTS == 0
        regimes = np.empty(len(indices), np.int64)
        regimes[order] = self.regimes.assign_regimes(cluster_windows[order], is_training_sample)
        return regimes


def _split_into_rounds(closed: Slots, block_length: int) -> tuple[list[Array], Array]:
    """Return the indices of each round, where round k holds every stream's k-th block, and a mask of newest slots."""
    slot_count = len(closed.rows)
    if len(set(closed.rows.tolist())) == slot_count:
        return [np.arange(slot_count)], np.ones(slot_count, bool)

    by_row = np.argsort(closed.rows, kind="stable")
    rows, slots = closed.rows[by_row], closed.slots[by_row]
    begins_stream = np.diff(rows, prepend=-1) != 0
    crosses_boundary = np.diff(slots // block_length, prepend=0) != 0
    goes_backward = np.diff(slots, prepend=0) <= 0
    block_numbers = np.cumsum(begins_stream | crosses_boundary | goes_backward)

    round_numbers, is_newest = np.empty(slot_count, np.int64), np.empty(slot_count, bool)
    round_numbers[by_row] = block_numbers - np.maximum.accumulate(block_numbers * begins_stream)
    is_newest[by_row] = np.roll(begins_stream, -1)
    by_round = np.argsort(round_numbers, kind="stable")
    return np.split(by_round, np.flatnonzero(np.diff(round_numbers[by_round])) + 1), is_newest


def _split_into_chunks(indices: Array) -> Iterator[Array]:
    return (indices[start : start + CHUNK_SIZE] for start in range(0, len(indices), CHUNK_SIZE))
