"""The pipeline alone: its outputs depend on its events and nothing else."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.config.groups import ModelSettings
from streamer.pipeline.events import ClockTick, ReadingsReceived, decode_events, encode_events
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from tests.support.sites import make_site

SETTINGS = ModelSettings.model_validate({"kind": "wind", "step": "1min"})
MODEL = SETTINGS.load_model(None, 0)


def make_pipeline():
    return Pipeline(PipelineSpec("test", SETTINGS, lambda version: MODEL))


def make_events(seed):
    streams = [make_site("wind", 40, seed + index).iter_readings(f"wt{index}") for index in range(2)]
    for readings in zip(*streams, strict=True):
        yield ReadingsReceived(readings[0].time + 1, 0, list(readings))
        yield ClockTick(readings[0].time + 30)


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_replaying_the_journal_in_one_batch_restores_the_engine_and_the_advisor(seed):
    live, recovered = make_pipeline(), make_pipeline()
    outputs = [live.apply(event) for event in make_events(seed)]
    assert any(output.advice for output in outputs)
    journal = encode_events([event for output in outputs for event in output.journal])
    assert recovered.apply(*decode_events(journal), advise=False).advice == []

    actual, expected = recovered.take_snapshot(), live.take_snapshot()
    for name in ("resampler", "windows", *live.advisor.tables):
        np.testing.assert_equal(actual[name].arrays, expected[name].arrays)
    rows = live.engine.get_started_rows()
    actual_values, expected_values = (
        pipeline.engine.recompute_forecasts(rows).values for pipeline in (recovered, live)
    )
    np.testing.assert_allclose(actual_values, expected_values, atol=0.02)


def test_a_tick_that_closes_no_slot_is_not_journalled():
    pipeline, (readings, tick, *_) = make_pipeline(), make_events(0)
    assert pipeline.apply(readings).journal[0] is readings
    assert pipeline.apply(tick).journal == []
