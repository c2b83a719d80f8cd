"""Prometheus samples, collected from the daemon at scrape time."""

import heapq
import math
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.quality import VERDICTS, get_flag_names
from streamer.engine.error_sums import FORECASTERS
from streamer.engine.forecasts import EXPERTS
from streamer.engine.kind import Array
from streamer.engine.ramps import DIRECTIONS
from streamer.monitoring.conditions import count_conditions
from streamer.monitoring.health import compute_ages, count_streams_by_health, get_latest_actuals
from streamer.monitoring.metric_families import MetricFamilies
from streamer.monitoring.status import DaemonStatus, GroupStatus
from streamer.storage import database
from streamer.training import outcome

REPORTED_LEADS = (1, 2, 3, 5, 10, 15, 20, 24, 30, 48, 60, 72)  # and the horizon
MAX_WEIGHT_SAMPLES = 256  # streams over which expert weights are averaged
BAD_MESSAGE_REASONS = ("syntax", "shape", "time", "no_signal", "too_large")
FORECAST_LINES = ("value", "p10", "p90")
_RELEASE = version("streamer")


class DaemonCollector(Collector):
    """Runs in an HTTP thread. `fetch_families` must run `sample_daemon` on the daemon's event loop."""

    def __init__(self, fetch_families: Callable[[], MetricFamilies], state_directory: Path) -> None:
        self._fetch_families = fetch_families
        self._state_directory = state_directory

    def collect(self) -> Iterator[Metric]:
        families = self._fetch_families()
        # File system calls can block, so they stay off the event loop.
        families.store_size_bytes.add_metric([], database.get_store_size(self._state_directory))
        families.store_damaged_copies.add_metric([], database.count_damaged_copies(self._state_directory))
        for family in families.to_list():
            family.samples = [sample for sample in family.samples if not math.isnan(sample.value)]
            if family.samples:
                yield family


def list_metric_families() -> list[Metric]:
    """Return every family that the built-in kinds can export, without samples. Process metrics are not included."""
    families = MetricFamilies()
    for advisor_type in (YawAdvisor, SluiceAdvisor):
        families.register_advisor_totals(advisor_type.total_descriptions)
    return families.to_list()


def sample_daemon(status: DaemonStatus, max_stream_count: int) -> MetricFamilies:
    """Copy the daemon's live state into samples. Call it on the event loop; the result shares nothing with it.

    Only the first `max_stream_count` streams of each group get series of their own.
    """
    families = MetricFamilies()
    families.build_info.add_metric([_RELEASE], 1)
    families.config_reload_successful.add_metric([], status.is_config_current)
    families.mqtt_connected.add_metric([], status.connected)
    families.mqtt_subscribed.add_metric([], status.subscribed)
    families.mqtt_limited.add_metric([], status.is_broker_limited)
    families.mqtt_connections.add_metric([], status.connection_count)
    families.mqtt_dropped.add_metric([], status.dropped_count)
    families.store_writable.add_metric([], status.store_writable)
    families.store_commits.add_metric([], status.commit_count)
    families.store_failures.add_metric([], status.commit_failure_count)
    families.store_backlog_bytes.add_metric([], status.backlog_bytes)
    for group in status.groups:
        rows = group.engine.get_started_rows()
        _sample_traffic(families, group)
        _sample_training(families, group)
        _sample_advice(families, group, status.now)
        _sample_scores(families, group)
        _sample_ramps(families, group, status.now, max(max_stream_count, 1))
        for state, count in count_streams_by_health(group.engine, status.now).items():
            families.streams.add_metric([group.name, state], count)
        for flag_name, count in count_conditions(group.engine, rows).items():
            families.flagged_streams.add_metric([group.name, flag_name], count)
        if len(rows):
            _sample_fleet(families, group, rows, status.now)
            _sample_streams(families, group, rows[:max_stream_count], status.now)
    return families


def _sample_traffic(families: MetricFamilies, group: GroupStatus) -> None:
    name, statistics, resampler = group.name, group.statistics, group.engine.resampler
    families.step_seconds.add_metric([name], group.engine.step)
    families.messages.add_metric([name], statistics.message_count)
    families.readings.add_metric([name], resampler.accepted)
    families.forecasts.add_metric([name], statistics.forecast_count)
    families.quarantined_batches.add_metric([name], statistics.quarantined_count)
    # Known label values are exported at zero; otherwise `increase()` would miss their first increment.
    for reason in sorted({*BAD_MESSAGE_REASONS, *statistics.bad_messages}):
        families.bad_messages.add_metric([name, reason], statistics.bad_messages[reason])
    for verdict in VERDICTS:
        families.rejected_readings.add_metric([name, get_flag_names(verdict)[0]], resampler.rejected[verdict])
    for family, histogram in (
        (families.latency_seconds, statistics.latency),
        (families.inference_seconds, statistics.inference_time),
        (families.training_seconds, statistics.training_time),
    ):
        family.add_metric([name], histogram.get_cumulative_buckets(), histogram.sum_s)


def _sample_training(families: MetricFamilies, group: GroupStatus) -> None:
    name, report = group.name, group.training_report
    families.training_active.add_metric([name], group.is_training)
    families.drifts.add_metric([name], group.engine.training_schedule.drift_count)
    for verdict in outcome.VERDICTS:
        families.training_runs.add_metric([name, verdict], group.statistics.training_runs[verdict])
    if network := group.engine.forecaster.network:
        families.model_version.add_metric([name], network.version)
    for signal, information in report.get("mutual_information", {}).items():
        families.input_information.add_metric([name, signal], information)
        families.input_selected.add_metric([name, signal], signal in report["inputs"])


def _sample_advice(families: MetricFamilies, group: GroupStatus, now: float) -> None:
    if group.advisor is None:
        return
    advice_counts = group.statistics.advice_counts
    for action in sorted({"none", *advice_counts}):
        families.advice.add_metric([group.name, action], advice_counts[action])
    for cause, count in group.advisor.count_withdrawals().items():
        families.advice_withdrawn.add_metric([group.name, cause], count)
    families.advice_fallback.add_metric([group.name], group.advisor.count_fallback_assets())
    families.advice_ignored.add_metric([group.name], group.advisor.count_ignoring_assets())
    conflict_count = sum(now < expiry for expiry in group.statistics.conflict_expiries.values())
    families.advice_conflicts.add_metric([group.name], conflict_count)
    counters = families.register_advisor_totals(group.advisor.total_descriptions)
    for total_name, total in group.advisor.get_totals().items():
        counters[total_name].add_metric([group.name], total)


def _sample_scores(families: MetricFamilies, group: GroupStatus) -> None:
    kind, scores = group.engine.kind, group.engine.forecaster.scores.compute_metrics()
    leads = [*(lead for lead in REPORTED_LEADS if lead < kind.horizon), kind.horizon]
    for target, signal in enumerate(kind.targets):
        for lead in leads:
            labels = [group.name, signal, str(lead)]
            families.skill.add_metric(labels, scores["skill"][target, lead - 1])
            families.band_coverage.add_metric(labels, scores["coverage"][target, lead - 1])
            for index, forecaster in enumerate(FORECASTERS):
                families.mae.add_metric([*labels, forecaster], scores["mae"][target, index, lead - 1])
                families.rmse.add_metric([*labels, forecaster], scores["rmse"][target, index, lead - 1])


def _sample_ramps(families: MetricFamilies, group: GroupStatus, now: float, stream_count: int) -> None:
    """Add the `stream_count` streams that are most likely to ramp, so that an alert misses none."""
    peaks = group.statistics.ramp_peaks.values()
    current = {
        peak.asset: peak.probabilities for peak in peaks if peak.valid_until > now and max(peak.probabilities) >= 0
    }
    for asset, probabilities in heapq.nlargest(stream_count, current.items(), key=lambda item: max(item[1])):
        for direction, probability in zip(DIRECTIONS, probabilities, strict=True):
            families.ramp_probability.add_metric([group.name, asset, direction], probability)


def _sample_fleet(families: MetricFamilies, group: GroupStatus, rows: Array, now: float) -> None:
    """Add aggregates over `rows`, which must not be empty."""
    engine = group.engine
    families.data_age_seconds.add_metric([group.name], compute_ages(engine, rows, now).min())
    regime_counts = np.bincount(engine.get_regimes(rows), minlength=len(engine.regimes.centres))
    for regime, count in enumerate(regime_counts.tolist()):
        families.regime_share.add_metric([group.name, str(regime)], count / len(rows))
    stride = 1 + len(rows) // MAX_WEIGHT_SAMPLES
    mean_weights = engine.get_expert_weights(rows[::stride]).mean(0)
    for expert, weight in zip(EXPERTS, mean_weights.tolist(), strict=True):
        families.expert_weight.add_metric([group.name, expert], weight)


def _sample_streams(families: MetricFamilies, group: GroupStatus, rows: Array, now: float) -> None:
    engine, targets = group.engine, group.engine.kind.targets
    ages = compute_ages(engine, rows, now).tolist()
    actuals = get_latest_actuals(engine, rows).tolist()
    earlier_forecasts = engine.get_earlier_forecasts(rows).tolist()
    for index, row in enumerate(rows.tolist()):
        labels = [group.name, engine.assets[row]]
        families.stream_age_seconds.add_metric(labels, ages[index])
        for signal, actual, forecast in zip(targets, actuals[index], earlier_forecasts[index], strict=True):
            families.stream_actual.add_metric([*labels, signal], actual)
            for line, value in zip(FORECAST_LINES, forecast, strict=True):
                families.stream_forecast.add_metric([*labels, signal, line], value)
