"""Renders the status page from a `PageView`. It runs in `page_process`, never in the daemon."""

from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from streamer.core.quality import get_flag_names
from streamer.core.signals import SIGNALS
from streamer.core.times import parse_time
from streamer.engine.error_sums import BLEND_INDEX
from streamer.inputs.timestamps import parse_zone
from streamer.monitoring.page_charts import draw_charts
from streamer.monitoring.page_figures import format_advice, list_figures
from streamer.monitoring.page_stream import PageStream, find_current_stage
from streamer.monitoring.page_view import PageView
from streamer.rendering.html import render_template

REFRESH_INTERVAL_S = 20
MAX_OUTAGE_COUNT = 12  # rows of the table


def render_page(view: PageView, state_directory: Path) -> bytes:
    zone = parse_zone(view.zone_name or "UTC")
    stream = PageStream(view.group, view.detail, view.now, state_directory) if view.detail else None
    return render_template(
        "monitoring/page.html",
        view=view,
        stream=stream,
        charts=draw_charts(stream, zone) if stream else [],
        figures=list_figures(stream) if stream else [],
        current_stage=find_current_stage(stream.plan, view.now) if stream and stream.plan else None,
        units={name: SIGNALS[name].unit for name in view.group.targets},
        blend_index=BLEND_INDEX,
        max_outage_count=MAX_OUTAGE_COUNT,
        refresh_interval_s=REFRESH_INTERVAL_S,
        build_link=partial(_build_link, group=view.group.name, timezone=view.zone_name),
        format_advice=partial(format_advice, now=view.now),
        format_local=partial(_format_local_time, zone),
        get_flag_names=get_flag_names,
        parse_time=parse_time,
        to_dict=msgspec.structs.asdict,
    )


def _format_local_time(zone: tzinfo, time: float | str, pattern: str = "%a %H:%M") -> str:
    """`time` is epoch seconds or ISO 8601."""
    return datetime.fromtimestamp(parse_time(time) if isinstance(time, str) else time, zone).strftime(pattern)


def _build_link(path: str = "", **parameters: object) -> str:
    """Return a relative URL, so that the page works under a reverse proxy's path."""
    query = {name: value for name, value in parameters.items() if value is not None}
    return f"{path}?{urlencode(query, errors='surrogatepass')}"
