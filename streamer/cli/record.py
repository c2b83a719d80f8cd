"""`streamer record`: write a broker's traffic in the format that `streamer simulate` reads."""

import argparse
import math
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from streamer.cli.broker_options import (
    add_broker_arguments,
    add_listen_argument,
    apply_broker_arguments,
    parse_topic_filters,
    print_status,
)
from streamer.commissioning.listener import ReceivedMessage, iter_messages
from streamer.commissioning.traffic import TrafficLine
from streamer.config.sections import MqttSettings
from streamer.config.settings import Settings, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "One JSON line per message goes to standard output. The daemon's own topics are skipped."
    add_broker_arguments(parser, default_topics="the topics of the config's groups, or else #")
    add_listen_argument(parser, default=None)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config) if args.config else None
    mqtt = apply_broker_arguments(settings.mqtt if settings else MqttSettings(), args)
    filters = parse_topic_filters(args.topic) if args.topic else _get_default_filters(settings)
    print_status(f"Recording {', '.join(filters)} from {mqtt.host}:{mqtt.port}.")
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as for Ctrl-C
    try:
        message_count = _write_messages(iter_messages(mqtt, filters, math.inf if args.listen is None else args.listen))
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    _write_line(TrafficLine(time.time()))  # so that a replay also fires the timeouts after the last message
    print_status(f"Recorded {message_count} messages.")


def _get_default_filters(settings: Settings | None) -> list[str]:
    groups = settings.groups.values() if settings else ()
    return sorted({topic_filter for group in groups for topic_filter in group.topic_filters}) or ["#"]


def _write_messages(messages: Iterable[ReceivedMessage]) -> int:
    """Write `messages` until they end or the process is interrupted, and return their count."""
    message_count = 0
    with suppress(KeyboardInterrupt):
        for message in messages:
            _write_line(TrafficLine.from_message(message.arrival, message.topic, message.payload, message.retained))
            message_count += 1
    return message_count


def _write_line(line: TrafficLine) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.buffer.flush()
