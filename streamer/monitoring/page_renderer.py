"""Runs `page_process`. Drawing in a thread of the daemon would compete with live forecasts for the GIL."""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

from streamer.monitoring.page_view import PageView

RENDERER_COMMAND = [sys.executable, "-P", "-m", "streamer.monitoring.page_process"]
RENDERER_NICENESS = 5  # added to the daemon's
RENDER_TIMEOUT_S = 28  # within the server's timeout for a request
IDLE_TIMEOUT_S = 300  # without a page view, after which the process ends and frees its memory


class PageRenderer:
    """The process starts at the first page view. Call `render_page` from one thread at a time."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._process: subprocess.Popen[bytes] | None = None
        self._idle_timer: threading.Timer | None = None

    def render_page(self, view: PageView) -> bytes:
        """Return the HTML. Raises TimeoutError if the process was killed, and RuntimeError if rendering failed."""
        self._cancel_idle_timer()
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start_process()
        process = self._process
        watchdog = _start_timer(RENDER_TIMEOUT_S, process)
        try:
            assert process.stdin and process.stdout
            pickle.dump((view, self._state_directory), process.stdin)
            process.stdin.flush()
            result: bytes | str = pickle.load(process.stdout)  # from this process's own child
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.close()
            raise TimeoutError(f"the page's process ended, or took over {RENDER_TIMEOUT_S} s") from error
        finally:
            watchdog.cancel()
        self._idle_timer = _start_timer(IDLE_TIMEOUT_S, process)
        if isinstance(result, str):
            raise RuntimeError(result)
        return result

    def close(self) -> None:
        self._cancel_idle_timer()
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()

    def _cancel_idle_timer(self) -> None:
        if timer := self._idle_timer:
            timer.cancel()
            timer.join()


def _start_process() -> subprocess.Popen[bytes]:
    """Its own process group keeps a terminal's Ctrl-C from it."""
    process = subprocess.Popen(RENDERER_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
    os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + RENDERER_NICENESS)
    return process


def _start_timer(timeout_s: float, process: subprocess.Popen[bytes]) -> threading.Timer:
    """Kill `process` after `timeout_s`, unless the timer is cancelled."""

    def kill_process() -> None:
        process.kill()
        process.wait()

    timer = threading.Timer(timeout_s, kill_process)
    timer.daemon = True
    timer.start()
    return timer
