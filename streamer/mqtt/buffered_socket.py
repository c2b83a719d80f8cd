"""A receive buffer for paho, which would otherwise make three system calls for each packet."""

from io import BytesIO
from typing import Any

RECEIVE_BYTES = 1 << 16


class BufferedSocket:
    """Wraps a plain, TLS or WebSocket stream. Only `recv` and `pending` differ from the stream's own methods."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._buffer, self._buffer_size = stream, BytesIO(), 0
        self.send = stream.send

    def recv(self, max_bytes: int) -> bytes:
        if data := self._buffer.read(max_bytes):
            return data
        data = self._stream.recv(max(max_bytes, RECEIVE_BYTES))
        self._buffer, self._buffer_size = BytesIO(data), len(data)
        return self._buffer.read(max_bytes)

    def pending(self) -> int:
        """Return the number of received bytes that a selector does not report as readable."""
        stream_byte_count = self._stream.pending() if hasattr(self._stream, "pending") else 0
        return self._buffer_size - self._buffer.tell() + stream_byte_count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
