import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inputs.payloads.messages import NOON, encode_payload, make_decoder


def decode_assets(decoder, *messages):
    return [reading.asset for message in messages for reading in decoder.decode("gw", encode_payload(message), NOON)]


def make_tag_message(tag):
    return {"values": [{"id": tag, "v": 1}]}


@pytest.mark.parametrize(
    ("payload", "messages", "expected"),
    [
        ("kepware", [make_tag_message(f"{channel}.PLC.WindSpeed") for channel in "ABA"], ["PLC", "PLC-B", "PLC"]),
        ("kepware", [make_tag_message("A.PLC.WindSpeed"), make_tag_message("B.PLC.WindDir")], ["PLC", "PLC"]),
        ("opcua", [{"DataSetWriterId": writer, "Payload": {"Power": 1}} for writer in (1, 2)], ["gw", "gw-2"]),
        ("influx", ["east,site=s power=1", "west,site=s power=1"], ["s", "s-west"]),
        ("influx", ["m,host=a,site=s power=1", "m,host=b,site=s power=1"], ["s", "s-b"]),
        ("influx", ["m,host=a,asset=s power=1", "m,host=b,asset=s power=1"], ["s", "s"]),
        ("influx", [r"m,host=a,id=ns\=2;i\=1 power=1", r"m,host=a,id=ns\=2;i\=2 wind_speed=1"], ["a", "a"]),
        ("neuron", [{"node": "n", "group": group, "values": {"Power": 1}} for group in "ab"], ["n", "n-b"]),
        ({"format": "influx", "merge_senders": True}, ["east,site=s power=1", "west,site=s power=1"], ["s", "s"]),
    ],
)
def test_asset_names(payload, messages, expected):
    assert decode_assets(make_decoder(payload, "gw"), *messages) == expected


def test_qualified_name_is_logged_and_survives_a_restart(caplog):
    old, new = make_decoder("kepware", "gw"), make_decoder("kepware", "gw")
    first, second = make_tag_message("A.PLC.Power"), make_tag_message("B.PLC.Power")
    decode_assets(old, first, second)
    assert "'PLC-B'" in caplog.text
    new.restore_state(old.export_state())
    assert decode_assets(new, second, first) == ["PLC-B", "PLC"]
    assert new.export_state() is None


@given(
    st.lists(
        st.tuples(st.sampled_from("AB2"), st.sampled_from(["D", "D-B", "D-2"]), st.sampled_from(["Power", "Level"]))
    )
)
def test_no_two_senders_share_an_asset_and_a_signal(tags):
    decoder = make_decoder("kepware", "gw")
    messages = [make_tag_message(".".join(tag)) for tag in dict.fromkeys(tags)]
    decode_assets(decoder, *messages)
    series = [
        (asset, tag[2]) for asset, tag in zip(decode_assets(decoder, *messages), dict.fromkeys(tags), strict=True)
    ]
    assert len(set(series)) == len(series)


def test_a_qualified_name_follows_renames_without_a_cycle():
    decoder = make_decoder("kepware", "gw")
    first, second = make_tag_message("A.PLC.Power"), make_tag_message("B.PLC.Power")
    decode_assets(decoder, first, second)
    decoder.rename_asset("PLC-B", "wt02")
    assert decode_assets(decoder, second, first) == ["wt02", "PLC"]
    decoder.rename_asset("PLC", "wt01")
    decoder.rename_asset("wt02", "PLC")
    assert decode_assets(decoder, second, make_tag_message("A.wt01.Power")) == ["PLC", "wt01"]


@pytest.mark.parametrize(("channels", "expected"), [("A", "PLC"), ("AB", "PLC-B")])
def test_eviction_frees_a_name_unless_senders_conflicted_over_it(channels, expected):
    decoder = make_decoder("kepware", "gw")
    for asset in decode_assets(decoder, *(make_tag_message(f"{channel}.PLC.Power") for channel in channels)):
        decoder.evict_asset(asset)
    assert decode_assets(decoder, make_tag_message("B.PLC.Power")) == [expected]
