import re

import numpy as np
import pytest
from tqdm import tqdm

from streamer.cli import main
from streamer.evaluation.studies import power, tide, wind
from streamer.evaluation.studies.series import SignalSeries, resample_table
from streamer.evaluation.studies.split import SignalScaler
from streamer.evaluation.studies.trainer import StudyTrainer
from streamer.inputs.files.reader import Table
from streamer.kinds.registry import get_kind_spec
from tests.support.sites import START, STEPS, make_site, write_csv

STUDIES = {"wind": wind.run_study, "power": power.run_study, "tide": tide.run_study}


def run_study(kind_name, table, steps=3):
    kind = get_kind_spec(kind_name).kind_type(STEPS[kind_name])
    return STUDIES[kind_name](kind, resample_table(table, kind), StudyTrainer(steps, 1, tqdm(disable=True)))


def make_table(kind, **values):
    return Table(START + STEPS[kind] * np.arange(1.0, len(next(iter(values.values()))) + 1), values)


def get_column(rows, key, name):
    return {row[key]: row[name] for row in rows}


def test_command_prints_tables_and_writes_plots(tmp_path, capsys):
    path, output_directory = write_csv(make_site("wind", 480), tmp_path / "site.csv"), tmp_path / "new/plots"
    main(["study", str(path), "--kind", "wind", "--steps", "2", "--seeds", "2", "--out", str(output_directory)])
    heading, *tables, _ = capsys.readouterr().out.split("\n\n")
    sweep, clusters, models = ([re.split(r"  +", line)[0] for line in table.splitlines()[2:]] for table in tables)
    assert "Training: 380 slots" in heading  # 19 parts of 24
    assert sweep == ["10", "20", "30", "60", "90", "120", "persistence"]
    assert clusters == list("2345678")
    assert models == ["plain LSTM", "shared", "shared, 25 rounds", "per-cluster", "persistence"]
    assert {plot.name: plot.read_bytes()[1:4] for plot in output_directory.iterdir()} == {
        "wind-results.png": b"PNG",
        "wind-forecasts.png": b"PNG",
    }


def test_three_wind_regimes_give_three_clusters_and_three_networks():
    speeds = np.repeat([4.0, 8, 12, 8], [300, 300, 300, 240]) + np.random.default_rng(0).normal(0, 0.3, 1140)
    _, scores, models = run_study("wind", make_table("wind", wind_speed=speeds)).tables.values()
    assert [row["K"] for row in scores if row["chosen"]] == [3]
    assert models[3]["weights"] == 3 * models[0]["weights"]
    assert models[-1]["mse"] == pytest.approx(np.mean(np.diff(speeds)[-238:] ** 2), rel=1e-4)


def test_power_study_selects_the_informative_input():
    speeds, rng = make_site("power", 8000).values["wind_speed"], np.random.default_rng(1)
    values = {"power": np.clip(speeds, 0, 12) ** 3, "temperature": rng.normal(10, 0.5, 8000), "wind_speed": speeds}
    ranking, first_stage, models = run_study("power", make_table("power", **values)).tables.values()
    assert [(row["input"], row["kept"]) for row in ranking] == [("wind_speed", "yes"), ("temperature", "no")]
    assert {row["input"] for row in first_stage} == {"wind_speed (m/s)"}
    assert [row["model"] for row in models] == ["residual BiLSTM", "BiLSTM", "CNN", "persistence"]


def test_power_study_runs_without_weather():
    tables = run_study("power", make_table("power", power=make_site("power", 300).values["power"])).tables
    ((title, models),) = ((title, rows) for title, rows in tables.items() if rows)
    assert "power alone" in title
    assert np.isfinite([row["rmse"] for row in models]).all()


def test_tide_models_beat_persistence_on_the_papers_split():
    split, tables, _ = run_study("tide", make_site("tide", 9000), steps=150)
    errors = get_column(*tables.values(), "model", "rmse")
    assert (len(split.training_series.slots), split.test.size) == (8460, 300)
    assert max(errors["CNN-BiLSTM"], errors["LSTM"], errors["harmonic analysis"]) < errors["persistence"] / 2


@pytest.mark.parametrize("kind", STUDIES)
def test_forecasts_do_not_depend_on_future_values(kind):
    def get_plotted_forecasts(table):
        figure = run_study(kind, table).figures["forecasts"]
        return np.array([line.get_ydata()[:15] for line in figure.axes[0].lines[1:]])

    table = make_site(kind, 900)
    changed = {name: np.concatenate([values[:-10], values[-10:] * 1.01]) for name, values in table.values.items()}
    assert np.isfinite(before := get_plotted_forecasts(table)).all()
    assert np.array_equal(before, get_plotted_forecasts(Table(table.times, changed)))


def test_windows_forward_fill_short_gaps_except_in_the_newest_slot():
    slots = np.array([1, 2, 5, 11])
    series = SignalSeries("level", slots, 60.0 * slots, slots / 10)
    expected = [[0.2, 0.2, 0.2, 0.5], [0.2, 0.2, 0.5, np.nan], [0.5, np.nan, np.nan, 1.1]]
    np.testing.assert_array_equal(series.get_windows(np.array([6, 7, 12]), 4), expected)


def test_directions_are_scaled_as_angles():
    degrees = np.array([359.0, 1.0, 180.0])
    scaler = SignalScaler(SignalSeries("wind_direction", np.arange(3), np.arange(3.0), degrees))
    encoded = scaler.encode(degrees)
    assert (encoded[0] - encoded[1]).abs().max() < 0.04
    assert scaler.decode(encoded) == pytest.approx(degrees, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (make_site("wind", 100), "--kind wind", "too little wind_speed to study"),
        (make_site("wind", 300), "--kind tide", "use --column level=NAME"),
        (make_table("tide", power=np.zeros(300)), "--kind power", "power is constant"),
        (make_site("wind", 300), "--kind wind --seeds 0", "at least 1"),
        (make_site("wind", 300), "--kind wind --latitude 50", "latitude is for tide"),
        (make_site("wind", 300), "--kind wind --out site.csv/plots", "site.csv is not a directory"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(tmp_path, monkeypatch, capsys, table, options, cause):
    monkeypatch.chdir(tmp_path)
    path = write_csv(table, tmp_path / "site.csv")
    with pytest.raises(SystemExit, match="2"):
        main(["study", "site.csv", *options.split()])
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]
