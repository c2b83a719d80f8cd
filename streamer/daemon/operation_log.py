"""Keeps what one group published, and its advisor's counters, for `streamer report` and `latest`."""

import math
from functools import partial

from streamer.core.times import HOUR
from streamer.monitoring.status import GroupStatistics
from streamer.pipeline.outputs import Ledger
from streamer.storage.database import Write
from streamer.storage.forecast_log import ForecastLog, LoggedForecast
from streamer.storage.ledger import add_ledger


class OperationLog:
    def __init__(self, series_id: int, step: float, statistics: GroupStatistics) -> None:
        self._series_id, self._latest_forecasts = series_id, statistics.latest_forecasts
        self.forecasts = ForecastLog(series_id, step)
        self._hour_start = self._ledger_hour_start = math.nan

    def add_forecasts(self, forecasts: list[LoggedForecast], stream_count: int, now: float, age_s: float) -> None:
        self._latest_forecasts.update(forecasts)
        self.forecasts.add_forecasts(forecasts, stream_count, now, age_s)

    def advance_hour(self, now: float) -> bool:
        """Return whether an hour has ended since the last call, so that its counters are due."""
        hour_start = now // HOUR * HOUR
        self._ledger_hour_start = hour_start if math.isnan(self._hour_start) else self._hour_start
        self._hour_start = hour_start
        return hour_start != self._ledger_hour_start

    def record_ledger(self, ledger: Ledger) -> Write:
        return partial(add_ledger, series_id=self._series_id, hour_start=self._ledger_hour_start, ledger=ledger)
