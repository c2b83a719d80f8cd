"""CPU time of reading each file format, relative to pandas' `read_csv` on the ISO 8601 CSV file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from streamer.inputs.files.reader import FileOptions, read_file


def measure_cpu_time_s(read, *arguments):
    """Return the minimum CPU time of three calls of `read(*arguments)`."""

    def measure_call():
        start = time.process_time()
        read(*arguments)
        return time.process_time() - start

    return min(measure_call() for _ in range(3))


def write_files(directory, row_count):
    """Write the same readings in each format, and return the options for each file name."""
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=row_count, freq="min", tz="UTC")
    values = {"wind_speed": random.weibull(2, row_count) * 8, "wind_direction": random.uniform(0, 360, row_count)}
    frame = pd.DataFrame({"time": times, **values}).round({"wind_speed": 2, "wind_direction": 1})
    frame.to_parquet(directory / "table.parquet")
    iso_times = np.datetime_as_string(times.tz_localize(None).to_numpy(), "s", "UTC")
    frame.assign(time=iso_times).to_csv(directory / "clean.csv", index=False)
    local_times = times.tz_convert("Europe/Berlin").tz_localize(None).strftime("%d.%m.%Y %H:%M")
    body = frame.assign(time=local_times).to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (directory / "local.csv").write_text(f"Site;North\n\n{body}End of report\n")
    return {
        "clean.csv": FileOptions(),
        "local.csv": FileOptions(timezone="Europe/Berlin"),
        "table.parquet": FileOptions(),
    }


def main():
    for row_count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            options_by_file = write_files(directory, row_count)
            reference_s = measure_cpu_time_s(pd.read_csv, directory / "clean.csv")
            for file_name, options in options_by_file.items():
                cpu_time_s = measure_cpu_time_s(read_file, directory / file_name, options)
                ratio = cpu_time_s / reference_s
                print(f"{row_count:>9,} rows  {file_name:<14} {cpu_time_s:6.2f} s  {ratio:4.1f} times read_csv")
