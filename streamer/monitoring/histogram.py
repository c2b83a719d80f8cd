"""A histogram of durations. Unlike prometheus-client's, it records a whole batch in one observation."""

from bisect import bisect_left
from itertools import accumulate

LATENCY_BUCKETS_S = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 5.0)
TRAINING_BUCKETS_S = (1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0)


class Histogram:
    def __init__(self, upper_bounds_s: tuple[float, ...] = LATENCY_BUCKETS_S) -> None:
        self.upper_bounds_s = upper_bounds_s
        self.bucket_counts = [0] * (len(upper_bounds_s) + 1)  # the last bucket is unbounded
        self.sum_s = 0.0

    def observe(self, seconds: float, count: int = 1) -> None:
        """Record `count` events that each took `seconds`."""
        self.bucket_counts[bisect_left(self.upper_bounds_s, seconds)] += count
        self.sum_s += seconds * count

    def get_cumulative_buckets(self) -> list[tuple[str, float]]:
        """Return Prometheus's `le` label and the cumulative count of each bucket."""
        labels = [*map(str, self.upper_bounds_s), "+Inf"]
        return list(zip(labels, accumulate(self.bucket_counts), strict=True))
