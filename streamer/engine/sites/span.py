"""The streams and slots that one batch of origins reads, and what each origin sees of a series over them."""

import numpy as np

from streamer.engine.kind import Array, Kind
from streamer.engine.sites.membership import Membership
from streamer.engine.sites.observations import Origins
from streamer.engine.sites.regressors import RECENT_SLOTS, Recent, SiteState, summarize_recent

MARGIN_SLOTS = 24  # of weather at each end, for smoothing


def count_past_slots(kind: Kind) -> int:
    """Return how many slots before its block's start a forecast reads."""
    return max(kind.block_length, RECENT_SLOTS) + MARGIN_SLOTS


class Span:
    """A series is [R, T], over `rows` and `slots`.

    The slots depend on the origins' block alone, so that a forecast does not depend on how origins are batched.
    """

    def __init__(self, kind: Kind, membership: Membership, origins: Origins) -> None:
        self._horizon, self._membership = kind.horizon, membership
        block_start, past_slots = origins.slots[0] - origins.slots[0] % kind.block_length, count_past_slots(kind)
        self.rows = membership.add_neighbours(origins.rows)
        self.slots = block_start + np.arange(-past_slots, kind.block_length + kind.horizon + MARGIN_SLOTS)
        self.previous_block = slice(past_slots - kind.block_length, past_slots)
        self._origin_indices, origin_positions = np.unique(origins.slots - self.slots[0], return_inverse=True)
        self._origins = np.searchsorted(self.rows, origins.rows), origin_positions  # an index into [R, origin slots]

    def select_leads(self, series: Array) -> Array:
        """Return `series` at each origin's leads, [N, H]."""
        row_positions, origin_positions = self._origins
        lead_indices = self._origin_indices[origin_positions, None] + np.arange(1, self._horizon + 1)
        leads: Array = series[row_positions[:, None], lead_indices]
        return leads

    def compare_recent(self, series: Array, default: Array | float) -> Recent:
        """Summarise `series` up to each origin. A stream with no value there is a constant at `default`, [N].

        A group with no valid member takes the site's mean, so that an absent member moves a forecast little.
        """
        summaries = self._summarize_series(series)
        means, own = self._compute_means(summaries), summaries[self._origins]
        own[:, 0] = np.where(np.isnan(own[:, 0]), default, own[:, 0])
        own = _zero_fill(own)
        return Recent(own, _zero_fill(means[:, -1] - own), _zero_fill(means[:, :-1] - means[:, -1:]))

    def describe_site(self, levels: Array, outlooks: Array) -> SiteState:
        summaries, outlooks = self._summarize_series(levels), outlooks[:, self._origin_indices]
        moments = self._compute_means(np.stack([summaries, summaries**2], -1))[:, -1]
        dispersion = np.sqrt(np.fmax(moments[..., 1] - moments[..., 0] ** 2, 0))
        return SiteState(dispersion, _zero_fill(self._compute_means(outlooks)[:, -1] - outlooks[self._origins]))

    def _summarize_series(self, series: Array) -> Array:
        """Return [R, origin slots, SUMMARY_COUNT]."""
        return summarize_recent(series[:, self._origin_indices[:, None] + np.arange(1 - RECENT_SLOTS, 1)])

    def _compute_means(self, values: Array) -> Array:
        """Return each origin's `Membership.compute_means` of `values`, [R, origin slots, ...], as [N, G + 1, ...]."""
        row_positions, origin_positions = self._origins
        means: Array = self._membership.compute_means(self.rows, values)[row_positions, :, origin_positions]
        return means


def _zero_fill(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)
