"""Decides when a group's network is due for fine-tuning. It counts slots, not seconds, so backtests are repeatable."""

from typing import ClassVar

import numpy as np

from streamer.core.times import DAY
from streamer.engine.kind import Array, State
from streamer.engine.river_estimators import PageHinkley
from streamer.engine.state import check_shapes

MIN_TOTAL_SLOTS = 500  # over all of the group's streams, before the first run
MIN_INTERVAL_SLOTS = 150
MAX_INTERVAL_SLOTS, MAX_INTERVAL_S = 10_000, 180 * DAY  # the shorter applies, unless an interval is configured
DRIFT_INTERVAL_RATIO = 0.4  # drift shortens the interval to this fraction
MAX_DETECTOR_SAMPLES = 10_000


class TrainingSchedule:
    state_version: ClassVar[int] = 1

    def __init__(self, step: float, interval_s: float | None = None) -> None:
        interval_slots = interval_s / step if interval_s else min(MAX_INTERVAL_SLOTS, MAX_INTERVAL_S / step)
        self.max_interval_slots = max(MIN_INTERVAL_SLOTS, interval_slots)
        self.total_slots = 0
        self.max_stream_slots = 0  # the slot count of the longest stream
        self.last_run = 0  # `max_stream_slots` when the last run started
        self.drift_count = 0
        self.has_drifted = False  # since the last run
        self._detector = PageHinkley(delta=0.03, threshold=8, mode="up")
        self._detector_samples: list[float] = []  # replayed on restore, as river can only pickle a detector

    @property
    def is_due(self) -> bool:
        # While the history is short, each run waits for it to double.
        interval = min(self.last_run, self.max_interval_slots) * (DRIFT_INTERVAL_RATIO if self.has_drifted else 1)
        next_run = self.last_run + max(interval, MIN_INTERVAL_SLOTS)
        return self.total_slots >= MIN_TOTAL_SLOTS and self.max_stream_slots >= next_run

    def mark_started(self) -> None:
        self.last_run, self.has_drifted = self.max_stream_slots, False
        self._reset_detector()

    def count_slots(self, slot_count: int, max_stream_slots: int) -> None:
        self.total_slots += slot_count
        self.max_stream_slots = max(self.max_stream_slots, max_stream_slots)

    def detect_drift(self, relative_losses: Array) -> None:
        """Feed the detector the network's excess error over the linear expert's, each from -1 to 1."""
        for loss in relative_losses.tolist():
            self._detector_samples.append(loss)
            self._detector.update(loss)
            if self._detector.drift_detected:
                self.has_drifted = True
                self.drift_count += 1
            if self._detector.drift_detected or len(self._detector_samples) >= MAX_DETECTOR_SAMPLES:
                self._reset_detector()

    def _reset_detector(self) -> None:
        self._detector, self._detector_samples = self._detector.clone(), []

    def export_state(self) -> State:
        counters = [self.total_slots, self.max_stream_slots, self.last_run, self.drift_count, self.has_drifted]
        return {"counters": np.array(counters, np.int64), "detector_samples": np.array(self._detector_samples)}

    def restore_state(self, state: State) -> None:
        check_shapes(state, {"counters": self.export_state()["counters"].shape, "detector_samples": (None,)})
        counters = state["counters"].tolist()
        self.total_slots, self.max_stream_slots, self.last_run, self.drift_count, has_drifted = counters
        self.has_drifted = bool(has_drifted)
        self._reset_detector()
        self.detect_drift(state["detector_samples"])
