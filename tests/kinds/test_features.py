import numpy as np
import pytest

from streamer.kinds.column_layout import ColumnLayout
from streamer.kinds.power import features as power_features
from streamer.training.examples import build_examples
from streamer.training.history import build_series
from tests.support.sites import STEPS, make_engine, make_site


class RecordingNetwork:
    """Keeps the features of its last call."""

    version = 0

    def __call__(self, features, horizon):
        self.features = features
        return np.zeros((*features.scale.shape, 4, horizon), np.float32)


@pytest.mark.parametrize("lag_ratio", [0, 0.25])
@pytest.mark.parametrize("kind", STEPS)
def test_training_and_serving_build_the_same_features(kind, lag_ratio):
    network, table = RecordingNetwork(), make_site(kind, 392)
    engine = make_engine(kind, network)
    table.times[:] -= lag_ratio * engine.step
    readings = list(table.iter_readings("a"))
    engine.resampler.add_readings(readings[:370] + readings[375:])
    engine.resampler.close_all_slots()
    closed = engine.resampler.drain_slots()
    engine.process_slots(closed, every_origin=True)
    served = network.features  # of the last block, which the newest harmonic fit applies to

    [series] = build_series(engine.kind, closed, {0: engine.forecaster.covariates.get_summary(0)})
    origin_count = len(served.window)
    trained = build_examples(
        engine.kind, series, np.arange(len(readings))[-origin_count:], lambda span: span[:, :0, 1:]
    )
    assert origin_count > 5
    for name in ("window", "context", "basis_forecasts", "cluster_window"):
        np.testing.assert_allclose(getattr(trained, name), getattr(served, name), rtol=2e-3, atol=2e-3, err_msg=name)


@pytest.mark.parametrize("signal", power_features.WEATHER)
def test_a_weather_signal_changes_only_the_power_columns_named_after_it(signal):
    kind, random = power_features.Power(600), np.random.default_rng(0)
    history = random.uniform(1, 20, (2, len(kind.channels), kind.context_length)).astype(np.float32)
    history[1] = history[0]
    history[1, kind.channels.index(signal)] = np.nan
    features = kind.build_features(history, np.zeros(2, np.int64), np.ones(2, np.float32))
    for layout, (present, absent) in (
        (power_features.WINDOW_LAYOUT, features.window),
        (power_features.CONTEXT_LAYOUT, features.context[:, None]),
    ):
        changed_columns = np.flatnonzero(~np.isclose(present, absent, atol=1e-4).all(0))
        assert changed_columns.tolist() == list(range(layout.width)[layout.slices.get(signal, slice(0))])


def test_a_layout_orders_columns_by_declaration_and_rejects_a_wrong_width():
    layout = ColumnLayout(first=2, second=1)
    assert (layout.width, layout["second"]) == (3, slice(2, 3))
    assert layout.concatenate_columns(second=np.array([3]), first=np.array([[1, 2]])).tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="reshape"):
        layout.concatenate_columns(first=np.ones((1, 1)), second=np.ones((1, 2)))
