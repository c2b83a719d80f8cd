"""The README's worked examples, run as written on synthetic files."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from streamer.core.times import DAY, HOUR, format_time
from tests.support.forked import capture_output
from tests.support.sites import make_site, write_csv

ROOT = Path(__file__).parents[2]
WIND, POWER, TIDE = re.findall(r"^streamer (backtest .*)$", (ROOT / "README.md").read_text(), re.MULTILINE)


@pytest.fixture(autouse=True)
def _use_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_wind_engineers_example():
    write_csv(make_site("wind", 300), Path("mast.csv"))
    assert "deadband" in capture_output(*shlex.split(WIND)).lower()
    assert "yaw" in set(pd.read_csv("moves.csv")["action"])
    assert "Backtest of" in Path("mast.html").read_text()


def test_the_dispatchers_example():
    farms = []
    for seed, asset in enumerate(("north", "south")):
        table = make_site("power", 6 * 96, seed)
        farms.append(pd.DataFrame({"seconds": table.times, "asset": asset, **table.values})[5::6])
    rows = pd.concat(farms).assign(time=lambda rows: rows["seconds"].map(format_time))
    rows[["time", "asset", "power"]].to_csv("farms.csv", index=False)
    rows["issued"] = (rows["seconds"] // DAY * DAY - 36 * HOUR).map(format_time)
    rows[["issued", "time", "asset", "wind_speed", "wind_direction"]].to_csv("runs.csv", index=False)

    capture_output(*shlex.split(POWER))
    forecasts = pd.read_csv("day-ahead.csv").pivot(index=["origin", "lead"], columns="asset", values="value").dropna()
    assert forecasts.index.get_level_values("lead").max() == 36
    assert forecasts["site"].to_numpy() == pytest.approx((forecasts["north"] + forecasts["south"]).to_numpy(), abs=0.1)


def test_the_tidal_operators_example():
    shutil.copytree(ROOT / "deploy", "deploy")
    table = make_site("tide", 72, seed=4)
    table.values["level"] += 4.1 - table.values["level"].mean()
    write_csv(table, Path("gauge.csv"))
    assert "fixed" in capture_output(*shlex.split(TIDE)).lower()
    assert "generate" in set(pd.read_csv("schedule.csv")["turbines"])
