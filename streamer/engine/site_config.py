"""What an engine knows about its group beyond single streams: whether it has weather runs, and its sites."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Site:
    name: str
    asset_patterns: tuple[str, ...]  # shell-style wildcards
    total_name: str | None = None  # the asset name under which the members' total power is published

    def has_member(self, asset: str) -> bool:
        return asset != self.total_name and any(fnmatchcase(asset, pattern) for pattern in self.asset_patterns)


@dataclass(frozen=True)
class SiteConfig:
    uses_weather: bool = False
    sites: tuple[Site, ...] = ()
    uses_neighbours: bool = True  # if false, sites only have totals, so that a backtest can measure the difference


NO_SITES = SiteConfig()
