"""Applies weather runs, neighbours and totals to the engine's plain forecasts."""

from collections.abc import Iterator

import numpy as np

from streamer.core.quality import Quality
from streamer.core.weather import WeatherRun
from streamer.engine.availability import Availability
from streamer.engine.forecaster import Forecaster
from streamer.engine.forecasts import Forecasts, concatenate_forecasts
from streamer.engine.kind import VALUE, Array
from streamer.engine.site_config import SiteConfig
from streamer.engine.sites.corrector import Corrector
from streamer.engine.sites.features import SiteFeatures, Weather
from streamer.engine.sites.membership import NO_SITE, Membership
from streamer.engine.sites.observations import Observations, Origins
from streamer.engine.sites.ring import SlotRing
from streamer.engine.sites.span import count_past_slots
from streamer.engine.sites.totals import Totals
from streamer.engine.sites.weather_store import WeatherStore
from streamer.engine.state import Component, StreamTable

# A change of scale by these ratios discards a stream's stored forecasts, and all that it has learned, respectively.
PENDING_SCALE_RATIO, RESET_SCALE_RATIO = 1.2, 3
CHUNK_STREAM_COUNT = 64  # bounds the temporary arrays, except for a larger site
SPARE_LOCATION_COUNT = 1000  # weather locations beyond `max_streams`


class SiteStage:
    def __init__(
        self,
        forecaster: Forecaster,
        availability: Availability,
        features: SiteFeatures,
        config: SiteConfig,
        assets: list[str],
        max_streams: int,
    ) -> None:
        self._kind = kind = forecaster.kind
        self._forecaster, self._availability, self._features, self._assets = forecaster, availability, features, assets
        self.membership = Membership(config.sites, config.uses_neighbours)
        past_slots = count_past_slots(kind) + kind.block_length
        self._observations = Observations(past_slots, features.anomaly_limits)
        self._weather = None
        if config.uses_weather:
            self._weather = WeatherStore(kind.step, past_slots, max_streams + SPARE_LOCATION_COUNT)
        self._corrector = Corrector(kind, features, self.membership, self._observations, self._weather)
        self._totals = None
        self._model_tables = dict(self._corrector.tables)
        if features.has_total and any(site.total_name for site in config.sites):
            self._totals = Totals(kind, features, self.membership, self._observations)
            self._model_tables |= self._totals.tables
        self.tables: dict[str, StreamTable] = {
            "site_deviations": self._observations.deviations,
            "site_blocks": self._observations.blocks,
            "pending_corrections": forecaster.pending.enable_corrections(),
            **self._model_tables,
        }
        self.components: dict[str, Component] = {"weather_runs": self._weather} if self._weather else {}

    def add_weather_run(self, run: WeatherRun, available_at: float) -> None:
        if self._weather:
            self._weather.add_run(run, available_at)

    def move_weather(self, asset: str, new_name: str | None) -> None:
        """Move the runs of `asset` to `new_name`, or drop them if that is None. A site of the same name keeps them."""
        if self._weather:
            if new_name is not None:
                self._weather.copy_location(asset, new_name)
            if all(site.name != asset for site in self.membership.sites):
                self._weather.remove_location(asset)

    def get_weather(self, rows: Array, origin: int, slots: Array) -> Weather | None:
        """Return the weather that forecasts from the slot `origin` read, or None if the group has no weather feed."""
        if self._weather is None:
            return None
        return self._weather.get_weather([self.membership.locations[row] for row in rows.tolist()], origin, slots)

    def split_into_batches(self, rows: Array, slots: Array) -> Iterator[Array]:
        """Yield the indices of batches, each of which lies in one block and sees one set of weather runs.

        Each stream's slots keep their order, and all neighbours' earlier slots are in the same batch or before it.
        """
        self.membership.update(self._assets)
        keys = slots - slots % self._kind.block_length
        if self._weather and slots.min() < slots.max():
            neighbour_rows = self.membership.add_neighbours(rows).tolist()
            locations = {name for row in neighbour_rows for name in self.membership.locations[row]}
            first_origins = np.array([keys.min(), *self._weather.list_first_origins(locations)])
            first_origins.sort()
            keys = np.maximum(keys, first_origins[np.searchsorted(first_origins, slots, "right") - 1])
        for indices in np.split(np.arange(len(rows)), _find_rewinds(rows, slots)):
            indices = indices[np.argsort(keys[indices], kind="stable")]
            yield from np.split(indices, np.flatnonzero(np.diff(keys[indices])) + 1)

    def complete_forecasts(self, forecasts: Forecasts, for_learning: bool) -> None:
        """Correct one batch of plain `forecasts` in place, apply their schedules, and then replace the totals."""
        origins = self._extract_origins(forecasts)
        is_total = self.membership.total_site_indices[origins.rows] != NO_SITE
        new_rows = self._add_observations(origins) if for_learning else None
        if self._totals and new_rows is not None and len(rows := np.intersect1d(new_rows, origins.rows[is_total])):
            self._totals.update(rows, int(self._observations.blocks.block_start[rows[0]]))

        has_weather = is_total.copy()
        correctable = np.flatnonzero(~is_total & (origins.scales > 0) & np.isfinite(origins.values[:, VALUE, 0]))
        for chunk in self.membership.split_into_chunks(origins.rows[correctable], CHUNK_STREAM_COUNT):
            indices = correctable[chunk]
            chunk_new_rows = None if new_rows is None else np.intersect1d(new_rows, origins.rows[indices])
            values, coverage = self._corrector.correct_forecasts(origins.select(indices), chunk_new_rows)
            if forecasts.bounds is not None:
                values = values.clip(*forecasts.bounds[indices].T[..., None, None])
            forecasts.values[indices, 0], has_weather[indices] = values, (coverage == 1).all(1)
        if self._weather:
            forecasts.quality[~has_weather] |= Quality.NO_WEATHER.value

        pending = self._forecaster.pending
        if for_learning:  # a member is scored as a free plant, and a total as it is measured
            pending.add_corrections(origins.rows, origins.slots, forecasts.values)
        self._availability.apply_limits(forecasts)
        if self._totals:
            self._totals.replace_totals(forecasts, origins.slots, for_learning)
            if for_learning:
                pending.add_corrections(origins.rows[is_total], origins.slots[is_total], forecasts.values[is_total])

    def recompute_forecasts(self, plain: Forecasts, slots: Array) -> Forecasts:
        """Return `plain`, one forecast per stream from `slots`, completed without changing any state."""
        batch_indices = list(self.split_into_batches(plain.rows, slots))
        batches = [plain.select(indices) for indices in batch_indices]
        for batch in batches:
            self.complete_forecasts(batch, for_learning=False)
        return concatenate_forecasts(batches).select(np.argsort(np.concatenate(batch_indices)))

    def _extract_origins(self, forecasts: Forecasts) -> Origins:
        rows, slots = forecasts.rows, np.rint(forecasts.origins / self._kind.step).astype(np.int64)
        covariates = self._forecaster.covariates.get_values(rows, slots)
        assert covariates is not None
        channels = self._forecaster.windows.get_channels(rows, slots)
        actuals = self._kind.extract_targets(channels[..., None])[:, 0, 0]
        # The reference of a stream that is warming up is too poor to learn from.
        scales = self._features.get_scales(covariates) * (forecasts.quality & Quality.LEARNING.value == 0)
        references = self._features.get_references(covariates)
        return Origins(rows, slots, channels[:, 0], actuals, references, scales, forecasts.values[:, 0])

    def _add_observations(self, origins: Origins) -> Array:
        """Store the measurements at `origins`. Return the rows that have entered a new block."""
        blocks, block_start = self._observations.blocks, origins.slots[0] - origins.slots[0] % self._kind.block_length
        self._observations.add_actuals(origins)
        new_rows = np.unique(origins.rows[blocks.block_start[origins.rows] != block_start])
        ratios = np.exp(np.abs(np.log(self._observations.get_scales(origins.rows) / np.maximum(origins.scales, 1e-9))))
        if (ratios > PENDING_SCALE_RATIO).any():
            for table in self._model_tables.values():
                max_ratio = PENDING_SCALE_RATIO if isinstance(table, SlotRing) else RESET_SCALE_RATIO
                table.reset_rows(origins.rows[ratios > max_ratio])
        blocks.block_start[origins.rows], blocks.scale[origins.rows] = block_start, origins.scales
        return new_rows


def _find_rewinds(rows: Array, slots: Array) -> Array:
    """Return the ascending indices of the slots that are not after their stream's previous one."""
    by_row = np.argsort(rows, kind="stable")
    return np.sort(by_row[1:][(np.diff(rows[by_row]) == 0) & (np.diff(slots[by_row]) <= 0)])
