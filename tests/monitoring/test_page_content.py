"""What the page shows of a simulated daemon, without a browser."""

import re

import numpy as np
import pytest

from streamer.advice.message import Operate, Stage
from streamer.core.times import HOUR, format_time
from streamer.monitoring import page_renderer
from streamer.monitoring.page import render_page
from streamer.monitoring.page_figures import list_figures
from streamer.monitoring.page_stream import PageStream
from streamer.monitoring.page_view import PageQuery, capture_page_view
from streamer.monitoring.status import DaemonStatus, GroupStatus
from tests.support.simulations import Simulation

NOW = 1_800_000_000  # Friday 2027-01-15, 08:00 UTC
FARM_TOML = """
[groups.farm]
kind = "power"
topic = "sensors/{asset}"
step = "1h"
horizon = 6
rated_kw = 2000
schedule.topic = "schedule/{asset}"
sites.north = { assets = ["wt*"], total = "north-total" }
"""
WIND_TOML = '[groups.turbines]\nkind = "wind"\ntopic = "sensors/{asset}"\nstep = "1min"'


def capture_view(simulation, now=NOW, **query):
    groups = [
        GroupStatus(group.name, group.pipeline.engine, group.pipeline.advisor, {}, False, group.statistics)
        for group in simulation.runtime.groups
    ]
    return capture_page_view(DaemonStatus(now, True, True, 1, 0, True, 1, 0, 0, groups), PageQuery(**query))


def load_stream(simulation, **query):
    view = capture_view(simulation, **query)
    return PageStream(view.group, view.detail, view.now, simulation.runtime.settings.state.dir)


def render_html(simulation, **query):
    return render_page(capture_view(simulation, **query), simulation.runtime.settings.state.dir).decode()


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """The asset wt2 is in a scheduled outage, from two hours ago."""
    with Simulation(tmp_path_factory.mktemp("farm"), FARM_TOML) as simulation:
        outage = {"start": NOW - 2 * HOUR, "end": NOW + 3 * HOUR, "available_kw": 0}
        simulation.publish(NOW - 12 * HOUR, "schedule/wt2", [outage])
        for index, time in enumerate(np.arange(NOW - 12 * HOUR, NOW + 1, HOUR).tolist()):
            power_kw = 900 + 10 * index
            simulation.publish(time, "sensors/wt1", {"time": time, "power": power_kw})
            simulation.publish(time, "sensors/wt2", {"time": time, "power": power_kw * (time <= outage["start"])})
        yield simulation


@pytest.fixture
def turbine(tmp_path):
    with Simulation(tmp_path, WIND_TOML) as simulation:
        for index, time in enumerate(range(NOW - 600, NOW + 1, 60)):
            values = {"wind_speed": 7 + index / 10, "wind_direction": index, "nacelle_position": 355}
            simulation.publish(time, "sensors/wt1", {"time": time, "cable_twist": -365, **values})
        yield simulation


def test_the_total_comes_first_with_its_members_outages(farm):
    stream = load_stream(farm)
    assert stream.detail.stream.asset == "north-total"
    assert stream.get_readings("power")[-1] == 1020
    assert stream.outages == [(NOW - 2 * HOUR, NOW + 3 * HOUR, 0, "wt2")]


def test_the_rating_of_one_member_does_not_cap_the_total(farm):
    power = load_stream(farm).forecast.signals["power"]
    assert power.p90[-1] > max(2000, power.value[-1])


def test_power_in_an_outage_is_the_measurement_and_not_the_estimate_of_a_free_plant(farm):
    stream = load_stream(farm, asset="wt2")
    assert stream.get_readings("power")[-3:].tolist() == [1000, 0, 0]
    assert np.isnan(stream.detail.stream.latest_values).all()


def test_the_forecast_is_the_published_one_even_after_a_schedule_change(farm):
    expected = farm.get_payloads("wt1/forecast")[-1]["signals"]["power"]["value"]
    farm.publish(NOW + 1, "schedule/wt1", [{"start": NOW, "end": NOW + 6 * HOUR, "available_kw": 0}])
    assert load_stream(farm, asset="wt1").forecast.signals["power"].value == expected
    assert min(expected) > 0
    farm.publish(NOW + 2, "schedule/wt1", [{"start": NOW, "end": NOW + 6 * HOUR, "available_kw": None}])


def test_times_and_links_use_the_requested_zone(farm):
    html = render_html(farm, zone_name="Asia/Kolkata")
    assert "Fri 15 Jan 2027 13:30:00 IST" in html
    assert "<td>wt2</td><td>15 Jan 11:30</td><td>15 Jan 16:30</td>" in html
    assert all("timezone=Asia%2FKolkata" in link for link in re.findall(r'href="([^"]*\?[^"]*)"', html))


def test_misalignment_wraps_at_north(turbine):
    figures = dict(list_figures(load_stream(turbine)))
    assert [figures[label] for label in ("Heading", "Misalignment", "Cable twist")] == ["355°", "+15°", "-365°"]


def test_the_headline_is_the_stage_for_now_and_the_table_has_every_stage(turbine):
    commands = [("stop", "closed"), ("generate", "closed"), ("idle", "open")] * 4
    stages = [Stage(format_time(NOW + 600 * index), *command, 1.0, 0.0) for index, command in enumerate(commands)]
    turbine.runtime.groups[0].statistics.latest_advice["wt1"] = Operate(
        id="id",
        asset="wt1",
        issued=format_time(NOW),
        expires=format_time(NOW + HOUR),
        reason="",
        origin=format_time(NOW),
        turbines="stop",
        sluices="closed",
        schedule=stages,
        schedule_end=format_time(NOW + 2 * HOUR),
        energy_mwh=0.0,
        revenue=None,
        sea_level_m=0.0,
        basin_level_m=1.0,
        basin_source="measured",
        turbines_in_service=4,
    )
    html = render_html(turbine, now=NOW + 600)
    assert '<span id="advice">Generate</span> until Fri 08:20' in html
    assert len(re.findall(r"<td>Fri \d\d:\d\d</td><td>(?:Hold|Generate|Sluice)<", html)) == len(stages)
    assert '<span id="advice">Expired</span></p>' in render_html(turbine, now=NOW + HOUR)


def test_the_renderer_survives_an_error_and_restarts_after_its_idle_timeout(farm, monkeypatch):
    view = capture_view(farm, asset="absent")
    renderer = page_renderer.PageRenderer(farm.runtime.settings.state.dir)
    try:
        with pytest.raises(RuntimeError, match="not a time zone"):
            renderer.render_page(view._replace(zone_name="Nowhere"))
        monkeypatch.setattr(page_renderer, "IDLE_TIMEOUT_S", 0)
        expected = renderer.render_page(view)
        renderer._process.wait(60)
        assert renderer.render_page(view) == expected
        assert b"no stream named" in expected
    finally:
        renderer.close()
