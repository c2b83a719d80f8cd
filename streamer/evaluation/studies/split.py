"""Chronological splits of a series into training and test windows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.engine.kind import Array
from streamer.evaluation.studies.series import SignalSeries
from streamer.training.history import MAX_SLOTS

MIN_TRAINING_WINDOWS = 100
MIN_TEST_WINDOWS = 10


class SignalScaler:
    """Standardises a signal. An angle becomes its sine and cosine, which are continuous at north."""

    def __init__(self, training_series: SignalSeries) -> None:
        self.is_angle = SIGNALS[training_series.signal].angle
        self.channel_count = 2 if self.is_angle else 1
        self.mean = training_series.values.mean()
        self.std = training_series.values.std() or 1.0

    def encode(self, values: Array) -> Tensor:
        """Map values [...] to channels [..., channel_count]."""
        radians = np.radians(values)
        channels = [np.sin(radians), np.cos(radians)] if self.is_angle else [(values - self.mean) / self.std]
        return torch.from_numpy(np.stack(channels, -1)).float()

    def decode(self, outputs: Tensor) -> Array:
        """Map channels [N, channel_count] to values [N]."""
        channels = outputs.double().numpy().T
        if self.is_angle:
            return np.asarray(np.degrees(np.arctan2(*channels)) % 360)
        return np.asarray(channels[0] * self.std + self.mean)


class WindowDataset(NamedTuple):
    """Complete windows, and the value that follows each."""

    slots: Array  # [N], of the targets
    times: Array  # [N], of the targets
    windows: Array  # [N, window_length]
    targets: Array  # [N]

    @classmethod
    def from_series(cls, targets: SignalSeries, history: SignalSeries, window_length: int) -> WindowDataset:
        """Keep each sample of `targets` that follows a complete window in `history`."""
        windows = history.get_windows(targets.slots, window_length)
        is_complete = np.isfinite(windows).all(1)
        targets = targets.select(is_complete)
        return cls(targets.slots, targets.times, windows[is_complete], targets.values)

    @property
    def size(self) -> int:
        return len(self.slots)


class TrainTestSplit:
    """Targets from `first_test_slot` on are for testing. Their windows may start before it."""

    def __init__(self, series: SignalSeries, window_length: int, first_test_slot: int) -> None:
        self.series = series
        self.window_length = window_length
        self.first_test_slot = first_test_slot
        self.training_series = series.select(series.slots < first_test_slot)
        self.train = WindowDataset.from_series(self.training_series, series, window_length)
        self.test = WindowDataset.from_series(series.select(series.slots >= first_test_slot), series, window_length)

    @property
    def scaler(self) -> SignalScaler:
        return SignalScaler(self.training_series)


def split_series(
    series: SignalSeries, window_length: int, test_fraction: float, max_slots: int = MAX_SLOTS
) -> TrainTestSplit:
    """Split the newest `max_slots` samples. Raise UserError if they are too few, or constant."""
    series = series.select(slice(-max_slots, None))
    test_count = max(1, round(len(series.slots) * test_fraction))
    split = TrainTestSplit(series, window_length, int(series.slots[-test_count]))
    if split.train.size < MIN_TRAINING_WINDOWS or split.test.size < MIN_TEST_WINDOWS:
        raise UserError(
            f"too little {series.signal} to study: its {len(series.slots)} slots give {split.train.size} training "
            f"and {split.test.size} test windows of length {window_length}, but {MIN_TRAINING_WINDOWS} and "
            f"{MIN_TEST_WINDOWS} are required; use a longer file, one with fewer gaps, or another --step"
        )
    if not np.ptp(split.training_series.values):
        raise UserError(f"{series.signal} is constant in the training set, so no model can be fitted")
    return split
