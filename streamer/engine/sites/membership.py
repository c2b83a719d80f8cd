"""Which site each stream belongs to, and means over a bounded number of groups of a site's members."""

import numpy as np

from streamer.core.weather import ALL_ASSETS
from streamer.engine.site_config import Site
from streamer.engine.types import Array

NO_SITE = -1
GROUP_COUNT = 12  # a site with more members shares the groups among them, so that its cost stays linear


class Membership:
    """Derived from the asset names by row, so it has no stored state. An asset belongs to the first site to match."""

    site_indices: Array  # by row; NO_SITE for a total too
    group_indices: Array
    total_site_indices: Array  # by row, the site whose total it is, or NO_SITE

    def __init__(self, sites: tuple[Site, ...], uses_neighbours: bool = True) -> None:
        self.sites = sites
        self.group_count = GROUP_COUNT if sites and uses_neighbours else 0
        self._total_sites = {site.total_name: index for index, site in enumerate(sites) if site.total_name}
        self._clear_rows()

    def update(self, assets: list[str]) -> None:
        """Follow `assets`, the names by row."""
        if assets == self._assets:
            return
        if assets[: len(self._assets)] != self._assets:
            self._clear_rows()
        new_indices = []
        for asset in assets[len(self._assets) :]:
            new_indices.append(self._add_asset(asset))
        site_indices, group_indices, total_site_indices = np.array(new_indices, np.int64).reshape(-1, 3).T
        self.site_indices = np.concatenate([self.site_indices, site_indices])
        self.group_indices = np.concatenate([self.group_indices, group_indices])
        self.total_site_indices = np.concatenate([self.total_site_indices, total_site_indices])

    def get_member_rows(self, site_index: int) -> Array:
        return np.flatnonzero(self.site_indices == site_index)

    def add_neighbours(self, rows: Array) -> Array:
        """Return `rows` and the other members of their sites, sorted and unique."""
        is_selected = np.zeros(len(self.sites) + 1, bool)
        is_selected[self.site_indices[rows]] = self.group_count > 0
        is_selected[NO_SITE] = False
        mask = is_selected[self.site_indices]
        mask[rows] = True
        return np.flatnonzero(mask)

    def split_into_chunks(self, rows: Array, stream_count: int) -> list[Array]:
        """Return indices into `rows`, in chunks of about `stream_count` streams. No site is split."""
        unique_rows, positions = np.unique(rows, return_inverse=True)
        site_indices = self.site_indices[unique_rows]
        keys = np.where(site_indices == NO_SITE, len(self.sites) + unique_rows, site_indices)
        chunk_numbers = (np.searchsorted(np.sort(keys), keys) // stream_count)[positions]
        return [np.flatnonzero(chunk_numbers == number) for number in set(chunk_numbers.tolist())]

    def compute_means(self, rows: Array, values: Array) -> Array:
        """Average `values`, [R, ...], over each group of each row's site, and then over the whole site.

        Returns [R, G + 1, ...]. NaN values are masked, and a mean of no values is NaN, as is any outside a site.
        """
        if not self.group_count:
            return np.full((len(rows), 1, *values.shape[1:]), np.nan, np.float32)
        sites, site_positions = np.unique(self.site_indices[rows], return_inverse=True)
        is_valid = ~np.isnan(values)
        is_valid[self.site_indices[rows] == NO_SITE] = False
        sums = np.zeros((len(sites), self.group_count + 1, 2, *values.shape[1:]), np.float32)
        terms = np.stack([np.where(is_valid, values, 0), is_valid], 1, dtype=np.float32)
        np.add.at(sums, (site_positions, self.group_indices[rows]), terms)
        sums[:, -1] = sums.sum(1)
        means: Array = sums[:, :, 0] / np.where(sums[:, :, 1] > 0, sums[:, :, 1], np.nan)
        return means.take(site_positions, 0)

    def _clear_rows(self) -> None:
        self._assets: list[str] = []
        self._member_counts = [0] * len(self.sites)
        self.locations: list[tuple[str, ...]] = []  # by row, the locations of its weather runs, the most specific last
        self.site_indices = self.group_indices = self.total_site_indices = np.zeros(0, np.int64)

    def _add_asset(self, asset: str) -> tuple[int, int, int]:
        """Return the site index, group index and total's site index of a new row."""
        self._assets.append(asset)
        site_index = next((index for index, site in enumerate(self.sites) if site.has_member(asset)), NO_SITE)
        if site_index == NO_SITE or asset in self._total_sites:
            self.locations.append((ALL_ASSETS, asset))
            return NO_SITE, 0, self._total_sites.get(asset, NO_SITE)
        self.locations.append((ALL_ASSETS, self.sites[site_index].name, asset))
        self._member_counts[site_index] += 1
        return site_index, (self._member_counts[site_index] - 1) % GROUP_COUNT, NO_SITE
