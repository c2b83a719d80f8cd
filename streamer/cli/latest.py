import argparse
import json
import math
import sys
import urllib.request
from urllib.parse import urlencode

from streamer.cli.options import add_config
from streamer.cli.periods import add_timezone_argument
from streamer.config.sections import MetricsSettings
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import UserError
from streamer.rendering.submission import format_submission_csv
from streamer.storage import advice_log, database, forecast_log, series

HTTP_TIMEOUT_S = 10
_LOOPBACK_HOSTS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("message", choices=["forecast", "plan"])
    parser.add_argument("asset")
    add_config(parser, group=True)
    parser.add_argument("--csv", action="store_true", help="one row per interval, with power in MW (default: JSON)")
    add_timezone_argument(parser)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, _ = settings.get_group(args.group)
    payload = _fetch_from_daemon(settings.metrics, args.message, name, args.asset)
    payload = payload or _read_from_store(settings, args.message, name, args.asset)
    if payload is None:
        raise UserError(
            f"asset {args.asset!r} of group {name} has no {args.message}; `streamer assets list` shows its state"
        )
    sys.stdout.write(format_submission_csv(json.loads(payload), args.timezone) if args.csv else payload.decode() + "\n")


def _fetch_from_daemon(settings: MetricsSettings, message: str, group_name: str, asset: str) -> bytes | None:
    """The running daemon has the newest message; the store's log is up to five minutes behind it."""
    if not settings.enabled:
        return None
    host = _LOOPBACK_HOSTS.get(settings.host, settings.host)
    address = f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
    url = f"http://{address}/{message}.json?{urlencode({'group': group_name, 'asset': asset})}"
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=HTTP_TIMEOUT_S) as response:
            return bytes(response.read())
    except OSError:
        return None


def _read_from_store(settings: Settings, message: str, group_name: str, asset: str) -> bytes | None:
    group = settings.groups[group_name]
    with database.open_store(settings.state.dir) as db:
        if message == "forecast":
            series_id = series.require_series(db, group_name, group.kind, group.step)
            return forecast_log.find_latest_forecast(db, series_id, asset)
        advice = next(
            (one for one in advice_log.iter_advice(db, group_name, 0, math.inf) if one["asset"] == asset), None
        )
    return json.dumps(advice).encode() if advice and advice["action"] == "operate" else None
