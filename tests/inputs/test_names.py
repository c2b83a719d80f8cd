import pytest

from streamer.inputs.names import find_signal, find_unit_in_name


@pytest.mark.parametrize(
    ("name", "signal", "unit"),
    [
        ("WindSpeed", "wind_speed", None),
        ("windSpeed_mph", "wind_speed", "mph"),
        ("wind_speed_m_s", "wind_speed", "ms"),
        ("Wind speed [km/h]", "wind_speed", "km/h"),
        ("PowerMW", "power", "MW"),
        ("Water level (ft MLLW)", "level", "ft"),
        ("windspeedmph", "wind_speed", "mph"),
        ("WINDSPEEDKMH", "wind_speed", "kmh"),
        ("temperaturef", "temperature", "f"),
        ("Windrichtung", "wind_direction", None),
        ("temperaturein", None, None),
        ("Wind speed (max)", None, None),
        ("wind_speed_max", None, None),
        ("ReactivePower", None, None),
        ("power_kwh", None, None),
        ("levels", None, None),
    ],
)
def test_signal_and_unit_are_detected_in_name(name, signal, unit):
    assert find_signal(name) == signal
    assert not signal or find_unit_in_name(signal, name) == unit
