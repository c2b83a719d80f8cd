import argparse
import sqlite3

from streamer.cli.options import add_config
from streamer.cli.tables import print_table
from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.core.times import format_time
from streamer.storage import database, model_registry, series

_REPORT_COLUMNS = ("examples", "arrangement", "clusters", "inputs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, group=True)
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--pin", type=int, metavar="VERSION", help="serve this version, and stop fine-tuning")
    change.add_argument("--unpin", action="store_true", help="serve the newest version, and fine-tune again")
    change.add_argument("--rollback", action="store_true", help="withdraw the version in use, for the one before")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    is_change = args.pin is not None or args.unpin or args.rollback
    groups = dict([settings.get_group(args.group)]) if is_change or args.group else settings.groups
    rows = []
    with database.open_store(settings.state.dir, writable=is_change) as db:
        for name, group in groups.items():
            series_id = series.require_series(db, name, group.kind, group.step)
            if is_change:
                _apply_change(db, series_id, args)
            rows += [{"group": name, **row} for row in _describe_versions(db, series_id)]
    print_table(rows)


def _apply_change(db: sqlite3.Connection, series_id: int, args: argparse.Namespace) -> None:
    stored_versions = [model.version for model in model_registry.list_versions(db, series_id)]
    if args.rollback:
        if not (active_version := model_registry.get_active_version(db, series_id).version):
            raise UserError("the shipped model is in use; there is none before it")
        model_registry.withdraw_version(db, series_id, active_version)
    elif args.unpin or args.pin in stored_versions:
        model_registry.pin_version(db, series_id, args.pin)
    else:
        raise UserError(f"there is no version {args.pin}; choose from {', '.join(map(str, stored_versions))}")


def _describe_versions(db: sqlite3.Connection, series_id: int) -> list[dict[str, object]]:
    states = {
        model_registry.get_active_version(db, series_id).version: "in use",
        model_registry.get_pinned_version(db, series_id): "pinned",
    }
    rows: list[dict[str, object]] = []
    for model in model_registry.list_versions(db, series_id):
        report, losses = model.report, model.report.get("losses", {})
        row = {
            "version": model.version,
            "state": states.get(model.version, "withdrawn" if model.withdrawn else None),
            "made": format_time(round(model.created)) if model.version else "shipped",
            "held-out loss": losses.get(report.get("arrangement")),
            "its parent's": losses.get("current"),
        }
        rows.append(row | {key: report[key] for key in _REPORT_COLUMNS if key in report})
    return rows
