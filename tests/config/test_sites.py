"""Keys that only some kinds use."""

import pytest

from streamer.cli import main
from streamer.config.settings import load_settings
from streamer.core.errors import UserError


@pytest.mark.parametrize(
    ("kind", "line", "expected"),
    [
        ("wind", 'weather.topic = "weather"', "weather is for power and tide groups"),
        ("wind", "weather.height = 80", "weather is for power and tide groups"),
        ("wind", 'sites.north.assets = ["*"]', "sites is for power and tide groups"),
        ("wind", 'schedule.topic = "schedule"', "schedule is for power and tide groups"),
        ("wind", 'ramp = { window = "1h", size_kw = 1 }', "a ramp is a change in power"),
        ("tide", 'ramp = { window = "1h", size_kw = 1 }', "a ramp is a change in power"),
        ("tide", 'sites.north = { assets = ["*"], total = "sum" }', "remove total"),
    ],
)
def test_a_key_that_the_kind_does_not_use_is_rejected(tmp_path, kind, line, expected):
    path = tmp_path / "config.toml"
    path.write_text(f'[groups.farm]\nkind = "{kind}"\nstep = "1h"\ntopic = "sensors"\n{line}\n')
    with pytest.raises(UserError, match=expected):
        load_settings(path)


def test_a_wind_backtest_rejects_weather(tmp_path, capsys):
    path = tmp_path / "wind.csv"
    path.write_text("time,wind_speed\n" + "".join(f"2027-01-04T00:{minute:02}Z,{minute % 9}\n" for minute in range(60)))
    with pytest.raises(SystemExit):
        main(["backtest", str(path), "--kind", "wind", "--weather", str(path)])
    assert "--weather is for power and tide" in capsys.readouterr().err
