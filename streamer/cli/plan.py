"""`streamer plan`: print a tidal plant's current plan, or the plan that other prices or an outage would give."""

import argparse
import json
import math
import sqlite3
import time
from datetime import tzinfo
from pathlib import Path

import msgspec
import numpy as np

from streamer.advice.message import Operate
from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.cli.options import add_config
from streamer.cli.periods import add_timezone_argument, parse_time_argument
from streamer.cli.tables import print_table
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import BadMessage, UserError
from streamer.core.periods import Period
from streamer.core.times import parse_time
from streamer.inputs.advance.schedules import decode_schedule
from streamer.rendering.submission import format_local_time, format_submission_csv
from streamer.storage import advice_log, database
from streamer.storage.stored_pipeline import read_pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", nargs="?", help="default: the asset that was advised last")
    add_config(parser, group=True)
    what_if = parser.add_argument_group("what-if", "These override the stored schedule, for this output only.")
    what_if.add_argument("--schedule", type=Path, metavar="FILE", help="periods, as on the schedule topic")
    for flag, name, summary in (("--price", "PRICE", "per MWh"), ("--outage", "COUNT", "turbines out of service")):
        metavar = ("START", "END", name)
        what_if.add_argument(flag, nargs=3, action="append", default=[], metavar=metavar, help=f"{summary}; repeatable")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--csv", action="store_true", help="net MW for each settlement period")
    output.add_argument("--json", action="store_true", help="the whole message")
    add_timezone_argument(parser)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    name, _ = settings.get_group(args.group)
    with database.open_store(settings.state.dir) as db:
        plan, baseline = _read_current_plan(db, name, args.asset), None
        if args.schedule or args.price or args.outage:
            baseline, plan = _compute_what_if(db, settings, name, plan, args)
    if args.json:
        print(msgspec.json.encode(plan).decode())
    elif args.csv:
        print(format_submission_csv(msgspec.to_builtins(plan), args.timezone), end="")
    else:
        _print_summary(plan, baseline, args.timezone)
        _print_stages(plan, args.timezone)


def _read_current_plan(db: sqlite3.Connection, group_name: str, asset: str | None) -> Operate:
    messages = advice_log.iter_advice(db, group_name, 0, math.inf)
    message = next((message for message in messages if asset in (None, message["asset"])), None)
    if message and message["action"] == "none":
        raise UserError(
            f"the advice for {message['asset']!r} was withdrawn at {message['issued']}. {message['reason']}"
        )
    if not message or message["action"] != "operate":
        subject = f"group {group_name}" if asset is None else f"asset {asset!r} of group {group_name}"
        raise UserError(f"{subject} has no plan; a plan needs a tide group with sluice.plant, and live readings")
    return msgspec.convert(message, Operate)


def _compute_what_if(
    db: sqlite3.Connection, settings: Settings, group_name: str, current: Operate, args: argparse.Namespace
) -> tuple[Operate, Operate]:
    """Return the plans without and with the what-if's periods, both from the newest stored forecast."""
    pipeline, asset = read_pipeline(db, group_name, settings), current.asset
    advisor, engine = pipeline.advisor, pipeline.engine
    row = engine.resampler.rows.get(asset)
    if not isinstance(advisor, SluiceAdvisor) or not advisor.plants.get_value(asset) or row is None:
        raise UserError(f"asset {asset!r} has no sluice advice in {args.config}; set sluice.plant and sluice.enabled")
    periods = _read_periods(args, advisor.get_plant(row).turbines.count)
    origin = float(engine.get_newest_slots(np.array([row]))[0]) * engine.step
    now = max(parse_time(current.issued), min(origin, time.time()))
    baseline = advisor.preview_plan(row, now)
    engine.schedules.add_periods(asset, periods, now)
    return baseline, advisor.preview_plan(row, now)


def _read_periods(args: argparse.Namespace, turbine_count: int) -> list[Period]:
    periods = _decode_periods(str(args.schedule), args.schedule.read_bytes()) if args.schedule else []
    for start, end, price in args.price:
        try:
            periods += _build_periods("--price", start, end, args.timezone, price=float(price))
        except ValueError:
            raise UserError(f"--price {start} {end} {price}: PRICE must be a number") from None
    for start, end, count in args.outage:
        if not count.isdecimal() or int(count) > turbine_count:
            raise UserError(f"--outage {start} {end} {count}: COUNT must be a whole number from 0 to {turbine_count}")
        periods += _build_periods("--outage", start, end, args.timezone, turbines_in_service=turbine_count - int(count))
    return periods


def _build_periods(flag: str, start: str, end: str, zone: tzinfo, **values: float) -> list[Period]:
    times = {"start": parse_time_argument(flag, start, zone), "end": parse_time_argument(flag, end, zone)}
    return _decode_periods(flag, json.dumps([times | values]).encode())


def _decode_periods(source: str, payload: bytes) -> list[Period]:
    try:
        return decode_schedule(payload)
    except BadMessage as error:
        raise UserError(f"{source}: {error}") from None


def _print_summary(plan: Operate, baseline: Operate | None, zone: tzinfo) -> None:
    issued, expires = (format_local_time(parse_time(text), zone) for text in (plan.issued, plan.expires))
    if baseline:
        print(f"What-if for {plan.asset}, from {issued}. It is neither stored nor published.")
    else:
        verb = "expired" if plan.expires_at < time.time() else "expires"
        print(f"Plan for {plan.asset}, issued {issued}; it {verb} at {expires}.")
    for label, field in (("Net energy (MWh)", "energy_mwh"), ("Net revenue", "revenue")):
        if (value := getattr(plan, field)) is not None:
            reference = getattr(baseline, field, None)
            print(f"{label}: {value:,.1f}" + ("" if reference is None else f" ({value - reference:+,.1f})"))
    if plan.fault:
        print(f"Fault: {plan.fault}")
    print()


def _print_stages(plan: Operate, zone: tzinfo) -> None:
    rows = [
        {
            "start": format_local_time(parse_time(stage.start), zone),
            "turbines": stage.turbines,
            "sluices": stage.sluices,
            "basin level (m)": f"{stage.basin_level_m:.2f}",
            "net energy (MWh)": f"{stage.energy_mwh:.1f}",
        }
        for stage in plan.schedule
    ]
    print_table([*rows, {"start": format_local_time(parse_time(plan.schedule_end), zone), "turbines": "(end)"}])
