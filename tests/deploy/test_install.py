"""The wheel and install.sh."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_contains_the_weights_and_templates(tmp_path):
    shutil.copytree(ROOT / "streamer", tmp_path / "streamer", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected_paths = {
        path.relative_to(tmp_path).as_posix() for path in (tmp_path / "streamer").rglob("*") if path.is_file()
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert {".safetensors", ".html", ".css"} < {Path(path).suffix for path in expected_paths}
    assert expected_paths - set(zipfile.ZipFile(wheel).namelist()) == set()


def write_stub_wheel(directory, name, code="", metadata="", entry_points=""):
    """Write a one-module wheel, because the real wheels take a minute to install."""
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(directory / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", entry_points)
        wheel.writestr(f"{info}/RECORD", "")


def run_installer(*arguments):
    environment = os.environ | {"PYTHON": sys.executable}
    command = ["sh", ROOT / "deploy/install.sh", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_offline_install_and_upgrade_preserve_the_config(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # the real package would shadow the stub
    wheels, root = tmp_path / "the wheels", tmp_path / "host"
    wheels.mkdir()
    write_stub_wheel(wheels, "dependency")

    def install_build(build):
        fields = f"{build}, os.environ.get('STATE_DIRECTORY'), os.environ.get('STREAMER_MQTT__PASSWORD'), *sys.argv[1:]"
        code = f"import os, sys, dependency\ndef main(): print({fields}, sep='|')"
        write_stub_wheel(
            wheels, "streamer", code, "Requires-Dist: dependency\n", "[console_scripts]\nstreamer=streamer:main"
        )
        result = run_installer("--wheels", wheels, "--root", root)
        assert result.returncode == 0, result.stderr
        command = [root / "usr/local/bin/streamer", "import", "a file"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert install_build(1) == f"1|{root}/var/lib/streamer|None|import|a file\n"
    assert (root / "etc/systemd/system/streamer.service").read_text() == (ROOT / "deploy/streamer.service").read_text()
    (root / "etc/streamer/config.toml").write_text("mine")
    (root / "etc/credstore/streamer.mqtt-password").write_text("two command\n")
    assert install_build(2) == f"2|{root}/var/lib/streamer|two command|import|a file\n"
    assert (root / "etc/streamer/config.toml").read_text() == "mine"


def test_a_directory_without_the_wheel_is_rejected_before_any_write(tmp_path):
    result = run_installer("--wheels", tmp_path, "--root", tmp_path / "host")
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "collect-wheels.sh" in result.stderr
