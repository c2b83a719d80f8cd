"""MQTT's WebSocket transport. paho's own sends unmasked pongs, on which a conforming server closes the connection."""

import socket
import ssl
from contextlib import suppress
from typing import Any

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import WebSocketURI

_RECEIVE_BYTES = 1 << 16


class WebSocketStream:
    """A socket whose bytes are the payloads of binary frames. Frame boundaries have no meaning in MQTT.

    The constructor performs the opening handshake on the blocking `sock`, and raises OSError if it fails.
    """

    def __init__(self, sock: socket.socket, host: str, port: int, resource: str) -> None:
        self._socket = sock
        self._incoming = bytearray()  # decoded payload
        self._outgoing = bytearray()  # encoded frames
        self._is_send_incomplete = False
        path, _, query = resource.partition("?")
        uri = WebSocketURI(isinstance(sock, ssl.SSLSocket), host, port, path, query)
        self._protocol = ClientProtocol(uri, subprotocols=[Subprotocol("mqtt")], max_size=None)
        self._protocol.send_request(self._protocol.connect())
        self._write_frames()
        while self._protocol.state is State.CONNECTING and not self._protocol.handshake_exc:
            self._read_frames()
        if self._protocol.state is not State.OPEN:
            cause = self._protocol.handshake_exc
            raise ConnectionError(f"the WebSocket handshake failed ({cause}); check mqtt.port and mqtt.websocket_path")

    def recv(self, max_bytes: int) -> bytes:
        if not self._incoming and self._protocol.state is State.OPEN:
            self._read_frames()
            if not self._incoming and self._protocol.state is State.OPEN:
                raise BlockingIOError
        data = bytes(self._incoming[:max_bytes])
        del self._incoming[:max_bytes]
        return data

    def send(self, data: bytes) -> int:
        """Send `data` as one frame. After BlockingIOError, the next call must pass the same `data`, as paho does."""
        if self._protocol.state is not State.OPEN:
            raise BrokenPipeError
        if not self._is_send_incomplete:
            self._protocol.send_binary(data)
        self._is_send_incomplete = True
        self._write_frames()
        self._is_send_incomplete = False
        return len(data)

    def pending(self) -> int:
        """Return the number of buffered bytes, which a selector does not report as readable."""
        return len(self._incoming) + (self._socket.pending() if isinstance(self._socket, ssl.SSLSocket) else 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def _read_frames(self) -> None:
        if data := self._socket.recv(_RECEIVE_BYTES):
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT):
                self._incoming += event.data
        with suppress(OSError):  # a pong that cannot be written now precedes the next packet
            self._write_frames()

    def _write_frames(self) -> None:
        self._outgoing += b"".join(self._protocol.data_to_send())
        while self._outgoing:
            del self._outgoing[: self._socket.send(self._outgoing)]
