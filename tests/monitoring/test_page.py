import time
import urllib.error
from pathlib import Path

import pytest
from selenium.webdriver.common.by import By

from streamer.monitoring.page_view import PAGE_SIZE
from tests.deploy.browser import get_chart_labels, get_texts, open_chromium
from tests.support.brokers import Client, Mosquitto, wait_until
from tests.support.daemons import Daemon

STEP = 600  # long, so that no stream goes stale during the tests
GROUPS = """
[groups.turbines]
kind = "wind"
topic = "sensors/{asset}/wind"
step = "10min"
[groups.gauges]
kind = "tide"
topic = "sensors/{asset}/tide"
step = "1h"
"""
MARKUP = '<img src=x onerror=alert(1)> "a&b=c" $\\frac{ 风'
FLEET = [f"wt{number}" for number in range(PAGE_SIZE)]


def make_readings(end, count, mean_direction=200):
    times = range(end - (count - 1) * STEP, end + 1, STEP)
    return [
        {"time": end_s, "wind_speed": 8 + index % 5 / 3, "wind_direction": (mean_direction + 4 * (index % 5 - 2)) % 360}
        for index, end_s in enumerate(times)
    ]


@pytest.fixture(scope="module")
def daemon(program, tmp_path_factory):
    directory, now = tmp_path_factory.mktemp("page"), int(time.time()) // STEP * STEP
    with (
        Mosquitto(program("mosquitto"), directory / "mosquitto") as broker,
        Daemon(directory / "daemon", broker.port, GROUPS) as daemon,
        Client(broker.port) as client,
    ):
        readings_by_asset = {asset: make_readings(now, 12) for asset in [*FLEET, MARKUP]}
        readings_by_asset["north"] = make_readings(now, 60, mean_direction=0)
        readings_by_asset["broken"] = [
            *make_readings(now - STEP, 12),
            {"time": now, "wind_speed": 999, "wind_direction": 200},
        ]
        readings_by_asset["silent"] = make_readings(now - 20 * STEP, 12)
        for asset, values in readings_by_asset.items():
            client.publish(f"sensors/{asset}/wind", values)
        wait_until(lambda: daemon.get_metric("streams") == len(readings_by_asset))
        daemon.url = f"http://127.0.0.1:{daemon.metrics_port}/"
        yield daemon


@pytest.fixture(scope="module")
def browser(program):
    with open_chromium(program) as driver:
        yield driver


def click_and_wait(browser, element, selector, text):
    element.click()
    wait_until(lambda: any(text in content for content in get_texts(browser, selector)), description=text)
    wait_until(lambda: browser.execute_script("return document.readyState") == "complete")


def test_charts_are_not_drawn_in_the_daemon(daemon):
    assert "data:image/svg+xml" in daemon.fetch_page("/")
    assert "matplotlib" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def test_streams_are_paginated_worst_health_first(daemon, browser):
    browser.get(daemon.url)
    first = get_texts(browser, "#streams td:first-child")
    assert first[:3] == ["silent", "broken", "wt0"]
    assert get_texts(browser, "#streams .chip")[:3] == ["stale", "suspect", "ok"]
    assert get_texts(browser, "#detail h2") == ["silent stale"]
    counts = [f"{daemon.get_metric('streams', state=state):.0f} {state}" for state in ("stale", "suspect", "ok")]
    assert get_texts(browser, "nav .chip") == [*counts, "no streams"]

    click_and_wait(browser, browser.find_element(By.LINK_TEXT, "Next"), "#streams", "Page 2 of 2")
    second = get_texts(browser, "#streams td:first-child")
    assert len(first) == PAGE_SIZE
    assert sorted(first + second) == sorted([*FLEET, MARKUP, "north", "broken", "silent"])


def test_a_stream_shows_its_forecast_weights_and_advice(daemon, browser):
    browser.get(daemon.url)
    browser.find_element(By.CSS_SELECTOR, "input[aria-label=Asset]").send_keys("north")
    click_and_wait(browser, browser.find_element(By.TAG_NAME, "button"), "#detail h2", "north")
    labels = get_chart_labels(browser)
    speed, direction = labels["Wind speed"], labels["Wind direction"]
    assert {"m/s", "actuals", "forecast", "80 % prediction interval"} <= set(speed)
    bearings = [int(label.split()[-1][:-1]) for label in direction if label.endswith("°")]
    assert "N 0°" in direction
    assert all(bearing >= 315 or bearing <= 45 for bearing in bearings), bearings
    assert sum(int(weight.split()[0]) for weight in get_texts(browser, "#weights dd")) == pytest.approx(100, abs=2)
    assert get_texts(browser, "#advice")[0].startswith(("Hold", "Yaw to"))
    assert {"Regime", "Valid samples"} <= set(get_texts(browser, "aside dt"))
    assert "Group accuracy, lead time 1 h 40 min" in get_texts(browser, "aside h3")


def test_asset_name_is_escaped(daemon, browser):
    browser.get(daemon.url + "?page=2")
    click_and_wait(browser, browser.find_element(By.LINK_TEXT, MARKUP), "#detail h2", MARKUP)
    assert len(get_chart_labels(browser)) == 2


def test_content_security_policy_blocks_scripts(daemon, browser):
    browser.get(daemon.url)
    add_script = "const s = document.createElement('script'); s.text = 'window.ran=1'; document.body.append(s)"
    assert browser.execute_script(f"{add_script}; return window.ran") is None
    assert any("Content Security Policy" in entry["message"] for entry in browser.get_log("browser"))


def test_a_group_without_streams_suggests_the_check_command(daemon):
    assert "streamer check" in daemon.fetch_page("/?group=gauges")


@pytest.mark.parametrize(("page", "expected"), [("-3", 1), ("99999999999999999999999", 2)])
def test_page_number_is_clamped(daemon, page, expected):
    assert f"Page {expected} of 2" in daemon.fetch_page(f"/?page={page}")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/?page=two", 400),
        ("/?timezone=../x", 400),
        ("/?asset=%ff", 400),
        ("/?group=x", 404),
        ("/?asset=<b>%ed%a0%80", 404),
        ("/state", 404),
    ],
)
def test_a_bad_request_is_rejected(daemon, path, status):
    with pytest.raises(urllib.error.HTTPError) as error:
        daemon.fetch_page(path)
    assert error.value.code == status
    assert error.value.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert b"<b>" not in error.value.read()
