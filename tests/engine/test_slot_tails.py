"""The readings inside a slot inform the forecast."""

import numpy as np
import pytest

from streamer.core.signals import Reading
from streamer.engine.resampler import Resampler
from tests.support.sites import START, feed_readings, make_engine


def test_tails_are_the_means_of_the_last_third_and_twelfth_less_the_slot_mean():
    resampler = Resampler(("wind_speed", "wind_direction"), 60)
    values = [{"wind_speed": 1.0 * index, "wind_direction": (354.0 + index) % 360} for index in range(12)]
    resampler.add_readings(Reading("a", START + 5 * index, one) for index, one in enumerate(values, 1))
    assert resampler.drain_slots().tails[0] == pytest.approx(np.array([[4, 5.5], [4, 5.5]]), abs=0.01)


@pytest.mark.parametrize(("is_random_walk", "max_ratio"), [(True, 0.85), (False, 1.05)])
def test_raw_readings_beat_their_slot_means_where_the_wind_persists(is_random_walk, max_ratio):
    noise = np.random.default_rng(0).normal(size=600 * 12)
    speeds = 20 + (0.1 * noise.cumsum() if is_random_walk else noise)
    means = speeds.reshape(-1, 12).mean(1)

    def compute_error(values, interval_s):
        readings = [Reading("a", START + interval_s * i, {"wind_speed": v}) for i, v in enumerate(values.tolist(), 1)]
        first_leads = feed_readings(make_engine("wind"), readings).values[:, 0, 0, 0]
        return np.sqrt(np.mean((first_leads[200:-1] - means[201:]) ** 2))

    assert compute_error(speeds, 5) < max_ratio * compute_error(means, 60)
