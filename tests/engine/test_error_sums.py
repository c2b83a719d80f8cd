import numpy as np
import pytest

from streamer.engine.error_sums import BASELINE_INDEX, BLEND_INDEX, FORECASTERS, ErrorSums


def make_batch(seed):
    shape = (3, 2, 5, len(FORECASTERS), 4)
    generator = np.random.default_rng(seed)
    is_valid = generator.random(shape) < 0.9
    errors = np.where(is_valid, generator.normal(size=shape), 0)
    return errors, is_valid, is_valid & (np.abs(errors) < 1)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_their_definitions(seed):
    errors, is_valid, is_covered = make_batch(seed)
    sums = ErrorSums.create_empty(target_count=2, horizon=4)
    sums.add(errors[:1], is_valid[:1], is_covered[:1])
    sums.add(errors[1:], is_valid[1:], is_covered[1:])
    for metrics, axes in ((sums.compute_metrics(), (0, 2)), (sums.merge_leads().compute_metrics(), (0, 2, 4))):
        rmse = np.sqrt(np.mean(errors**2, axes, where=is_valid))
        assert metrics.rmse.squeeze() == pytest.approx(rmse)
        assert metrics.mae.squeeze() == pytest.approx(np.mean(np.abs(errors), axes, where=is_valid))
        assert metrics.coverage.squeeze() == pytest.approx(np.mean(is_covered, axes, where=is_valid))
        assert metrics.skill.squeeze() == pytest.approx(1 - rmse / rmse[:, [BASELINE_INDEX]])


def test_decay_reduces_the_weight_of_earlier_errors():
    sums = ErrorSums.create_empty(target_count=1, horizon=1, shared_counts=True)
    errors, is_valid = np.ones((1, 1, 1, len(FORECASTERS), 1)), np.ones((1, 1, 1, 1, 1), bool)
    sums.add(4 * errors, is_valid, ~is_valid)
    sums.apply_decay(0.5)
    sums.add(errors, is_valid, is_valid)
    metrics = sums.compute_metrics()
    assert metrics.mae[0, BLEND_INDEX, 0] == pytest.approx(2)
    assert metrics.coverage[0, BLEND_INDEX, 0] == pytest.approx(2 / 3)


def test_undefined_metrics_are_nan():
    sums = ErrorSums.create_empty(target_count=2, horizon=4)
    assert np.isnan(sums.compute_metrics()).all()
    errors, is_valid, is_covered = make_batch(0)
    errors[..., BASELINE_INDEX, :] = 0
    sums.add(errors, is_valid, is_covered)
    assert np.isnan(sums.compute_metrics().skill).all()
