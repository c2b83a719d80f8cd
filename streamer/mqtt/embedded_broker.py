"""The embedded broker: amqtt on its own thread and event loop."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker

from streamer.core.errors import UserError

SHUTDOWN_TIMEOUT_S = 0.5


@contextmanager
def run_embedded_broker(host: str, port: int) -> Iterator[None]:
    """Serve anonymous MQTT 3.1.1 clients on `host`:`port` for the duration of the context."""
    for logger_name in ("amqtt", "transitions"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start_broker() -> Broker:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # amqtt raises for each client that omits DISCONNECT
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start_broker(), loop).result()
    except Exception as error:
        cause = error.__cause__ or error
        raise UserError(f"the embedded broker cannot listen on {host}:{port}: {cause}; change mqtt.port") from None
    try:
        yield
    finally:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(SHUTDOWN_TIMEOUT_S)
        loop.call_soon_threadsafe(loop.stop)
