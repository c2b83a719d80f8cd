"""A site's total: the sum of its members' point forecasts, with quantiles of its own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.core.quality import Quality
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import P10, P90, VALUE, Array, Kind
from streamer.engine.sites.features import SiteFeatures
from streamer.engine.sites.intervals import Intervals
from streamer.engine.sites.leads import LeadKnots
from streamer.engine.sites.membership import NO_SITE, Membership
from streamer.engine.sites.observations import Observations
from streamer.engine.state import StreamTable
from streamer.engine.windows import NO_SLOT

PRIOR_CORRELATION = 0.5  # between two members' errors
# A member's terms, which add up over a site. Widths are those of the p10 to p90 interval.
_TERM_COUNT = 6
_VALUE, _WIDTH, _SQUARED_WIDTH, _SCHEDULED_LOSS, _UPPER_LIMIT, _LACKS_WEATHER = range(_TERM_COUNT)
_INTERVAL_SHAPE = np.array([0, -0.5, 0, 0.5], np.float32)[:, None]  # value, p10, p50 and p90, in widths


class _Members(NamedTuple):
    rows: Array
    slots: Array
    terms: Array  # [N, terms, H]


@dataclass(eq=False)
class MemberState(StreamTable):
    """Each member's newest forecast, which stands in for it while it is absent."""

    origin_slot: Array
    terms: Array  # [terms, H]


class Totals:
    def __init__(self, kind: Kind, features: SiteFeatures, membership: Membership, observations: Observations) -> None:
        self._kind, self._membership, self._observations = kind, membership, observations
        self._intervals = Intervals(kind, LeadKnots(kind.horizon, kind.block_length), features.curve_limits, 1)
        self._newest = MemberState(np.array(NO_SLOT, np.int64), np.zeros((_TERM_COUNT, kind.horizon), np.float32))
        self.tables = {"member_forecasts": self._newest, **self._intervals.get_tables("total")}

    def update(self, rows: Array, block_start: int) -> None:
        """Learn from the block that ends before `block_start`."""
        slots = np.arange(block_start - self._kind.block_length, block_start)
        self._intervals.update(rows, slots, self._observations.get_anomalies(rows, slots).actuals)

    def replace_totals(self, forecasts: Forecasts, slots: Array, for_learning: bool) -> None:
        """Overwrite the totals among `forecasts`, whose members' forecasts are final. `slots` are the origins."""
        members = self._extract_members(forecasts, slots)
        site_indices = self._membership.total_site_indices[forecasts.rows]
        for site_index in set(site_indices.tolist()) - {NO_SITE}:
            indices = np.flatnonzero(site_indices == site_index)
            sums, is_partial = self._sum_members(site_index, slots[indices], members)
            weights = np.repeat(1.0 - is_partial[:, None], self._kind.horizon, 1) if for_learning else None
            values = self._compute_quantiles(forecasts.rows[indices], slots[indices], sums, weights)
            _write_total(forecasts, indices, values, sums, is_partial)
        if for_learning:
            self._newest.origin_slot[members.rows], self._newest.terms[members.rows] = members.slots, members.terms

    def _extract_members(self, forecasts: Forecasts, slots: Array) -> _Members:
        values = forecasts.values[:, 0]
        terms = np.zeros((len(slots), _TERM_COUNT, self._kind.horizon), np.float32)
        terms[:, _VALUE], terms[:, _WIDTH] = values[:, VALUE], values[:, P90] - values[:, P10]
        terms[:, _SQUARED_WIDTH] = terms[:, _WIDTH] ** 2
        terms[:, _LACKS_WEATHER] = forecasts.quality[:, None] & Quality.NO_WEATHER.value > 0
        terms[:, _UPPER_LIMIT] = forecasts.get_upper_limits()
        if forecasts.unconstrained is not None:
            terms[:, _SCHEDULED_LOSS] = np.nan_to_num(forecasts.unconstrained - values[:, VALUE])
        mask = (self._membership.site_indices[forecasts.rows] != NO_SITE) & np.isfinite(values[:, VALUE, 0])
        return _Members(forecasts.rows[mask], slots[mask], terms[mask])

    def _sum_members(self, site_index: int, slots: Array, members: _Members) -> tuple[Array, Array]:
        """Return the sums, [T, terms, H], from each of the ascending `slots`, and whether any member is absent, [T].

        An absent member's last forecast is shifted, and its last lead is repeated. It leaves the sum after its horizon.
        """
        rows, horizon = self._membership.get_member_rows(site_index), self._kind.horizon
        mask = (self._membership.site_indices[members.rows] == site_index) & (members.slots <= slots[-1])
        candidate_slots = np.concatenate([self._newest.origin_slot[rows], members.slots[mask]])
        candidate_terms = np.concatenate([self._newest.terms[rows], members.terms[mask]])

        # For each member and slot, choose the newest candidate that is not from a later origin.
        chosen = np.repeat(np.arange(len(rows))[:, None], len(slots), 1)
        first_usable = np.searchsorted(rows, members.rows[mask]), np.searchsorted(slots, members.slots[mask])
        np.maximum.at(chosen, first_usable, np.arange(len(rows), len(candidate_slots)))
        chosen = np.maximum.accumulate(chosen, axis=1)

        ages = slots - candidate_slots[chosen]
        lead_indices = (ages[..., None, None] + np.arange(horizon)).clip(0, horizon - 1)
        terms = np.take_along_axis(candidate_terms[chosen], lead_indices, -1)
        terms[np.abs(ages) > horizon] = 0
        return terms.sum(0), ((ages > 0) & (candidate_slots[chosen] != NO_SLOT)).any(0)

    def _compute_quantiles(self, rows: Array, slots: Array, sums: Array, weights: Array | None) -> Array:
        """Return [T, 4, H] for the origins of one total. Until it has a scale, its interval is the prior."""
        squared_widths = PRIOR_CORRELATION * sums[:, _WIDTH] ** 2 + (1 - PRIOR_CORRELATION) * sums[:, _SQUARED_WIDTH]
        values: Array = sums[:, _VALUE, None] + np.sqrt(squared_widths)[:, None] * _INTERVAL_SHAPE
        if (scale := self._observations.get_scales(rows)[0]) > 0:
            prior_widths, indicators = np.sqrt(squared_widths) / scale, sums[:, _WIDTH, :, None] / scale
            anomalies = self._intervals.predict(rows, slots, sums[:, _VALUE] / scale, prior_widths, indicators, weights)
            values[:, P10:] = scale * anomalies[:, P10:]
        return values


def _write_total(forecasts: Forecasts, indices: Array, values: Array, sums: Array, is_partial: Array) -> None:
    if forecasts.bounds is not None:
        lower = np.minimum(forecasts.bounds[indices, 0], values[:, VALUE].min(1))
        upper = np.maximum(forecasts.bounds[indices, 1], values[:, VALUE].max(1))
        forecasts.bounds[indices] = np.column_stack([lower, upper])
        values = values.clip(lower[:, None, None], upper[:, None, None])
        if (is_limited := sums[:, _SCHEDULED_LOSS] != 0).any() or forecasts.upper_limits is not None:
            limits = np.minimum(np.where(is_limited, sums[:, _UPPER_LIMIT], np.inf), upper[:, None])
            forecasts.upper_limits = forecasts.get_upper_limits()
            forecasts.upper_limits[indices] = limits
            values = values.clip(np.where(limits > 0, -np.inf, 0)[:, None], limits[:, None])
    forecasts.values[indices, 0] = values
    forecasts.quality[indices[is_partial]] |= Quality.PARTIAL.value
    forecasts.quality[indices[sums[:, _LACKS_WEATHER, 0] > 0]] |= Quality.NO_WEATHER.value
    losses = sums[:, _SCHEDULED_LOSS]
    if losses.any() and forecasts.unconstrained is None:
        forecasts.unconstrained = np.full_like(forecasts.values[:, 0, VALUE], np.nan)
    if forecasts.unconstrained is not None:
        forecasts.unconstrained[indices] = np.where(losses.any(1, keepdims=True), values[:, VALUE] + losses, np.nan)
