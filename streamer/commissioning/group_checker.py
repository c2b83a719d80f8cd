"""A dry run of one group's decoding and validation on live messages."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from streamer.commissioning.listener import ReceivedMessage
from streamer.config.groups import GroupSettings
from streamer.core.errors import BadMessage
from streamer.core.periods import Schedule
from streamer.core.quality import Quality, get_flag_names
from streamer.core.signals import SIGNALS, Reading
from streamer.core.weather import WeatherRun
from streamer.engine.resampler import Resampler
from streamer.engine.validation import Sensor, check_value
from streamer.inputs.payloads.decoder import Trace

# The flags that reject a whole reading, as opposed to one of its values.
_READING_FLAGS = Quality.DUPLICATE | Quality.LATE | Quality.RETAINED | Quality.FUTURE | Quality.RATE | Quality.STREAMS
_MAX_OUT_OF_RANGE_FRACTION = 0.25  # a larger fraction suggests a wrong unit or mapping


class GroupChecker:
    """Applies the daemon's decoder and validation, starting with no history, and counts the results."""

    def __init__(self, settings: GroupSettings) -> None:
        self.settings = settings
        self.decoder = settings.make_decoder()
        self.advance_decoder = settings.make_advance_decoder()
        self.message_count = 0
        self.bad_message_count = 0
        self.status_counts: Counter[str] = Counter()  # of values
        self.setting_conflicts: set[str] = set()  # messages that name a setting which the values contradict
        self.level_readings: list[Reading] = []  # those whose sea level is valid
        self._kind = settings.make_kind()
        self._valid_signals: set[str] = set()
        self._is_in_range_counts: defaultdict[str, Counter[bool]] = defaultdict(Counter)  # by signal
        self._resampler = Resampler(settings.spec.kind_type.signals, settings.step, settings.stream_limit)
        self._sensors: defaultdict[str, dict[str, Sensor]] = defaultdict(dict)  # by asset, then by signal

    @property
    def has_valid_target(self) -> bool:
        """Whether any signal that the group forecasts has had a valid value."""
        return not self._valid_signals.isdisjoint(self.settings.spec.kind_type.targets)

    @property
    def has_failed(self) -> bool:
        has_wrong_values = self.list_out_of_range_signals() or self.setting_conflicts
        return bool(self.bad_message_count or not self.has_valid_target or has_wrong_values)

    def matches_topic(self, topic: str) -> bool:
        return self.advance_decoder.matches_topic(topic) or self.decoder.matches_topic(topic)

    def list_out_of_range_signals(self) -> list[str]:
        """Return the signals of which more than `_MAX_OUT_OF_RANGE_FRACTION` of the numbers were out of range."""
        counts_by_signal = self._is_in_range_counts.items()
        return [
            name for name, counts in counts_by_signal if counts[False] > _MAX_OUT_OF_RANGE_FRACTION * counts.total()
        ]

    def check_advance_message(self, message: ReceivedMessage) -> WeatherRun | Schedule | None:
        """Decode a message on the weather or schedule topic. Raises BadMessage."""
        with self._count_message():
            return self.advance_decoder.decode(message.topic, message.payload, message.arrival)

    def check_message(self, message: ReceivedMessage) -> Iterator[tuple[Trace, str]]:
        """Yield each value of `message` with its status: "ok", or why it is rejected. Raises BadMessage."""
        traces = self.decoder.traces = []
        with self._count_message():
            readings = self.decoder.decode(message.topic, message.payload, message.arrival)
        traces_by_reading = defaultdict(list)
        for trace in traces:
            traces_by_reading[id(trace.reading)].append(trace)
        for reading in readings:
            reading_error = self._check_reading(reading, message)
            if reading.held:
                continue
            for trace in traces_by_reading[id(reading)]:
                status = reading_error or self._check_value(reading, trace.signal) or "ok"
                self.status_counts[status] += 1
                value = reading.values[trace.signal]
                if status != "other asset" and not math.isnan(value):
                    limits = SIGNALS[trace.signal]
                    self._is_in_range_counts[trace.signal][limits.low <= value <= limits.high] += 1
                if status == "ok":
                    self._valid_signals.add(trace.signal)
                    if trace.signal == "level":
                        self.level_readings.append(reading)
                    if conflict := self._kind.find_setting_conflict(reading.asset, trace.signal, value):
                        self.setting_conflicts.add(conflict)
                yield trace, status

    @contextmanager
    def _count_message(self) -> Iterator[None]:
        self.message_count += 1
        try:
            yield
        except BadMessage:
            self.bad_message_count += 1
            raise

    def _check_reading(self, reading: Reading, message: ReceivedMessage) -> str:
        """Return why the whole of `reading` is rejected, or ""."""
        if not self.settings.is_asset_served(reading.asset):
            return "other asset"
        if reading.asset in self.settings.total_names:
            self.setting_conflicts.add("readings have the name of a site's total; give the total another name")
            return "site total"
        self._resampler.rejected.clear()
        self._resampler.add_readings([reading], message.arrival, Quality.RETAINED.value if message.retained else 0)
        self._resampler.drain_slots()
        return ", ".join(get_flag_names(sum(self._resampler.rejected) & _READING_FLAGS.value))

    def _check_value(self, reading: Reading, signal: str) -> str:
        """Return why one value is rejected, or "". The resampler does not report its rejections by signal."""
        flag = check_value(self._sensors[reading.asset], signal, reading.values[signal], reading.time, False)
        return "".join(get_flag_names(flag))
