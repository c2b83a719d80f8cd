"""Duration of `streamer backtest`, training included, on a file and on one ten times longer."""

import tempfile
import time
from pathlib import Path

from tests.support.daemons import run_command
from tests.support.sites import STEPS, make_site, write_csv

SHORT_ROW_COUNT = 3000
LONG_ROW_COUNT = 30_000


def measure_backtest_s(kind, row_count):
    with tempfile.TemporaryDirectory() as directory:
        path = write_csv(make_site(kind, row_count), Path(directory, "site.csv"))
        start = time.perf_counter()
        run_command("backtest", path, "--kind", kind, "--forecasts", Path(directory, "forecasts.csv"))
        return time.perf_counter() - start


def main():
    for kind in STEPS:
        short_s = measure_backtest_s(kind, SHORT_ROW_COUNT)
        long_s = measure_backtest_s(kind, LONG_ROW_COUNT)
        durations = f"{SHORT_ROW_COUNT:,} rows {short_s:.0f} s, {LONG_ROW_COUNT:,} rows {long_s:.0f} s"
        print(f"{kind:<6} {durations}: {long_s / short_s:.1f} times")
