"""Energy, revenue and switch totals of the advised basin and of the best conventional controller."""

from dataclasses import dataclass, fields

import numpy as np

from streamer.advice.sluice.basins import ADVISED, CONVENTIONAL, SimulatedBasins
from streamer.advice.table import TrackedTable
from streamer.core.times import HOUR
from streamer.engine.kind import Array

TOTAL_DESCRIPTIONS = {
    "sluice_advised_energy_joules": "Modelled net energy from the measured tide, while the advice was followed",
    "sluice_advised_switches": "Changes of mode advised",
    "sluice_conventional_energy_joules": "Modelled energy under the best fixed heads, while the advice was followed",
}
_JOULES_PER_MWH = 1e6 * HOUR


@dataclass(eq=False)
class LedgerTable(TrackedTable):
    """Each plant's sums since its reader last reset them. Energy and revenue cover `followed_s` only."""

    advice_count: Array
    observed_s: Array
    followed_s: Array
    energy_mwh: Array
    conventional_energy_mwh: Array
    revenue: Array
    conventional_revenue: Array


class SluiceAccounting:
    def __init__(self) -> None:
        self.totals = dict.fromkeys(TOTAL_DESCRIPTIONS, 0.0)
        self.ledger = LedgerTable(*(np.array(0.0) for _ in fields(LedgerTable)))
        self._net_energy_j = 0.0

    def add_plan(self, row: int, start: SimulatedBasins, end: SimulatedBasins, duration_s: float) -> None:
        """Count a plan, and the period before it, in which the basins went from `start` to `end`."""
        self.totals["sluice_advised_switches"] += float(end.switch_counts[ADVISED] - start.switch_counts[ADVISED])
        self.ledger.advice_count[row] += 1
        self.ledger.observed_s[row] += duration_s
        self.ledger.mark_changed([row])

    def add_followed_period(
        self, row: int, start: SimulatedBasins, end: SimulatedBasins, duration_s: float, has_prices: bool
    ) -> None:
        """Credit the period of `add_plan`, in which the basin's gauge confirmed that the advice was followed."""
        ledger, totals = self.ledger, self.totals
        energy_mwh, conventional_energy_mwh = _compute_increments(start.energy_mwh, end.energy_mwh)
        ledger.followed_s[row] += duration_s
        ledger.energy_mwh[row] += energy_mwh
        ledger.conventional_energy_mwh[row] += conventional_energy_mwh
        if has_prices:
            revenue, conventional_revenue = _compute_increments(start.revenue, end.revenue)
            ledger.revenue[row] += revenue
            ledger.conventional_revenue[row] += conventional_revenue
        totals["sluice_conventional_energy_joules"] += conventional_energy_mwh * _JOULES_PER_MWH
        # A counter cannot fall, so the energy for pumping is deducted from the generation that follows it.
        self._net_energy_j += energy_mwh * _JOULES_PER_MWH
        totals["sluice_advised_energy_joules"] = max(totals["sluice_advised_energy_joules"], self._net_energy_j)


def _compute_increments(start_sums: Array, end_sums: Array) -> tuple[float, float]:
    """Return the increase of the advised basin's sum, and of the highest conventional one."""
    advised_increment = end_sums[ADVISED] - start_sums[ADVISED]
    return float(advised_increment), float(end_sums[CONVENTIONAL].max() - start_sums[CONVENTIONAL].max())
