"""Behaviour that the yaw and sluice advisors share."""

import json
import math
from functools import partial

import jsonschema
import msgspec
import numpy as np
import pytest

from streamer.advice.message import AnyAdvice, build_schema, parse_id
from streamer.advice.settings import YawSettings
from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.sluice.plant import read_plant
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.errors import UserError
from streamer.core.quality import Quality
from streamer.core.times import parse_time
from tests.advice.helpers import (
    EXAMPLE_PLANT,
    ROOT,
    T0,
    collect_advice,
    make_engine,
    make_sluice_advisor,
    make_tide_forecasts,
    make_wind_forecasts,
    restore_advisor,
)

SCHEMA_FILE = ROOT / "docs/schemas/advice.json"
STEP_S = 600


@pytest.fixture(params=["wind", "tide"])
def make_advisor(request):
    engine = make_engine(request.param, STEP_S, stream_count=2)
    if request.param == "wind":
        return partial(YawAdvisor, engine, YawSettings())
    return partial(make_sluice_advisor, engine, read_plant(EXAMPLE_PLANT))


@pytest.fixture
def advisor(make_advisor):
    return make_advisor()


def make_batch(advisor, origin, quality=0, **signals):
    if isinstance(advisor, SluiceAdvisor):
        return make_tide_forecasts(advisor.engine, origin, 4.1, quality, **signals)
    direction, speed = np.array([0, 30]), np.array([np.nan, 8])
    return make_wind_forecasts(advisor.engine, origin, direction, speed, quality=quality, nacelle_position=0)


def get_causes(advice):
    return [getattr(message, "cause", None) for message in advice]


@pytest.mark.parametrize(
    ("cause", "age_s", "quality"), [("old", 3 * STEP_S, 0), ("ahead", -STEP_S, 0), ("suspect", 0, Quality.DOUBTFUL)]
)
def test_advice_is_withdrawn_once_and_resumes(advisor, cause, age_s, quality):
    def process_slot(slot_index, age_s=0, quality=0):
        origin = T0 + slot_index * STEP_S
        return get_causes(collect_advice(advisor, make_batch(advisor, origin, quality), origin + age_s))

    assert process_slot(0) == [None, None]
    assert process_slot(1, age_s, quality) == [cause, cause]
    assert process_slot(2, age_s, quality) == []
    assert process_slot(6) == [None, None]


def test_withdrawal_names_the_suspect_quality_flags(advisor):
    [withdrawal, _] = collect_advice(advisor, make_batch(advisor, T0, Quality.CLOCK | Quality.BRIDGED))
    assert withdrawal.reason == "No advice: the readings are suspect (clock)."


def test_signal_without_forecast_gets_no_advice(advisor):
    batch = make_batch(advisor, T0)
    batch.values[0] = np.nan
    assert get_causes(collect_advice(advisor, batch)) == ["no_forecast", None]


def test_stream_without_readings_is_withdrawn_once(advisor):
    assert advisor.withdraw_stale(T0) == []
    collect_advice(advisor, make_batch(advisor, T0))
    collect_advice(advisor, make_batch(advisor, T0 + STEP_S).select(np.array([1])))
    assert advisor.withdraw_stale(T0 + 2 * STEP_S) == []
    [withdrawal] = advisor.withdraw_stale(T0 + 3 * STEP_S)
    assert (withdrawal.asset, withdrawal.action, withdrawal.cause) == ("unit0", "none", "stale")
    assert advisor.withdraw_stale(T0 + 3 * STEP_S + 1) == []


def test_deadline_is_the_first_time_at_which_advice_is_stale(advisor):
    assert advisor.get_next_deadline() == math.inf
    collect_advice(advisor, make_batch(advisor, T0))
    deadline = advisor.get_next_deadline()
    assert advisor.withdraw_stale(math.nextafter(deadline, 0)) == []
    assert get_causes(advisor.withdraw_stale(deadline)) == ["stale", "stale"]
    assert advisor.get_next_deadline() == math.inf


def test_restored_streams_become_stale(advisor, make_advisor):
    collect_advice(advisor, make_batch(advisor, T0))
    restore_advisor(advisor, restored := make_advisor())
    assert get_causes(restored.withdraw_stale(T0 + 50 * STEP_S)) == ["stale", "stale"]


@pytest.mark.parametrize(("quality", "expected_cause"), [(0, None), (Quality.CLOCK, "suspect")])
def test_every_stream_publishes_again_after_a_restart(advisor, make_advisor, quality, expected_cause):
    collect_advice(advisor, make_batch(advisor, T0, quality))
    restore_advisor(advisor, restored := make_advisor())
    assert get_causes(collect_advice(restored, make_batch(advisor, T0 + STEP_S, quality))) == [expected_cause] * 2


def test_advice_continues_when_only_one_table_is_restored(advisor, make_advisor):
    collect_advice(advisor, make_batch(advisor, T0))
    for name, table in advisor.tables.items():
        restored = make_advisor()
        restored.tables[name].restore_state({key: array.copy() for key, array in table.export_state().items()})
        restored.resume()
        assert get_causes(collect_advice(restored, make_batch(advisor, T0 + STEP_S))) == [None, None]


@pytest.mark.parametrize("seed", range(3))
def test_changed_rows_reproduce_the_whole_state(advisor, make_advisor, seed):
    random, replica = np.random.default_rng(seed), make_advisor()

    def assert_replica_matches():
        for name, rows in advisor.drain_changed_rows().items():
            table, replica_table = advisor.tables[name], replica.tables[name]
            replica_table.restore_rows(rows, table.export_rows(rows))
            replica_table.grow(table.row_count)
            np.testing.assert_equal(replica_table.export_state(), table.export_state())

    for origin in T0 + STEP_S * random.choice([1, 1, 1, 4], 16).cumsum():
        advisor.withdraw_stale(origin)
        assert_replica_matches()
        quality = random.choice([0, 0, 0, Quality.DOUBTFUL], 2)
        batch = make_batch(advisor, origin, quality, turbines_in_service=random.choice([np.nan, 5, 6]))
        advisor.advise(batch.select(random.permutation(2)[: random.integers(1, 3)]), origin)
        assert_replica_matches()
        for job in advisor.take_jobs():
            if random.random() < 0.3:
                advisor.fail_job(job, origin)
            else:
                advisor.finish_job(job, job.run(), origin)
            assert_replica_matches()
    advisor.resume()
    assert_replica_matches()
    assert not any(map(len, advisor.drain_changed_rows().values()))


def test_messages_have_unique_ids_and_match_the_published_schema(advisor):
    now = T0 + 1.23456
    advice = collect_advice(advisor, make_batch(advisor, T0), now)
    advice += collect_advice(advisor, make_batch(advisor, T0, Quality.CLOCK), now)
    assert len({message.id for message in advice}) == 4
    for message in advice:
        assert parse_id(message.id) == parse_time(message.issued) == pytest.approx(now, abs=1e-3)
        assert message.expires_at > now
        encoded = msgspec.json.encode(message)
        jsonschema.validate(json.loads(encoded), json.loads(SCHEMA_FILE.read_text()))
        assert msgspec.json.decode(encoded, type=AnyAdvice).action == json.loads(encoded)["action"] == message.action


def test_every_total_has_a_description(advisor):
    assert advisor.get_totals().keys() == advisor.total_descriptions.keys() != set()


def test_published_schema_is_current():
    assert json.loads(SCHEMA_FILE.read_text()) == build_schema(), f"write build_schema() to {SCHEMA_FILE}"


@pytest.mark.parametrize("text", ["", "17", "20270104T100000.000Z", "20271304T100000.000Z-site-1", "Z-site-1"])
def test_malformed_id_is_rejected(text):
    with pytest.raises(UserError, match="is not an advice id"):
        parse_id(text)
