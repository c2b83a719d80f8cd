"""The tables that apply to the whole daemon: mqtt, metrics, state, training and log."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from streamer.core.settings import Duration, Section
from streamer.core.times import DAY, HOUR

# By default, history is kept for the longer of these two.
DEFAULT_HISTORY_S = 30 * DAY
DEFAULT_HISTORY_SLOTS = 20_000
_DEFAULT_WEBSOCKET_PATH = "/mqtt"

Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Lowercase = BeforeValidator(lambda value: str(value).strip().lower())


def _is_loopback(host: str) -> bool:
    """Names other than localhost are not resolved, as their addresses can change after validation."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class MqttSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 1883
    transport: Annotated[Literal["tcp", "websockets"], Lowercase] = "tcp"
    websocket_path: str = Field(_DEFAULT_WEBSOCKET_PATH, pattern=r"^/[!-~]*$")
    protocol: Annotated[Literal["5", "3.1.1"], Lowercase] = "5"
    client_id: Name | None = None
    prefix: str = Field("streamer", pattern=r"^[^$+#/\x00][^+#\x00]*[^+#/\x00]$")
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive: Duration = Field(30.0, ge=5, le=65535)
    session_expiry: Duration = Field(30.0 * DAY, ge=1, lt=2**32)
    embedded: bool = False
    embedded_allow_remote: bool = False
    detect_conflicts: bool = True

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def encrypted(self) -> bool:
        """A certificate implies TLS, so that a missing `tls = true` never sends a password unencrypted."""
        return bool(self.tls or self.ca_file or self.cert_file)

    @field_validator("host")
    @classmethod
    def _validate_host(cls, host: str) -> str:
        if "/" in host or host.count(":") == 1 or any(map(str.isspace, host.strip())):
            raise ValueError("write the name or address alone; `port`, `tls` and `transport` are keys of their own")
        return host.strip()

    @model_validator(mode="after")
    def _validate_security(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username; add mqtt.username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs its certificate; add mqtt.cert_file")
        if self.embedded and (self.encrypted or self.username):
            raise ValueError("the embedded broker has no TLS or logins; remove them, or use Mosquitto")
        if self.embedded and not (self.embedded_allow_remote or _is_loopback(self.host)):
            raise ValueError(
                f"the embedded broker has no logins, so on host {self.host!r} anyone on the network could forge "
                "advice; use 127.0.0.1 or Mosquitto, or accept that with mqtt.embedded_allow_remote = true"
            )
        return self

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if self.embedded and self.transport != "tcp":
            raise ValueError("the embedded broker has no WebSocket listener; remove mqtt.transport, or use Mosquitto")
        if self.websocket_path != _DEFAULT_WEBSOCKET_PATH and self.transport == "tcp":
            raise ValueError('websocket_path needs mqtt.transport = "websockets"')
        return self


class MetricsSettings(Section):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 9464
    streams: int = Field(50, ge=0, le=1000)


class StateSettings(Section):
    dir: Path = Field(default_factory=lambda: Path(os.environ.get("STATE_DIRECTORY", "state")))
    history: Duration | None = Field(None, ge=HOUR)
    advice: Duration = Field(7.0 * DAY, ge=HOUR)

    def get_history_retention_s(self, step: float) -> float:
        return self.history or max(DEFAULT_HISTORY_S, DEFAULT_HISTORY_SLOTS * step)


class TrainingSettings(Section):
    enabled: bool = True
    every: Duration | None = Field(None, gt=0)
    steps: int = Field(400, ge=1, le=100_000)
    timeout: Duration = Field(1800.0, gt=0)


class LogSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], Lowercase] = "info"
