"""`streamer replay`: publish a file's readings to the broker."""

import argparse
import math
import time

import msgspec
lazy from tqdm import tqdm

from streamer.cli.file_options import add_file_arguments, read_table
from streamer.cli.options import add_asset, add_config, get_asset_name
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import UserError
from streamer.core.times import format_time
from streamer.inputs.files.reader import Table
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern
from streamer.mqtt.publisher import Publisher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_config(parser, group=True)
    add_asset(parser)
    parser.add_argument("--speed", type=float, default=60, help="multiple of real time, 0 for no delay; default: 60")
    parser.add_argument("--topic", help="default: the group's")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    if not 0 <= args.speed < math.inf:
        raise UserError(f"--speed {args.speed:g}: use a positive number, or 0 for no delay")
    pattern = args.topic or _get_group_topic(settings, args.group)
    try:
        topic = TopicPattern(pattern).format(asset=get_asset_name(args))
    except ValueError as error:
        raise UserError(f"{error}, with --topic") from None
    table = read_table(args)
    with Publisher(settings.mqtt) as publisher:
        _publish_table(publisher, topic, table, args.speed)
    print(f"published {len(table.times)} readings to {topic}")


def _get_group_topic(settings: Settings, group_name: str | None) -> str:
    name, group = settings.get_group(group_name)
    if group.payload != PayloadSettings():
        raise UserError(f"replay sends the default JSON, which group {name} may not read; name a --topic")
    return group.topic


def _publish_table(publisher: Publisher, topic: str, table: Table, speed: float) -> None:
    start_time = time.monotonic()
    for reading in tqdm(table.iter_readings(""), total=len(table.times), unit="row", disable=None, leave=False):
        if speed:
            due_time = start_time + (reading.time - table.times[0]) / speed
            time.sleep(max(0, due_time - time.monotonic()))
        values = reading.values or dict.fromkeys(table.values)  # an empty row is sent as nulls
        publisher.send(topic, msgspec.json.encode({"time": format_time(reading.time), **values}))
