import subprocess
import sys

import pytest

from streamer.cli import COMMANDS, main
from tests.support.forked import ForkedDaemon
from tests.support.sites import make_site, write_csv

READ_ONLY_COMMANDS_SCRIPT = """
import contextlib, sys
from streamer.cli import main
for arguments in (["--help"], ["inspect", "site.csv"], ["export"], ["models"], ["backup", "copy.db"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
sys.exit("torch" in sys.modules)
"""


def test_read_only_commands_do_not_import_torch(tmp_path):
    ForkedDaemon(tmp_path, 1883).run_command("import", write_csv(make_site("wind", 5), tmp_path / "site.csv"))
    result = subprocess.run(
        [sys.executable, "-c", READ_ONLY_COMMANDS_SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "site,2024-01-01T00:05:00Z,1," in result.stdout
    assert "copied the store" in result.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert COMMANDS[name].split()[0] in capsys.readouterr().out
