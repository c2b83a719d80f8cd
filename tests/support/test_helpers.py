"""The assertion helpers must fail when they should."""

import numpy as np
import pytest

from tests.support.daemons import sum_metric_samples
from tests.support.sites import assert_same, assert_same_forecasts

EXPOSITION = '# TYPE streams gauge\nstreams{state="ok"} 2\nstreams{state="stale"} 1\nstreams{state="suspect"} 0\n'


@pytest.mark.parametrize(("labels", "expected"), [({}, 3), ({"state": "ok"}, 2), ({"state": "suspect"}, 0)])
def test_matching_samples_are_summed(labels, expected):
    assert sum_metric_samples(EXPOSITION, "streams", labels) == expected


@pytest.mark.parametrize(("name", "labels"), [("stream", {}), ("streams", {"state": "x"}), ("streams", {"x": "ok"})])
def test_a_missing_metric_or_label_fails(name, labels):
    with pytest.raises(AssertionError, match="no sample"):
        sum_metric_samples(EXPOSITION, name, labels)


def test_only_angles_wrap_at_360():
    assert_same([360.0, 90.0], [0.0, 90.0], is_angle=True)
    with pytest.raises(AssertionError, match="maximum error 360"):
        assert_same([360.0, 90.0], [0.0, 90.0])


@pytest.mark.parametrize(
    ("actual", "expected"), [([1.0, np.nan], [1.0, 2.0]), ([[1.0, 2.0]], [1.0, 2.0]), ([np.nan], [np.nan]), ([], [])]
)
def test_arrays_that_cannot_be_compared_fail(actual, expected):
    with pytest.raises(AssertionError):
        assert_same(actual, expected)


def test_each_signal_is_compared_on_its_own_scale():
    signals = ["wind_speed", "wind_direction"]
    expected = np.random.default_rng(0).random((2, 4, 10)) * [[[1]], [[360]]]
    assert_same_forecasts(np.add(expected, [[[0]], [[360]]]), expected, signals)
    with pytest.raises(AssertionError, match="maximum error"):
        assert_same_forecasts(np.add(expected, [[[0.01]], [[0]]]), expected, signals)
