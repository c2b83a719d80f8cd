"""`streamer backup` and `streamer restore`."""

import shutil

import pytest

from tests.support.forked import capture_output
from tests.support.simulations import Simulation
from tests.support.sites import make_site, to_payloads

READINGS = to_payloads(make_site("wind", 60))


def publish_readings(simulation, readings):
    for reading in readings:
        simulation.publish(reading["time"] + 1, "sensors/wt1/wind", reading)


def test_a_restore_after_a_crash_ignores_the_stale_write_ahead_log(tmp_path):
    with Simulation(tmp_path / "live") as live, Simulation(tmp_path / "crashed") as crashed:
        publish_readings(live, READINGS[:20])
        capture_output("backup", tmp_path / "copy.db", "--config", live.config_path)
        expected = live.export_slots()
        publish_readings(live, READINGS[20:])
        shutil.copytree(tmp_path / "live/state", tmp_path / "crashed/state")
        assert (tmp_path / "crashed/state/streamer.db-wal").stat().st_size
        assert "the previous store is kept as" in crashed.run_command("restore", tmp_path / "copy.db")
        assert crashed.start().export_slots() == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "another streamer is using"), (b"", "not a Streamer backup"), (b"x" * 999, "cannot read")],
)
def test_a_refused_restore_changes_nothing(tmp_path, capsys, content, cause):
    with Simulation(tmp_path) as simulation:
        publish_readings(simulation, READINGS[:5])
        capture_output("backup", backup_path := tmp_path / "copy.db", "--config", simulation.config_path)
        publish_readings(simulation, READINGS[5:10])
        if content is not None:
            simulation.stop()
            backup_path.write_bytes(content)
        with pytest.raises(SystemExit):
            capture_output("restore", backup_path, "--config", simulation.config_path)
        assert cause in capsys.readouterr().err
        assert len(simulation.export_slots()) == 10
