import socket
import threading
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection

import pytest

from streamer.monitoring.bounded_server import MAX_CONNECTIONS, BoundedHttpServer, Response
from tests.support.brokers import wait_until

PARTIAL_REQUEST = b"GET /slow HTTP/1.1\r\nX-Padding: "
CLIENT_TIMEOUT_S = 20


@contextmanager
def run_server(handle_target, **limits):
    with BoundedHttpServer("127.0.0.1", 0, handle_target, **limits) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()


def echo_target(target):
    return Response(HTTPStatus.OK, target.encode())


def send_request(address, target, method="GET"):
    connection = HTTPConnection(*address, timeout=CLIENT_TIMEOUT_S)
    connection.request(method, target)
    return connection


def is_closed_by_server(client):
    try:
        return client.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionResetError:
        return True


def test_slow_clients_are_capped_and_do_not_block_a_request():
    handled_targets = []

    def record_target(target):
        handled_targets.append(target)
        return echo_target(target)

    with run_server(record_target, request_timeout_s=600) as address, ExitStack() as stack:
        thread_count_before = threading.active_count()
        clients = []
        for _ in range(1015):
            clients.append(client := stack.enter_context(socket.create_connection(address)))
            client.sendall(PARTIAL_REQUEST)
            if len(clients) > 2 * MAX_CONNECTIONS:  # keeps this process within the usual limit of 1,024 descriptors
                with clients.pop(0) as oldest:
                    oldest.settimeout(CLIENT_TIMEOUT_S)
                    assert is_closed_by_server(oldest)
        assert send_request(address, "/metrics").getresponse().read() == b"/metrics"
        wait_until(lambda: threading.active_count() <= thread_count_before + MAX_CONNECTIONS)
        assert sum(not is_closed_by_server(client) for client in clients) <= MAX_CONNECTIONS
        assert handled_targets == ["/metrics"]  # an evicted, truncated request is never handled


def test_request_timeout_is_not_restarted_by_received_bytes():
    with run_server(echo_target, request_timeout_s=0.3) as address, socket.create_connection(address) as client:
        client.sendall(PARTIAL_REQUEST)

        def is_send_rejected():
            try:
                client.sendall(b"x")
            except ConnectionError:
                return True
            return False

        wait_until(is_send_rejected)


def test_request_timeout_frees_a_connection_that_does_not_read_its_response():
    responses = {"/large": Response(HTTPStatus.OK, bytes(32 << 20)), "/small": echo_target("/small")}
    with run_server(responses.get, max_connections=1, request_timeout_s=1) as address:
        stalled_response = send_request(address, "/large").getresponse()

        def is_request_served():
            try:
                return send_request(address, "/small").getresponse().read() == b"/small"
            except ConnectionError:
                return False

        wait_until(is_request_served)
        stalled_response.close()


def test_request_in_progress_is_not_evicted():
    started, released = threading.Event(), threading.Event()

    def block_until_released(target):
        started.set()
        released.wait(CLIENT_TIMEOUT_S)
        return echo_target(target)

    with run_server(block_until_released, max_connections=1) as address:
        first = send_request(address, "/first")
        assert started.wait(CLIENT_TIMEOUT_S)
        with pytest.raises(ConnectionError):
            send_request(address, "/second").getresponse()
        released.set()
        assert first.getresponse().read() == b"/first"


def test_head_returns_the_headers_of_get():
    with run_server(echo_target) as address:
        response = send_request(address, "/abc", "HEAD").getresponse()
        assert (response.status, response.headers["Content-Length"]) == (HTTPStatus.OK, "4")
