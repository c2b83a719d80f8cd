"""The routes of the monitoring server. They run in HTTP threads, and read the daemon only on its event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from streamer.config.settings import Settings
from streamer.core.errors import UserError
from streamer.core.logs import RateLimitedLogger
from streamer.inputs.timestamps import parse_zone
from streamer.monitoring.bounded_server import BoundedHttpServer, Response
from streamer.monitoring.latest import LATEST_PATHS, serve_latest
from streamer.monitoring.metric_families import NAMESPACE
from streamer.monitoring.metrics import DaemonCollector, sample_daemon
from streamer.monitoring.page_renderer import PageRenderer
from streamer.monitoring.page_view import PageQuery, capture_page_view
from streamer.monitoring.status import DaemonStatus
from streamer.rendering.policy import CONTENT_SECURITY_POLICY

log = logging.getLogger(__name__)

LOOP_TIMEOUT_S = 10
RENDER_LOCK_TIMEOUT_S = 10
METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
HTML_CONTENT_TYPE = "text/html; charset=utf-8"


@contextmanager
def serve_http(
    settings: Settings, loop: asyncio.AbstractEventLoop, get_status: Callable[[], DaemonStatus]
) -> Iterator[None]:
    """Serve the status page and the metrics while the context is open. `get_status` is called only on `loop`."""
    host, port = settings.metrics.host, settings.metrics.port
    renderer = PageRenderer(settings.state.dir)
    try:
        server = BoundedHttpServer(host, port, _Router(settings, loop, get_status, renderer).handle_target)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port}: {error.strerror}; change metrics.port or host") from None
    with closing(renderer), server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        log.info("metrics and status page at http://%s:%d/", host, port)
        try:
            yield
        finally:
            server.shutdown()


class _Router:
    def __init__(
        self,
        settings: Settings,
        loop: asyncio.AbstractEventLoop,
        get_status: Callable[[], DaemonStatus],
        renderer: PageRenderer,
    ) -> None:
        self._loop = loop
        self._renderer = renderer
        self._render_lock = threading.Lock()  # it also limits page views to one at a time on the event loop
        self._get_status = get_status
        self._log_rate_limited = RateLimitedLogger(log)
        self._registry = CollectorRegistry()
        sample = partial(sample_daemon, max_stream_count=settings.metrics.streams)
        self._registry.register(DaemonCollector(lambda: self._read_on_loop(sample), settings.state.dir))
        ProcessCollector(namespace=NAMESPACE, registry=self._registry)

    def handle_target(self, target: str) -> Response:
        path, _, query_string = target.partition("?")
        try:
            if path == "/metrics":
                return Response(HTTPStatus.OK, generate_latest(self._registry), METRICS_CONTENT_TYPE)
            if path in LATEST_PATHS:
                return serve_latest(path, query_string, self._read_on_loop)
            if path == "/":
                return self._serve_page(query_string)
        except TimeoutError:
            return Response(HTTPStatus.SERVICE_UNAVAILABLE, b"The daemon is busy; try again.\n")
        except Exception as error:
            self._log_rate_limited("http", "HTTP request for %s failed: %r", path, error, level=logging.ERROR)
            return Response(HTTPStatus.INTERNAL_SERVER_ERROR, b"Internal error; see the daemon's log.\n")
        return Response(HTTPStatus.NOT_FOUND, b"The status page is at / and the metrics are at /metrics.\n")

    def _serve_page(self, query_string: str) -> Response:
        try:
            query = _parse_page_query(query_string)
        except ValueError:
            return Response(
                HTTPStatus.BAD_REQUEST,
                b"Expected ?group=NAME&asset=NAME&page=NUMBER&timezone=Europe/London, in UTF-8.\n",
            )
        if not self._render_lock.acquire(timeout=RENDER_LOCK_TIMEOUT_S):
            raise TimeoutError(f"the render lock was held for over {RENDER_LOCK_TIMEOUT_S} s")
        try:
            view = self._read_on_loop(partial(capture_page_view, query=query))
            if view is None:
                return Response(HTTPStatus.NOT_FOUND, b"There is no such group.\n")
            status = HTTPStatus.NOT_FOUND if query.asset and not view.detail else HTTPStatus.OK
            return Response(status, self._renderer.render_page(view), HTML_CONTENT_TYPE, CONTENT_SECURITY_POLICY)
        finally:
            self._render_lock.release()

    def _read_on_loop[Result](self, read: Callable[[DaemonStatus], Result]) -> Result:
        """Run `read` between two batches, because engines have no locks. It must return copies, not views."""

        async def read_status() -> Result:
            return read(self._get_status())

        future = asyncio.run_coroutine_threadsafe(read_status(), self._loop)
        try:
            return future.result(LOOP_TIMEOUT_S)
        finally:
            future.cancel()


def _parse_page_query(query_string: str) -> PageQuery:
    parameters = dict(parse_qsl(query_string, errors="surrogatepass"))
    zone_name = parameters.get("timezone") or None
    parse_zone(zone_name or "UTC")
    return PageQuery(
        parameters.get("group"), parameters.get("asset") or None, int(parameters.get("page", 1)), zone_name
    )
