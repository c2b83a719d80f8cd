"""One group's pipeline outputs into MQTT topics and payloads."""

import msgspec

from streamer.config.groups import GroupSettings
from streamer.core.cache import BoundedCache
from streamer.engine.forecasts import Forecasts
from streamer.engine.kind import Kind
from streamer.engine.ramps import RampForecasts, forecast_ramps
from streamer.inputs.payloads.topics import escape_topic_level
from streamer.monitoring.status import GroupStatistics, RampPeak
from streamer.mqtt.forecast_message import ForecastEncoder
from streamer.pipeline.outputs import AdviceBatch

type Publication = tuple[str, bytes]


class OutputEncoder:
    def __init__(self, topic_prefix: str, kind: Kind, settings: GroupSettings, statistics: GroupStatistics) -> None:
        self._forecast_encoder = ForecastEncoder(kind, settings.quantiles)
        self._kind, self._statistics = kind, statistics
        self._ramp = settings.ramp.build_definition(kind) if settings.ramp else None
        # Keyed by name, not by row: a rollback may give a row to another asset.
        self._forecast_topics = BoundedCache(lambda asset: f"{topic_prefix}/{escape_topic_level(asset)}/forecast")
        self._advice_topics = BoundedCache(lambda asset: f"{topic_prefix}/{escape_topic_level(asset)}/advice")

    def encode_forecasts(
        self, forecasts: Forecasts, assets: list[str], used_inputs: tuple[str, ...]
    ) -> list[Publication]:
        """`assets` are the names by row, and `used_inputs` are the signals that the active models read."""
        topics = [self._forecast_topics[assets[row]] for row in forecasts.rows.tolist()]
        ramps = self._forecast_ramps(forecasts, assets)
        return list(zip(topics, self._forecast_encoder.encode(forecasts, used_inputs, ramps), strict=True))

    def encode_advice(self, batches: list[AdviceBatch]) -> list[Publication]:
        return [
            (self._advice_topics[message.asset], msgspec.json.encode(message))
            for batch in batches
            for message in batch.messages
        ]

    def _forecast_ramps(self, forecasts: Forecasts, assets: list[str]) -> RampForecasts | None:
        """Also record each stream's highest probabilities, for the metrics."""
        if self._ramp is None:
            return None
        ramps = forecast_ramps(self._kind, forecasts, self._ramp)
        ends = (forecasts.origins + self._kind.step * self._kind.horizon).tolist()
        for row, end, peaks in zip(forecasts.rows.tolist(), ends, ramps.probabilities.max(-1).tolist(), strict=True):
            self._statistics.ramp_peaks[row] = RampPeak(assets[row], end, peaks)
        return ramps
