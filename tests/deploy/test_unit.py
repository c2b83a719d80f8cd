"""The systemd unit, and the daemon's side of Type=notify."""

import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from streamer.config.settings import PASSWORD_CREDENTIAL
from tests.deploy import confined
from tests.support.brokers import find_free_port, wait_until
from tests.support.daemons import Daemon

# SIGUSR1 blocks the daemon's event loop until the marker file is deleted.
BLOCKING_LAUNCHER = """
import pathlib, signal, sys, time
from streamer.cli import main
marker_path = pathlib.Path(sys.argv[1])
def block_loop(*_):
    marker_path.touch()
    while marker_path.exists():
        time.sleep(0.02)
signal.signal(signal.SIGUSR1, block_loop)
main(sys.argv[2:])
"""


def test_the_exposure_score_is_at_most_two(program):
    command = [program("systemd-analyze"), "security", "--offline=true", "--threshold=20", confined.UNIT_PATH]
    subprocess.run(command, check=True)


def test_systemd_verifies_the_unit(program, tmp_path):
    unit = tmp_path / "streamer.service"
    unit.write_text(confined.UNIT_PATH.read_text().replace("/opt/streamer/bin/streamer", sys.executable))
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True, check=True)
    assert "streamer.service" not in result.stderr


def test_the_credential_has_the_name_that_the_daemon_reads():
    assert [line.partition(":")[0] for line in confined.get_unit_values("LoadCredential")] == [PASSWORD_CREDENTIAL]


def test_the_daemon_is_ready_without_a_broker_and_notifies_the_watchdog_only_while_its_loop_runs(program, tmp_path):
    program("systemd-analyze")
    address, marker_path = f"streamer-test-{find_free_port()}", tmp_path / "blocked"
    environment = {"NOTIFY_SOCKET": f"@{address}", "STATE_DIRECTORY": str(tmp_path / "lib"), "JOURNAL_STREAM": "8:1"}
    daemon = Daemon(tmp_path / "daemon", find_free_port(), environment=environment)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")

        def receive_notification(timeout_s=60):
            systemd.settimeout(timeout_s)
            return systemd.recv(100).decode()

        try:
            daemon.start(
                subscribed=False,
                launcher=[sys.executable, confined.__file__, sys.executable, "-c", BLOCKING_LAUNCHER, marker_path],
            )
            assert [receive_notification(), receive_notification()] == ["READY=1", "WATCHDOG=1"]
            assert "broker unreachable" in daemon.fetch_page("/").lower()

            daemon.process.send_signal(signal.SIGUSR1)
            wait_until(marker_path.exists)
            with suppress(BlockingIOError):
                while receive_notification(0):
                    pass
            with pytest.raises(TimeoutError):
                receive_notification(1.5)
            marker_path.unlink()
            assert receive_notification() == "WATCHDOG=1"

            assert daemon.stop() == 0
            wait_until(lambda: receive_notification() == "STOPPING=1")
        finally:
            daemon.kill()
    assert (tmp_path / "lib/streamer.db").exists()
    assert not daemon.state_directory.exists()
    assert "\n<4>cannot connect to the broker" in daemon.log
