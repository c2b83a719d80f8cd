import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.commissioning.traffic import TrafficLine


@given(st.binary() | st.text().map(str.encode), st.booleans())
def test_any_payload_round_trips_on_one_line(payload, retain):
    encoded = msgspec.json.encode(TrafficLine.from_message(1.5, "a/b", payload, retain))
    line = msgspec.json.decode(encoded, type=TrafficLine)
    assert b"\n" not in encoded
    assert (line.arrival, line.topic, line.get_payload(), line.retain) == (1.5, "a/b", payload, retain)


def test_invalid_payload_is_rejected():
    with pytest.raises(msgspec.ValidationError, match="mutually exclusive"):
        msgspec.json.decode(b'{"arrival": 1, "topic": "a", "payload": "", "payload_base64": ""}', type=TrafficLine)
    with pytest.raises(ValueError, match="base64"):
        TrafficLine(1, "a", payload_base64="!!!!").get_payload()
