"""`streamer run` on a shifted clock. SIGUSR1 advances its monotonic time so that a snapshot is due."""

import signal
import sys
import time
from pathlib import Path

from streamer.cli import main
from streamer.core.clock import Clock
from streamer.core.times import HOUR
from tests.support.daemons import install_shifted_clock

MONOTONIC_SHIFT_S = 7 * HOUR  # longer than the snapshot interval


def advance_monotonic_clock(_signal_number, _frame):
    Clock.get_monotonic_time = lambda _: time.monotonic() + MONOTONIC_SHIFT_S


if __name__ == "__main__":
    config_path = Path(sys.argv[-1])
    install_shifted_clock(config_path.parent)
    signal.signal(signal.SIGUSR1, advance_monotonic_clock)
    main(sys.argv[1:])
