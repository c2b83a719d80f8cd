"""The status page's process: pickled views from standard input, and the HTML or a traceback to standard output."""

import contextlib
import pickle
import sys
import traceback
from pathlib import Path

from streamer.monitoring.page import render_page


def main() -> None:
    with contextlib.suppress(OSError):  # under a memory limit, the kernel must kill this process and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]  # it closes when the daemon ends
        view, state_directory = pickle.load(sys.stdin.buffer)
        result: bytes | str
        try:
            result = render_page(view, state_directory)
        except Exception:
            result = traceback.format_exc()
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
