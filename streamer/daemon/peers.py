"""Detects another instance that advises one of this instance's assets. The one with the lower client id continues."""

import logging
from contextlib import suppress

import msgspec

from streamer.core.logs import RateLimitedLogger
from streamer.core.times import DAY, parse_time
from streamer.daemon.group import Group
from streamer.mqtt.message import Message

log = logging.getLogger(__name__)

MAX_STANDBY_S = 2 * DAY  # longer than any advice is valid


class _PeerAdvice(msgspec.Struct, gc=False):
    asset: str
    issued: str
    expires: str
    instance: str | None = None  # an older release sends none, and never enters standby


_decode_advice = msgspec.json.Decoder(_PeerAdvice).decode


class PeerMonitor:
    def __init__(self, prefix: str, instance: str) -> None:
        self._prefix, self._instance = f"{prefix}/", instance
        self.topic_filter = f"{prefix}/+/+/advice"
        self._log_rate_limited = RateLimitedLogger(log)

    def consume_advice(self, messages: list[Message], groups: list[Group], now: float) -> list[Message]:
        """Handle the advice among `messages`, and return the others."""
        others = []
        for message in messages:
            topic = message.topic
            if not (topic.endswith("/advice") and topic.startswith(self._prefix)) or message.packet_id:
                others.append(message)
                continue
            group_name = topic.removeprefix(self._prefix).partition("/")[0]
            for group in groups:
                if group.name == group_name and not message.retained:
                    with suppress(ValueError, RecursionError):  # not advice
                        self._handle_advice(group, _decode_advice(message.payload), now)
        return others

    def _handle_advice(self, group: Group, advice: _PeerAdvice, now: float) -> None:
        advisor, row = group.pipeline.advisor, group.pipeline.engine.resampler.rows.get(advice.asset)
        if advice.instance == self._instance or advisor is None or row is None or not advisor.is_serving(row, now):
            return
        # A duration, because the two clocks may differ.
        until = now + min(parse_time(advice.expires) - parse_time(advice.issued), MAX_STANDBY_S)
        group.statistics.conflict_expiries[advice.asset] = until
        should_yield = (advice.instance or "") < self._instance
        if should_yield:
            advisor.enter_standby(row, now, until)
        message = "group %s: instance %r also advises %r, so %s enters standby; give each asset to one instance"
        details = (group.name, advice.instance, advice.asset, "this one" if should_yield else "that one")
        self._log_rate_limited("conflict", message, *details)
