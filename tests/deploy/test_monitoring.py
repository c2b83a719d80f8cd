"""Static checks of the alert rules and the dashboard."""

import json
import re
import runpy
import subprocess
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from streamer.monitoring.metrics import list_metric_families

ROOT = Path(__file__).parents[2]
RULES = (ROOT / "deploy/prometheus/streamer-alerts.yml").read_text()
DASHBOARD = (ROOT / "deploy/grafana/streamer.json").read_text()


def test_promtool_accepts_the_config_and_the_rule_tests_pass(program):
    for arguments in ("check config prometheus.yml", "test rules streamer-alerts-test.yml"):
        subprocess.run([program("promtool"), *arguments.split()], cwd=ROOT / "deploy/prometheus", check=True)


def test_every_alert_has_a_rule_test():
    cases = (ROOT / "deploy/prometheus/streamer-alerts-test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", RULES)) == set(re.findall(r'alertname="(\w+)"', cases))


def test_the_docs_list_exactly_the_metrics_and_alerts():
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)
    metrics = {
        family.name.removeprefix("streamer_") + ("_total" if family.type == "counter" else "")
        for family in list_metric_families()
    }
    assert set(re.findall(r"\w+", " ".join(first_cells))) == metrics | set(re.findall(r"alert: (\w+)", RULES))


def test_the_dashboard_matches_its_generator():
    assert runpy.run_path(str(ROOT / "deploy/grafana/make_dashboard.py"))["build_dashboard_json"]() == DASHBOARD


def test_the_dashboard_round_trips_through_the_grafana_sdk():
    register_default_plugins()
    stored = json.loads(DASHBOARD)
    assert json.loads(JSONEncoder().encode(Dashboard.from_json(stored))) == stored


def test_panels_fit_the_grid_without_overlap():
    positions = [panel["gridPos"] for panel in json.loads(DASHBOARD)["panels"]]
    cells = [
        (position["x"] + x, position["y"] + y)
        for position in positions
        for x in range(position["w"])
        for y in range(position["h"])
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23
