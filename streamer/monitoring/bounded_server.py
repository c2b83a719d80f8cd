"""A read-only HTTP server whose threads, file descriptors and time per request are bounded."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, override

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
REQUEST_TIMEOUT_S = 30.0  # from accepting a connection to the last byte of the response
EVICTION_TIMEOUT_S = 1.0  # for the thread of an evicted connection to finish


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    content_security_policy: str = "default-src 'none'"


@dataclass(slots=True)
class _ConnectionState:
    deadline: float  # monotonic seconds
    has_request: bool = False
    is_aborted: bool = False


class BoundedHttpServer(ThreadingTCPServer):
    """Serves one request per connection, each in a thread. `handle_target` maps a request target to its response.

    At `max_connections`, a new connection evicts the oldest one that has not sent a whole request, so slow clients
    cannot lock out a scrape. If there is none, the new connection is closed.

    The base is not `HTTPServer`, whose reverse DNS lookup can hang on a host without a network.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self,
        host: str,
        port: int,
        handle_target: Callable[[str], Response],
        max_connections: int = MAX_CONNECTIONS,
        request_timeout_s: float = REQUEST_TIMEOUT_S,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.handle_target = handle_target
        self._max_connections = max_connections
        self._request_timeout_s = request_timeout_s
        self._connections: dict[socket.socket, _ConnectionState] = {}  # oldest first
        self._condition = threading.Condition()  # guards `_connections`; notified when one closes
        super().__init__((host, port), _RequestHandler)

    def mark_request_received(self, connection: socket.socket) -> bool:
        """Protect `connection` from eviction. Return False if it was aborted, which truncates its request."""
        with self._condition:
            state = self._connections[connection]
            state.has_request = True
            return not state.is_aborted

    @override
    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._condition:
            if not self._has_capacity() and not self._evict_connection():
                return False
            self._connections[request] = _ConnectionState(time.monotonic() + self._request_timeout_s)
            return True

    @override
    def service_actions(self) -> None:
        """Abort connections past their deadline. A socket timeout would restart with every byte received."""
        now = time.monotonic()
        with self._condition:
            for connection, state in self._connections.items():
                if state.deadline <= now and not state.is_aborted:
                    self._abort_connection(connection)

    @override
    def shutdown_request(self, request: Any) -> None:
        with self._condition:
            super().shutdown_request(request)
            self._connections.pop(request, None)
            self._condition.notify()

    @override
    def server_close(self) -> None:
        super().server_close()
        with self._condition:
            for connection in self._connections:
                self._abort_connection(connection)

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("HTTP request from %s failed", client_address, exc_info=True)

    def _has_capacity(self) -> bool:
        return len(self._connections) < self._max_connections

    def _evict_connection(self) -> bool:
        """Abort the oldest connection without a request. Return whether that freed capacity."""
        for connection, state in self._connections.items():
            if not state.has_request:
                self._abort_connection(connection)
                return self._condition.wait_for(self._has_capacity, EVICTION_TIMEOUT_S)
        return False

    def _abort_connection(self, connection: socket.socket) -> None:
        """Unblock the connection's thread, which then closes it."""
        self._connections[connection].is_aborted = True
        with suppress(OSError):  # the peer has already disconnected
            connection.shutdown(socket.SHUT_RDWR)


class _RequestHandler(BaseHTTPRequestHandler):
    server: BoundedHttpServer

    def do_GET(self) -> None:
        if not self.server.mark_request_received(self.connection):
            return
        response = self.server.handle_target(self.path)
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Content-Security-Policy", f"{response.content_security_policy}; frame-ancestors 'none'")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(response.body)

    do_HEAD = do_GET

    @override
    def version_string(self) -> str:
        return "streamer"

    @override
    def log_message(self, format: str, *args: Any) -> None:
        """Disable the access log."""
