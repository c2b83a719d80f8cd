"""`streamer simulate` as a process."""

import base64
import json
import subprocess
import sys

import pytest

from streamer.core.times import DAY, format_time, parse_time
from tests.support.daemons import WIND_GROUP_TOML, run_command
from tests.support.forked import ALL_KINDS_TOML
from tests.support.sites import START, STEPS, make_periodic_wind, make_site, to_payloads

TOPIC = "sensors/wt1/wind"


def simulate_lines(directory, lines, tables=WIND_GROUP_TOML, check=True):
    (config_path := directory / "config.toml").write_text(tables)
    text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
    return run_command("simulate", "--config", config_path, input=text, check=check)


def make_line(readings, topic=TOPIC):
    return {"arrival": readings[-1]["time"] + 1, "topic": topic, "payload": json.dumps(readings)}


def test_each_line_gets_one_answer_and_timers_fire_at_their_own_times(tmp_path):
    readings = to_payloads(make_site("wind", 40))
    now = readings[-1]["time"]
    mid_slot = base64.b64encode(json.dumps(readings[-1] | {"time": now + 30}).encode()).decode()
    lines = [
        make_line(readings),
        {"arrival": now + 30, "topic": TOPIC, "payload_base64": mid_slot},
        {"arrival": now + DAY},
    ]
    first, second, third = map(json.loads, simulate_lines(tmp_path, lines).stdout.splitlines())
    assert [message["topic"] for message in first] == ["streamer/turbines/wt1/forecast", "streamer/turbines/wt1/advice"]
    assert second == []
    forecast, *_, withdrawal = (json.loads(message["payload"]) for message in third)
    assert forecast["origin"] == format_time(now + 60)
    assert withdrawal["cause"] == "stale"
    assert parse_time(withdrawal["issued"]) == pytest.approx(now + 60 + 160, abs=1)
    assert len(run_command("export", "--config", tmp_path / "config.toml").stdout.splitlines()) == 1 + 41


@pytest.mark.parametrize(
    ("line", "cause"),
    [("{", "truncated"), ('{"topic": "a"}', "arrival"), ('{"arrival": 1e18}', "epoch seconds")],
)
def test_a_bad_line_is_named_and_earlier_lines_stay_stored(tmp_path, line, cause):
    result = simulate_lines(tmp_path, [make_line(to_payloads(make_site("wind", 5))), line], check=False)
    assert result.returncode == 2
    assert "input line 2" in result.stderr
    assert cause in result.stderr
    assert format_time(START + 300) in run_command("export", "--config", tmp_path / "config.toml").stdout


def test_a_due_fine_tune_finishes_before_the_answer(tmp_path):
    readings = to_payloads(make_periodic_wind(901))
    lines = [make_line(readings[:900]), make_line(readings[900:])]
    answers = simulate_lines(tmp_path, lines, WIND_GROUP_TOML + "[training]\nsteps = 40\n").stdout.splitlines()
    assert [json.loads(json.loads(answer)[0]["payload"])["model"] for answer in answers] == [0, 1]


def test_serving_every_kind_imports_no_torch(tmp_path):
    (config_path := tmp_path / "config.toml").write_text(ALL_KINDS_TOML)
    lines = [make_line(to_payloads(make_site(kind, 40)), f"sensors/a/{kind}") for kind in STEPS]
    code = (
        "import sys, streamer.cli, streamer.daemon.service;"
        f"streamer.cli.main(['simulate', '--config', {str(config_path)!r}]); sys.exit('torch' in sys.modules)"
    )
    text = "\n".join(map(json.dumps, lines))
    result = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True, check=True)
    assert result.stdout.count('\\"model\\":0') == len(STEPS)
