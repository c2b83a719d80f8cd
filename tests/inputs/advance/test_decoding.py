import json
import math

import numpy as np
import pandas as pd
import pytest

from streamer.core.errors import BadMessage, UserError
from streamer.core.times import HOUR, parse_time
from streamer.inputs.advance.files import read_weather_file
from streamer.inputs.advance.schedules import decode_schedule
from streamer.inputs.advance.weather import decode_weather_run

MIDNIGHT = parse_time("2027-01-04T00:00Z")
ARRIVAL = MIDNIGHT + 5 * HOUR
OPEN_METEO = {
    "latitude": 55.5,
    "utc_offset_seconds": 3600,
    "timezone": "Europe/Berlin",
    "hourly_units": {
        "time": "iso8601",
        "wind_speed_10m": "mp/h",
        "wind_speed_80m": "km/h",
        "wind_speed_100m": "undefined",
        "wind_direction_80m": "°",
        "temperature_2m": "°F",
        "surface_pressure": "hPa",
        "pressure_msl": "hPa",
    },
    "hourly": {
        "time": ["2027-01-04T01:00", "2027-01-04T02:00"],
        "wind_speed_10m": [10, 20],
        "wind_speed_80m": [36.0, None],
        "wind_speed_100m": [None, None],
        "wind_gusts_10m": [90, 90],
        "wind_direction_80m": [250, 360],
        "temperature_2m": [50, 32],
        "surface_pressure": [950, 950],
        "pressure_msl": [1010, 1011],
    },
}
MET_DETAILS = {"air_pressure_at_sea_level": 990.5, "air_temperature": -2, "wind_from_direction": 10, "wind_speed": 6}
MET_NORWAY = {
    "type": "Feature",
    "properties": {
        "meta": {
            "updated_at": "2027-01-04T03:00:00Z",
            "units": {"air_temperature": "celsius", "wind_from_direction": "degrees", "wind_speed": "m/s"},
        },
        "timeseries": [
            {
                "time": time,
                "data": {"instant": {"details": MET_DETAILS | {"wind_speed_of_gust": 20}}, "next_6_hours": {}},
            }
            for time in ("2027-01-04T04:00:00Z", "2027-01-04T10:00:00Z")
        ],
    },
}


def decode_run(document, height_m=100):
    return decode_weather_run(json.dumps(document).encode(), "a", ARRIVAL, height_m)


def test_open_meteo_is_converted_from_its_units_and_zone():
    run = decode_run(OPEN_METEO)
    assert (run.issued, run.times) == (ARRIVAL, [MIDNIGHT, MIDNIGHT + HOUR])
    assert run.values["wind_speed"] == pytest.approx([10, math.nan], nan_ok=True)
    assert run.values["temperature"] == pytest.approx([10, 0], abs=1e-9)
    assert (run.values["wind_direction"], run.values["pressure"]) == ([250, 360], [1010, 1011])
    assert decode_run(OPEN_METEO, height_m=10).values["wind_speed"] == pytest.approx([4.4704, 8.9408])


def test_open_meteo_epoch_times_take_no_offset():
    run = decode_run({"utc_offset_seconds": 3600, "minutely_15": {"time": [int(MIDNIGHT)], "windspeed_10m": [18]}})
    assert (run.times, run.values) == ([MIDNIGHT], {"wind_speed": [5]})


def test_met_norway_gives_its_issue_time():
    run = decode_run(MET_NORWAY)
    assert (run.issued, run.times) == (MIDNIGHT + 3 * HOUR, [MIDNIGHT + 4 * HOUR, MIDNIGHT + 10 * HOUR])
    expected = {"wind_speed": 6, "wind_direction": 10, "temperature": -2, "pressure": 990.5}
    assert run.values == {signal: [value, value] for signal, value in expected.items()}


def test_rows_are_sorted_and_impossible_values_are_absent():
    rows = [{"time": MIDNIGHT + HOUR, "wind_speed": 999}, {"time": "2027-01-04T00:00Z", "wind_speed": 7}]
    run = decode_run({"issued": MIDNIGHT, "forecast": rows})
    assert run.times == [MIDNIGHT, MIDNIGHT + HOUR]
    assert run.values["wind_speed"] == pytest.approx([7, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"error": True, "reason": "Latitude must be in range"}, "Latitude must be"),
        ([OPEN_METEO, OPEN_METEO], "list of locations"),
        ({"forecast": []}, "expected a valid value"),
        ({"forecast": [{"time": MIDNIGHT, "rain": 1}]}, "found rain"),
        ({"forecast": [{"wind_speed": 1}]}, "the time None"),
        ({"forecast": [{"time": MIDNIGHT, "wind_speed": "calm"}]}, "numbers in wind_speed"),
        ({"forecast": [{"time": MIDNIGHT, "wind_speed": 1}], "units": {"wind_speed": "bft"}}, "not a unit"),
        ({"forecast": [{"time": MIDNIGHT, "wind_speed": 1}], "issued": "2028-01-01"}, "in the future"),
        ({"forecast": [{"time": MIDNIGHT}] * 5001}, "5001 times"),
        ({"hourly": {"time": [MIDNIGHT], "wind_speed_10m": [1, 2]}}, "one per time"),
    ],
)
def test_a_bad_run_names_its_cause(document, cause):
    with pytest.raises(BadMessage, match=cause):
        decode_run(document)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"available_kw": -1}, "available_kw"),
        ({"turbines_in_service": 1.5}, "turbines_in_service"),
        ({"availabel_kw": 1}, "has none of"),
        ({"price": 1, "end": MIDNIGHT}, "not after its start"),
        ({"price": 1, "end": "tomorrow"}, "not ISO 8601"),
    ],
)
def test_a_bad_period_names_its_cause(fields, cause):
    with pytest.raises(BadMessage, match=cause):
        decode_schedule(json.dumps([{"start": MIDNIGHT, "end": ARRIVAL} | fields]).encode())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_a_run_for_each_issue_time_and_asset(tmp_path, suffix):
    times = pd.to_datetime(MIDNIGHT + HOUR * np.array([[6, 8], [0, 2], [0, 1], [0, 1]]).ravel(), unit="s", utc=True)
    frame = pd.DataFrame({"issued": times[::2], "time": times[1::2], "asset": ["01", "01", "01", None]})
    path = tmp_path / f"runs.{suffix}"
    getattr(frame.assign(**{"wind speed (km/h)": [36, 18, 72, 0]}), f"to_{suffix}")(path, index=False)
    runs = [(run.location, run.issued - MIDNIGHT, run.values["wind_speed"]) for run in read_weather_file(path, 100)]
    assert runs == [("01", 0, [20, 5]), ("", 0, [0]), ("01", 6 * HOUR, [10])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,wind_speed\n2027-01-01,1", "no column issued"),
        ("issued,time,wind_speed\n2027-01-01,2027-01-02,1\n2027-01-01,2027-01-02,2", "a time twice"),
        ("issued,time,wind_speed\n2027-01-01,2027-01-02,calm", "calm"),
        ("issued,time,wind_speed\n", "no rows"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_weather_file(tmp_path / "runs.csv", 100)
