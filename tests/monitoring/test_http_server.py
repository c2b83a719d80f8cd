import asyncio
import socket
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamer.config.settings import Settings
from streamer.core.errors import UserError
from streamer.monitoring import http_server
from streamer.monitoring.metrics import list_metric_families, sample_daemon
from streamer.monitoring.status import DaemonStatus, GroupStatistics, GroupStatus
from tests.support.brokers import find_free_port
from tests.support.sites import feed_readings, make_engine, make_site

LOOP_THREAD_NAME = "event loop"
# The label names of each metric of release 0.1.0 that a wind group without an advisor exports.
RELEASED_LABELS = {
    "": """mqtt_connected mqtt_subscribed mqtt_connections mqtt_dropped store_writable store_commits store_failures
        store_backlog_bytes store_size_bytes store_damaged_copies""",
    "version": "build_info",
    "group": """quarantined_batches messages readings forecasts latency_seconds inference_seconds training_seconds
        training_active drifts model_version step_seconds data_age_seconds""",
    "group reason": "bad_messages rejected_readings",
    "group outcome": "training_runs",
    "group state": "streams",
    "group regime": "regime_share",
    "group expert": "expert_weight",
    "group signal": "input_information input_selected",
    "group signal lead": "skill band_coverage",
    "group signal lead expert": "mae rmse",
    "group asset": "stream_age_seconds",
    "group asset signal": "stream_actual",
    "group asset signal line": "stream_forecast",
}


class ThreadRecorder:
    """A proxy that records the name of each thread that reads an attribute of `target`."""

    def __init__(self, target):
        self._target = target
        self.thread_names = set()

    def __getattr__(self, name):
        self.thread_names.add(threading.current_thread().name)
        return getattr(self._target, name)


def make_status(engine, statistics=None, advisor=None):
    report = {"mutual_information": {"temperature": 0.25}, "inputs": ["temperature"]}
    return DaemonStatus(
        now=float(engine.get_newest_slots(engine.get_started_rows())[0] * engine.step),
        connected=True,
        subscribed=True,
        connection_count=1,
        dropped_count=0,
        store_writable=True,
        commit_count=7,
        commit_failure_count=0,
        backlog_bytes=0,
        groups=[GroupStatus("turbines", engine, advisor, report, False, statistics or GroupStatistics())],
    )


@pytest.fixture
def engine():
    engine = make_engine("wind")
    feed_readings(engine, make_site("wind", 100).iter_readings("wt1"))
    return engine


@pytest.fixture
def settings(tmp_path):
    group = {"kind": "wind", "topic": "sensors/{asset}/wind", "step": "1min"}
    return Settings(metrics={"port": find_free_port()}, state={"dir": tmp_path}, groups={"turbines": group})


@contextmanager
def run_server(settings, get_status):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name=LOOP_THREAD_NAME)
    thread.start()
    try:
        with http_server.serve_http(settings, loop, get_status):
            yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def fetch_path(settings, path):
    connection = HTTPConnection("127.0.0.1", settings.metrics.port, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.mark.parametrize("path", ["/metrics", "/"])
def test_live_state_is_read_only_on_the_event_loop(settings, engine, path):
    statistics = GroupStatistics()
    statistics.latency = ThreadRecorder(statistics.latency)
    engine.forecaster.scores = scores = ThreadRecorder(engine.forecaster.scores)
    status = ThreadRecorder(make_status(recorded_engine := ThreadRecorder(engine), statistics))
    recorded_engine.thread_names.clear()
    with run_server(settings, lambda: status):
        assert fetch_path(settings, path)[0] == HTTPStatus.OK
    assert scores.thread_names == recorded_engine.thread_names == status.thread_names == {LOOP_THREAD_NAME}
    assert statistics.latency.thread_names <= {LOOP_THREAD_NAME}


def test_samples_do_not_change_with_later_batches(engine):
    statistics = GroupStatistics()
    families = sample_daemon(make_status(engine, statistics), 50).to_list()
    expected = repr(families)
    statistics.latency.observe(0.1)
    feed_readings(engine, list(make_site("wind", 200).iter_readings("wt1"))[100:])
    assert repr(families) == expected
    assert repr(sample_daemon(make_status(engine, statistics), 50).to_list()) != expected


def test_released_metrics_keep_their_names_and_labels(settings, engine):
    with run_server(settings, lambda: make_status(engine)):
        text = fetch_path(settings, "/metrics")[1]
    actual = {
        family.name.removeprefix("streamer_"): {frozenset(sample.labels) - {"le"} for sample in family.samples}
        for family in text_string_to_metric_families(text)
        if not family.name.startswith("streamer_process_")
    }
    expected = {
        name: {frozenset(labels.split())} for labels, names in RELEASED_LABELS.items() for name in names.split()
    }
    assert {name: actual.get(name) for name in expected} == expected
    assert {f"streamer_{name}" for name in expected} < {family.name for family in list_metric_families()}
    assert "NaN" not in text


def test_advisor_totals_are_exported_as_counters(settings, engine):
    advisor = settings.groups["turbines"].create_advisor(engine)
    with run_server(settings, lambda: make_status(engine, advisor=advisor)):
        lines = fetch_path(settings, "/metrics")[1].splitlines()
    assert 'streamer_advice_total{action="none",group="turbines"} 0.0' in lines
    assert advisor.total_descriptions
    assert {f'streamer_{name}_total{{group="turbines"}} 0.0' for name in advisor.total_descriptions} <= set(lines)


def test_blocked_event_loop_returns_service_unavailable(settings, engine, monkeypatch):
    monkeypatch.setattr(http_server, "LOOP_TIMEOUT_S", 0.05)
    released = threading.Event()
    with run_server(settings, lambda: make_status(engine)) as loop:
        loop.call_soon_threadsafe(released.wait, 60)
        status = fetch_path(settings, "/metrics")[0]
        released.set()
        monkeypatch.undo()
        assert (status, fetch_path(settings, "/metrics")[0]) == (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.OK)


def test_port_in_use_names_the_setting(settings):
    with (
        socket.create_server(("127.0.0.1", settings.metrics.port)),
        pytest.raises(UserError, match=r"metrics\.port"),
        run_server(settings, None),
    ):
        pass
