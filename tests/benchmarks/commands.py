"""Duration of the commands that do not import torch, relative to the duration of importing it."""

import subprocess
import sys
import time

from tests.benchmarks.harness import start_broker
from tests.support.daemons import STREAMER_COMMAND, Daemon
from tests.support.sites import make_site, write_csv

ROW_COUNTS = (10_000, 100_000)


def measure_command_s(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    torch_import_s = measure_command_s(sys.executable, "-c", "import torch")
    help_ratio = measure_command_s(*STREAMER_COMMAND, "--help") / torch_import_s
    print(f"--help: {help_ratio:.2f} times importing torch, which takes {torch_import_s:.1f} s")
    for row_count in ROW_COUNTS:
        with start_broker() as (broker, directory):
            path = write_csv(make_site("wind", row_count), directory / "site.csv")
            config_option = ("--config", Daemon(directory, broker.port).config)
            commands = {"inspect": [path], "import": [path, *config_option], "export": config_option}
            ratios = {
                name: measure_command_s(*STREAMER_COMMAND, name, *arguments) / torch_import_s
                for name, arguments in commands.items()
            }
            print(f"{row_count:,} rows:", ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items()))
