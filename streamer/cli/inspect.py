"""`streamer inspect`: print the readings that other commands would parse from a file."""

import argparse
import sys
from collections import Counter

from streamer.cli.file_options import add_file_arguments, read_table
from streamer.core.quality import get_flag_names
from streamer.core.times import format_time
from streamer.engine.validation import Sensor, check_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)


def run(args: argparse.Namespace) -> None:
    table = read_table(args)
    print(",".join(["time", *table.values]))
    sensors: dict[str, Sensor] = {}
    verdict_counts: Counter[tuple[str, int]] = Counter()
    for reading in table.iter_readings(""):
        for signal, value in reading.values.items():
            if flag := check_value(sensors, signal, value, reading.time, False):
                verdict_counts[signal, flag] += 1
        # 15 significant digits preserve the input and hide the rounding error of unit conversion.
        cells = (f"{reading.values[signal]:.15g}" if signal in reading.values else "" for signal in table.values)
        print(",".join([format_time(reading.time), *cells]))
    for (signal, flag), count in verdict_counts.items():
        verdict = "".join(get_flag_names(flag))
        print(f"streamer: note: the daemon would flag {count} values of {signal} as {verdict}", file=sys.stderr)
