"""One demo, under the unit's seccomp restrictions and scraped by a real Prometheus."""

import json
import math
import re
import subprocess
import sys
import time
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy import confined
from tests.deploy.prometheus import CONFIG_DIRECTORY, Prometheus, fetch_text, try_fetch_text
from tests.support.brokers import find_free_port, wait_until
from tests.support.daemons import STREAMER_COMMAND

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/streamer.json").read_text())
TIMEOUT_S = 180


@pytest.fixture(scope="module")
def demo(program, tmp_path_factory):
    """Yield the demo's `metrics_port` and the `prometheus` that scrapes it."""
    program("systemd-analyze")
    port = find_free_port()
    command = [
        *STREAMER_COMMAND,
        "demo",
        "--speed",
        "300",
        "--port",
        str(find_free_port()),
        "--metrics-port",
        str(port),
    ]
    with (
        Prometheus(program, tmp_path_factory.mktemp("demo") / "prometheus", port) as prometheus,
        subprocess.Popen([sys.executable, confined.__file__, *command], stdout=subprocess.DEVNULL) as process,
    ):

        def has_sluice_advice():
            assert process.poll() is None
            time.sleep(0.2)
            return 'action="operate"' in (try_fetch_text(port, "/metrics") or "")

        try:
            wait_until(has_sluice_advice, TIMEOUT_S)
            yield SimpleNamespace(metrics_port=port, prometheus=prometheus)
        finally:
            process.terminate()
    assert process.returncode == 0


def substitute_variables(text, variables):
    return re.sub(r"\$(\w+)", lambda match: "|".join(variables[match[1]]), text)


def find_empty_queries(prometheus):
    """Return the queries without a finite result. As in Grafana, a variable defaults to all values, or the first."""
    variables, empty_queries = {"__rate_interval": ["1m"]}, []
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = prometheus.request_api(
                f"label/{label}/values", **{"match[]": substitute_variables(series, variables)}
            )
            if not values:
                return [variable["query"]]
            variables[variable["name"]] = values if variable["includeAll"] else values[:1]
    for panel in DASHBOARD["panels"]:
        repeat = panel.get("repeat")
        for repeat_variables in [{repeat: [value]} for value in variables[repeat]] if repeat else [{}]:
            for target in panel.get("targets", []):
                expression = substitute_variables(target["expr"], variables | repeat_variables)
                if not any(map(math.isfinite, prometheus.query_values(expression))):
                    empty_queries.append(expression)
    return empty_queries


def test_training_succeeds_under_the_unit_restrictions(demo):
    def get_training_outcomes():
        time.sleep(0.2)
        return re.findall(r'training_runs_total\{.*outcome="(\w+)"\} [1-9]', fetch_text(demo.metrics_port, "/metrics"))

    assert set(wait_until(get_training_outcomes, TIMEOUT_S)) <= {"adopted", "rejected"}


def test_no_panel_of_the_dashboard_is_empty(demo):
    deadline = time.monotonic() + TIMEOUT_S
    while (empty_queries := find_empty_queries(demo.prometheus)) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert empty_queries == []


def test_the_alerts_use_series_that_exist(demo):
    selectors = set(re.findall(r"\bstreamer_\w+(?:\{[^}]*\})?", (CONFIG_DIRECTORY / "streamer-alerts.yml").read_text()))
    wait_until(lambda: demo.prometheus.query_values("streamer_skill"), TIMEOUT_S)
    assert [
        selector for selector in selectors if not demo.prometheus.request_api("series", **{"match[]": selector})
    ] == []


def test_promtool_accepts_the_metrics(demo, program):
    metrics = fetch_text(demo.metrics_port, "/metrics")
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)


@pytest.mark.parametrize(
    ("group", "expected_texts"),
    [
        ("turbines", ["Wind direction and nacelle heading", "Misalignment, wind", "Cable twist, clockwise"]),
        ("output", ["The total of 3 assets", "Probability of a ramp", "Weather forecast", 'id="outages"']),
        ("gauges", ["Sea and basin level", "Head, basin", 'alt="Price"', "High water", 'id="schedule"']),
    ],
)
def test_each_kind_has_a_status_page(demo, group, expected_texts):
    def has_expected_texts():
        html = fetch_text(demo.metrics_port, f"/?group={group}")
        return all(text in html for text in expected_texts)

    wait_until(has_expected_texts, TIMEOUT_S)


@pytest.mark.parametrize(("group", "file_name"), [("output", "forecast.csv"), ("gauges", "plan.csv")])
def test_the_status_page_links_to_files_in_its_time_zone(demo, group, file_name):
    def find_link():
        html = fetch_text(demo.metrics_port, f"/?group={group}&timezone=Asia/Kolkata")
        return re.search(rf'href="({file_name}[^"]*)"', html)

    header, row, *_ = fetch_text(demo.metrics_port, "/" + unescape(wait_until(find_link, TIMEOUT_S)[1])).splitlines()
    assert "_mw" in header
    assert row.split(",")[0].endswith("+05:30")
