from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamer.mqtt.client import merge_overlapping_filters

TOPICS = ["/".join(levels) for depth in range(1, 5) for levels in product("abc", repeat=depth)]
FILTERS = st.builds(
    lambda levels, suffix: "/".join(levels) + suffix,
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=3),
    st.sampled_from(["", "/#"]),
)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [(["a/b", "a/c", "a"], ["a", "a/b", "a/c"]), (["a/+", "+/b"], ["+/+"]), (["a", "a/#", "a/b"], ["a/#"])],
)
def test_only_overlapping_filters_are_merged(filters, expected):
    assert merge_overlapping_filters(filters) == expected


@given(st.lists(FILTERS, max_size=5))
def test_each_subscribed_topic_matches_exactly_one_merged_filter(filters):
    merged = merge_overlapping_filters(filters)
    for topic in TOPICS:
        if any(topic_matches_sub(topic_filter, topic) for topic_filter in filters):
            assert sum(topic_matches_sub(topic_filter, topic) for topic_filter in merged) == 1
