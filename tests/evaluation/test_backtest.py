import numpy as np
import pandas as pd
import pytest

from streamer.cli import main
from streamer.config.groups import ModelSettings
from streamer.config.sections import TrainingSettings
from streamer.engine.forecasts import concatenate_forecasts
from streamer.evaluation.backtest import Backtest
from streamer.evaluation.scoring import BacktestScorer
from tests.support.sites import STEPS, make_site, write_csv


def run_backtest(kind, table, **training):
    backtest = Backtest({"a": table}, ModelSettings(kind=kind, step=f"{STEPS[kind]}s"), TrainingSettings(**training))
    return backtest, concatenate_forecasts(list(backtest))


@pytest.mark.parametrize("kind", STEPS)
def test_changing_the_future_changes_no_earlier_forecast(kind):
    table = make_site(kind, 1500)
    target = next(iter(table.values))
    # A periodic component that the shipped network cannot predict, so that the fine-tuned one is adopted.
    table.values[target] += table.values[target].std() * (1 + np.sin(np.arange(1500) * 1.1))
    backtest, before = run_backtest(kind, table, steps=30)
    table.values[target][1013:] *= 1.3
    after = run_backtest(kind, table, steps=30)[1]
    assert backtest.runs[0]["verdict"] == "adopted"
    assert backtest.runs[0]["time"] < table.times[800]
    assert np.array_equal(before.values[:1013], after.values[:1013])
    assert not np.array_equal(before.values[1013], after.values[1013])


@pytest.mark.parametrize("kind", STEPS)
def test_the_shipped_weights_beat_the_baseline_with_calibrated_intervals(kind):
    rows = []
    for seed in range(100, 103):
        backtest, forecasts = run_backtest(kind, make_site(kind, 1500, seed), enabled=False)
        scorer = BacktestScorer(backtest.kind, backtest.closed)
        scorer.add_forecasts(forecasts.select(np.arange(500, 1500)))
        rows += scorer.build_rows([1])
    means = pd.DataFrame(rows).query("lead == 'all'").groupby("expert")[["skill", "coverage"]].mean()
    assert means.skill["blend"] > 0.03
    assert means.skill["network"] > 0.03
    assert 0.72 < means.coverage["blend"] < 0.88


def test_printed_errors_match_the_forecast_file(tmp_path, capsys):
    table, output_path = make_site("wind", 300), tmp_path / "out.csv"
    file = str(write_csv(table, tmp_path / "wind.csv"))
    options = ["--kind", "wind", "--horizon", "3", "--expert", "baseline", "--forecasts", str(output_path)]
    main(["backtest", file, *options])
    forecasts = pd.read_csv(output_path)
    assert list(forecasts) == ["origin", "lead", "signal", "value", "p10", "p50", "p90"]
    assert (len(forecasts), forecasts.origin[0]) == (300 * 2 * 3, "2024-01-01T00:01:00Z")
    speed = table.values["wind_speed"]
    assert forecasts.query("signal == 'wind_speed' and lead == 3").value.tolist() == pytest.approx(speed)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    printed = next(line for line in lines if line[:3] == ["wind_speed", "baseline", "3"])
    rmse, correlation = np.sqrt(np.mean((speed[3:] - speed[:-3]) ** 2)), np.corrcoef(speed[3:], speed[:-3])[0, 1]
    assert [float(printed[3]), float(printed[5])] == pytest.approx([rmse, correlation], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--kind", "tide"], "tide needs values of level"),
        (["--kind", "wind", "--step", "5"], "write a number and a unit"),
        (["--kind", "wind", "--horizon", "289"], "horizon = 289"),
        (["--kind", "wind", "--forecasts", "wind.csv"], "is the input file"),
        (["--kind", "wind", "--report", "absent/report.html"], "directory absent does not exist"),
    ],
)
def test_bad_options_name_the_cause(tmp_path, capsys, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["backtest", str(write_csv(make_site("wind", 20), tmp_path / "wind.csv")), *options])
    assert cause in capsys.readouterr().err
