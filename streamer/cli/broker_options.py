"""Arguments and output helpers for the commands that listen to a broker."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamer.config.sections import MqttSettings
from streamer.config.settings import ENV_PREFIX
from streamer.core.errors import UserError
from streamer.core.settings import format_validation_error
from streamer.core.times import parse_duration
from streamer.inputs.payloads.topics import TopicPattern

PASSWORD_VARIABLE = f"{ENV_PREFIX}MQTT__PASSWORD"

# The client id is excluded, because two clients must not share one.
_CONNECTION_KEYS = {
    "transport", "websocket_path", "protocol", "prefix", "username", "tls", "ca_file", "cert_file", "key_file",
    "embedded", "embedded_allow_remote",
}  # fmt: skip
_ARGUMENT_KEYS = ("host", "port", "transport", "websocket_path", "username", "tls")


def add_broker_arguments(parser: argparse.ArgumentParser, default_topics: str) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="take the broker from this file's [mqtt] table")
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, help="default: 1883")
    parser.add_argument("--transport", choices=("tcp", "websockets"), help="default: tcp")
    parser.add_argument("--websocket-path", metavar="PATH", help="default: /mqtt")
    parser.add_argument("--username", help=f"the password is read from {PASSWORD_VARIABLE}")
    parser.add_argument("--tls", action="store_true", default=None)
    parser.add_argument("--topic", action="append", metavar="FILTER", help=f"repeatable; default: {default_topics}")


def add_listen_argument(parser: argparse.ArgumentParser, default: str | None) -> None:
    summary = f"how long to listen; Ctrl-C stops early (default: {default or 'no limit'})"
    parser.add_argument("--listen", type=_parse_duration_argument, default=default, metavar="DURATION", help=summary)


def apply_broker_arguments(settings: MqttSettings, args: argparse.Namespace) -> MqttSettings:
    """Return the connection keys of `settings`, overridden by the command line and the password variable."""
    overrides: dict[str, Any] = {key: getattr(args, key) for key in _ARGUMENT_KEYS}
    overrides["password"] = os.environ.get(PASSWORD_VARIABLE)
    if args.host not in (None, settings.host):
        overrides["embedded"] = False
    overrides = {key: value for key, value in overrides.items() if value is not None}
    try:
        return MqttSettings.model_validate(
            dump_connection_table(settings) | {"password": settings.password} | overrides
        )
    except ValidationError as error:
        raise format_validation_error("the broker's options", error) from None


def dump_connection_table(settings: MqttSettings) -> dict[str, Any]:
    """Return the `[mqtt]` keys needed to reach the broker, without the password."""
    non_defaults = settings.model_dump(mode="json", include=_CONNECTION_KEYS, exclude_defaults=True)
    return {"host": settings.host, "port": settings.port} | non_defaults


def parse_topic_filters(topics: list[str]) -> list[str]:
    try:
        return [TopicPattern(topic).filter for topic in topics]
    except ValueError as error:
        raise UserError(f"--topic: {error}") from None


def escape_control_characters(text: str) -> str:
    """Make text from the network safe to print on a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_status(line: str) -> None:
    print(escape_control_characters(line), file=sys.stderr, flush=True)


def _parse_duration_argument(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
