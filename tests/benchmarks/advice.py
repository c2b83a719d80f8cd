"""Duration of yaw advice and sluice planning, and the planner's effect on the main thread."""

import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from streamer.advice.settings import YawSettings
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.times import DAY, HOUR
from streamer.kinds.tide.harmonics import Harmonic, build_terms
from tests.advice.helpers import (
    PUMPING,
    T0,
    collect_advice,
    make_engine,
    make_forecasts,
    make_plant,
    make_sluice_advisor,
    make_wind_forecasts,
)


def measure_yaw_batch_s(stream_count, age_s=0, slot_count=100):
    """Return the mean seconds per batch, JSON encoding included, for forecasts that are `age_s` old."""
    advisor = YawAdvisor(make_engine("wind", 60, stream_count), YawSettings())
    random = np.random.default_rng(0)
    directions = random.normal(0, 2, (slot_count, stream_count)).cumsum(axis=0) % 360
    total_s = 0.0
    for slot, direction in enumerate(directions):
        batch = make_wind_forecasts(advisor.engine, T0 + 60 * slot, direction)
        start = time.perf_counter()
        for message in advisor.advise(batch, T0 + 60 * slot + age_s):
            msgspec.json.encode(message)
        total_s += time.perf_counter() - start
    return total_s / slot_count


def measure_plan_durations_s(plan_count=50):
    """Return the seconds per plan with pumping: sea level, the past hour, optimization and message."""
    advisor = make_sluice_advisor(make_engine("tide", HOUR), make_plant(pumping=PUMPING))
    terms = build_terms({"M2": (3, 0), "S2": (1, 40)})
    tide_curve = Harmonic(terms, 50)
    durations_s = []
    for origin in T0 + HOUR * np.arange(plan_count):
        levels = tide_curve(origin + HOUR * np.arange(advisor.engine.horizon + 1))
        batch = make_forecasts(advisor.engine, origin, levels[1:], 0.05, {"level": levels[0]}, curves=[tide_curve])
        start = time.perf_counter()
        collect_advice(advisor, batch)
        durations_s.append(time.perf_counter() - start)
    return durations_s


def measure_wakeup_delays_s(is_done):
    """Sleep for 1 ms repeatedly until `is_done()`, and return how late each wakeup was."""
    delays_s = []
    while not is_done():
        start = time.perf_counter()
        time.sleep(0.001)
        delays_s.append(time.perf_counter() - start - 0.001)
    return delays_s


def main():
    for stream_count in (1, 1_000, 10_000):
        live_us, backlog_us = (1e6 * measure_yaw_batch_s(stream_count, age_s) / stream_count for age_s in (0, DAY))
        print(f"yaw, batches of {stream_count}: {live_us:.2f} µs per stream; {backlog_us:.2f} µs in a backlog")
    durations_ms = 1e3 * np.array(measure_plan_durations_s())
    print(f"one sluice plan: median {np.median(durations_ms):.1f} ms, worst {durations_ms.max():.1f} ms")
    with ThreadPoolExecutor(1) as worker:
        idle_delays_s = measure_wakeup_delays_s(worker.submit(time.sleep, 1).done)
        planning_delays_s = measure_wakeup_delays_s(worker.submit(measure_plan_durations_s).done)
    for name, delays_s in (("idle", idle_delays_s), ("while planning", planning_delays_s)):
        print(f"main thread's delay, {name}: 99th percentile {1e3 * np.percentile(delays_s, 99):.2f} ms")
