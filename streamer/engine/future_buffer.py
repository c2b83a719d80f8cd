"""Decides which clock to trust when a stream's timestamps are ahead of the host's clock."""

import msgspec

from streamer.core.signals import Reading
from streamer.core.times import DAY

MAX_CLOCK_SKEW_S = 60  # a timestamp may be ahead by one step plus this
SKEW_CONFIRMATION_COUNT = 5  # consecutive messages that confirm the stream's clock, if they are ahead by the same time
SKEW_VARIATION_S = 30  # how much that time may vary
SKEW_CONFIRMATION_S = 600  # how long they must also persist if they are over a day ahead
MIN_VALID_HOST_TIME = 1_767_225_600  # 2026-01-01; an earlier host clock has not been set


class FutureReadingBuffer(msgspec.Struct, array_like=True, gc=False):
    """Holds readings with future timestamps until the skew is confirmed. It is stored by field order.

    A skewed clock stays ahead by a constant time. The rows of a forecast, sent on a sensor's topic, do not.
    """

    first_arrival: float
    readings: list[Reading] = []
    newest_arrival: float = -1
    skew_s: float = 0
    message_count: int = 0  # in a row whose first reading had about `skew_s`

    def add_reading(self, reading: Reading, arrival: float, capacity: int) -> None:
        """Append `reading`. The buffer restarts if the reading is over a day from the previous one."""
        if self.readings and abs(reading.time - self.readings[-1].time) > DAY:
            self.readings, self.first_arrival = [], arrival
        self.readings.append(reading)
        del self.readings[: -max(capacity, SKEW_CONFIRMATION_COUNT)]
        if arrival != self.newest_arrival:
            if abs(reading.time - arrival - self.skew_s) > SKEW_VARIATION_S:
                self.skew_s, self.message_count = reading.time - arrival, 0
            self.newest_arrival = arrival
            self.message_count += 1

    def is_skew_confirmed(self, arrival: float, newest_accepted_time: float, tolerance_s: float) -> bool:
        """Return whether to trust the stream's clock over the host's, which reads `arrival`."""
        time = self.readings[-1].time
        host_clock_is_behind = arrival + tolerance_s < newest_accepted_time and time < newest_accepted_time + DAY
        if arrival < MIN_VALID_HOST_TIME or host_clock_is_behind:
            return True
        if self.message_count < SKEW_CONFIRMATION_COUNT:
            return False
        return time - arrival <= DAY or abs(arrival - self.first_arrival) >= SKEW_CONFIRMATION_S
