"""Kinds that another distribution adds through an entry point."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamer.core.errors import UserError
from streamer.kinds.registry import get_kind_spec, register_kind

ROOT = Path(__file__).parents[2]
START = 1_704_067_200
CONFIG = """
[groups.rooms]
kind = "air"
topic = "sensors/{asset}"
step = "1min"
decimals = 1
"""


def simulate_with_plugin(directory, entry_point, lines):
    shutil.copy(Path(__file__).with_name("toy_kind.py"), directory)
    metadata_directory = directory / "toy_kind-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-kind\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(f"[streamer.kinds]\nair = {entry_point}\n")
    (directory / "config.toml").write_text(CONFIG)
    program = "import sys; from streamer.cli import main; sys.exit(main())"
    return subprocess.run(
        [sys.executable, "-c", program, "simulate", "--config", directory / "config.toml"],
        input="".join(json.dumps(line) + "\n" for line in lines),
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(directory), str(ROOT)])},
        capture_output=True,
        text=True,
        timeout=60,
    )


def test_a_kind_from_one_module_is_served(tmp_path):
    lines = [
        {"arrival": time, "topic": "sensors/attic", "payload": json.dumps({"time": time, "temperature": 21.27})}
        for time in range(START + 60, START + 360, 60)
    ]
    result = simulate_with_plugin(tmp_path, "toy_kind:SPEC", lines)
    assert result.returncode == 0, result.stderr
    messages = [message for line in result.stdout.splitlines() for message in json.loads(line)]
    forecasts = [json.loads(m["payload"]) for m in messages if m["topic"] == "streamer/rooms/attic/forecast"]
    assert len(forecasts) >= 4
    assert forecasts[-1]["signals"]["temperature"]["value"] == [21.3] * 3


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [("toy_kind:MISSING", "cannot load entry point air"), ("toy_kind:Air", "must refer to a KindSpec instance")],
)
def test_an_invalid_entry_point_is_named_in_the_error(tmp_path, entry_point, message):
    result = simulate_with_plugin(tmp_path, entry_point, [])
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_second_kind_with_the_same_name_is_rejected():
    wind = get_kind_spec("wind")
    with pytest.raises(UserError, match="'wind' is defined twice"):
        register_kind(type(wind)())
    assert get_kind_spec("wind") is wind
