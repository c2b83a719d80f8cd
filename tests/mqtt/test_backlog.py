import pytest

from streamer.mqtt.backlog import BacklogDetector
from streamer.mqtt.message import Message


@pytest.mark.parametrize(
    ("topic_count", "batch_size", "interval_s", "is_backlog"),
    [(40, 40, 0.25, False), (400, 400, 0.25, False), (1, 40, 0.25, False), (1, 20, 0.02, True), (40, 20, 0.01, True)],
)
def test_a_backlog_ends_unless_messages_come_faster_than_live_sensors_send(
    topic_count, batch_size, interval_s, is_backlog
):
    detector = BacklogDetector()
    detector.start_backlog(0)
    for index in range(int(5 / interval_s)):
        topics = [f"sensors/{(index * batch_size + offset) % topic_count}" for offset in range(batch_size)]
        detector.add_batch(
            [Message(topic, b"7", 1, False, False) for topic in topics], False, *[index * interval_s] * 2
        )
    assert detector.is_receiving_backlog(5) == is_backlog
