"""Bounded samples of the messages on each topic."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from streamer.commissioning.listener import ReceivedMessage

MAX_TOPICS = 20_000
SPARKPLUG_NAMESPACE = "spBv1.0"

_MAX_MESSAGES_PER_TOPIC = 10
_MAX_MESSAGES_PER_NODE = 1000
_SOFT_LIMIT_BYTES = 64 << 20  # beyond this total, only each topic's first message is kept
_HARD_LIMIT_BYTES = 2 * _SOFT_LIMIT_BYTES  # beyond this total, new topics are ignored


@dataclass
class TopicSample:
    messages: list[ReceivedMessage] = field(default_factory=list)  # the first few
    live_count: int = 0  # all messages received, excluding retained ones


def sample_topics(messages: Iterable[ReceivedMessage]) -> dict[str, TopicSample]:
    """Sample the first MAX_TOPICS topics. A Sparkplug node's topics share a sample, as its data needs its births."""
    samples: dict[str, TopicSample] = {}
    total_bytes = 0
    for message in messages:
        topic, max_messages = message.topic, _MAX_MESSAGES_PER_TOPIC
        levels = topic.split("/")
        if levels[0] == SPARKPLUG_NAMESPACE and len(levels) > 3:
            namespace, group, _message_type, node, *_ = levels
            topic, max_messages = f"{namespace}/{group}/+/{node}/#", _MAX_MESSAGES_PER_NODE
        if topic not in samples and (len(samples) >= MAX_TOPICS or total_bytes > _HARD_LIMIT_BYTES):
            continue
        sample = samples.setdefault(topic, TopicSample())
        if not message.retained:
            sample.live_count += 1
        if not sample.messages or (len(sample.messages) < max_messages and total_bytes < _SOFT_LIMIT_BYTES):
            sample.messages.append(message)
            total_bytes += len(message.payload)
    return samples
