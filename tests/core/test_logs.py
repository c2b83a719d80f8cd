import logging
import os
import subprocess
import sys
from types import SimpleNamespace

from streamer.core import logs

LOGGING_SCRIPT = r"""
import logging
from streamer.core.logs import configure_logging
configure_logging("info")
logging.getLogger("streamer.test").error("first\nsecond")
logging.getLogger("streamer.test").debug("below the level")
logging.getLogger("library").info("below the libraries' level")
"""


def test_each_cause_is_rate_limited_and_suppressed_records_are_counted(caplog, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(logs, "time", clock)
    log = logs.RateLimitedLogger(logging.getLogger("test"))
    for index in range(10):
        log("a", "a%d", index)
    log("b", "b")
    clock.monotonic = lambda: logs.WINDOW_S
    log("a", "a%d", 10)
    assert caplog.messages == ["a0", "a1", "a2", "b", "a10 (7 similar messages were suppressed)"]


def test_each_line_has_a_priority_prefix_under_journald():
    environment = os.environ | {"JOURNAL_STREAM": "8:1"}
    command = [sys.executable, "-c", LOGGING_SCRIPT]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stderr == "<3>first\n<3>second\n"
