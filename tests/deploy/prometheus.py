"""A private Prometheus on loopback, with the shipped config and rules."""

import json
import shutil
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from tests.support.brokers import find_free_port, wait_until

CONFIG_DIRECTORY = Path(__file__).parents[2] / "deploy/prometheus"


def fetch_text(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return response.read().decode()


def try_fetch_text(port, path):
    """Return the response body, or None if the request fails."""
    try:
        return fetch_text(port, path)
    except OSError:
        return None


class Prometheus:
    def __init__(self, program, directory, *target_ports):
        self.program, self.directory, self.port = program("prometheus"), directory, find_free_port()
        shutil.copytree(CONFIG_DIRECTORY, directory)
        targets = json.dumps([f"127.0.0.1:{port}" for port in target_ports])
        config = (CONFIG_DIRECTORY / "prometheus.yml").read_text().replace('["127.0.0.1:9464"]', targets)
        (directory / "prometheus.yml").write_text(config.replace("scrape_interval: 15s", "scrape_interval: 1s"))

    def request_api(self, path, **query):
        return json.loads(fetch_text(self.port, f"/api/v1/{path}?{urlencode(query)}"))["data"]

    def query_values(self, expression):
        return [float(series["value"][1]) for series in self.request_api("query", query=expression)["result"]]

    def __enter__(self):
        command = [self.program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
        self.process = subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{self.port}"], cwd=self.directory)
        wait_until(lambda: try_fetch_text(self.port, "/-/ready"), 60, "prometheus")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
