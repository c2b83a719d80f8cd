"""Resolution of local times in the hour that repeats when daylight saving ends, by the order of a series."""

from itertools import pairwise

from streamer.inputs.payloads.formats.base import Record
from streamer.inputs.timestamps import RepeatedTime

_MAX_SERIES = 65_536


class RepeatedHourResolver:
    def __init__(self, step: float) -> None:
        self._step = step
        self._newest_times: dict[tuple[object, ...], float] = {}  # by series

    def resolve_times(self, topic: str, records: list[Record], arrival: float) -> None:
        """Replace each RepeatedTime in `records` with the time of the pass that it belongs to."""
        if len(self._newest_times) > _MAX_SERIES:
            self._newest_times.clear()
        records_by_series: dict[tuple[object, ...], list[tuple[Record, float]]] = {}
        for record in records:
            if (time := record.time) is not None:
                series: tuple[object, ...] = topic, str(record.asset), record.sender, *record.fields
                records_by_series.setdefault(series, []).append((record, time))
        for series, entries in records_by_series.items():
            times = [time for _, time in entries]
            if RepeatedTime in map(type, times):
                times = _choose_passes(times, self._newest_times.get(series), arrival, self._step)
                for (record, _), time in zip(entries, times, strict=True):
                    record.time = float(time)
            self._newest_times[series] = max(times)


def _choose_passes(times: list[float], previous_time: float | None, arrival: float, step: float) -> list[float]:
    """`times` is one series in one message, and `previous_time` its newest time in earlier messages."""
    clock_times = [time.first_pass if type(time) is RepeatedTime else time for time in times]
    if sum((later > earlier) - (later < earlier) for earlier, later in pairwise(clock_times)) < -1:  # newest first
        return _choose_passes(times[::-1], previous_time, arrival, step)[::-1]
    # The second pass starts where the local clock steps back.
    pairs = enumerate(pairwise(clock_times), 1)
    end = next((index for index, (old, new) in pairs if new <= old and type(times[index]) is RepeatedTime), 0)
    previous_time = times[0] if type(times[0]) is not RepeatedTime else previous_time
    if not end and previous_time is not None and (previous_time < clock_times[0] or times[0] == clock_times[0]):
        is_live_after_gap = clock_times[0] - previous_time > step and abs(arrival - times[-1]) <= step
        end = 0 if is_live_after_gap else len(times)
    return clock_times[:end] + times[end:]
