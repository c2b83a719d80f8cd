"""`streamer fetch-weather`: download each of the groups' `weather.urls`, and publish the responses."""

import argparse
from http.client import HTTPException
from importlib.metadata import version
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from streamer.cli.broker_options import escape_control_characters, print_status
from streamer.cli.options import add_config
from streamer.config.settings import load_settings
from streamer.core.clock import Clock
from streamer.core.errors import BadMessage, UserError
from streamer.core.times import format_time
from streamer.inputs.advance.documents import MAX_PAYLOAD_BYTES
from streamer.inputs.advance.weather import decode_weather_run
from streamer.inputs.payloads.topics import TopicPattern
from streamer.mqtt.publisher import Publisher

TIMEOUT_S = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    sources = [(group, location) for group in settings.groups.values() for location in group.weather.urls]
    if not sources:
        raise UserError(f"{args.config} has no weather.urls; add one to a group")
    payloads, failure_count = {}, 0
    for group, location in sources:
        topic = TopicPattern(str(group.weather.topic)).format(asset=location)
        try:
            payload = _download_response(str(group.weather.urls[location]), group.weather.contact)
            weather_run = decode_weather_run(payload, location, Clock().get_time(), group.weather_height_m)
        except (BadMessage, HTTPException, OSError) as error:  # the previous run stays retained
            print_status(f"streamer: weather.urls.{location}: {error}")  # the URL may hold an API key
            failure_count += 1
            continue
        payloads[topic] = payload
        summary = f"{topic}: {', '.join(weather_run.values)} until {format_time(weather_run.times[-1])}"
        print(escape_control_characters(summary))
    if payloads:
        with Publisher(settings.mqtt) as publisher:
            for topic, payload in payloads.items():
                publisher.send(topic, payload, retain=True)
    if failure_count:
        raise UserError(f"{failure_count} of {len(sources)} downloads failed")


def _download_response(url: str, contact: str) -> bytes:
    """Return at most one byte more than a message may have."""
    request = Request(url, headers={"User-Agent": f"streamer/{version('streamer')} {contact}".strip()})
    try:
        with urlopen(request, timeout=TIMEOUT_S) as response:
            payload: bytes = response.read(MAX_PAYLOAD_BYTES + 1)
    except HTTPError as error:
        with error:
            raise HTTPException(f"HTTP status {error.code}: {error.read(200).decode(errors='replace')}") from None
    return payload
