"""A backtest's tables of scores."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from streamer.engine.forecasts import Forecasts
from streamer.engine.ramps import RampDefinition
from streamer.evaluation.actuals import Actuals
from streamer.evaluation.backtest import Backtest
from streamer.evaluation.reference_scores import RampScorer, ReferenceScorer
from streamer.evaluation.scoring import BacktestScorer, ScoreRow


class BacktestSummary:
    """A site's members are pooled, and its total is scored apart from them."""

    def __init__(
        self,
        backtest: Backtest,
        asset_names: Sequence[str],
        rated_kw: float | None = None,
        ramp: RampDefinition | None = None,
        score_from: float = -math.inf,
    ) -> None:
        """`asset_names` are the members. Any other stream of `backtest` is their total."""
        kind, self._assets, self._score_from = backtest.kind, backtest.engine.assets, score_from
        actuals = Actuals(kind, backtest.closed)
        self._is_member = np.isin(self._assets, asset_names)
        self._member_rows, total_rows = (np.flatnonzero(self._is_member == flag).tolist() for flag in (True, False))
        self._pools = [("all", self._member_rows), *((self._assets[row], [row]) for row in total_rows)]
        self._leads = sorted({1, 2, kind.horizon // 4, kind.horizon // 2, kind.horizon} - {0, kind.horizon + 1})
        self.expert_scorer = BacktestScorer(kind, backtest.closed, self._member_rows[0])
        capacities_kw = np.where(self._is_member, 1, len(asset_names)) * (rated_kw or np.nan)
        self._reference_scorer = ReferenceScorer(kind, actuals, capacities_kw)
        self._ramp_scorer = RampScorer(kind, actuals, ramp, len(self._assets)) if ramp else None

    def add_forecasts(self, forecasts: Forecasts) -> None:
        if not (is_scored := forecasts.origins >= self._score_from).all():
            forecasts = forecasts.select(is_scored)
        if not len(forecasts):
            return
        is_member = self._is_member[forecasts.rows]
        self.expert_scorer.add_forecasts(forecasts if is_member.all() else forecasts.select(is_member))
        self._reference_scorer.add_forecasts(forecasts)
        if self._ramp_scorer:
            self._ramp_scorer.add_forecasts(forecasts)

    def build_tables(self) -> dict[str, list[ScoreRow]]:
        """Return the rows of each table by its title."""
        build_rows, ramp_scorer = self._reference_scorer.build_rows, self._ramp_scorer
        expert_rows = self.expert_scorer.build_rows(self._leads)
        asset_rows = [{"asset": self._assets[row]} | one for row in self._member_rows for one in build_rows([row])]
        return {
            "Error by lead (skill is relative to the baseline; nominal coverage is 0.8)": expert_rows,
            "Normalized error and skill": self._build_pooled_rows(lambda rows: build_rows(rows, self._leads)),
            "Error by asset": asset_rows if len(self._member_rows) > 1 else [],
            "Ramp probability": self._build_pooled_rows(ramp_scorer.build_rows) if ramp_scorer else [],
        }

    def build_overall_rows(self) -> list[ScoreRow]:
        """Return a row for each signal of the members and of the total, over all leads."""
        return self._build_pooled_rows(self._reference_scorer.build_rows)

    def _build_pooled_rows(self, build_rows: Callable[[list[int]], list[ScoreRow]]) -> list[ScoreRow]:
        if len(self._is_member) == 1:
            return build_rows(self._member_rows)
        return [{"asset": label} | one for label, rows in self._pools for one in build_rows(rows)]


def build_ablation_rows(full: BacktestSummary, ablated: Mapping[str, BacktestSummary]) -> list[ScoreRow]:
    """Return the error that each input removes. `ablated` has the backtest without it, by the input's name."""
    rows: list[ScoreRow] = []
    for input_name, summary in ablated.items():
        for with_input, without in zip(full.build_overall_rows(), summary.build_overall_rows(), strict=True):
            labels = {key: with_input[key] for key in ("asset", "signal") if key in with_input}
            rmse_with, rmse_without = float(with_input["rmse"]), float(without["rmse"])
            reduction = 1 - rmse_with / rmse_without if rmse_without else math.nan
            rows.append(
                {
                    "input": input_name,
                    **{str(name): label for name, label in labels.items()},
                    "rmse_without": rmse_without,
                    "rmse_with": rmse_with,
                    "reduction": reduction,
                }
            )
    return rows
