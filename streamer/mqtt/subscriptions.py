"""The subscriptions of the daemon's persistent session."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

log = logging.getLogger(__name__)


class Subscriptions:
    """Makes the broker's session match `filters` and `peer_filter`.

    A session keeps a filter until it is unsubscribed, and MQTT cannot list a session's filters. The file `path`
    therefore records them across restarts. Each packet has one filter, as some brokers accept at most 8.
    """

    def __init__(self, filters: list[str], path: Path | None) -> None:
        self.filters = filters
        self.peer_filter: str | None = None  # optional: it does not affect `are_granted`
        self._path = path
        self._session_filters = self._load_session_filters()
        self._reasons: dict[str, ReasonCode] = {}  # the SUBACK code by filter, on this connection
        self._pending_filters: dict[int | None, str] = {}  # by the packet id of a SUBSCRIBE or UNSUBSCRIBE

    @property
    def are_answered(self) -> bool:
        return all(topic_filter in self._reasons for topic_filter in self.filters)

    @property
    def are_granted(self) -> bool:
        return self.are_answered and not any(self._reasons[topic_filter].is_failure for topic_filter in self.filters)

    @property
    def has_qos_0_grant(self) -> bool:
        return any(self._reasons[topic_filter].value == 0 for topic_filter in self._reasons.keys() & self.filters)

    def reset_connection(self) -> None:
        self._reasons.clear()
        self._pending_filters.clear()

    def send_changes(self, client: mqtt.Client) -> None:
        """Subscribe to the filters that this connection lacks, and then unsubscribe from the obsolete ones."""
        options = dict.fromkeys(self.filters, SubscribeOptions(qos=1))
        if self.peer_filter:
            options.setdefault(self.peer_filter, SubscribeOptions(qos=0, noLocal=True))
        self._save_session_filters(self._session_filters | options.keys())
        for topic_filter, option in options.items():
            if topic_filter not in self._reasons or self._reasons[topic_filter].is_failure:
                request = option if client.protocol == MQTTProtocolVersion.MQTTv5 else option.QoS
                self._pending_filters[client.subscribe([(topic_filter, request)])[1]] = topic_filter  # type: ignore[arg-type]
        for topic_filter in sorted(self._session_filters - options.keys()):
            log.info("unsubscribing from %s, which is no longer in the config", topic_filter)
            self._reasons.pop(topic_filter, None)
            self._pending_filters[client.unsubscribe(topic_filter)[1]] = topic_filter

    def handle_suback(self, packet_id: int, reason: ReasonCode) -> None:
        topic_filter = self._pending_filters.pop(packet_id)
        if topic_filter in self.filters:
            self._reasons[topic_filter] = reason
            if reason.is_failure:
                log.error("the broker refused the subscription to %s: %s", topic_filter, reason)
            elif reason.value == 0:
                log.warning("the broker granted %s only QoS 0, so it is lost while the daemon is down", topic_filter)
        elif topic_filter == self.peer_filter:
            self._reasons[topic_filter] = reason
            if reason.is_failure:
                log.warning("the broker refused %s, so other instances' advice is not detected", topic_filter)

    def handle_unsuback(self, packet_id: int) -> None:
        if (topic_filter := self._pending_filters.pop(packet_id)) not in self.filters:
            self._save_session_filters(self._session_filters - {topic_filter})

    def _load_session_filters(self) -> set[str]:
        if self._path:
            with suppress(OSError, ValueError, TypeError):
                return set(json.loads(self._path.read_bytes()))
        return set()

    def _save_session_filters(self, filters: set[str]) -> None:
        is_changed, self._session_filters = filters != self._session_filters, filters
        if is_changed and self._path:
            try:
                (temporary_path := self._path.with_suffix(".tmp")).write_text(json.dumps(sorted(filters)))
                temporary_path.replace(self._path)
            except OSError as error:
                log.warning("cannot record the subscriptions in %s: %s", self._path, error)
