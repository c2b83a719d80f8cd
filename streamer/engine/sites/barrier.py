"""Holds a member's closed slot until its whole site has closed that slot, or until a timeout, and adds the total."""

from dataclasses import dataclass
from math import inf
from typing import ClassVar

import numpy as np

from streamer.engine.resampler import Resampler
from streamer.engine.sites.membership import NO_SITE, Membership
from streamer.engine.slots import CLOSED, SCALAR_FIELD_COUNT, TAIL_FRACTIONS, Slots
from streamer.engine.state import StreamTable, check_shapes
from streamer.engine.types import Array, State
from streamer.engine.windows import NO_SLOT

MAX_TIMEOUT_S, MAX_TIMEOUT_STEPS = 30, 0.25
MAX_MISSED_SLOTS = 1  # a member that has missed more is not waited for
MAX_FUTURE_STEPS = 2  # a slot that ends later than this has a wrong clock, and must not advance its site


@dataclass(eq=False)
class MemberProgress(StreamTable):
    newest_slot: Array
    newest_valid_slot: Array  # among the released slots, with a value of the target
    released_slot: Array  # of the member's site


class SiteBarrier:
    state_version: ClassVar[int] = 1

    def __init__(self, resampler: Resampler, membership: Membership, horizon: int) -> None:
        self._resampler, self._membership, self._horizon = resampler, membership, horizon
        self._step, self._timeout_s = resampler.step, min(MAX_TIMEOUT_S, MAX_TIMEOUT_STEPS * resampler.step)
        self.progress = MemberProgress(*np.full(3, NO_SLOT, np.int64))
        self._held: Array = np.zeros((0, 0))  # each slot's deadline, then its row of `_to_table`
        self._batches: list[list[Array]] = [[]]  # the tables of the released slots

    def get_next_deadline(self) -> float:
        return float(self._held[:, 0].min()) if len(self._held) else inf

    def add_slots(self, closed: Slots | None, now: float | None) -> None:
        """Take `closed`, and release the slots that are ready at `now`, which is None for readings from a file.

        Those of a stream outside any site, and those that their site has already passed, are ready at once.
        """
        if closed is None and (now is None or now < self.get_next_deadline()):
            return
        self._update_rows()
        if closed is not None:
            now = self._hold_slots(closed, now)
        assert now is not None
        if not len(self._held):
            return
        held, is_expired = _from_table(self._held[:, 1:]), self._held[:, 0] <= now
        site_indices = self._membership.site_indices[held.rows]
        is_ready = (site_indices == NO_SITE) | self._is_in_future(held.slots, now)
        totals = []
        for site_index in set(site_indices[~is_ready].tolist()):
            mask = ~is_ready & (site_indices == site_index)
            rows = self._membership.get_member_rows(site_index)
            previous_slot = self._get_released_slot(rows, now)
            released_slot = max(self._find_complete_slot(rows, previous_slot), *held.slots[mask & is_expired], NO_SLOT)
            self.progress.released_slot[rows] = released_slot
            if (held.slots[mask] <= previous_slot).any():
                self._batches.append([])  # the neighbours that were released earlier must not see a late slot
            mask &= held.slots <= released_slot
            is_ready |= mask
            is_new = mask & (held.slots > previous_slot) & (held.modes == CLOSED)
            totals += self._sum_members(site_index, held.select(is_new))
        if is_ready.any():
            self._batches[-1] += [self._held[is_ready, 1:], *totals]
            self._held = self._held[~is_ready]

    def drain_batches(self) -> list[Slots]:
        """Return the released slots, in batches that must be forecast one after another."""
        batches, self._batches = self._batches, [[]]
        return [_from_table(np.concatenate(tables)) for tables in batches if tables]

    def select_totals(self, slots: Slots) -> Slots:
        return slots.select(self._membership.total_site_indices[slots.rows] != NO_SITE)

    def reset_rows(self, rows: Array) -> None:
        if len(self._held):
            self._held = self._held[~np.isin(_from_table(self._held[:, 1:]).rows, rows)]

    def export_state(self) -> State:
        return {"held": self._held}

    def restore_state(self, state: State) -> None:
        check_shapes(state, {"held": (None, None)})
        self._held = state["held"]

    def _update_rows(self) -> None:
        self._membership.update(self._resampler.assets)
        self.progress.grow(len(self._resampler.assets))

    def _hold_slots(self, closed: Slots, now: float | None) -> float:
        """Return `now`. A file has no clock, so each slot arrives at its end, and the newest one sets the time."""
        arrivals = closed.slots * self._step if now is None else np.full(len(closed.rows), now)
        now = float(arrivals.max())
        # A total is computed, so readings under its name are not used.
        table = np.column_stack([arrivals + self._timeout_s, _to_table(closed)])
        table = table[self._membership.total_site_indices[closed.rows] == NO_SITE]
        self._held = np.concatenate([self._held, table]) if len(self._held) else table
        mask = (closed.modes == CLOSED) & ~self._is_in_future(closed.slots, now)
        self.progress.newest_slot[closed.rows[mask]] = closed.slots[mask]
        return now

    def _is_in_future(self, slots: Array, now: float) -> Array:
        return slots > now / self._step + MAX_FUTURE_STEPS

    def _get_released_slot(self, rows: Array, now: float) -> int:
        """Return the site's last released slot, or NO_SLOT if there is none or the host's clock was set back."""
        slots = self.progress.released_slot[rows]
        return int(slots[~self._is_in_future(slots, now)].max(initial=NO_SLOT))

    def _find_complete_slot(self, rows: Array, released_slot: int) -> int:
        """Return the last slot that all expected members have closed. The first slot waits for unknown members."""
        newest_slots = self.progress.newest_slot[rows]
        newest_slots = newest_slots[newest_slots >= released_slot - MAX_MISSED_SLOTS]
        if released_slot == NO_SLOT or not len(newest_slots):
            return released_slot
        return max(released_slot, int(newest_slots.min()))

    def _sum_members(self, site_index: int, members: Slots) -> list[Array]:
        """Return the table of the site's total at the slots of `members`, if it has a total.

        The sum is missing while a member's value is, until that member has been absent for a whole horizon.
        """
        total_name = self._membership.sites[site_index].total_name
        if total_name is None or not len(members.rows) or not self._register_total(total_name):
            return []
        rows = self._membership.get_member_rows(site_index)
        slots, first, positions = np.unique(members.slots, return_index=True, return_inverse=True)
        values = np.full((len(rows), len(slots)), np.nan)
        values[np.searchsorted(rows, members.rows), positions] = members.values[:, 0]
        valid_slots = np.where(np.isnan(values), self.progress.newest_valid_slot[rows, None], slots)
        valid_slots = np.maximum.accumulate(valid_slots, axis=1)
        self.progress.newest_valid_slot[rows] = valid_slots[:, -1]
        is_expected = slots - valid_slots <= self._horizon

        total = members.select(first)
        total.rows[:], total.values[:] = self._resampler.rows[total_name], np.nan
        total.quality[:] = total.frozen[:] = 0
        total.values[:, 0] = np.where(is_expected.any(0), values.sum(0, where=is_expected), np.nan)
        self._resampler.resume_after(total)
        return [_to_table(total)]

    def _register_total(self, name: str) -> bool:
        """Return whether the total has a row, which `max_streams` may prevent."""
        if name not in self._resampler.rows and len(self._resampler.assets) < self._resampler.max_streams:
            self._resampler.register_assets([name])
            self._update_rows()
        return name in self._resampler.rows


def _to_table(slots: Slots) -> Array:
    return np.column_stack(
        [slots.to_table(), slots.weights, slots.tails.reshape(-1, len(TAIL_FRACTIONS) * slots.values.shape[1])]
    )


def _from_table(table: Array) -> Slots:
    signal_count = (table.shape[1] - SCALAR_FIELD_COUNT) // (2 + len(TAIL_FRACTIONS))
    first_weight, first_tail = SCALAR_FIELD_COUNT + signal_count, SCALAR_FIELD_COUNT + 2 * signal_count
    slots = Slots.from_table(table[:, :first_weight], table[:, first_weight:first_tail])
    return slots._replace(tails=table[:, first_tail:].reshape(slots.tails.shape))
