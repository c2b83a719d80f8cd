import pytest

from streamer.daemon.commit_policy import CommitPolicy


def make_policy(uses_mqtt_5):
    policy = CommitPolicy()
    policy.uses_mqtt_5 = uses_mqtt_5
    return policy


@pytest.mark.parametrize(("uses_mqtt_5", "interval_s", "expected"), [(True, 1, 10), (False, 1, 30), (True, 0.01, 30)])
def test_only_slow_mqtt_5_traffic_is_committed_in_larger_groups(uses_mqtt_5, interval_s, expected):
    policy = make_policy(uses_mqtt_5)
    assert sum(policy.add_messages(1, index * interval_s, False) for index in range(300)) == expected


def test_a_broker_that_stops_at_20_unacknowledged_messages_gets_a_commit():
    policy = make_policy(True)
    assert not any(policy.add_messages(1, second, False) or policy.detect_stall(second + 1) for second in range(20))
    assert [policy.detect_stall(21), policy.detect_stall(22)] == [True, False]
