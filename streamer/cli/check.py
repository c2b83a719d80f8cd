"""`streamer check`: validate a config, and show how live messages are decoded."""

import argparse
import math
import sys

from streamer.cli.broker_options import add_listen_argument, escape_control_characters
from streamer.cli.options import add_config
from streamer.commissioning.datum_check import iter_received_datum_errors, iter_stored_datum_errors
from streamer.commissioning.group_checker import GroupChecker
from streamer.commissioning.listener import ReceivedMessage, iter_messages
from streamer.commissioning.state_changes import describe_state_changes
from streamer.config.groups import GroupSettings
from streamer.config.settings import Settings, load_settings
from streamer.core.errors import BadMessage, UserError
from streamer.core.periods import Period, Schedule
from streamer.core.signals import SIGNALS
from streamer.core.times import format_duration, format_time
from streamer.core.weather import WeatherRun
from streamer.inputs.payloads.decoder import Trace
from streamer.mqtt.client import make_client
from streamer.storage import database, series

_MAX_LISTED_VALUES = 40  # per message; a backfill may contain thousands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_listen_argument(parser, default="10s")
    parser.add_argument("--offline", action="store_true", help="validate the config only, without a broker")


def run(args: argparse.Namespace) -> None:
    settings = load_settings(args.config)
    _validate_settings(settings)
    descriptions = [_describe_group(name, group) for name, group in settings.groups.items()]
    print("The config is valid.", *descriptions, *describe_state_changes(settings), sep="\n", flush=True)
    errors = list(iter_stored_datum_errors(settings))
    has_failed = False
    if not args.offline:
        checkers = _check_live_messages(settings, args.listen)
        has_failed = any(checker.has_failed for checker in checkers.values())
        for name, checker in checkers.items():
            errors += iter_received_datum_errors(name, checker.settings, checker.level_readings)
    for error in errors:
        print(error)
    if has_failed or errors:
        sys.exit(1)


def _check_live_messages(settings: Settings, duration_s: float) -> dict[str, GroupChecker]:
    """Print each message and a summary, and return each group's checker."""
    checkers = {name: GroupChecker(group) for name, group in settings.groups.items()}
    _restore_decoders(settings, checkers)
    filters = [topic_filter for group in settings.groups.values() for topic_filter in group.topic_filters]
    print(f"Listening to {settings.mqtt.host}:{settings.mqtt.port} for {format_duration(duration_s)}.", flush=True)
    for message in iter_messages(settings.mqtt, filters, duration_s):
        for name, checker in checkers.items():
            if checker.matches_topic(message.topic):
                _print_message(name, checker, message)
    print()
    for name, checker in checkers.items():
        _print_summary(name, checker)
    return checkers


def _validate_settings(settings: Settings) -> None:
    """Load the files that the config refers to, as the daemon would. Raises UserError."""
    if not settings.groups:
        raise UserError("the config has no group; add a [groups.NAME] table, or draft one with `streamer discover`")
    make_client(settings.mqtt)  # loads the TLS files
    for group in settings.groups.values():
        group.check_files()


def _restore_decoders(settings: Settings, checkers: dict[str, GroupChecker]) -> None:
    """Load the daemon's Sparkplug births and qualified asset names, if its store is readable."""
    if not database.has_current_store(settings.state.dir):
        return
    with database.open_store(settings.state.dir) as db:
        for stored in series.list_series(db):
            checker = checkers.get(stored.name)
            is_current = checker and (stored.kind, stored.step) == (checker.settings.kind, checker.settings.step)
            if checker and is_current and (state := series.read_decoder_state(db, stored.id)):
                checker.decoder.restore_state(state)


def _describe_group(name: str, group: GroupSettings) -> str:
    horizon = f"{group.make_kind().horizon} steps of {format_duration(group.step)}"
    source = f"{group.payload.format} on {' and '.join(group.make_decoder().filters)}"
    return f"  {name}: {group.kind}, {horizon}, from {source}"


def _print_message(group_name: str, checker: GroupChecker, message: ReceivedMessage) -> None:
    try:
        if checker.advance_decoder.matches_topic(message.topic):  # it takes precedence, as in the daemon
            lines = _format_advance_input(checker.check_advance_message(message))
        else:
            lines = [_format_value(trace, status) for trace, status in checker.check_message(message)]
    except BadMessage as error:
        lines = [f"rejected ({error.reason}): {error}"]
    if len(lines) > _MAX_LISTED_VALUES:
        lines[_MAX_LISTED_VALUES:] = [f"and {len(lines) - _MAX_LISTED_VALUES} more values"]
    if lines:
        heading = f"{message.topic} ({group_name}{', retained' if message.retained else ''})"
        output_lines = [heading, *(f"  {line}" for line in lines)]
        print(*map(escape_control_characters, output_lines), sep="\n", flush=True)


def _format_advance_input(decoded: WeatherRun | Schedule | None) -> list[str]:
    if decoded is None:
        return []
    if isinstance(decoded, Schedule):
        return [_format_period(decoded.asset, period) for period in decoded.periods]
    span = f"{format_time(decoded.times[0])} to {format_time(decoded.times[-1])}"
    heading = f"{decoded.location or 'all assets'}  weather issued {format_time(round(decoded.issued))}, for {span}"
    return [heading, *(_format_weather_signal(signal, values) for signal, values in decoded.values.items())]


def _format_weather_signal(signal: str, values: list[float]) -> str:
    valid_values = [value for value in values if not math.isnan(value)]
    span = f", {min(valid_values):.4g} to {max(valid_values):.4g} {SIGNALS[signal].unit}" if valid_values else ""
    return f"  {signal}: {len(valid_values)} of {len(values)} values valid{span}"


def _format_period(asset: str, period: Period) -> str:
    fields = (f"{field} = {'none' if math.isnan(value) else f'{value:.7g}'}" for field, value in period.values.items())
    return f"{asset or 'all assets'}  {format_time(period.start)} to {format_time(period.end)}  {', '.join(fields)}"


def _format_value(trace: Trace, status: str) -> str:
    reading, signal = trace.reading, trace.signal
    value = reading.values[signal]
    source = f"{trace.field_name} = {trace.raw_value!r:.40}"
    result = f"{signal} = none" if math.isnan(value) else f"{signal} = {value:.7g} {SIGNALS[signal].unit}"
    timestamp = format_time(round(reading.time, 3)) if reading.stamped else "on arrival"
    return f"{reading.asset}  {timestamp}  {source:<28} -> {result:<30} {status}"


def _print_summary(group_name: str, checker: GroupChecker) -> None:
    statuses = ", ".join(f"{count} {status}" for status, count in checker.status_counts.most_common()) or "none"
    print(f"{group_name}: {checker.message_count} messages, {checker.bad_message_count} rejected; values: {statuses}")
    for signal in checker.list_out_of_range_signals():
        unit, low, high, _ = SIGNALS[signal]
        print(f"  Many values of {signal} are outside {low:g} to {high:g} {unit}. Check payload.signals.{signal}.")
    for conflict in sorted(checker.setting_conflicts):
        print(f"  {conflict.capitalize()}.")
    if names := sorted(checker.decoder.unrecognized_names):
        print(escape_control_characters(f"  These fields name no signal and are ignored: {', '.join(names)}"))
    if not checker.message_count:
        print("  No message received. Increase --listen, or check the topic and the broker's ACL for this user.")
    elif not checker.has_valid_target:
        targets = " or ".join(checker.settings.spec.kind_type.targets)
        print(f"  No valid value of {targets} received. `streamer discover` lists the fields in the messages.")
