"""Sorting of rows by time, and merging of rows with equal timestamps."""

import numpy as np
lazy import pandas as pd

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import format_time
from streamer.inputs.files.options import FileOptions


def deduplicate_rows(
    times: np.ndarray, values: dict[str, np.ndarray], options: FileOptions, notes: list[str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return strictly ascending times without NaN, and their values merged as `options.repeats` specifies."""
    if np.all(np.diff(times, prepend=-np.inf) > 0):
        return times, values
    frame = pd.DataFrame(values)
    groups = frame.groupby(times)
    merged = groups.last() if options.repeats == "last" else groups.first()
    if options.repeats == "mean":  # averaging deviations from the first value keeps angles correct across north
        angles = [signal for signal in values if SIGNALS[signal].angle]
        deviations = frame - groups.transform("first")
        deviations[angles] = wrap_degrees(deviations[angles])
        means = deviations.groupby(times).mean()
        merged += means
        merged[angles] = merged[angles].where(means[angles] == 0, merged[angles] % 360)
    has_conflict = (groups.max() > groups.min())[list(options.requested_columns or values)].any(axis=1)
    if has_conflict.any() and not options.repeats:
        message = f"{has_conflict.sum()} timestamps have conflicting rows, from {format_time(has_conflict.idxmax())}"
        if has_conflict.sum() > max(1, len(merged) / 2):  # as when a file holds several assets
            hint = "select one asset with --where COLUMN=VALUE, or merge them with --repeats first, last or mean"
            raise UserError(f"{message}; {hint}")
        notes.append(f"{message}; the first is kept. --repeats selects another, and --timezone resolves DST")
    return merged.index.to_numpy(copy=True), {signal: merged[signal].to_numpy(copy=True) for signal in values}
