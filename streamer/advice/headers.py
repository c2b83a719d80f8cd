"""The leading fields of every advice message."""

from typing import NamedTuple

from streamer.advice.message import format_id_timestamp
from streamer.core.times import format_time
from streamer.engine.engine import Engine
from streamer.engine.kind import Array


class Header(NamedTuple):
    id: str
    asset: str
    issued: str
    expires: str


class HeaderFactory:
    """Numbers one group's messages. The timestamp in an id keeps it unique when a restart resets the count."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._issued_count = 0

    def create_headers(self, rows: Array, now: float, expires_at: float) -> list[Header]:
        now, assets = round(now, 3), self._engine.assets
        id_prefix = f"{format_id_timestamp(now)}-{self._engine.name}-"
        issued, expires = format_time(now), format_time(round(expires_at, 3))
        numbered_rows = enumerate(rows.tolist(), self._issued_count + 1)
        self._issued_count += len(rows)
        return [Header(f"{id_prefix}{number}", assets[row], issued, expires) for number, row in numbered_rows]
