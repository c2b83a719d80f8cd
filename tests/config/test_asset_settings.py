import pytest

from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from tests.advice.helpers import T0
from tests.support.simulations import Simulation


def make_config(kind, keys):
    return f'[groups.g]\nkind = "{kind}"\ntopic = "sensors/{{asset}}"\nstep = "10min"\n{keys}\n'


def test_rated_power_of_one_asset_caps_only_that_asset(tmp_path):
    with Simulation(tmp_path, make_config("power", "rated_kw = 2000\nasset_settings.small.rated_kw = 900")) as site:
        for index in range(20):
            for asset in ("large", "small"):
                time = T0 + 600 * index
                site.publish(time + 1, f"sensors/{asset}", {"time": time, "power": 895.0 + index % 6})
        limits = {
            asset: max(max(forecast["signals"]["power"]["p90"]) for forecast in site.get_payloads(f"{asset}/forecast"))
            for asset in ("large", "small")
        }
    assert limits["small"] == 900 < limits["large"] <= 2000


@pytest.mark.parametrize(
    ("kind", "keys", "expected_message"),
    [
        (
            "wind",
            "asset_settings.a.horizon = 3",
            "asset_settings.a.horizon is not an asset setting; a wind asset takes",
        ),
        ("wind", "asset_settings.a.yaw.offset = 3", "asset_settings.a: yaw.offset = 3: .*did you mean offset_deg"),
        ("wind", "yaw.cut_in_m_s = 5\nasset_settings.a.yaw.rated_m_s = 4", "must be above cut_in_m_s = 5"),
        ("power", 'assets = ["b*"]\nasset_settings.a.rated_kw = 1', "'a' matches no pattern in assets"),
        ("power", "asset_settings.a = 1", "asset_settings.a = 1"),
    ],
)
def test_invalid_asset_settings_are_rejected(tmp_path, kind, keys, expected_message):
    (path := tmp_path / "streamer.toml").write_text(make_config(kind, keys))
    with pytest.raises(UserError, match=expected_message):
        load_settings(path)


def test_plant_file_of_an_asset_is_relative_to_the_config_and_is_checked(tmp_path):
    (path := tmp_path / "streamer.toml").write_text(make_config("tide", 'asset_settings.a.sluice.plant = "a.toml"'))
    with pytest.raises(UserError, match=f"cannot read {tmp_path / 'a.toml'}"):
        load_settings(path).groups["g"].check_files()
