"""Merges late readings and imported slots into the windows, so that the next forecast sees them.

A window keeps means, not timestamps. To tell a new reading from a redelivered one, each recent slot has a coverage: a
bit mask of the subintervals that its readings fell in. Only a reading in a new subinterval changes a mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

import numpy as np

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.engine.kind import Array, Kind
from streamer.engine.slots import CLOSED, FILL, LATE, SignalMasks, Slots, get_boundary_tolerance
from streamer.engine.windows import WindowState

SUBINTERVAL_COUNT = 60
HAS_SPIKE_BIT = 1 << 62  # in a coverage: a missing value was rejected, and its redelivery must not fill it
_SPIKE = int(Quality.SPIKE)


@dataclass(slots=True)
class _Revision:
    row: int
    slot: int
    mode: int
    channels: list[float]
    coverage: int


class WindowReviser:
    def __init__(self, kind: Kind, state: WindowState) -> None:
        self._kind, self._state = kind, state
        self._history_length = state.channels.shape[2] - kind.block_length
        self._history_length = state.channels.shape[2] - kind.block_length
        self._tolerance_s = get_boundary_tolerance(kind.step)
        self._is_angle = [name in SIGNALS and SIGNALS[name].angle for name in kind.channels]

    def record_coverage(self, closed: Slots) -> None:
        """Remember the coverage of slots that are entering the windows."""
        slots, window = closed.slots.tolist(), self._kind.window
        coverages = map(
            self._compute_coverage, slots, closed.signal_masks.tolist(), closed.quality.tolist(), strict=True
        )
        self._state.coverage[closed.rows, closed.slots % window] = list(zip(slots, coverages, strict=True))

    def select_revisable(self, records: Slots) -> Slots:
        """Return the records whose slots are in their streams' windows."""
        ages = self._state.newest_slot[records.rows] - records.slots
        is_stored = records.slots >= self._state.block_start[records.rows] - self._history_length
        return records.select((ages >= 0) & (ages < self._kind.context_length) & is_stored)

    def revise_windows(self, records: Slots, channels: Array) -> None:
        """Apply `records`, from `select_revisable`, in order. `channels` is their [N, channels]."""
        rows, slots = records.rows.tolist(), records.slots.tolist()
        coverages = map(self._compute_coverage, slots, records.signal_masks.tolist(), strict=True)
        for revision in map(_Revision, rows, slots, records.modes.tolist(), channels.tolist(), coverages, strict=True):
            self._revise_slot(revision)

    def _compute_coverage(self, slot: int, signal_masks: SignalMasks | None, quality: int = 0) -> int:
        step = self._kind.step
        coverage, limit = HAS_SPIKE_BIT if quality & _SPIKE else 0, slot * step + self._tolerance_s
        scale = SUBINTERVAL_COUNT / step
        for time in signal_masks or ():
            coverage |= 1 << int((limit - time) * scale) % SUBINTERVAL_COUNT
        return coverage

    def _revise_slot(self, revision: _Revision) -> None:
        state, row, window = self._state, revision.row, self._kind.window
        cell = state.channels[row, :, revision.slot - state.block_start[row] + self._history_length]
        # The slots before the network's window share one entry, which serves a backfill that arrives in order.
        entry = state.coverage[row, revision.slot % window if state.newest_slot[row] - revision.slot < window else -1]
        old_values, (covered_slot, coverage) = cell.tolist(), entry.tolist()
        if covered_slot != revision.slot:
            coverage = 0
        is_new = bool(revision.coverage & ~coverage)
        if revision.mode == LATE and coverage & HAS_SPIKE_BIT and not is_new:
            return

        weight = 1 / ((coverage & ~HAS_SPIKE_BIT).bit_count() + 1) if is_new and coverage else 0
        for index, (old_value, value) in enumerate(zip(old_values, revision.channels, strict=True)):
            if isnan(value):
                continue
            if isnan(old_value) or revision.mode not in (LATE, FILL):
                cell[index] = value
            elif revision.mode == LATE and self._is_angle[index]:
                cell[index] = (old_value + weight * wrap_degrees(value - old_value)) % 360
            elif revision.mode == LATE:
                cell[index] = old_value + weight * (value - old_value)
        if revision.mode == LATE and (coverage or all(map(isnan, old_values))):
            entry[:] = revision.slot, coverage | revision.coverage


def split_into_phases(records: Slots) -> Iterator[tuple[Slots | None, Slots | None]]:
    """Yield pairs of revisions and then new slots, such that each stream's records keep their order."""
    is_closed = records.modes == CLOSED
    if is_closed.all():
        yield None, records
        return
    phases, previous = [], dict[int, tuple[int, bool]]()
    for row, closes in zip(records.rows.tolist(), is_closed.tolist(), strict=True):
        phase, has_closed = previous.get(row, (0, False))
        phases.append(phase + (has_closed and not closes))
        previous[row] = phases[-1], closes
    order = np.argsort(phases, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(np.array(phases)[order])) + 1):
        revisions, closed = indices[~is_closed[indices]], indices[is_closed[indices]]
        yield records.select(revisions) if len(revisions) else None, records.select(closed) if len(closed) else None
