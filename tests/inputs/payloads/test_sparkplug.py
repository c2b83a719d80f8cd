import math
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.errors import BadMessage
from streamer.engine.resampler import Resampler
from streamer.inputs.payloads.formats import sparkplug as sparkplug_format
from tests.inputs.payloads.messages import (
    BOOLEAN,
    DOUBLE,
    FLOAT,
    INT16,
    INT32,
    INT64,
    NOON,
    TEMPLATE,
    encode_field,
    encode_metric,
    encode_sparkplug,
    make_decoder,
    summarize_readings,
)
from tests.support.simulations import Simulation


class EdgeNode:
    """An edge node with one turbine, whose births are sent at 12:00:01."""

    def __init__(self, topic="spBv1.0/park/#", **settings):
        self.decoder, self.seq = make_decoder({"format": "sparkplug", **settings}, topic), -1
        self.send("NBIRTH", 1, encode_metric("bdSeq", 7, datatype=INT64))
        speed, power = (
            encode_metric("Met/WindSpeed", 5.0, alias=1, datatype=DOUBLE),
            encode_metric("Power", 100, alias=2, datatype=INT32),
        )
        self.birth = self.send("DBIRTH", 1, speed, power)

    def send(self, message_type, offset_s, *metrics, arrival=None):
        self.seq = (self.seq + 1) % 256
        topic = f"spBv1.0/park/{message_type}/edge" + "/T1" * message_type.startswith("D")
        return self.decoder.decode(
            topic, encode_sparkplug(offset_s, *metrics, seq=self.seq), NOON + (arrival or offset_s)
        )

    def emit_held_readings(self, offset_s):
        return summarize_readings(self.decoder.emit_held_readings(NOON + offset_s))


def test_data_is_decoded_with_aliases_and_datatypes_from_birth():
    node = EdgeNode()
    assert summarize_readings(node.birth) == [("T1", 1, {"wind_speed": 5, "power": 100})]
    assert summarize_readings(node.send("DDATA", 9, encode_metric(value=2**32 - 20, alias=2, offset_s=8))) == [
        ("T1", 8, {"power": -20})
    ]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (encode_metric("Power", 2**16 - 3, datatype=INT16), -3),
        (encode_metric("Power", 2**32 - 3, datatype=INT16), -3),
        (encode_metric("Power", 2**64 - 3, datatype=INT64), -3),
        (encode_metric("Power", -999.9, datatype=FLOAT), None),
        (encode_metric("Power", 1, Quality=192), 1),
        (encode_metric("Power", 1, Quality=0), None),
        (encode_metric("Power", 1, Quality=500), None),
        (encode_metric("Power", null=1), None),
        (encode_metric("Power", 2.0, engUnit="MW"), 2000),
        (encode_metric("Grid", [encode_metric("Power", 4.0)], datatype=TEMPLATE), 4),
    ],
)
def test_value_conversion(value, expected):
    assert summarize_readings(EdgeNode().send("DDATA", 2, value)) == [("T1", 2, {"power": expected})]


def test_unchanged_values_are_repeated_once_per_slot():
    node = EdgeNode()
    assert node.emit_held_readings(70) == []  # the birth filled the first slot
    node.send("DDATA", 80, encode_metric(value=6.0, alias=1))
    assert node.emit_held_readings(121) == []  # within the jitter tolerance
    [held] = node.decoder.emit_held_readings(NOON + 123)
    assert held.held and summarize_readings([held]) == [("T1", 120, {"power": 100})]
    assert node.emit_held_readings(124) == []
    assert node.emit_held_readings(183) == [("T1", 180, {"wind_speed": 6, "power": 100})]


def test_history_and_bad_values_are_not_repeated():
    node = EdgeNode()
    readings = node.send(
        "DDATA", 5, encode_metric(value=9.0, alias=1, offset_s=-600, historical=1), encode_metric(alias=2, null=1)
    )
    assert summarize_readings(readings) == [("T1", -600, {"wind_speed": 9}), ("T1", 5, {"power": None})]
    assert node.emit_held_readings(123) == [("T1", 120, {"wind_speed": 5})]


@pytest.mark.parametrize(
    ("event", "still_held"),
    [
        (lambda node: node.send("DDEATH", 2), False),
        (lambda node: node.send("NDEATH", 2, encode_metric("bdSeq", 7, datatype=INT64)), False),
        (lambda node: node.send("NDEATH", 2, encode_metric("bdSeq", 6, datatype=INT64)), True),
        (lambda node: node.send("NBIRTH", 2), False),
        (lambda node: node.send("NCMD", 2), True),
        (lambda node: node.decoder.handle_disconnect(), False),
        (lambda node: (setattr(node, "seq", 9), node.send("NDATA", 2)), False),
    ],
)
def test_session_events_end_the_hold(event, still_held):
    node = EdgeNode()
    event(node)
    assert bool(node.emit_held_readings(123)) == still_held


@given(st.lists(st.integers(1, 200), min_size=1, max_size=15), st.integers(-3600, 50), st.booleans())
def test_repeats_fill_every_slot_and_make_no_reading_late(intervals_s, clock_error, has_timer):
    node, resampler, now = EdgeNode(), Resampler(("wind_speed", "power"), 60), 10_000
    birth = encode_metric("WindSpeed", 5.0, alias=1), encode_metric("Power", 100.0, alias=2)
    resampler.add_readings(node.send("DBIRTH", now + clock_error, *birth, arrival=now), NOON + now)
    for interval_s in intervals_s:
        for second in range(now, now + interval_s if has_timer else now):
            resampler.add_readings(node.decoder.emit_held_readings(NOON + second), NOON + second)
        now += interval_s
        resampler.add_readings(
            node.send("DDATA", now + clock_error, encode_metric(value=now % 7 + 1.5, alias=1), arrival=now), NOON + now
        )
    assert not resampler.rejected
    if slots := resampler.drain_slots():
        first = math.ceil((NOON + 10_000 + clock_error) / 60)
        assert slots.slots.tolist() == list(range(first, first + len(slots.slots)))
        assert set(slots.values[:, 1]) == {100}


def test_future_timestamp_produces_no_repeats():
    node = EdgeNode()
    assert len(node.send("DDATA", 3600, encode_metric(value=1.0, alias=1), arrival=5)) == 1
    node.send("DDATA", 10, encode_metric(value=2.0, alias=1))
    assert node.emit_held_readings(123) == [("T1", 120, {"wind_speed": 2, "power": 100})]


def test_aliases_survive_a_restart():
    old, new = EdgeNode().decoder, make_decoder("sparkplug", "spBv1.0/park/#")
    new.restore_state(old.export_state())
    assert old.export_state() is None
    data = encode_sparkplug(5, encode_metric(value=2**32 - 1, alias=2))
    assert summarize_readings(new.decode("spBv1.0/park/DDATA/edge/T1", data, NOON)) == [("T1", 5, {"power": -1})]


@pytest.mark.parametrize("rebirth", [False, True])
def test_rebirth_request_is_opt_in_and_rate_limited(rebirth):
    decoder, requests = make_decoder({"format": "sparkplug", "rebirth": rebirth}, "spBv1.0/park/#"), []
    for _ in range(3):
        with pytest.raises(BadMessage, match="alias 1"):
            decoder.decode("spBv1.0/park/DDATA/edge/T1", encode_sparkplug(0, encode_metric(value=1.0, alias=1)), NOON)
        requests += decoder.drain_requests()
    command = encode_sparkplug(0, encode_metric("Node Control/Rebirth", True, datatype=BOOLEAN, offset_s=0))
    assert requests == [("spBv1.0/park/NCMD/edge", command)] * rebirth


def test_data_topic_also_subscribes_to_births_and_deaths():
    node = EdgeNode("spBv1.0/park/DDATA/+/{asset}")
    assert node.decoder.filters == ["spBv1.0/park/+/+", "spBv1.0/park/+/+/+"]
    assert node.birth and node.send("NDATA", 2, encode_metric("Power", 1.0)) == []
    assert not node.decoder.matches_topic("spBv1.0/STATE/host")


def test_oversized_or_compressed_payload_is_rejected(monkeypatch):
    node = EdgeNode()
    monkeypatch.setattr(sparkplug_format, "MAX_METRICS", 5)
    with pytest.raises(BadMessage, match="5 metrics"):
        node.send("DBIRTH", 2, *(encode_metric(f"m{number}", 1) for number in range(5)))
    nested = encode_metric("Power", 1.0)
    for _ in range(200):
        nested = encode_metric("x", [nested])
    with pytest.raises(BadMessage, match="Sparkplug"):
        node.send("DDATA", 2, nested)
    with pytest.raises(BadMessage, match="compress"):
        node.decoder.decode("spBv1.0/park/NDATA/edge", encode_field(4, "SPBV1.0_COMPRESSED"), NOON)


def test_released_state_is_restored():
    state = msgspec.msgpack.encode(
        {
            "park/edge": {
                "": [{}, {"bdSeq": INT64}, {}, 7],
                "T1": [{1: "Met/WindSpeed", 2: "Power"}, {"Met/WindSpeed": DOUBLE, "Power": INT32}, {}, None],
            }
        }
    )
    decoder = make_decoder("sparkplug", "spBv1.0/park/#")
    decoder.restore_state(state)
    data = encode_sparkplug(5, encode_metric(value=4.0, alias=1))
    assert summarize_readings(decoder.decode("spBv1.0/park/DDATA/edge/T1", data, NOON)) == [
        ("T1", 5, {"wind_speed": 4})
    ]


def test_deadline_is_infinite_while_nothing_is_held():
    assert make_decoder().get_next_deadline() == math.inf
    node = EdgeNode()
    assert node.decoder.get_next_deadline() == NOON + 62
    node.send("DDEATH", 2)
    assert node.emit_held_readings(62) == []
    assert node.decoder.get_next_deadline() == math.inf


@given(st.floats(-3600, 50))
def test_timer_driven_by_deadlines_emits_every_repeat(clock_offset_s):
    node = EdgeNode()
    node.send("DBIRTH", 10_000 + clock_offset_s, encode_metric("Power", 100.0), arrival=10_000)
    decoder, times = node.decoder, []
    decoder.emit_held_readings(NOON + 10_000)
    for _ in range(12):  # rounding may cost a slot a second wake-up
        deadline = decoder.get_next_deadline()
        assert decoder.emit_held_readings(deadline - 0.01) == []
        times += [reading.time for reading in decoder.emit_held_readings(deadline)]
        assert decoder.get_next_deadline() > deadline
    assert len(times) >= 5
    assert {later - earlier for earlier, later in pairwise(times)} == {60}


def restart_decoder(node):
    node.decoder.handle_disconnect()
    state, node.decoder = node.decoder.export_state(), make_decoder("sparkplug", "spBv1.0/park/#")
    node.decoder.restore_state(state)


def send_death(node, bd_seq):
    node.send("NDEATH", 2, encode_metric("bdSeq", bd_seq, datatype=INT64))


def send_rejected_metric(node, metric):
    with pytest.raises(BadMessage):
        node.send("DDATA", 3, metric)


@pytest.mark.parametrize(
    ("last_seq", "event", "is_birth_current"),
    [
        (100, lambda node: None, True),
        (100, lambda node: setattr(node, "seq", 180), True),
        (250, lambda node: setattr(node, "seq", 3), True),
        (100, lambda node: setattr(node, "seq", 3), False),
        (100, lambda node: send_death(node, 6), True),
        (100, lambda node: send_death(node, 7), False),
        (100, lambda node: send_death(node, 8), False),
        (100, lambda node: send_death(node, 0), False),
        (100, lambda node: node.send("DDEATH", 3), False),
        (100, lambda node: send_rejected_metric(node, encode_metric(value=1.0, alias=9)), False),
        (100, lambda node: send_rejected_metric(node, encode_metric(value=1.0, alias=2)), False),
    ],
)
def test_stored_aliases_are_used_until_a_missed_birth_is_evident(last_seq, event, is_birth_current):
    node = EdgeNode()
    node.seq = last_seq - 1
    node.send("NDATA", 2)
    restart_decoder(node)
    event(node)
    speed = encode_metric(value=6.0, alias=1)
    if is_birth_current:
        assert summarize_readings(node.send("DDATA", 9, speed)) == [("T1", 9, {"wind_speed": 6})]
    else:
        with pytest.raises(BadMessage, match="no current birth"):
            node.send("DDATA", 9, speed)
        assert node.emit_held_readings(200) == []


def test_named_metric_is_rejected_before_a_birth():
    data = encode_sparkplug(0, encode_metric("Power", 2**16 - 12))
    with pytest.raises(BadMessage, match="'Power'"):
        make_decoder("sparkplug", "spBv1.0/park/#").decode("spBv1.0/park/DDATA/edge/T1", data, NOON)


def test_timestamp_in_seconds():
    birth = encode_field(1, NOON + 5) + encode_field(2, encode_metric("Power", 1.0))
    readings = make_decoder("sparkplug", "spBv1.0/park/#").decode("spBv1.0/park/NBIRTH/edge", birth, NOON + 6)
    assert summarize_readings(readings) == [("edge", 5, {"power": 1})]


def test_devices_of_two_nodes_are_held_as_two_assets():
    node = EdgeNode()
    node.decoder.decode("spBv1.0/park/DBIRTH/east/T1", encode_sparkplug(1, encode_metric("Power", 7.0)), NOON + 1)
    assert node.emit_held_readings(123) == [
        ("T1", 120, {"wind_speed": 5, "power": 100}),
        ("T1-east", 120, {"power": 7}),
    ]


@pytest.mark.parametrize(("next_seq", "is_accepted"), [(101, True), (2, False)])
def test_daemon_detects_a_birth_missed_while_stopped(tmp_path, next_seq, is_accepted):
    group = '[groups.turbines]\nkind = "wind"\nstep = "1min"\ntopic = "spBv1.0/#"\npayload = "sparkplug"\n'
    with Simulation(tmp_path, group) as simulation:
        birth = encode_sparkplug(1, encode_metric("WindSpeed", 5.0, alias=1), seq=0)
        simulation.publish(NOON + 1, "spBv1.0/g/NBIRTH/n", birth)
        simulation.publish(NOON + 2, "spBv1.0/g/NDATA/n", encode_sparkplug(2, seq=100))
        simulation.stop()
        simulation.start()
        data = encode_sparkplug(90, encode_metric(value=6.0, alias=1), seq=next_seq)
        simulation.publish(NOON + 90, "spBv1.0/g/NDATA/n", data)
        simulation.advance_clock(NOON + 130)
        assert len(simulation.export_slots()) == 1 + is_accepted
