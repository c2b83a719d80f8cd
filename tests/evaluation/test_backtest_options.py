"""`streamer backtest` on a site with weather runs: its forecast file and its scores."""

import io

import numpy as np
import pandas as pd
import pytest

from streamer.cli import main
from streamer.core.times import HOUR, parse_time
from tests.support.forked import capture_output
from tests.support.simulations import Simulation

START, SLOT_COUNT, HORIZON = parse_time("2026-01-01T00:00Z"), 720, 12
ASSETS = ["=a", "b,2"]
OPTIONS = ["--kind", "power", "--horizon", HORIZON, "--no-training", "--rated-kw", 1000]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds site.csv, in which power follows a random wind, and runs.csv, with daily runs that forecast that wind."""
    directory, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    times = pd.to_datetime(START + HOUR * np.arange(SLOT_COUNT + 48), unit="s", utc=True)
    speed = np.abs(8 + 1.2 * np.convolve(random.normal(size=len(times) + 5), np.ones(6), "valid"))
    frames = [
        pd.DataFrame(
            {"time": times, "asset": asset, "power": (speed**3 / 2).clip(0, 900) + random.uniform(0, 50, len(times))}
        )
        for asset in ASSETS
    ]
    pd.concat(frame[:SLOT_COUNT] for frame in frames).to_csv(directory / "site.csv", index=False)
    runs = pd.DataFrame({"time": times, "wind_speed": speed})
    runs = [runs[start : start + 48].assign(issued=times[start]) for start in range(0, SLOT_COUNT, 24)]
    pd.concat(runs).to_csv(directory / "runs.csv", index=False)
    pd.DataFrame({"origin": times[[100, 400]]}).to_csv(directory / "origins.csv", index=False)
    return directory


def run_backtest(directory, *options):
    """Return the printed tables by title, and the forecast file."""
    paths = ["--weather", directory / "runs.csv", "--forecasts", directory / "out.csv"]
    output = capture_output("backtest", directory / "site.csv", *OPTIONS, *paths, *options)
    blocks = (block.split("\n", 1) for block in output.split("\n\n")[1:])
    tables = {title: pd.read_csv(io.StringIO(text), sep=r"\s+", thousands=",", na_values="-") for title, text in blocks}
    return tables, pd.read_csv(directory / "out.csv", parse_dates=["origin"])


def test_the_forecast_file_has_the_chosen_origins_quantiles_and_assets(directory):
    options = ["--origins", directory / "origins.csv", "--quantiles", "0.95,0.025", "--total", "farm"]
    _, forecasts = run_backtest(directory, *options)
    assert list(forecasts) == ["origin", "lead", "signal", "value", "p2.5", "p95", "asset"]
    assert len(forecasts) == 2 * HORIZON * 3
    values = forecasts.pivot(index=["origin", "lead"], columns="asset", values="value")
    assert values["farm"].tolist() == pytest.approx((values["'=a"] + values["b,2"]).tolist(), abs=0.01)


def test_the_rating_of_one_asset_does_not_cap_the_total(directory):
    rated_kw = float(pd.read_csv(directory / "site.csv")["power"].max())
    _, forecasts = run_backtest(directory, "--total", "farm", "--rated-kw", rated_kw, "--quantiles", "0.9")
    total = forecasts[forecasts.asset == "farm"]
    peaks = total.groupby("origin")[["value", "p90"]].max()
    assert (peaks.p90 > np.maximum(peaks.value, rated_kw) + 1).any()
    assert total.p90.max() <= 2 * rated_kw + 0.01


def test_the_scores_match_the_forecast_file_after_the_warm_up(directory):
    ramp_options = ["--ramp-window", "3h", "--ramp-size-kw", 200]
    tables, forecasts = run_backtest(directory, "--warm-up", "15d", "--ablation", *ramp_options)
    measured = pd.read_csv(directory / "site.csv", parse_dates=["time"]).set_index(["asset", "time"])["power"]
    forecasts = forecasts[forecasts.origin >= pd.Timestamp("2026-01-16", tz="UTC")].replace("'=a", "=a")

    def get_actuals(leads):
        times = forecasts.origin + pd.to_timedelta(leads, unit="h")
        return measured.reindex(pd.MultiIndex.from_arrays([forecasts.asset, times])).to_numpy()

    actuals = get_actuals(forecasts.lead)
    errors = forecasts.value.to_numpy() - actuals
    references = get_actuals(0), measured.groupby("asset").mean()[forecasts.asset].to_numpy()
    rmse, *reference_rmses = (np.sqrt(np.nanmean(one**2)) for one in (errors, *(references - actuals)))
    expected = [np.nanmean(errors), np.nanmean(np.abs(errors)) / 1000, rmse / 1000, *(1 - rmse / reference_rmses)]
    scores = tables["Normalized error and skill"].query("lead == 'all'").iloc[0]
    assert scores["bias":].tolist() == pytest.approx(expected, rel=2e-3, abs=1e-3)

    is_ramp = actuals - get_actuals((forecasts.lead - 3).clip(lower=0)) >= 200
    ramp_scores = tables["Ramp probability"].set_index("direction")
    brier_score = ((forecasts.ramp_up - is_ramp)[np.isfinite(actuals)] ** 2).mean()
    assert ramp_scores.brier["up"] == pytest.approx(brier_score, rel=0.01)
    assert ramp_scores.skill_climatology.min() > 0.2

    reductions = tables["Error removed by each input"].set_index("input").reduction
    assert reductions["weather"] > 0.3 > abs(reductions["neighbours"])


def test_imported_weather_runs_inform_the_next_live_forecast(directory, tmp_path):
    pd.read_csv(directory / "site.csv").query("asset == '=a'")[["time", "power"]].to_csv(
        tmp_path / "a.csv", index=False
    )
    toml = (
        '[groups.farm]\nkind = "power"\nstep = "1h"\nhorizon = 12\ntopic = "sensors/{asset}"\nweather.topic = "weather"'
    )
    with Simulation(tmp_path, toml) as simulation:
        simulation.run_command("import", tmp_path / "a.csv", "--weather", directory / "runs.csv")
        now = START + SLOT_COUNT * HOUR
        speed = pd.read_csv(directory / "runs.csv").wind_speed.to_numpy()[-24:]
        expected = (speed**3 / 2).clip(0, 900) + 25
        simulation.publish(now + 1, "sensors/a", {"time": now, "power": expected[0]})
        (message,) = simulation.get_payloads("forecast")
    assert "no_weather" not in message["quality"]
    assert np.abs(message["signals"]["power"]["value"] - expected[1:13]).mean() < 60


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--quantiles", "5,95"], "from 0.001 to 0.999"),
        (["--total", "=a"], "name of an asset"),
        (["--warm-up", "90d"], "covers the whole file"),
        (["--ramp-window", "3h"], "needs one size"),
        (["--ramp-window", "90min", "--ramp-size-kw", "1"], "multiple of the step"),
        (["--origins", "runs.csv"], "no column origin"),
        (["--weather", "runs.csv", "--forecasts", "runs.csv"], "is the input file"),
    ],
)
def test_bad_options_name_the_cause(directory, capsys, monkeypatch, options, cause):
    monkeypatch.chdir(directory)
    with pytest.raises(SystemExit):
        main(["backtest", "site.csv", *map(str, OPTIONS), *options])
    assert cause in capsys.readouterr().err
