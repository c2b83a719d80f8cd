"""Simulated site data, and helpers that run the engine on it."""

import numpy as np

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.core.times import format_time
from streamer.engine.engine import Engine
from streamer.engine.forecasts import concatenate_forecasts
from streamer.inputs.files.reader import Table
from streamer.kinds.power.simulator import simulate_power
from streamer.kinds.registry import get_kind_spec
from streamer.kinds.tide.simulator import simulate_tide
from streamer.kinds.wind.simulator import simulate_wind
from streamer.networks.runtime import limit_to_one_thread

START = 1_704_067_200  # 2024-01-01
STEPS = {"wind": 60, "power": 600, "tide": 3600}
limit_to_one_thread()


def make_site(kind, count, seed=0, start=START):
    random = np.random.default_rng(seed)
    times = start + STEPS[kind] * np.arange(1.0, count + 1)
    if kind == "wind":
        values = simulate_wind(random, count, 8)
    elif kind == "power":
        values = simulate_power(random, times)
    else:
        values = simulate_tide(random, times)
    signals = get_kind_spec(kind).kind_type.signals
    return Table(times, {name: values[name].round(3) for name in signals if name in values})


def make_periodic_wind(count):
    """Return wind data with a periodic component that the shipped network was not trained on."""
    table = make_site("wind", count)
    table.values["wind_speed"] += 3 + 3 * np.sin(np.arange(count) * 0.9)
    return table


def write_csv(table, path):
    rows = zip(map(format_time, table.times.tolist()), *table.values.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [("time", *table.values), *rows]) + "\n")
    return path


def to_payloads(table):
    return [{"time": reading.time, **reading.values} for reading in table.iter_readings("")]


def make_engine(kind, network="shipped", **options):
    """Return an engine for the kind named `kind`. `options` are passed to the `Kind` constructor."""
    spec = get_kind_spec(kind)
    kind_instance = spec.kind_type(STEPS[kind], **options)
    if network == "shipped":
        network = spec.network.load_model(kind_instance)
    return Engine("test", kind_instance, network)


def feed_readings(engine, readings, every=True):
    engine.resampler.add_readings(readings)
    return engine.process_slots(engine.resampler.drain_slots(), every)


def feed_batches(engine, batches):
    return concatenate_forecasts([forecasts for batch in batches if (forecasts := feed_readings(engine, batch))])


def assert_same(actual, expected, tolerance=2e-3, *, is_angle=False):
    """Assert equal shapes, equal NaN positions, and errors within `tolerance` standard deviations of `expected`.

    The tolerance allows for float32 rounding, which depends on the batch size. Angles are compared modulo 360.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), "NaN positions differ", strict=True)
    is_valid = ~np.isnan(expected)
    assert is_valid.any(), "there is no value to compare"
    errors = actual[is_valid].astype(np.float64) - expected[is_valid]
    max_error = np.abs(wrap_degrees(errors) if is_angle else errors).max()
    limit = tolerance * expected[is_valid].std()
    assert max_error <= limit, f"maximum error {max_error:g} exceeds {limit:g}"


def assert_same_forecasts(actual, expected, signals, tolerance=2e-3):
    """Apply `assert_same` to each of `signals` in forecast values of shape [..., signals, 4, horizon]."""
    by_signal = zip(signals, np.moveaxis(actual, -3, 0), np.moveaxis(expected, -3, 0), strict=True)
    for signal, actual_values, expected_values in by_signal:
        assert_same(actual_values, expected_values, tolerance, is_angle=SIGNALS[signal].angle)
