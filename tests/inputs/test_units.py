import numpy as np
import pytest

from streamer.inputs.units import get_value_words, make_conversion, require_unit


@pytest.mark.parametrize(
    ("signal", "unit", "scale", "raw_value", "is_marker"),
    [
        ("level", "ft", 1, 99, True),
        ("level", "ft", 1, -99.99, True),
        ("level", "ft", 0.01, 9900, True),
        ("level", "cm", 1, 99, False),
        ("level", "cm", 1, 999, False),
        ("level", "in", 1, 99, False),
        ("level", "mm", 1, -999, False),
        ("wind_speed", "km/h", 1, 99, False),
        ("wind_speed", "kn", 1, 99.9, True),
        ("wind_direction", "deg", 1, 990, True),
        ("wind_direction", "deg", 0.1, 990, False),
        ("pressure", "hPa", 1, 990, False),
        ("temperature", "degF", 1, 99, False),
        ("temperature", "degF", 1, -99, True),
        ("power", "kW", 1, 999, False),
        ("power", "W", 1, 2**31 - 1, True),
        ("power", "kW", 1, float(np.float32(-999.9)), True),
        ("power", "kW", 1, -999.900024, True),
        ("wind_speed", "m/s", 1, 99.900002, True),
    ],
)
def test_marker_is_recognised_in_its_unit(signal, unit, scale, raw_value, is_marker):
    conversion = make_conversion(signal, require_unit(signal, unit), scale, 0, [])
    assert (raw_value in conversion.missing_values) == is_marker


def test_milliwatt_differs_from_megawatt():
    assert [require_unit("power", unit).factor for unit in ("mW", "MW", "mw")] == [1e-6, 1e3, 1e3]


def test_compass_points_apply_to_headings_only():
    assert get_value_words("wind_direction")["nnw"] == 337.5
    assert "n" not in get_value_words("level")
