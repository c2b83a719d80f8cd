import csv
import re

import numpy as np
import pytest

from streamer.config.groups import ModelSettings
from streamer.core.errors import UserError
from streamer.core.signals import wrap_degrees
from streamer.core.times import DAY, HOUR, parse_time
from streamer.evaluation.advice_simulation.factory import create_advice_simulation
from streamer.inputs.files.reader import Table
from streamer.pipeline.events import ReadingsReceived
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from tests.advice.helpers import (
    EXAMPLE_PLANT,
    T0,
    compute_sea_level,
)

STEPS = {"wind": 60, "tide": HOUR, "power": HOUR}
ADVICE_FROM = {"wind": None, "tide": T0 + 4 * DAY}


def make_wind_table():
    random, minutes = np.random.default_rng(1), np.arange(600)
    direction = (340 + 0.15 * minutes + 20 * (minutes > 300) + random.normal(0, 3, 600)) % 360
    values = {"wind_speed": random.normal(8, 0.5, 600), "wind_direction": direction}
    return Table(T0 + 60.0 * minutes, values | {"nacelle_position": (330.0 + 30 * (minutes // 150)) % 360})


def make_tide_table():
    times = T0 + np.arange(0, 6 * DAY, 600.0)
    return Table(
        times, {"level": 4.1 + compute_sea_level(times) + np.random.default_rng(1).normal(0, 0.01, len(times))}
    )


TABLES = {"wind": make_wind_table(), "tide": make_tide_table()}


def select_rows(table, row_mask):
    return Table(table.times[row_mask], {name: column[row_mask] for name, column in table.values.items()})


def make_pipeline(kind, **options):
    settings = ModelSettings.model_validate({"kind": kind, "step": f"{STEPS[kind]}s", **options})
    return Pipeline(PipelineSpec("site", settings, lambda version: None, is_backtest=True))


def run_simulation(kind, table, output_directory):
    # Four days of readings give wide prediction intervals, and so a wide margin from any level limit.
    plant_path = output_directory / "plant.toml"
    plant_path.write_text(re.sub(r"(?m)^(min|max)_level_m.*", "", EXAMPLE_PLANT.read_text()))
    pipeline = make_pipeline(kind, sluice={"plant": plant_path}) if kind == "tide" else make_pipeline(kind)
    simulation = create_advice_simulation(pipeline, table, ADVICE_FROM[kind])
    [forecasts] = pipeline.apply(ReadingsReceived(None, 0, list(table.iter_readings("unit")))).forecasts
    simulation.add_forecasts(forecasts)
    simulation.write_advice(output_directory / "advice.csv")
    with (output_directory / "advice.csv").open() as file:
        rows = [row | {"time": parse_time(row["time"])} for row in csv.DictReader(file)]
    assert (np.diff([row["time"] for row in rows]) > 0).all()
    return rows, simulation.summarize()


def test_simulated_nacelle_tracks_the_wind(tmp_path):
    rows, (advice, deadband, logged) = run_simulation("wind", TABLES["wind"], tmp_path)
    assert list(rows[0]) == ["time", "action", "target"]
    assert {row["action"] for row in rows} == {"none", "hold", "yaw"}
    targets = [float(row["target"]) for row in rows if row["action"] == "yaw"]
    assert abs(wrap_degrees(targets[-1] - 90)) < 10
    assert advice["moves"] == len(targets) < 40
    assert (logged["moves"], logged["travel (deg)"]) == (3, 90)
    assert 0 < advice["lost (%)"] < deadband["lost (%)"] < logged["lost (%)"]


def test_advised_revenue_exceeds_that_of_fixed_heads(tmp_path):
    rows, (advice, fixed) = run_simulation("tide", TABLES["tide"], tmp_path)
    assert list(rows[0]) == ["time", "turbines", "sluices"]
    assert rows[0]["time"] == ADVICE_FROM["tide"]
    assert {row["turbines"] for row in rows} == {"stop", "generate", "idle"}
    assert any(row["time"] % HOUR for row in rows)
    assert np.diff([row["time"] for row in rows]).min() >= 15 * 60
    assert advice["revenue"] > fixed["revenue"] > 0
    assert advice["switches a tide"] <= 10


@pytest.mark.parametrize("kind", TABLES)
def test_advice_does_not_depend_on_later_readings(kind, tmp_path):
    table = TABLES[kind]
    end = table.times[len(table.times) * 5 // 6]
    full_rows, truncated_rows = (
        run_simulation(kind, part, tmp_path)[0] for part in (table, select_rows(table, table.times <= end))
    )
    assert [row for row in truncated_rows if row["time"] < end] == [row for row in full_rows if row["time"] < end] != []


@pytest.mark.parametrize(("kind", "column"), [("wind", "action"), ("tide", "turbines")])
def test_outage_withdraws_advice_until_readings_resume(kind, column, tmp_path):
    table, step = TABLES[kind], STEPS[kind]
    start = table.times[len(table.times) * 3 // 4]
    rows, _ = run_simulation(
        kind, select_rows(table, (table.times <= start) | (table.times > start + 12 * step)), tmp_path
    )
    assert [row[column] for row in rows if row["time"] < start + 3 * step][-1] == "none"
    assert not [row for row in rows if start + 3 * step <= row["time"] <= start + 12 * step]
    assert rows[-1][column] != "none"


@pytest.mark.parametrize(
    ("kind", "table", "start", "expected_message"),
    [
        ("tide", TABLES["tide"], None, "give its file with --plant"),
        ("power", TABLES["wind"], None, "leave out --advice"),
        ("wind", TABLES["tide"], None, "needs wind_direction"),
        ("wind", TABLES["wind"], T0 + DAY, "is after the last reading"),
    ],
)
def test_unavailable_simulation_error_names_the_fix(kind, table, start, expected_message):
    with pytest.raises(UserError, match=expected_message):
        create_advice_simulation(make_pipeline(kind), table, start)
