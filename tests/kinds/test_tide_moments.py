"""The packed normal equations against their full matrix."""

import numpy as np
from numpy.testing import assert_allclose

from streamer.core.times import HOUR
from streamer.kinds.tide.harmonics import Analysis, build_design_matrix
from streamer.kinds.tide.moments import Moments
from tests.support.sites import make_site


def test_packed_moments_equal_the_full_matrix():
    samples = np.random.default_rng(0).normal(size=(40, 7))
    samples[:, 0] = 1
    moments = Moments.from_matrix(samples[:20].T @ samples[:20])
    moments.add_samples(samples[20:], decay=0.25)
    moments.shift_levels(3)
    samples[:, -1] += 3
    corrected = samples.copy()
    corrected[30:, -1] -= 2
    moments.replace_samples(samples[30:], corrected[30:])

    corrected[:20] *= 0.5
    expected = corrected.T @ corrected
    assert_allclose(moments.build_gram_matrix(), expected[:-1, :-1], atol=1e-5)
    assert_allclose(moments.border, expected[[0, -1]])


def test_rounding_errors_do_not_accumulate_in_the_fit():
    site = make_site("tide", 6000)
    times, levels = site.times, 500 + site.values["level"]
    incremental, direct = Analysis(HOUR, 45), Analysis(HOUR, 45)
    for block in np.split(np.arange(len(times)), 500):
        incremental.moments.add_samples(np.column_stack([build_design_matrix(times[block], 45), levels[block]]), 1)
    direct.add_levels(times, levels)
    future_times = times[-1] + HOUR * np.arange(200)
    assert_allclose(incremental.fit(times[-1])(future_times), direct.fit(times[-1])(future_times), atol=1e-4)
