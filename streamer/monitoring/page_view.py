"""The data of the status page, copied on the daemon's event loop. `page` renders it in another process.

A view must share no mutable state with an engine. Formatting or drawing here would delay forecasts.
"""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamer.advice.message import Advice
from streamer.engine.availability import FIELD as AVAILABLE_KW
from streamer.engine.engine import Engine
from streamer.engine.kind import Array
from streamer.engine.sites.features import Weather
from streamer.engine.sites.membership import NO_SITE
from streamer.monitoring.health import (
    HEALTH_STATES,
    classify_streams,
    compute_ages,
    count_streams_by_health,
    get_latest_actuals,
)
from streamer.monitoring.status import MAX_LATEST_ADVICE, DaemonStatus, GroupStatus

PAGE_SIZE = 50  # streams
HISTORY_HORIZONS = 2  # length of the history drawn before a forecast
MIN_HISTORY_SLOTS = 72
MAX_WEATHER_MEMBERS = 12  # of a total, whose weather is averaged


class PageQuery(NamedTuple):
    group: str | None = None  # default: the first group
    asset: str | None = None  # default: the first stream on the page
    page_number: int = 1
    zone_name: str | None = None  # default: UTC


class GroupView(NamedTuple):
    name: str
    kind_name: str
    targets: tuple[str, ...]
    step_s: float
    horizon: int
    health_counts: dict[str, int]
    is_training: bool
    has_advisor: bool


class StreamView(NamedTuple):
    asset: str
    health: str
    age_s: float
    quality: int
    regime: int
    latest_values: list[float]  # one per target
    advice: Advice | None
    is_advice_tracked: bool
    is_total: bool


class SiteView(NamedTuple):
    name: str
    total_name: str | None
    member_count: int


class StreamDetail(NamedTuple):
    stream: StreamView
    slots: Array  # of the history, ending at the newest one
    window_actuals: Array  # [targets, slots], as the engine holds them
    forecast_payload: bytes | None  # as published; None if there has been none since the daemon started
    site: SiteView | None
    weather: Weather | None  # each field is [rows, slots + horizon]; a total has a row for each of its first members
    outages: dict[str, Array]  # by asset, [N, 3]: start, end and available_kw
    regime_count: int
    group_scores: dict[str, Array]


class PageView(NamedTuple):
    now: float
    connected: bool
    subscribed: bool
    store_writable: bool
    groups: list[GroupView]
    group: GroupView  # the selected one
    requested_asset: str | None
    zone_name: str | None
    page_number: int
    page_count: int
    streams: list[StreamView]  # worst health first, then totals first
    detail: StreamDetail | None


def capture_page_view(status: DaemonStatus, query: PageQuery) -> PageView | None:
    """Copy one page of a group's streams, and one stream in detail. Return None if `query.group` does not exist."""
    group = next((group for group in status.groups if query.group in (None, group.name)), None)
    if group is None:
        return None
    engine, now = group.engine, status.now
    rows = engine.get_started_rows()
    page_count = max(1, math.ceil(len(rows) / PAGE_SIZE))
    page_number = min(max(query.page_number, 1), page_count)
    order = np.lexsort((~_find_totals(engine, rows), classify_streams(engine, rows, now)))
    page_rows = rows[order[(page_number - 1) * PAGE_SIZE : page_number * PAGE_SIZE]]
    detail_rows = page_rows[:1] if query.asset is None else rows[rows == engine.resampler.rows.get(query.asset, -1)]
    group_views = {each.name: _capture_group(each, now) for each in status.groups}
    return PageView(
        now=now,
        connected=status.connected,
        subscribed=status.subscribed,
        store_writable=status.store_writable,
        groups=list(group_views.values()),
        group=group_views[group.name],
        requested_asset=query.asset,
        zone_name=query.zone_name,
        page_number=page_number,
        page_count=page_count,
        streams=_capture_streams(group, page_rows, now) if len(page_rows) else [],
        detail=_capture_detail(group, detail_rows, now) if len(detail_rows) else None,
    )


def _capture_group(group: GroupStatus, now: float) -> GroupView:
    return GroupView(
        name=group.name,
        kind_name=group.engine.kind.name,
        targets=group.engine.kind.targets,
        step_s=group.engine.step,
        horizon=group.engine.horizon,
        health_counts=count_streams_by_health(group.engine, now),
        is_training=group.is_training,
        has_advisor=group.advisor is not None,
    )


def _capture_streams(group: GroupStatus, rows: Array, now: float) -> list[StreamView]:
    engine = group.engine
    states = classify_streams(engine, rows, now).tolist()
    ages = compute_ages(engine, rows, now).tolist()
    quality = engine.get_quality(rows).tolist()
    regimes = engine.get_regimes(rows).tolist()
    latest_values = get_latest_actuals(engine, rows).tolist()
    is_total = _find_totals(engine, rows).tolist()
    return [
        StreamView(
            asset=engine.assets[row],
            health=HEALTH_STATES[states[index]],
            age_s=ages[index],
            quality=quality[index],
            regime=regimes[index],
            latest_values=latest_values[index],
            advice=group.statistics.latest_advice.get(engine.assets[row]),
            is_advice_tracked=row < MAX_LATEST_ADVICE,
            is_total=is_total[index],
        )
        for index, row in enumerate(rows.tolist())
    ]


def _capture_detail(group: GroupStatus, rows: Array, now: float) -> StreamDetail:
    """`rows` has one element."""
    engine, stream = group.engine, _capture_streams(group, rows, now)[0]
    channels = engine.get_recent_channels(rows, max(HISTORY_HORIZONS * engine.horizon, MIN_HISTORY_SLOTS))
    origin = int(engine.get_newest_slots(rows)[0])
    slots = origin + np.arange(1 - channels.shape[-1], engine.horizon + 1)
    site, member_rows = _capture_site(engine, int(rows[0]))
    source_rows = member_rows if stream.is_total else rows
    stage = engine.site_stage
    return StreamDetail(
        stream=stream,
        slots=slots[: -engine.horizon],
        window_actuals=engine.kind.extract_targets(channels)[0].copy(),
        forecast_payload=group.statistics.latest_forecasts.get(stream.asset),
        site=site,
        weather=stage.get_weather(source_rows[:MAX_WEATHER_MEMBERS], origin, slots) if stage else None,
        outages=_capture_outages(engine, source_rows, slots[0] * engine.step),
        regime_count=len(engine.regimes.centres),
        group_scores=engine.forecaster.scores.compute_metrics(),
    )


def _find_totals(engine: Engine, rows: Array) -> Array:
    if engine.site_stage is None:
        return np.zeros(len(rows), bool)
    engine.site_stage.membership.update(engine.assets)
    is_total: Array = engine.site_stage.membership.total_site_indices[rows] != NO_SITE
    return is_total


def _capture_site(engine: Engine, row: int) -> tuple[SiteView | None, Array]:
    """Return the site of which `row` is a member or the total, and the rows of its members."""
    if engine.site_stage:
        membership = engine.site_stage.membership
        index = int(max(membership.site_indices[row], membership.total_site_indices[row]))
        if index != NO_SITE:
            site, member_rows = membership.sites[index], membership.get_member_rows(index)
            return SiteView(site.name, site.total_name, len(member_rows)), member_rows
    return None, np.zeros(0, np.int64)


def _capture_outages(engine: Engine, rows: Array, start: float) -> dict[str, Array]:
    """Return the limits that end after `start`, for at most `PAGE_SIZE` assets."""
    assets = (engine.assets[row] for row in rows.tolist())
    scheduled_assets = islice(filter(engine.schedules.has_periods, assets), PAGE_SIZE)
    periods = {name: engine.schedules.list_periods(name, AVAILABLE_KW, start, math.inf) for name in scheduled_assets}
    return {asset: asset_periods for asset, asset_periods in periods.items() if len(asset_periods)}
