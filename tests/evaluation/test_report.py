import numpy as np
import pytest

from streamer.cli import main
from streamer.core.times import format_time
from streamer.kinds.power.simulator import simulate_power
from streamer.kinds.tide.simulator import simulate_tide
from streamer.kinds.wind.simulator import simulate_wind
from tests.deploy.browser import get_chart_labels, get_texts, open_chromium
from tests.rendering.helpers import capture_chart_axes

START = 1_700_000_400


def write_report(directory, kind, step, columns, *options, name="site.csv"):
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    lines = [",".join([format_time(START + index * step), *map(str, row)]) for index, row in enumerate(rows)]
    (directory / name).write_text("\n".join([",".join(["time", *columns]), *lines]))
    path = directory / "report.html"
    main(["backtest", str(directory / name), "--kind", kind, "--no-training", "--report", str(path), *options])
    return path


def test_report_is_self_contained_and_matches_the_printed_tables(program, tmp_path, capsys):
    name, advice = "<i>site & co.csv", ["--advice", str(tmp_path / "advice.csv")]
    path = write_report(tmp_path, "wind", 60, simulate_wind(np.random.default_rng(1), 400), *advice, name=name)
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    with open_chromium(program) as browser:
        browser.get(path.as_uri())
        chart_labels = get_chart_labels(browser)
        assert get_texts(browser, "header span") == [f"Backtest of {name}"]
        assert {"Wind speed", "Wind direction", "Expert weights", "Advice"} <= set(get_texts(browser, "h2"))
        browser.find_element("tag name", "summary").click()
        rows = [row.split() for row in get_texts(browser, "details tr")]
        headline = get_texts(browser, ".tiles .large")
    assert len(chart_labels) == 7
    assert {"blend", "baseline", "linear", "network"} <= set(chart_labels["Wind speed: error by lead time"])
    assert len(rows) > 12
    assert all(row in printed for row in rows)
    rmse = next(row[3] for row in printed if row[:3] == ["wind_speed", "blend", "all"])
    assert headline[:2] == ["400 slots of 1 min", f"RMSE {rmse} m/s"]


@pytest.mark.parametrize(
    ("kind", "signal", "count", "options"),
    [
        ("power", "power", 300, ["--no-network"]),
        ("tide", "level", 100, ["--horizon", "1"]),
        ("wind", "wind_direction", 100, []),
        ("wind", "wind_speed", 2, []),
    ],
)
def test_report_renders_for_each_kind_and_edge_case(tmp_path, kind, signal, count, options):
    random, times = np.random.default_rng(2), START + 600.0 * np.arange(300)
    site = simulate_power(random, times) | simulate_tide(random, times) | simulate_wind(random, 300)
    html = write_report(tmp_path, kind, 600, {signal: site[signal][:count]}, *options).read_text()
    assert html.count(": forecasts and actuals") == 1
    assert f"<h2>{signal.replace('_', ' ').capitalize()}</h2>" in html


def test_sample_window_avoids_a_gap(tmp_path, monkeypatch):
    captured_axes = capture_chart_axes(monkeypatch)
    speeds = simulate_wind(np.random.default_rng(3), 300)["wind_speed"]
    speeds[220:-2] = np.nan
    write_report(tmp_path, "wind", 60, {"wind_speed": speeds}, "--no-network")
    actuals, *forecasts = captured_axes[0].lines
    assert actuals.get_ydata() == pytest.approx(speeds[139:220], abs=1e-4)
    assert [line.get_xdata()[0] for line in forecasts] == list(actuals.get_xdata()[1::10])
