"""Corrects plain forecasts with the neighbours' measurements and with forecast weather.

There are two models, each with its own quantiles: one without weather and one with it. They are blended by the
weather's coverage of each lead, so that a forecast returns smoothly to the first where the runs end.
"""

import numpy as np

from streamer.engine.kind import P10, P90, VALUE, Array, Kind
from streamer.engine.sites.correction import Correction
from streamer.engine.sites.curve import CurveInputs, WeatherCurve
from streamer.engine.sites.features import SiteFeatures
from streamer.engine.sites.intervals import Intervals
from streamer.engine.sites.leads import LeadKnots
from streamer.engine.sites.membership import NO_SITE, Membership
from streamer.engine.sites.observations import Observations, Origins
from streamer.engine.sites.regressors import (
    CurveState,
    Recent,
    Term,
    build_blank_terms,
    build_neighbour_terms,
    build_own_terms,
    build_weather_terms,
)
from streamer.engine.sites.span import Span
from streamer.engine.sites.weather_store import WeatherStore
from streamer.engine.state import StreamTable

UPDATE_STREAM_COUNT = 6  # refitted together, so that their moments fit in the CPU cache
# The predictors of the absolute error, besides the plain interval and the level.
SITE_INDICATOR_COUNT, WEATHER_INDICATOR_COUNT = 1, 3


class _Model:
    """A correction of the point forecast, and its quantiles."""

    def __init__(self, kind: Kind, limits: tuple[float, float], group_count: int, has_weather: bool) -> None:
        knots, self._limits = LeadKnots(kind.horizon, kind.block_length), limits
        self._correction = Correction(kind, knots, build_blank_terms(group_count, kind.horizon, kind.step, has_weather))
        self._intervals = Intervals(kind, knots, limits, SITE_INDICATOR_COUNT + has_weather * WEATHER_INDICATOR_COUNT)

    def get_tables(self, prefix: str) -> dict[str, StreamTable]:
        tables = {f"{prefix}_correction": self._correction.state, f"{prefix}_pending": self._correction.pending}
        return {**tables, **self._intervals.get_tables(prefix)}

    def predict(
        self, origins: Origins, plain: Array, terms: list[Term], indicators: list[Array], weights: Array | None
    ) -> Array:
        """Return anomalies like `plain`, [N, 4, H]. With sample `weights`, store them to be learned from."""
        rows, slots, plain_values = origins.rows, origins.slots, plain[:, VALUE]
        values = plain_values + self._correction.predict(rows, slots, plain_values, terms, weights)
        values = values.clip(np.minimum(plain_values, self._limits[0]), np.maximum(plain_values, self._limits[1]))
        widths = plain[:, P90] - plain[:, P10]
        return self._intervals.predict(rows, slots, values, widths, np.stack(indicators, -1), weights)

    def update(self, rows: Array, slots: Array, anomalies: Array) -> None:
        self._correction.update(rows, slots, anomalies)
        self._intervals.update(rows, slots, anomalies)


class Corrector:
    def __init__(
        self,
        kind: Kind,
        features: SiteFeatures,
        membership: Membership,
        observations: Observations,
        weather: WeatherStore | None,
    ) -> None:
        self._kind, self._membership, self._observations, self._weather = kind, membership, observations, weather
        self._curve = WeatherCurve(kind, features, membership)
        self._models: dict[str, _Model] = {}
        self.tables: dict[str, StreamTable] = {}
        if membership.group_count:
            self._models["neighbour"] = _Model(kind, features.curve_limits, membership.group_count, has_weather=False)
        if weather:
            self._models["weather"] = _Model(kind, features.curve_limits, membership.group_count, has_weather=True)
            self.tables["weather_curve"] = self._curve.state
        for name, model in self._models.items():
            self.tables |= model.get_tables(name)

    def correct_forecasts(self, origins: Origins, new_rows: Array | None) -> tuple[Array, Array]:
        """Return the corrected values, [N, 4, H], and the weather's coverage of each lead, [N, H].

        `origins` must lie in one block and see the same weather runs. `new_rows` have just entered that block, and
        first learn from the block before it. If it is None, no state changes.
        """
        span = Span(self._kind, self._membership, origins)
        anomalies = self._observations.get_anomalies(span.rows, span.slots)
        inputs = self._build_curve_inputs(span, int(origins.slots[0]))
        if new_rows is not None:
            for start in range(0, len(new_rows), UPDATE_STREAM_COUNT):
                self._update_models(new_rows[start : start + UPDATE_STREAM_COUNT], span, anomalies.actuals, inputs)

        plain = corrected = origins.compute_anomalies()
        values, coverage = plain[:, VALUE], np.zeros_like(plain[:, VALUE])
        levels = span.compare_recent(anomalies.levels, default=values[:, 0])
        terms, indicators = build_own_terms(levels, values), [np.broadcast_to(np.abs(levels.site[:, :1]), values.shape)]
        weights = None if new_rows is None else np.broadcast_to(np.isfinite(origins.levels)[:, None], values.shape)
        is_corrected = np.zeros((len(plain), 1, 1), bool)
        if model := self._models.get("neighbour"):
            state, widths = span.describe_site(anomalies.levels, anomalies.outlooks), plain[:, P90] - plain[:, P10]
            terms += build_neighbour_terms(levels, state, values, widths, origins.slots * self._kind.step)
            is_corrected = self._membership.site_indices[origins.rows, None, None] != NO_SITE
            corrected = np.where(is_corrected, model.predict(origins, plain, terms, indicators, weights), plain)
        if inputs is not None:
            coverage = span.select_leads(inputs.coverage)
            residuals, curve = self._evaluate_curves(span, inputs, anomalies.levels)
            terms += build_weather_terms(residuals, curve, values, self._kind.step)
            indicators += [curve.variability, np.abs(curve.site), np.abs(curve.own - values)]
            weights = None if weights is None else weights & (coverage == 1)
            with_weather = self._models["weather"].predict(origins, plain, terms, indicators, weights)
            corrected = corrected + coverage[:, None] * (with_weather - corrected)
            is_corrected = is_corrected | (coverage[:, None] > 0)
        return np.where(is_corrected, origins.to_values(corrected), origins.values), coverage

    def _build_curve_inputs(self, span: Span, origin: int) -> CurveInputs | None:
        if self._weather is None:
            return None
        locations = [self._membership.locations[row] for row in span.rows.tolist()]
        return self._curve.build_inputs(span.rows, self._weather.get_weather(locations, origin, span.slots), span.slots)

    def _update_models(self, rows: Array, span: Span, actuals: Array, inputs: CurveInputs | None) -> None:
        """Learn from the block before the span's."""
        index = np.searchsorted(span.rows, rows), span.previous_block
        for model in self._models.values():
            model.update(rows, span.slots[span.previous_block], actuals[index])
        if inputs is not None:
            block_inputs = CurveInputs(inputs.regressors[index], inputs.coverage[index])
            self._curve.update(rows, block_inputs, actuals[index], self._observations.get_scales(rows))

    def _evaluate_curves(self, span: Span, inputs: CurveInputs, levels: Array) -> tuple[Recent, CurveState]:
        """Return the curves' recent residuals, and their values at each origin's leads."""
        curves = self._curve.predict(span.rows, inputs.regressors, self._observations.get_scales(span.rows))
        residuals = span.compare_recent(np.where(inputs.coverage == 1, levels - curves, np.nan), default=0)
        site_curves = self._membership.compute_means(span.rows, np.where(inputs.coverage > 0, curves, np.nan))[:, -1]
        series = curves, np.nan_to_num(site_curves - curves), self._curve.compute_variability(curves)
        return residuals, CurveState(*map(span.select_leads, series))
