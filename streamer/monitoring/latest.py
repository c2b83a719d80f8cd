"""/forecast.json, /forecast.csv, /plan.json and /plan.csv: an asset's newest message."""

import json
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

import msgspec

from streamer.advice.message import Operate
from streamer.inputs.timestamps import parse_zone
from streamer.monitoring.bounded_server import Response
from streamer.monitoring.status import DaemonStatus
from streamer.rendering.submission import format_submission_csv

LATEST_PATHS = ("/forecast.json", "/forecast.csv", "/plan.json", "/plan.csv")


def serve_latest(
    path: str, query_string: str, read_on_loop: Callable[[Callable[[DaemonStatus], bytes | None]], bytes | None]
) -> Response:
    message, _, file_type = path.removeprefix("/").partition(".")
    try:
        query = dict(parse_qsl(query_string))
        asset, zone = query["asset"], parse_zone(query.get("timezone", "UTC"))
    except KeyError, ValueError:
        return Response(HTTPStatus.BAD_REQUEST, b"Expected ?group=NAME&asset=NAME&timezone=Europe/London\n")
    payload = read_on_loop(partial(_find_payload, message, query.get("group"), asset))
    if payload is None:
        return Response(HTTPStatus.NOT_FOUND, f"There is no {message} for that group and asset.\n".encode())
    if file_type == "csv":
        return Response(HTTPStatus.OK, format_submission_csv(json.loads(payload), zone).encode(), "text/csv")
    return Response(HTTPStatus.OK, payload, "application/json")


def _find_payload(message: str, group_name: str | None, asset: str, status: DaemonStatus) -> bytes | None:
    """The group may be left unnamed if it is the only one."""
    groups = [group for group in status.groups if group_name in (None, group.name)]
    if len(groups) != 1:
        return None
    statistics = groups[0].statistics
    if message == "forecast":
        return statistics.latest_forecasts.get(asset)
    advice = statistics.latest_advice.get(asset)
    return msgspec.json.encode(advice) if isinstance(advice, Operate) else None
