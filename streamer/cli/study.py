"""`streamer study`: reproduce a published method's experiment on a file."""

import argparse
import importlib
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError
lazy from tqdm import tqdm

from streamer.cli.file_options import add_file_arguments, read_table
from streamer.cli.tables import print_table
from streamer.config.groups import ModelSettings
from streamer.core.errors import UserError
from streamer.core.settings import format_validation_error
from streamer.core.times import HOUR, format_duration, format_time
from streamer.engine.kind import Kind
from streamer.inputs.files.reader import Table
from streamer.networks.runtime import limit_to_one_thread
lazy from streamer.evaluation.studies.results import StudyResult
lazy from streamer.evaluation.studies.series import resample_table
lazy from streamer.evaluation.studies.split import TrainTestSplit
lazy from streamer.evaluation.studies.trainer import StudyTrainer


class StudyDefaults(NamedTuple):
    step_s: int  # the paper's slot length
    training_steps: int  # chosen so that a study takes about a minute


DEFAULTS = {"wind": StudyDefaults(60, 1000), "power": StudyDefaults(HOUR, 1200), "tide": StudyDefaults(HOUR, 3000)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    default_steps = ", ".join(f"{defaults.training_steps} for {kind}" for kind, defaults in DEFAULTS.items())
    parser.add_argument("--kind", choices=DEFAULTS, required=True)
    parser.add_argument("--step", help="such as 10min; default: the paper's, or the file's own if that is longer")
    parser.add_argument("--latitude", type=float, metavar="DEG", help="for the tide's nodal corrections")
    parser.add_argument("--steps", type=int, metavar="N", help=f"training steps per model; default: {default_steps}")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs of each model; default: %(default)s")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the plots; default: study- and the file's name")


def run(args: argparse.Namespace) -> None:
    training_steps = DEFAULTS[args.kind].training_steps if args.steps is None else args.steps
    if min(training_steps, args.seeds) < 1:
        raise UserError("--steps and --seeds must be at least 1")
    output_directory = args.out or Path(f"study-{args.file.stem}")
    _check_output_directory(output_directory)
    table = read_table(args)
    kind = _make_kind(args, table)
    result = _run_study(kind, table, training_steps, args.seeds)

    _print_split(args.file.name, result.split, kind.step, training_steps)
    if args.seeds > 1:
        print(f"Figures are means over {args.seeds} seeds; lowest and highest are single seeds")
    for title, rows in result.tables.items():
        if rows:
            print(f"\n{title}")
            print_table(rows)
    output_directory.mkdir(parents=True, exist_ok=True)
    print()
    for name, figure in result.figures.items():
        path = output_directory / f"{kind.name}-{name}.png"
        figure.savefig(path)
        print(f"Wrote {path}")


def _check_output_directory(directory: Path) -> None:
    """Fail before training if `directory` cannot be created."""
    nearest_existing = next(path for path in (directory, *directory.parents) if path.exists())
    if not nearest_existing.is_dir():
        raise UserError(f"cannot write plots to {directory}: {nearest_existing} is not a directory; give another --out")


def _make_kind(args: argparse.Namespace, table: Table) -> Kind:
    step = args.step or f"{max(DEFAULTS[args.kind].step_s, round(table.cadence))}s"
    try:
        return ModelSettings.model_validate({"kind": args.kind, "step": step, "latitude": args.latitude}).make_kind()
    except ValidationError as error:
        raise format_validation_error("study options", error) from None


def _run_study(kind: Kind, table: Table, training_steps: int, seed_count: int) -> StudyResult:
    study = importlib.import_module(f"streamer.evaluation.studies.{kind.name}")
    limit_to_one_thread()
    with tqdm(desc="training", unit="window", unit_scale=True, disable=None, leave=False) as progress_bar:
        trainer = StudyTrainer(training_steps, seed_count, progress_bar)
        result: StudyResult = study.run_study(kind, resample_table(table, kind), trainer)
    return result


def _print_split(file_name: str, split: TrainTestSplit, step_s: float, training_steps: int) -> None:
    slots = split.series.slots
    training_count = len(split.training_series.slots)
    start, test_start, end = (format_time(slot * step_s) for slot in (slots[0], split.first_test_slot, slots[-1]))
    print(f"{file_name}: {len(slots)} slots of {format_duration(step_s)}, from {start} to {end}")
    print(f"Training: {training_count} slots, {split.train.size} windows, {training_steps} steps for each model")
    print(f"Test: {len(slots) - training_count} slots, {split.test.size} windows, from {test_start}")
