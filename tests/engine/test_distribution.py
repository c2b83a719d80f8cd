import numpy as np
import pytest

from streamer.engine.distribution import Distribution, compute_normal_scores, compute_quantiles
from streamer.engine.kind import P10, P50, P90
from streamer.engine.ramps import RampDefinition, compute_ramp_probabilities
from tests.support.backtests import run_short_backtest
from tests.support.sites import STEPS

LEVELS = (np.arange(1, 100) / 100).tolist()


@pytest.mark.parametrize("kind_name", STEPS)
def test_quantiles_never_cross_and_stay_within_the_bounds(kind_name):
    kind, forecasts = run_short_backtest(kind_name)
    quantiles = compute_quantiles(kind, forecasts, LEVELS)
    np.testing.assert_array_equal(quantiles[:, :, [9, 49, 89]], forecasts.values[:, :, [P10, P50, P90]])
    assert np.diff(quantiles[:, ~kind.angles], axis=2).min() > -1e-3
    directions = quantiles[:, kind.angles]
    assert (((np.diff(directions, axis=2) + 1e-3) % 360).sum(2) < 360.1).all()  # clockwise, within one turn
    if kind_name == "power":
        lower, upper = forecasts.bounds.T[:, :, None, None, None]
        assert ((quantiles >= lower) & (quantiles <= upper)).all()


@pytest.mark.parametrize("has_link", [True, False])
def test_the_distribution_passes_through_its_inputs_and_scores_invert_it(has_link):
    statistics = np.sort(np.random.default_rng(0).uniform(1, 99, (50, 4, 3)), axis=1)
    distribution = Distribution(statistics, 0.0, 100.0, has_link)
    fitted = distribution.compute_values(compute_normal_scores([0.1, 0.5, 0.9])[:, None])
    np.testing.assert_allclose(fitted, statistics[:, 1:], atol=1e-6)
    scores = np.broadcast_to(np.linspace(-3, 3, 13)[:, None], (50, 13, 3))
    values = distribution.compute_values(scores)
    is_interior = (values > 0) & (values < 100)
    np.testing.assert_allclose(distribution.compute_scores(values)[is_interior], scores[is_interior], atol=0.01)


def test_an_interval_on_a_bound_gives_a_point_mass_and_a_tail():
    quantiles = Distribution(np.zeros((1, 4, 1)), 0.0, 100.0, True).compute_values(
        compute_normal_scores(LEVELS)[:, None]
    )
    assert quantiles[0, :90].max() < 1e-6 < quantiles[0, -1, 0] < 20


def test_a_forecast_step_is_a_ramp_in_the_windows_that_span_it():
    kind, forecasts = run_short_backtest("power")
    forecasts = forecasts.select(np.array([-1]))
    forecasts.bounds[:], forecasts.origin_values[:, 0] = (0, 1000), 200
    forecasts.values[:] = np.where(np.arange(1, 25) < 10, 200, 800) + np.array([0, -20, 0, 20])[:, None]
    up, down = compute_ramp_probabilities(kind, forecasts, RampDefinition(3, size_fraction=0.4))[0]
    assert up == pytest.approx(np.isin(np.arange(1, 25), [10, 11, 12]).astype(float), abs=0.01)
    assert down.max() < 0.01
