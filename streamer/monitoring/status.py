"""What the daemon exposes to monitoring.

Engines, advisors and statistics are live objects without locks. Read them only on the daemon's event loop.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamer.advice.advisor import Advisor
from streamer.advice.message import Advice
from streamer.engine.engine import Engine
from streamer.monitoring.histogram import TRAINING_BUCKETS_S, Histogram

MAX_LATEST_ADVICE = 1000  # `latest_advice` covers the streams whose row index is below this


class RampPeak(NamedTuple):
    """The highest ramp probabilities in a stream's newest forecast."""

    asset: str
    valid_until: float  # epoch seconds
    probabilities: list[float]  # up, then down; NaN if the forecast has none


@dataclass(slots=True)
class GroupStatistics:
    """One group's counters since the daemon started. The daemon updates them in place."""

    message_count: int = 0
    forecast_count: int = 0
    quarantined_count: int = 0
    bad_messages: Counter[str] = field(default_factory=Counter)  # by reason
    advice_counts: Counter[str] = field(default_factory=Counter)  # by action
    training_runs: Counter[str] = field(default_factory=Counter)  # by verdict
    latency: Histogram = field(default_factory=Histogram)
    inference_time: Histogram = field(default_factory=Histogram)
    training_time: Histogram = field(default_factory=lambda: Histogram(TRAINING_BUCKETS_S))
    latest_forecasts: dict[str, bytes] = field(default_factory=dict)  # payloads, by asset
    latest_advice: dict[str, Advice] = field(default_factory=dict)  # by asset
    ramp_peaks: dict[int, RampPeak] = field(default_factory=dict)  # by row
    conflict_expiries: dict[str, float] = field(default_factory=dict)  # of another instance's advice, by asset


@dataclass(frozen=True, slots=True)
class GroupStatus:
    name: str
    engine: Engine
    advisor: Advisor | None
    training_report: Mapping[str, Any]  # of the network in use; empty for the shipped one
    is_training: bool
    statistics: GroupStatistics


@dataclass(frozen=True, slots=True)
class DaemonStatus:
    now: float  # epoch seconds
    connected: bool
    subscribed: bool
    connection_count: int
    dropped_count: int  # outgoing messages that could not be sent
    store_writable: bool
    commit_count: int
    commit_failure_count: int
    backlog_bytes: int  # waiting for a commit
    groups: list[GroupStatus]
    is_config_current: bool = True  # false after a rejected reload
    is_broker_limited: bool = False
