"""`streamer backtest`: forecast from every slot of a file, and score the forecasts."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
lazy from tqdm import tqdm

from streamer.cli.backtest_options import (
    add_backtest_arguments,
    build_model_settings,
    build_ramp_definition,
    validate_arguments,
)
from streamer.cli.file_options import read_tables
from streamer.cli.tables import print_table
from streamer.config.groups import ModelSettings
from streamer.config.sections import TrainingSettings
from streamer.core.errors import UserError
from streamer.core.quality import get_flag_names
from streamer.core.times import format_duration, format_time
from streamer.core.weather import ALL_ASSETS, WeatherRun
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Array
from streamer.inputs.files.reader import Table
lazy from streamer.evaluation.backtest import Backtest
lazy from streamer.evaluation.forecast_file import ForecastFileOptions, ForecastWriter
lazy from streamer.evaluation.report import BacktestReport, Tables
lazy from streamer.evaluation.summary import BacktestSummary, build_ablation_rows
lazy from streamer.inputs.advance.files import read_origins_file, read_weather_file
lazy from streamer.networks.runtime import limit_to_one_thread

UNNAMED_ASSET = "file"
TRAINING_RUN_COLUMNS = ("verdict", "examples", "losses", "clusters", "inputs")

type ForecastConsumer = Callable[[Forecasts], None]

add_arguments = add_backtest_arguments


class BacktestInputs:
    """The files and settings that the arguments name, from which each backtest of one command is built."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        tables = read_tables(args)
        self.has_asset_column = "" not in tables
        self.tables = {asset or UNNAMED_ASSET: table for asset, table in tables.items()}
        self.settings = build_model_settings(args, self.tables.values())
        self.ramp = build_ramp_definition(args, self.settings)
        if args.total in self.tables:
            raise UserError(f"--total {args.total} is the name of an asset in the file; choose another")
        self.weather_runs = _read_weather(args, self.settings, self.tables) if args.weather else []
        if args.ablation and not self.weather_runs and len(tables) == 1:
            raise UserError("--ablation has nothing to remove; give --weather, or a file with several assets")
        self.score_from = min(table.times[0] for table in tables.values()) + args.warm_up if args.warm_up else -np.inf
        if self.score_from >= max(table.times[-1] for table in tables.values()):
            raise UserError(f"--warm-up {format_duration(args.warm_up)} covers the whole file; shorten it")

    def create_backtest(self, uses_weather: bool = True, uses_neighbours: bool = True) -> Backtest:
        args = self._args
        return Backtest(
            self.tables,
            self.settings,
            TrainingSettings(enabled=not args.no_training),
            simulate_advice=bool(args.advice or args.plant) and uses_weather and uses_neighbours,
            advice_from=args.advice_from,
            weather_runs=self.weather_runs if uses_weather else (),
            total_name=args.total,
            uses_neighbours=uses_neighbours,
        )

    def create_summary(self, backtest: Backtest) -> BacktestSummary:
        return BacktestSummary(backtest, list(self.tables), self._args.rated_kw, self.ramp, self.score_from)


def run(args: argparse.Namespace) -> None:
    validate_arguments(args)
    limit_to_one_thread()
    inputs = BacktestInputs(args)
    backtest = inputs.create_backtest()
    origins = _read_origins(args, backtest) if args.origins else None
    summary = inputs.create_summary(backtest)
    report = BacktestReport(backtest, summary.expert_scorer) if args.report else None
    consumers: list[ForecastConsumer] = [summary.add_forecasts]
    if report:
        consumers.append(report.add_forecasts)
    with ExitStack() as stack:
        if args.forecasts:
            assets = backtest.engine.assets if inputs.has_asset_column or args.total else None
            options = ForecastFileOptions(args.expert, args.quantiles, origins, assets, inputs.ramp)
            file = stack.enter_context(args.forecasts.open("wb"))
            consumers.append(ForecastWriter(file, backtest.kind, options).write_forecasts)
        _run_backtest(backtest, consumers)

    tables = {
        **summary.build_tables(),
        "Error removed by each input": build_ablation_rows(summary, _run_ablations(inputs)) if args.ablation else [],
        **_build_run_tables(backtest),
    }
    # Write files before printing: if stdout is a closed pipe, the first print ends the program.
    if args.advice and backtest.advice_simulation:
        backtest.advice_simulation.write_advice(args.advice)
    if report:
        args.report.write_bytes(report.render_html(args.file.name, tables))
    row_count, step = sum(len(table.times) for table in inputs.tables.values()), format_duration(backtest.kind.step)
    print(f"{args.file.name}: {row_count} rows into {len(backtest.closed.rows)} slots of {step}")
    for title, rows in tables.items():
        if rows:
            print(f"\n{title}")
            print_table(rows)


def _read_weather(args: argparse.Namespace, settings: ModelSettings, tables: Mapping[str, Table]) -> list[WeatherRun]:
    if not settings.has_site_features:
        raise UserError(f"--weather is for power and tide, and the kind is {settings.kind}; remove it")
    runs = read_weather_file(args.weather, args.weather_height or settings.default_weather_height_m)
    locations = {run.location for run in runs}
    if len(locations) == 1 and list(tables) == [UNNAMED_ASSET]:
        for run in runs:
            run.location = ALL_ASSETS
    if not (runs := [run for run in runs if run.location == ALL_ASSETS or run.location in tables]):
        names = f"its assets include {sorted(locations)[:3]}, and those of {args.file} include {sorted(tables)[:3]}"
        raise UserError(f"{args.weather} has no run for these assets: {names}; leave asset empty to serve them all")
    return runs


def _read_origins(args: argparse.Namespace, backtest: Backtest) -> Array:
    origins = read_origins_file(args.origins)
    if not np.isin(origins, backtest.closed.slots * backtest.kind.step).any():
        raise UserError(f"no origin in {args.origins} is the end of a slot of {args.file}; check their time zone")
    return origins


def _run_backtest(backtest: Backtest, consumers: Sequence[ForecastConsumer]) -> None:
    with tqdm(total=len(backtest.closed.rows), unit="slot", disable=None, leave=False) as progress_bar:
        for forecasts in backtest:
            for consume in consumers:
                consume(forecasts)
            progress_bar.update(len(forecasts))


def _run_ablations(inputs: BacktestInputs) -> dict[str, BacktestSummary]:
    """Return the scores without each input that the backtest has."""
    summaries = {}
    for name, is_present in {"weather": bool(inputs.weather_runs), "neighbours": len(inputs.tables) > 1}.items():
        if is_present:
            backtest = inputs.create_backtest(uses_weather=name != "weather", uses_neighbours=name != "neighbours")
            summaries[name] = inputs.create_summary(backtest)
            _run_backtest(backtest, [summaries[name].add_forecasts])
    return summaries


def _build_run_tables(backtest: Backtest) -> Tables:
    return {
        "Rejected readings": [
            {"verdict": get_flag_names(verdict)[0], "count": count}
            for verdict, count in backtest.engine.resampler.rejected.items()
        ],
        "Fine-tuning": [
            {"time": format_time(training_run["time"])}
            | {column: training_run[column] for column in TRAINING_RUN_COLUMNS if column in training_run}
            for training_run in backtest.runs
        ],
        "Advice": backtest.advice_simulation.summarize() if backtest.advice_simulation else [],
    }
