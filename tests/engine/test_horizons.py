import numpy as np
import pytest

from streamer.engine.forecasts import NETWORK
from tests.support.backtests import run_short_backtest
from tests.support.sites import STEPS, make_site


@pytest.mark.parametrize("kind_name", STEPS)
def test_the_longest_horizon_extends_the_networks_forecast(kind_name):
    table = make_site(kind_name, 400)
    short, long = (run_short_backtest(kind_name, table, horizon=horizon)[1] for horizon in (96, 288))
    assert np.isfinite(long.values).all()
    expected, actual = (one.expert_values[:, :, NETWORK, :, :96] for one in (short, long))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=0.05)
