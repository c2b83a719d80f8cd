"""`streamer discover`: list the topics on a broker, and draft a config."""

import argparse

from streamer.cli.broker_options import (
    PASSWORD_VARIABLE,
    add_broker_arguments,
    add_listen_argument,
    apply_broker_arguments,
    dump_connection_table,
    parse_topic_filters,
    print_status,
)
from streamer.commissioning.config_draft import draft_config
from streamer.commissioning.format_detection import TopicProfile, profile_topics
from streamer.commissioning.listener import iter_messages
from streamer.commissioning.sampling import MAX_TOPICS, sample_topics
from streamer.config.sections import MqttSettings
from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.core.times import format_duration

_MAX_LISTED_TOPICS = 200
_MAX_LISTED_FIELDS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The topics are listed on standard error, and the draft goes to standard output."
    add_broker_arguments(parser, default_topics="#, which is every topic")
    add_listen_argument(parser, default="30s")


def run(args: argparse.Namespace) -> None:
    mqtt = apply_broker_arguments(load_settings(args.config).mqtt if args.config else MqttSettings(), args)
    filters = parse_topic_filters(args.topic or ["#"])
    print_status(f"Listening to {mqtt.host}:{mqtt.port} for {format_duration(args.listen)}.")
    profiles = profile_topics(sample_topics(iter_messages(mqtt, filters, args.listen)))
    if not profiles:
        hint = "increase --listen, or give a --topic that the broker's ACL lets this user read"
        raise UserError(f"no message received on {', '.join(filters)}; {hint}")
    for profile in profiles[:_MAX_LISTED_TOPICS]:
        _print_profile(profile)
    if (unlisted_count := len(profiles) - _MAX_LISTED_TOPICS) > 0:
        qualifier = "at least " if len(profiles) >= MAX_TOPICS else ""
        print_status(f"There are {qualifier}{unlisted_count} more topics; --topic narrows the list.")
    if mqtt.password:
        print(f"# The password is not written here. Set it in {PASSWORD_VARIABLE}.")
    print(draft_config(profiles, dump_connection_table(mqtt)), end="")


def _print_profile(profile: TopicProfile) -> None:
    live_count = profile.sample.live_count
    details = [profile.format_name, f"{live_count} messages" if live_count else "retained"]
    if interval_s := profile.interval_s:
        interval = f"{interval_s:.3g} s" if interval_s < 100 else f"{interval_s / 60:.3g} min"
        details.append(f"a reading every {interval}")
    if (offset_s := profile.clock_offset_s) is not None:
        details.append(f"clock {offset_s:+.1f} s")
    elif live_count and profile.fields:
        details.append("no timestamps")
    print_status(f"{profile.topic}  ({', '.join(details)})")
    fields = [f"{name:.80} = {value!s:.20}" for name, value in profile.fields.items()]
    if len(fields) > _MAX_LISTED_FIELDS:
        fields[_MAX_LISTED_FIELDS:] = ["..."]
    if fields:
        print_status(f"    {', '.join(fields)}")
    if profile.error:
        print_status(f"    not parsed: {profile.error}")
