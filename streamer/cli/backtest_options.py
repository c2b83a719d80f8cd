"""The arguments of `streamer backtest`, and the settings that they give."""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamer.cli.file_options import add_file_arguments
from streamer.config.groups import ModelSettings
from streamer.config.sites import RampSettings
from streamer.core.errors import UserError
from streamer.core.settings import Section, format_validation_error
from streamer.core.times import parse_duration, parse_time
from streamer.engine.distribution import DEFAULT_QUANTILES, check_quantiles
from streamer.engine.forecasts import EXPERTS
from streamer.engine.ramps import RampDefinition
from streamer.inputs.files.reader import Table
from streamer.kinds.registry import get_kind_specs


def add_backtest_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--kind", choices=list(get_kind_specs()), required=True)
    parser.add_argument("--step", help="such as 1min; default: the file's own")
    parser.add_argument("--horizon", type=int, metavar="N")
    parser.add_argument("--expert", choices=EXPERTS, help="write this expert's forecasts instead of the blend's")
    parser.add_argument("--latitude", type=float, metavar="DEG")
    parser.add_argument("--constants", type=Path, metavar="FILE", help="NOAA's harmonic constants")
    parser.add_argument("--rated-kw", type=float, metavar="KW", help="of each asset")
    parser.add_argument("--plant", type=Path, metavar="FILE", help="the tidal plant to advise")
    parser.add_argument("--wear-price", type=float, metavar="N", help="as yaw.wear_price")
    parser.add_argument("--no-network", action="store_true", help="blend the baseline and the linear expert alone")
    parser.add_argument("--no-training", action="store_true", help="keep the shipped weights")
    parser.add_argument("--forecasts", type=Path, metavar="OUT.csv")
    parser.add_argument("--advice", type=Path, metavar="OUT.csv")
    parser.add_argument("--advice-from", type=parse_time, metavar="TIME")
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="charts and tables, in one file")

    add = parser.add_argument_group("sites and weather").add_argument
    add("--weather", type=Path, metavar="FILE", help="CSV or Parquet, with the columns issued,time,asset,SIGNALS")
    add("--weather-height", type=float, metavar="M", help="as weather.height")
    add("--total", metavar="NAME", help="also forecast the sum of the assets' power, as this asset")
    add("--ablation", action="store_true", help="run again without the weather, and without the neighbours")

    add = parser.add_argument_group("outputs and scores").add_argument
    add("--origins", type=Path, metavar="FILE", help="write forecasts only for the times in its column origin")
    add("--quantiles", type=_parse_quantiles, default=DEFAULT_QUANTILES, metavar="LIST", help="such as 0.05,0.5,0.95")
    add("--warm-up", type=_parse_warm_up, default=0.0, metavar="DURATION", help="do not score this start of the file")
    add("--ramp-window", metavar="DURATION", help="forecast the probability of a ramp within this time")
    add("--ramp-size-kw", type=float, metavar="KW")
    add("--ramp-size-fraction", type=float, metavar="N", help="of the rated power")


def validate_arguments(args: argparse.Namespace) -> None:
    if args.expert == "network" and args.no_network:
        raise UserError("--expert network and --no-network contradict each other")
    if args.total is not None and (args.kind != "power" or not args.total):
        raise UserError("--total names the sum of the assets' power; give it a name, and use --kind power")
    if args.weather_height is not None and not 0 < args.weather_height < float("inf"):
        raise UserError(f"--weather-height is {args.weather_height}; give a height above 0, in metres")
    input_paths = [path.resolve() for path in (args.file, args.weather, args.origins) if path]
    for output_path in filter(None, (args.forecasts, args.advice, args.report)):
        if output_path.resolve() in input_paths:
            raise UserError(f"{output_path} is the input file; choose another output path")
        if not output_path.parent.is_dir():
            raise UserError(f"cannot write {output_path}: directory {output_path.parent} does not exist")


def build_model_settings(args: argparse.Namespace, tables: Iterable[Table]) -> ModelSettings:
    tables = list(tables)
    longest = max(tables, key=lambda table: len(table.times))
    if not args.step and len(longest.times) < 2:
        raise UserError(f"{args.file} has too few rows to infer the step; pass --step")
    values = {
        "kind": args.kind,
        "step": args.step or f"{max(1, round(longest.cadence))}s",
        "horizon": args.horizon,
        "network": not args.no_network,
        "latitude": args.latitude,
        "constants": args.constants,
        "rated_kw": args.rated_kw,
        "sluice": None if args.plant is None else {"plant": args.plant},
        "yaw": None if args.wear_price is None else {"wear_price": args.wear_price},
    }
    if args.total and args.rated_kw and 0 < args.rated_kw < math.inf:
        values["asset_settings"] = {args.total: {"rated_kw": args.rated_kw * len(tables)}}
    return _validate_section(ModelSettings, values, "backtest options")


def build_ramp_definition(args: argparse.Namespace, settings: ModelSettings) -> RampDefinition | None:
    values = {"window": args.ramp_window, "size_kw": args.ramp_size_kw, "size_fraction": args.ramp_size_fraction}
    if all(value is None for value in values.values()):
        return None
    try:
        return _validate_section(RampSettings, values, "--ramp options").build_definition(settings.make_kind())
    except ValueError as error:
        raise UserError(str(error)) from None


def _validate_section[Model: Section](section_type: type[Model], values: dict[str, Any], source: str) -> Model:
    try:
        return section_type.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        raise format_validation_error(source, error) from None


def _parse_quantiles(text: str) -> tuple[float, ...]:
    try:
        return check_quantiles([float(level) for level in text.split(",")])
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse_warm_up(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
