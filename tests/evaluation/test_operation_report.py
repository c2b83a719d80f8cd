"""`streamer report`, `advice` and `latest` on what a simulation published."""

import csv
import io
import json

import numpy as np
import pytest

from streamer.core.times import HOUR, format_time, parse_time
from streamer.storage import forecast_log
from tests.support.brokers import Client
from tests.support.daemons import WIND_GROUP_TOML
from tests.support.forked import ALL_KINDS_TOML, ForkedDaemon, request_forecast
from tests.support.simulations import Simulation
from tests.support.sites import START, make_site, to_payloads

PERIOD = ("--from", format_time(START), "--to", format_time(START + 4 * HOUR))
MINUTES = 180


def run_turbines(simulation):
    """The wind veers steadily. One nacelle follows its advice, and the other yaws on its own schedule."""
    headings = {"follows": 100.0, "=ignores": 100.0}
    for minute, reading in enumerate(to_payloads(make_site("wind", MINUTES))):
        direction = 100 + minute + minute % 3
        headings["=ignores"] = 100.0 + minute // 45 * 45
        for asset, heading in headings.items():
            payload = reading | {
                "wind_direction": direction,
                "nacelle_position": heading,
                "vane_angle": direction - heading,
            }
            for topic, message in simulation.publish(reading["time"] + 1, f"sensors/{asset}/wind", payload):
                if topic.endswith("follows/advice") and message["action"] == "yaw":
                    headings["follows"] = message["target_deg"]


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    with Simulation(tmp_path_factory.mktemp("report"), WIND_GROUP_TOML + "[metrics]\nenabled = false\n") as simulation:
        run_turbines(simulation)
        simulation.stop()
        yield simulation


def read_figures(simulation, *options):
    rows = csv.DictReader(io.StringIO(simulation.run_command("report", "--csv", *PERIOD, *options)))
    return {(row["asset"], row["signal"], row["lead time"], row["figure"]): float(row["value"]) for row in rows}


def test_the_report_scores_the_forecasts_that_were_published(simulation):
    actuals = make_site("wind", MINUTES).values["wind_speed"]
    forecasts = [message["signals"]["wind_speed"] for message in simulation.get_payloads("follows/forecast")]
    value, p10, p90 = (np.array([forecast[name][2] for forecast in forecasts[:-3]]) for name in ("value", "p10", "p90"))
    figures = read_figures(simulation)
    key = ("follows", "wind_speed", "3 min")
    assert figures[*key, "samples"] == MINUTES - 3
    assert figures[*key, "MAE"] == pytest.approx(np.abs(value - actuals[3:]).mean(), abs=1e-5)
    coverage = ((p10 <= actuals[3:]) & (actuals[3:] <= p90)).mean()
    assert figures[*key, "p10-p90 coverage"] == pytest.approx(coverage, abs=1e-5)
    assert figures["follows", "wind_speed", "", "availability (%)"] == 75


def test_the_report_credits_only_advice_that_was_followed(simulation):
    figures = read_figures(simulation, "--rated-kw", 2000, "--price", 50)
    follows, ignores = (
        {figure: value for (name, *_, figure), value in figures.items() if name == asset}
        for asset in ("follows", "'=ignores")
    )
    moves = [message for message in simulation.get_payloads("follows/advice") if message["action"] == "yaw"]
    assert follows["moves advised"] == len(moves) > 5
    assert follows["moves followed"] >= len(moves) - 1
    assert follows["followed (%)"] > 90 > 50 > ignores["followed (%)"]
    assert follows["mean misalignment (deg)"] < ignores["mean misalignment (deg)"]
    assert follows["energy gain (MWh)"] == pytest.approx(2 * follows["energy gain (full-load h)"], abs=1e-5)
    assert follows["revenue gain"] == pytest.approx(50 * follows["energy gain (MWh)"], abs=1e-4)


def test_the_report_is_a_table_or_one_html_file(simulation, tmp_path):
    assert "Data availability" in simulation.run_command("report", *PERIOD)
    simulation.run_command("report", *PERIOD, "--html", tmp_path / "report.html", "--asset", "fol*")
    html = (tmp_path / "report.html").read_text()
    assert "<td>follows</td>" in html
    assert "ignores" not in html


def test_listed_advice_can_be_explained(simulation):
    listing = simulation.run_command("advice", *PERIOD, "--asset", "follows", "--action", "yaw", "--limit", 2)
    moves = [message for message in simulation.get_payloads("follows/advice") if message["action"] == "yaw"]
    ids = [line.split()[0] for line in listing.splitlines()[1:]]
    assert ids == [message["id"] for message in moves[-2:]]
    assert json.loads(simulation.run_command("explain", ids[0]))["advice"] == moves[-2]


def test_latest_reads_the_store_when_no_daemon_answers(simulation):
    latest = json.loads(simulation.run_command("latest", "forecast", "follows"))
    assert latest == simulation.get_payloads("follows/forecast")[-1]


def test_the_latest_forecast_is_served_as_json_and_as_csv_in_local_time(mosquitto, tmp_path):
    last_summer_hour = parse_time("2024-10-27T00:00:00Z")
    readings = to_payloads(make_site("power", 40, start=last_summer_hour - 40 * 600))
    with ForkedDaemon(tmp_path, mosquitto.port, ALL_KINDS_TOML) as daemon, Client(mosquitto.port) as client:
        forecast = request_forecast(client, "sensors/a/power", readings, "power")
        assert json.loads(daemon.fetch_page("/forecast.json?group=power&asset=a")) == forecast
        text = daemon.run_command("latest", "forecast", "a", "--group", "power", "--csv", "--timezone", "Europe/London")
        assert daemon.fetch_page("/forecast.csv?group=power&asset=a&timezone=Europe/London") == text
        with pytest.raises(OSError, match="404"):
            daemon.fetch_page("/plan.json?group=power&asset=a")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert (rows[5]["interval_start"], rows[5]["interval_end"]) == (
        "2024-10-27T01:50:00+01:00",
        "2024-10-27T01:00:00+00:00",
    )
    assert [1000 * float(row["power_p90_mw"]) for row in rows] == pytest.approx(forecast["signals"]["power"]["p90"])


def test_a_large_fleets_log_is_sampled_evenly_within_its_daily_budget(monkeypatch):
    monkeypatch.setattr(forecast_log, "MAX_BYTES_PER_DAY", 144_000)
    monkeypatch.setattr(forecast_log, "_insert_chunk", lambda _, forecasts, db: forecasts)
    log = forecast_log.ForecastLog(1, 600)
    for slot in range(144):
        log.add_forecasts([(f"wt{index}", bytes(100)) for index in range(100)], 100, 600 * slot, 0)
    (write,) = log.drain_chunk(0, is_final=True)
    assets = [asset for asset, _ in write(None)]
    assert len(assets) == pytest.approx(1440, rel=0.01)
    assert len(set(assets)) == 100
