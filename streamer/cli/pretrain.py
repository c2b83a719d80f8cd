"""`streamer pretrain`: train the shipped weights from simulated sites."""

import argparse
from pathlib import Path

import numpy as np
lazy from tqdm import tqdm

from streamer.kinds.registry import get_kind_spec, get_kind_specs
from streamer.networks.runtime import limit_to_one_thread
lazy from streamer.kinds.sensor_faults import sample_outages
lazy from streamer.training.pretraining import pretrain


def _list_kinds_with_network() -> list[str]:
    return [name for name, spec in get_kind_specs().items() if spec.network]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", choices=_list_kinds_with_network(), action="append", help="default: all")
    parser.add_argument("--out", type=Path, required=True, metavar="DIRECTORY", help="receives KIND.safetensors")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="default: as for the shipped weights")


def run(args: argparse.Namespace) -> None:
    limit_to_one_thread()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.kind or _list_kinds_with_network():
        spec = get_kind_spec(name)
        strategy = spec.create_training_strategy(spec.options_type())
        step_count = args.steps or strategy.pretraining_step_count
        with tqdm(desc=name, total=step_count, unit="step", disable=None) as progress:
            model = pretrain(spec.kind_type, strategy, sample_outages, args.seed, step_count, progress.update)
        (args.out / f"{name}.safetensors").write_bytes(model.serialize(np.float16))
