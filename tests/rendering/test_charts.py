import numpy as np
import pytest

from streamer.rendering.charts import ForecastFan, draw_forecast_chart
from tests.rendering.helpers import capture_chart_axes


def test_direction_and_its_interval_are_continuous_across_north(monkeypatch):
    captured_axes = capture_chart_axes(monkeypatch)
    fan = ForecastFan(np.array([240, 300]), np.array([[359, 3], [349, 351], [358, 2], [9, 15]], float))
    draw_forecast_chart("wind_direction", 60 * np.arange(4), np.array([352, 6, 357, 1.0]), [fan])
    (axes,) = captured_axes
    actuals, forecast = (line.get_ydata() for line in axes.lines)
    assert actuals == pytest.approx([-8, 6, -3, 1])
    assert forecast == pytest.approx([-1, 3])
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1].round()) == {-11, -9, 9, 15}
    assert [axes.yaxis.get_major_formatter()(tick) for tick in (-10, 0, 45)] == ["350°", "N 0°", "NE 45°"]


def test_rotating_direction_stays_within_360_degrees(monkeypatch):
    captured_axes = capture_chart_axes(monkeypatch)
    draw_forecast_chart("wind_direction", 60 * np.arange(100), 17.0 * np.arange(100) % 360, [])
    line = captured_axes[0].lines[0].get_ydata()
    assert np.nanmax(line) - np.nanmin(line) <= 360
    assert np.isfinite(line).sum() == 100
    assert np.nanmax(np.abs(np.diff(line))) == pytest.approx(17)
