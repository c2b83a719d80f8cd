import numpy as np
import pandas as pd
import pytest

from streamer.kinds.array_operations import forward_fill


@pytest.mark.parametrize("missing_ratio", [0, 0.02, 0.3, 0.9, 1])
def test_a_gap_takes_the_value_before_it(missing_ratio):
    random = np.random.default_rng(0)
    series = random.normal(size=(50, 3, 20)).astype(np.float32)
    series[random.random(series.shape) < missing_ratio] = np.nan
    original = series.copy()
    expected = pd.DataFrame(series.reshape(-1, 20)).ffill(axis=1).to_numpy().reshape(series.shape)
    np.testing.assert_array_equal(forward_fill(series), expected)
    np.testing.assert_array_equal(series, original)
