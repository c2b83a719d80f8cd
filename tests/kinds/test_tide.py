import json

import numpy as np
import pytest
import utide

from streamer.core.errors import UserError
from streamer.core.quality import Quality
from streamer.core.signals import Reading, wrap_degrees
from streamer.core.times import DAY, HOUR
from streamer.engine.kind import VALUE
from streamer.kinds.tide.constants import read_constants
from streamer.kinds.tide.features import Tide
from streamer.kinds.tide.harmonics import Analysis, Harmonic, build_terms, convert_published_terms
from tests.support.sites import START, feed_readings, make_engine, make_site

CONSTANTS = {"M2": (1.6, 110), "S2": (0.6, 150), "N2": (0.3, 90), "K2": (0.17, 148), "K1": (0.2, 70), "O1": (0.15, 320)}
TRUE_TIDE = Harmonic(build_terms(CONSTANTS), 45)


def fit_harmonic(days):
    times, analysis = START + HOUR * np.arange(24.0 * days), Analysis(HOUR, 45)
    analysis.add_levels(times, 3 + TRUE_TIDE(times))
    return analysis.fit(times[-1])


def make_readings(times, datum=3):
    return [Reading("a", time, {"level": level}) for time, level in zip(times, datum + TRUE_TIDE(times), strict=True)]


def test_phases_and_nodal_corrections_match_utide():
    times = START + HOUR * np.arange(24.0 * 370)
    reference = utide.solve(
        times.astype("datetime64[s]"),
        TRUE_TIDE(times),
        lat=45,
        constit=list(CONSTANTS),
        trend=False,
        conf_int="none",
        verbose=False,
    )
    for name, amplitude, phase in zip(reference.name, reference.A, reference.g, strict=True):
        assert amplitude == pytest.approx(CONSTANTS[name][0], abs=1e-3)
        assert wrap_degrees(phase - CONSTANTS[name][1]) == pytest.approx(0, abs=0.1)


def test_constituents_are_resolved_as_the_history_grows():
    later = START + 400 * DAY + HOUR * np.arange(500.0)
    errors = [np.std(fit_harmonic(days)(later) - TRUE_TIDE(later)) for days in (3, 20, 60, 365)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.005
    assert fit_harmonic(365).compute_constants()["K2"] == pytest.approx(CONSTANTS["K2"], rel=0.01)


def test_published_constants_forecast_from_the_first_hour_on_any_datum():
    forecasts = feed_readings(
        make_engine("tide", constants=CONSTANTS), make_readings(np.array([float(START)]), datum=7)
    )
    assert forecasts.values[0, 0, VALUE] == pytest.approx(7 + TRUE_TIDE(START + HOUR * np.arange(1, 25)), abs=0.002)


@pytest.mark.parametrize(
    ("name", "year", "expected_factor"),
    # Schureman's node factors. That of MF is 1.043 + 0.414 cos N, and the node N is 0 in 2025 and 180 in 2034.
    [("S1", 2026, 1), ("R2", 2026, 1), ("MF", 2025, 1.452), ("MF", 2034.4, 0.625)],
)
def test_published_amplitudes_follow_schuremans_node_factors(name, year, expected_factor):
    time = round((year - 1970) * 365.25) * DAY
    terms = convert_published_terms(build_terms({name: (1, 0)}), time, 45)
    levels = Harmonic(terms, 45)(time + 900 * np.arange(-700.0, 700))
    assert levels.max() == pytest.approx(expected_factor, abs=0.01)


def test_high_and_low_waters_are_timed_by_the_readings_not_by_the_slots_end():
    times = START + 360 * np.arange(1.0, 240 * 20 + 1)
    forecasts = feed_readings(make_engine("tide"), make_readings(times), False)
    assert forecasts.lags[0] == pytest.approx(27 * 60)
    extrema = Tide(HOUR).find_extrema(forecasts, 0)
    assert [extremum_type for extremum_type, _, _ in extrema[:4]] in (["high", "low"] * 2, ["low", "high"] * 2)
    for extremum_type, time, level in extrema:
        nearby_times = time + 60 * np.arange(-90.0, 91)
        expected = (3 + TRUE_TIDE(nearby_times)) * (1 if extremum_type == "high" else -1)
        assert abs(nearby_times[expected.argmax()] - time) <= 300
        assert abs(level) == pytest.approx(abs(expected.max()), abs=0.05)


def test_weather_is_used_where_present():
    table = make_site("tide", 2500, seed=4)
    random = np.random.default_rng(0)
    table.values["pressure"] = 1013 + np.convolve(random.normal(size=2505), np.ones(6), "valid")
    table.values["level"][3:] -= 0.04 * (table.values["pressure"][:-3] - 1013)  # the level responds three hours later

    def compute_error_std():
        values = feed_readings(make_engine("tide"), table.iter_readings("a")).values
        return np.std(values[1500:-2, 0, VALUE, 1] - table.values["level"][1502:])

    with_pressure = compute_error_std()
    del table.values["pressure"]
    assert with_pressure < 0.8 * compute_error_std()


def test_noaas_file_is_read_in_feet_and_by_its_own_names(tmp_path):
    constituents = [{"name": name, "amplitude": 1, "phase_GMT": 300, "phase_local": 5} for name in ("M2", "LAM2", "SA")]
    (path := tmp_path / "harcon.json").write_text(json.dumps({"units": "feet", "HarmonicConstituents": constituents}))
    assert read_constants(path) == {"M2": (0.3048, 300), "LDA2": (0.3048, 300), "SA": (0.3048, pytest.approx(16.6))}


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "cannot read"), ("{}", "no known constituent"), ('{"units": "x"}', "units")]
)
def test_a_bad_constants_file_names_the_cause(tmp_path, text, cause):
    (path := tmp_path / "harcon.json").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_constants(path)


def test_a_new_gauge_is_flagged_for_a_day_and_its_early_errors_decay():
    engine = make_engine("tide")
    quality = feed_readings(engine, make_site("tide", 600, seed=2).iter_readings("a")).quality
    assert (quality[:22] & Quality.LEARNING).all()
    assert not quality[36:].any()
    assert engine.forecaster.scores.compute_metrics()["skill"][0, 0] > 0.3
    published = make_engine("tide", constants={"M2": (1, 0)})
    assert not (feed_readings(published, make_site("tide", 5).iter_readings("a")).quality & Quality.LEARNING).any()
