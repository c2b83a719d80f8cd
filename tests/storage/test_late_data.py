"""Readings are stored exactly once, and reach the next forecast, in whatever order they come."""

import numpy as np
import pytest

from tests.support.simulations import Simulation

START, TOPIC = 1_800_000_000, "sensors/a/wind"
CONFIG = '[groups.turbines]\nkind = "wind"\ntopic = "sensors/{asset}/wind"\nstep = "1min"\n'
SIGNALS = ("wind_speed", "wind_direction", "nacelle_position")


def make_readings(random, slot_count, interval_s, jitter_s=0.0):
    times = START + np.arange(interval_s, 60 * slot_count + 1, interval_s)
    times = (times + random.uniform(-jitter_s, jitter_s, len(times))).round(3).tolist()
    values = np.column_stack([random.uniform(5, 9, len(times)), *random.uniform(-40, 40, (2, len(times))) % 360])
    return [
        dict(zip(("time", *SIGNALS), (time, *row), strict=True))
        for time, row in zip(times, values.tolist(), strict=True)
    ]


def publish_in_order(simulation, readings):
    for reading in readings:
        simulation.publish(reading["time"] + 0.3, TOPIC, reading)


def read_history(simulation):
    rows = simulation.export_slots()
    return [row["time"] for row in rows], np.array(
        [[float(row[key]) for key in ("readings", *SIGNALS)] for row in rows]
    )


def get_window(simulation):
    return simulation.start().runtime.groups[0].pipeline.engine.get_recent_channels(np.array([0]), 60)


@pytest.mark.parametrize("seed", range(6))
def test_shuffling_splitting_and_repeating_a_stream_gives_the_same_history(tmp_path, seed):
    random = np.random.default_rng(seed)
    readings = make_readings(random, 12, interval_s=(7, 20, 60)[seed % 3], jitter_s=0.4)
    parts = [{"time": reading["time"], name: reading[name]} for reading in readings for name in SIGNALS]
    messages = parts + [(readings + parts)[index] for index in random.integers(4 * len(readings), size=len(parts))]
    batches = np.array_split(random.permutation(len(messages)), 40)
    with Simulation(tmp_path / "ordered", CONFIG) as ordered, Simulation(tmp_path / "shuffled", CONFIG) as shuffled:
        publish_in_order(ordered, readings)
        for index, batch in enumerate(batches):
            shuffled.publish(START + 800 + 9 * index, TOPIC, [messages[position] for position in batch])
            if random.random() < 0.1:
                random.choice([shuffled.stop, shuffled.kill])()
        for simulation in (ordered, shuffled):
            simulation.advance_clock(START + 1200)
            simulation.advance_clock(START + 9000)
        (expected_times, expected), (times, actual) = read_history(ordered), read_history(shuffled)
    assert times == expected_times
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("interval_s", [1, 60])
def test_a_backfill_reaches_the_window_once_and_survives_a_kill(tmp_path, interval_s):
    readings = make_readings(np.random.default_rng(0), 60, interval_s)
    first, last = int(10.5 * 60 / interval_s), int(50.5 * 60 / interval_s)
    with Simulation(tmp_path / "ordered", CONFIG) as ordered, Simulation(tmp_path / "late", CONFIG) as late:
        ordered.publish(START + 3601, TOPIC, readings)
        late.publish(START + 3601, TOPIC, readings[:first] + readings[last:])
        for arrival in (START + 3602, START + 3603):
            late.publish(arrival, TOPIC, readings[first:last])
        window = get_window(late)
        late.kill()
        np.testing.assert_array_equal(get_window(late), window)
        errors = (window - get_window(ordered) + 180) % 360 - 180
    assert np.isfinite(errors).all()
    assert np.abs(errors[0, 0, 11:]).max() < 1e-3
    assert np.abs(errors[0, 1, 11:]).max() < 1


def test_a_redelivered_backfill_adds_nothing_to_the_store(tmp_path):
    readings = make_readings(np.random.default_rng(0), 10, interval_s=10)
    with Simulation(tmp_path, CONFIG) as simulation:
        chunk_counts = []
        for arrival in (START + 601, START + 602):
            simulation.publish(arrival, TOPIC, readings)
            simulation.stop()
            chunk_counts.append(simulation.start().runtime._db.execute("SELECT count(*) FROM history").fetchone()[0])
    assert chunk_counts == [1, 1]
