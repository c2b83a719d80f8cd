"""The forecast messages that were published, as they were sent. `streamer report` scores them."""

import sqlite3
import zlib
from collections.abc import Iterator
from functools import partial

import msgspec

from streamer.core.times import DAY
from streamer.storage.database import Write

MAX_BYTES_PER_DAY = 32 << 20  # for one group, before compression; a group that publishes more is sampled evenly
MAX_CHUNK_BYTES, MAX_CHUNK_DELAY_S = 256 << 10, 300
_GOLDEN_RATIO = 0.6180339887498949  # its multiples, modulo 1, fall evenly on any rotation of assets

type LoggedForecast = tuple[str, bytes]  # the asset, and the payload


class ForecastLog:
    """Buffers one group's forecasts, so that they cost the flash one write per chunk and not one per commit."""

    def __init__(self, series_id: int, step: float) -> None:
        self._series_id, self._slots_per_day = series_id, DAY / step
        self._buffer: list[LoggedForecast] = []
        self._byte_count, self._phase = 0, 0.0
        self._first_time = self._last_time = self._first_age_s = 0.0

    def add_forecasts(self, forecasts: list[LoggedForecast], stream_count: int, now: float, age_s: float) -> None:
        if not self._buffer:
            self._first_time, self._last_time, self._first_age_s = now, now, age_s
        self._first_time, self._last_time = min(self._first_time, now), max(self._last_time, now)
        sampling_rate = MAX_BYTES_PER_DAY / (stream_count * self._slots_per_day * len(forecasts[0][1]))
        for forecast in forecasts:
            self._phase = (self._phase + _GOLDEN_RATIO) % 1
            if self._phase < sampling_rate:
                self._buffer.append(forecast)
                self._byte_count += len(forecast[1])

    def drain_chunk(self, age_s: float, is_final: bool = False) -> list[Write]:
        """Return the write of the buffered forecasts, if they are due or `is_final`."""
        is_due = self._byte_count >= MAX_CHUNK_BYTES or age_s >= self._first_age_s + MAX_CHUNK_DELAY_S
        if not self._buffer or not (is_due or is_final):
            return []
        forecasts, self._buffer, self._byte_count = self._buffer, [], 0
        return [partial(_insert_chunk, (self._series_id, self._first_time, self._last_time, age_s), forecasts)]


def iter_forecasts(db: sqlite3.Connection, series_id: int, start: float, end: float) -> Iterator[LoggedForecast]:
    """Yield, oldest first, the chunks that hold forecasts published from `start` to `end`."""
    query = "SELECT forecasts FROM forecast_log WHERE series = ? AND last_time >= ? AND first_time <= ? ORDER BY id"
    for (compressed,) in db.execute(query, (series_id, start, end)):
        yield from _decode_chunk(compressed)


def find_latest_forecast(db: sqlite3.Connection, series_id: int, asset: str) -> bytes | None:
    for (compressed,) in db.execute(
        "SELECT forecasts FROM forecast_log WHERE series = ? ORDER BY id DESC", (series_id,)
    ):
        if payload := dict(_decode_chunk(compressed)).get(asset):
            return payload
    return None


def _insert_chunk(
    key: tuple[int, float, float, float], forecasts: list[LoggedForecast], db: sqlite3.Connection
) -> None:
    row = (*key, zlib.compress(msgspec.msgpack.encode(forecasts), 3))
    db.execute("INSERT INTO forecast_log (series, first_time, last_time, age, forecasts) VALUES (?, ?, ?, ?, ?)", row)


def _decode_chunk(compressed: bytes) -> list[LoggedForecast]:
    return msgspec.msgpack.decode(zlib.decompress(compressed), type=list[tuple[str, bytes]])
