from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamer.inputs.payloads.topics import TopicPattern, escape_topic_level


@pytest.mark.parametrize(
    ("pattern", "topic", "parts"),
    [
        ("sensors/{asset}/wind", "sensors/t1/wind", {"asset": "t1"}),
        ("sensors/{asset}/wind", "sensors//wind", None),
        ("sensors/{asset}/wind", "sensors/t1/wind/more", None),
        ("/a.b/wt-{asset}/{signal}/#", "/a.b/wt-7/power", {"asset": "7", "signal": "power"}),
        ("/a.b/wt-{asset}/#", "/axb/wt-7", None),
        ("#", "$SYS/uptime", None),
    ],
)
def test_match_captures_placeholders(pattern, topic, parts):
    assert TopicPattern(pattern).match(topic) == parts


@pytest.mark.parametrize(
    "pattern", ["", "a/#/b", "a/b+", "a/{turbine}", "{asset}/{asset}", "a/{asset", "a\0", " a", "$share/x/a"]
)
def test_invalid_pattern_is_rejected_with_hint(pattern):
    with pytest.raises(ValueError, match=r"write|use|remove"):
        TopicPattern(pattern)


def test_format_escapes_names_and_rejects_wildcards():
    assert TopicPattern("s/{asset}/wind").format(asset="a/b") == "s/a%2Fb/wind"
    with pytest.raises(ValueError, match="cannot publish"):
        TopicPattern("s/+/{asset}").format(asset="a")


@given(
    st.lists(st.sampled_from("ab+"), min_size=1), st.booleans(), st.lists(st.sampled_from(["a", "b", ""]), min_size=1)
)
def test_matching_agrees_with_paho(levels, open_ended, topic):
    pattern, topic = "/".join(levels + ["#"] * open_ended), "/".join(topic)
    assert (TopicPattern(pattern).match(topic) is not None) == topic_matches_sub(pattern, topic)


@given(st.text(st.sampled_from("/+#%\0\n2F\uffff") | st.characters(codec="utf-8")))
def test_escaped_level_is_valid_and_reversible(asset):
    assert not set(escape_topic_level(asset)) & set("/+#\0\n\uffff")
    assert unquote(escape_topic_level(asset)) == asset
