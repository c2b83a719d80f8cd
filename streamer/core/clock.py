"""Injectable time sources for the daemon."""

import time


class Clock:
    """The system clock. `speed` is the number of clock seconds per real second."""

    speed = 1.0

    def get_time(self) -> float:
        """Return seconds since the epoch."""
        return time.time()

    def get_monotonic_time(self) -> float:
        """Return seconds since an arbitrary start, unaffected by system clock adjustments."""
        return time.monotonic() * self.speed


class FastClock(Clock):
    """A clock that runs at `speed` times real time from `start_time`, in epoch seconds."""

    def __init__(self, speed: float, start_time: float) -> None:
        self.speed = speed
        self._start_time = start_time
        self._monotonic_start = time.monotonic()

    def get_time(self) -> float:
        return self._start_time + self.speed * (time.monotonic() - self._monotonic_start)
