import subprocess
import sys

import pytest

from streamer.cli import main


@pytest.fixture
def export_path(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("Day;Hour;Pegel;Wind speed\n13.01.2027;01:10;283,5;-\n13.01.2027;01:00;280;4\n")
    return str(path)


def test_prints_readings_and_notes(export_path, capsys):
    main(["inspect", export_path, "--column", "level=Pegel", "--unit", "level=cm", "--timezone", "Europe/Berlin"])
    assert capsys.readouterr().out.splitlines() == [
        "time,wind_speed,level",
        "2027-01-13T00:00:00Z,4,2.8",
        "2027-01-13T00:10:00Z,,2.835",
    ]
    main(["inspect", export_path, "--column", "level=Pegel"])
    assert "--unit level=UNIT" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--column", "speed=Pegel"], "wind_speed"),
        (["--column", "level"], "="),
        (["--column", "level=Height"], "'Pegel'"),
        (["--column", "level=Pegel", "--column", "level=Day"], "keep one"),
        (["--timezone", "Berlin"], "Europe/Berlin"),
        (["--encoding", "ansi"], "cp1252"),
        (["--scale", "wind_speed=inf"], "finite"),
        (["--unit", "power=W"], "--column"),
    ],
)
def test_invalid_option_error_includes_a_hint(export_path, arguments, hint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", export_path, *arguments])
    assert hint in capsys.readouterr().err.splitlines()[-1]


def test_does_not_import_torch(export_path):
    script = (
        f"import sys, streamer.cli; streamer.cli.main(['inspect', {export_path!r}]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def test_daemon_verdicts_are_reported(tmp_path, capsys):
    rows = [f"2027-01-01T00:{minute:02}Z,{60 if minute == 30 else 5 + minute % 3}\n" for minute in range(40)]
    (path := tmp_path / "mast.csv").write_text("time,wind_speed\n" + "".join(rows))
    main(["inspect", str(path)])
    assert "1 values of wind_speed as spike" in capsys.readouterr().err
