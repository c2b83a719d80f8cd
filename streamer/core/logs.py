"""Logging configuration and rate limiting."""

import logging
import os
import time

MAX_LINES_PER_WINDOW = 3
WINDOW_S = 60
_SYSLOG_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}
_SYSLOG_CRITICAL = 2


class _JournaldFormatter(logging.Formatter):
    """Prefixes each line with its syslog priority. journald adds the timestamp."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _SYSLOG_PRIORITIES.get(record.levelno, _SYSLOG_CRITICAL)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def configure_logging(level: str) -> None:
    """Log to standard error: Streamer's records from `level` up, and libraries' from WARNING up."""
    handler = logging.StreamHandler()
    if "JOURNAL_STREAM" in os.environ:
        handler.setFormatter(_JournaldFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("streamer").setLevel(level.upper())


class RateLimitedLogger:
    """Logs at most `MAX_LINES_PER_WINDOW` records per cause in each window of `WINDOW_S`."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._windows: dict[str, tuple[float, int]] = {}  # cause -> (start time, call count)

    def __call__(self, cause: str, message: str, *args: object, level: int = logging.WARNING) -> None:
        """Log `message % args` unless `cause` is over its limit. Causes are never evicted, so use a fixed set."""
        now = time.monotonic()
        window_start, call_count = self._windows.get(cause, (now, 0))
        if now - window_start >= WINDOW_S:
            if call_count > MAX_LINES_PER_WINDOW:
                message += f" ({call_count - MAX_LINES_PER_WINDOW} similar messages were suppressed)"
            window_start, call_count = now, 0
        if call_count < MAX_LINES_PER_WINDOW:
            self._log.log(level, message, *args)
        self._windows[cause] = window_start, call_count + 1
