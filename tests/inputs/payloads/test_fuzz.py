"""A corrupted message is decoded or rejected with BadMessage; no other exception escapes."""

import json
import math
import random
from contextlib import suppress

import pytest

from streamer.core.errors import BadMessage
from streamer.inputs.timestamps import LAST_TIME
from tests.inputs.mutations import ROUNDS, corrupt_bytes, mutate_document
from tests.inputs.payloads.messages import (
    ARRIVAL,
    FLOAT,
    INT32,
    encode_metric,
    encode_payload,
    encode_sparkplug,
    make_decoder,
)
from tests.inputs.payloads.samples import SAMPLES


def assert_valid_readings(readings):
    assert [reading.time for reading in readings] == sorted(reading.time for reading in readings)
    for reading in readings:
        assert 0 <= reading.time < LAST_TIME and 0 < len(reading.asset.encode().decode()) <= 128
        assert all(type(value) is float and not math.isinf(value) for value in reading.values.values())


QUERIES = {"quality": "abs(q) > `1`", "records": "all[?q < `9`]", "asset": "join('-', id)", "timezone": "Asia/Tokyo"}
MESSAGES = {name: sample[:2] for name, sample in SAMPLES.items()} | {
    "queries": (QUERIES, {"time": "2027-01-01 10:00", "all": [{"id": ["a", "b"], "q": 2, "level": 1}]}),
    "named": ({"name": "k", "records": "{asset}"}, {"a": [{"k": "level", "value": 1, "ts": 1}]}),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_corrupted_message_is_decoded_or_rejected(name):
    (settings, message), rng = MESSAGES[name], random.Random(0)
    decoder = make_decoder(settings, "site/gw")
    for _ in range(ROUNDS * 5):
        for payload in (
            corrupt_bytes(encode_payload(message), rng),
            json.dumps(mutate_document(message, rng)).encode(),
        ):
            with suppress(BadMessage):
                assert_valid_readings(decoder.decode("site/gw", payload, ARRIVAL))


def test_corrupted_sparkplug_message_is_decoded_or_rejected():
    decoder, rng = make_decoder({"format": "sparkplug", "rebirth": True}, "spBv1.0/#"), random.Random(0)
    power = encode_metric("Power", 5, alias=2, datatype=INT32, offset_s=3, Quality=192, engUnit="kW")
    message = encode_sparkplug(
        0, encode_metric("Met", [encode_metric("WindSpeed", 1.5, datatype=FLOAT)], alias=1), power, seq=0
    )
    for _ in range(ROUNDS * 20):
        message_type = rng.choice(["NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDATA", "DDEATH"])
        with suppress(BadMessage):
            topic = f"spBv1.0/g/{message_type}/n" + "/d" * message_type.startswith("D")
            assert_valid_readings(decoder.decode(topic, corrupt_bytes(message, rng), ARRIVAL))
        assert_valid_readings(decoder.emit_held_readings(ARRIVAL + 100))
