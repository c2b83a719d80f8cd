"""The name, type, help text and labels of every Prometheus metric. Names and labels are a public interface."""

from collections.abc import Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

NAMESPACE = "streamer"


class MetricFamilies:
    """The families of one scrape, initially empty. Each has the attribute of its name, less the namespace."""

    def __init__(self) -> None:
        self._families: list[Metric] = []
        self._advisor_totals: dict[str, CounterMetricFamily] = {}
        gauge, counter, histogram = self._add_gauge, self._add_counter, self._add_histogram

        self.build_info = gauge("build_info", "The release that is running.", "version")
        self.config_reload_successful = gauge("config_reload_successful", "0 if the last reload was rejected.")
        self.mqtt_connected = gauge("mqtt_connected", "1 while the broker has accepted the connection.")
        self.mqtt_subscribed = gauge("mqtt_subscribed", "1 while the broker has granted every subscription.")
        self.mqtt_limited = gauge("mqtt_limited", "1 while a limit of the broker weakens a delivery guarantee.")
        self.mqtt_connections = counter("mqtt_connections", "Connections that the broker accepted.")
        self.mqtt_dropped = counter("mqtt_dropped", "Forecasts and advice dropped because they could not be sent.")

        self.store_writable = gauge("store_writable", "0 while commits fail.")
        self.store_commits = counter("store_commits", "Transactions committed.")
        self.store_failures = counter("store_failures", "Commits that failed and were retried.")
        self.store_backlog_bytes = gauge("store_backlog_bytes", "Size of the messages waiting for a commit.")
        self.store_size_bytes = gauge("store_size_bytes", "Size of the store's files.")
        self.store_damaged_copies = gauge("store_damaged_copies", "Damaged stores kept in the state directory.")

        self.quarantined_batches = counter("quarantined_batches", "Batches quarantined after an error.", "group")
        self.messages = counter("messages", "MQTT messages received.", "group")
        self.bad_messages = counter("bad_messages", "Messages that could not be decoded.", "group", "reason")
        self.readings = counter("readings", "Readings accepted into a slot (averaging interval).", "group")
        self.rejected_readings = counter("rejected_readings", "Readings or values rejected.", "group", "reason")
        self.forecasts = counter("forecasts", "Forecasts made.", "group")
        self.advice = counter("advice", "Advice messages issued.", "group", "action")
        self.advice_withdrawn = gauge("advice_withdrawn", "Assets whose advice is withdrawn.", "group", "cause")
        self.advice_fallback = gauge("advice_fallback", "Assets whose advice does without a faulty sensor.", "group")
        self.advice_ignored = gauge("advice_ignored", "Assets whose controller does not follow its advice.", "group")
        self.advice_conflicts = gauge("advice_conflicts", "Assets that another instance also advises.", "group")
        self.latency_seconds = histogram("latency_seconds", "Time from a message to its forecast.", "group")
        self.inference_seconds = histogram("inference_seconds", "Engine time for one batch of forecasts.", "group")

        self.training_seconds = histogram("training_seconds", "Duration of a fine-tuning run.", "group")
        self.training_runs = counter("training_runs", "Finished fine-tuning runs.", "group", "outcome")
        self.training_active = gauge("training_active", "1 while the group's network is being fine-tuned.", "group")
        self.drifts = counter("drifts", "Alarms of the drift detector.", "group")
        self.model_version = gauge("model_version", "Version of the network in use; 0 is the shipped one.", "group")
        self.input_information = gauge(
            "input_information", "Normalised mutual information of a weather input with power.", "group", "signal"
        )
        self.input_selected = gauge("input_selected", "1 for a weather input that the network uses.", "group", "signal")

        self.step_seconds = gauge("step_seconds", "Duration of one slot.", "group")
        self.streams = gauge("streams", "Streams by state: ok, suspect or stale.", "group", "state")
        self.flagged_streams = gauge("flagged_streams", "Streams whose newest forecast has the flag.", "group", "flag")
        self.data_age_seconds = gauge("data_age_seconds", "Time since the end of the group's newest slot.", "group")
        self.regime_share = gauge("regime_share", "Fraction of the streams in each regime.", "group", "regime")
        self.expert_weight = gauge("expert_weight", "Mean weight of each expert in the ensemble.", "group", "expert")

        by_lead = ("group", "signal", "lead")
        self.mae = gauge("mae", "Recent mean absolute error, in the signal's unit.", *by_lead, "expert")
        self.rmse = gauge("rmse", "Recent root mean squared error, in the signal's unit.", *by_lead, "expert")
        self.skill = gauge("skill", "1 minus the ratio of the ensemble's recent RMSE to the baseline's.", *by_lead)
        self.band_coverage = gauge("band_coverage", "Recent coverage of the p10-p90 prediction interval.", *by_lead)

        by_asset = ("group", "asset")
        self.stream_age_seconds = gauge("stream_age_seconds", "Time since the end of the newest slot.", *by_asset)
        self.ramp_probability = gauge(
            "ramp_probability", "Highest probability of a ramp within the horizon.", *by_asset, "direction"
        )
        self.stream_actual = gauge("stream_actual", "Value of the stream's newest slot.", *by_asset, "signal")
        self.stream_forecast = gauge(
            "stream_forecast", "Forecast for the newest slot, made about a horizon before.", *by_asset, "signal", "line"
        )

    def register_advisor_totals(self, descriptions: Mapping[str, str]) -> Mapping[str, CounterMetricFamily]:
        """Add a counter for each new name in an advisor's `total_descriptions`, and return all of them by name."""
        for name, description in descriptions.items():
            if name not in self._advisor_totals:
                self._advisor_totals[name] = self._add_counter(name, description, "group")
        return self._advisor_totals

    def to_list(self) -> list[Metric]:
        return list(self._families)

    def _add_gauge(self, name: str, description: str, *labels: str) -> GaugeMetricFamily:
        return self._add_family(GaugeMetricFamily(f"{NAMESPACE}_{name}", description, labels=labels))

    def _add_counter(self, name: str, description: str, *labels: str) -> CounterMetricFamily:
        return self._add_family(CounterMetricFamily(f"{NAMESPACE}_{name}", description, labels=labels))

    def _add_histogram(self, name: str, description: str, *labels: str) -> HistogramMetricFamily:
        return self._add_family(HistogramMetricFamily(f"{NAMESPACE}_{name}", description, labels=labels))

    def _add_family[Family: Metric](self, family: Family) -> Family:
        self._families.append(family)
        return family
