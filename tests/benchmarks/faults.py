"""The invariants of the fault simulation, over many seeds. SEEDS="100 200" selects another range."""

import logging
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.fault_simulation import FaultSimulation
from tests.support.plants import PLANTS

MAX_LISTED_VIOLATIONS = 3


def run_seed(kind, seed):
    """Return the run's message counts, and print its violations."""
    with tempfile.TemporaryDirectory() as directory:
        simulation = FaultSimulation(kind, seed, Path(directory)).run()
    if simulation.violations:
        faults = ", ".join(
            f"{name} {indices[0]}-{indices[-1]} ({choice:.2f})" for name, indices, choice in simulation.list_faults()
        )
        print(f"{kind}, seed {seed}: {faults}", *simulation.violations[:MAX_LISTED_VIOLATIONS], sep="\n  ", flush=True)
    return simulation.counts + Counter(runs=1, failed_runs=bool(simulation.violations))


def main():
    logging.disable(logging.WARNING)
    seeds, failed_count = range(*map(int, os.environ.get("SEEDS", "100").split())), 0
    for kind in PLANTS:
        counts = sum((run_seed(kind, seed) for seed in seeds), Counter())
        print(kind, dict(counts), flush=True)
        failed_count += counts["failed_runs"]
    logging.disable(logging.NOTSET)
    if failed_count:
        sys.exit(f"{failed_count} runs broke an invariant")
