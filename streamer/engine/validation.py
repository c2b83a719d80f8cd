"""Plausibility checks on one sensor's values. They use only past values, and accept a value when in doubt."""

from dataclasses import dataclass
from math import inf, isnan
from typing import NamedTuple

from streamer.core.quality import Quality
from streamer.core.signals import SIGNALS
from streamer.core.times import DAY, HOUR

# Plain integers, because arithmetic on enum members would cost more than the checks.
UNUSABLE, RANGE, SPIKE, STUCK, ICED = (int(Quality[name]) for name in ("UNUSABLE", "RANGE", "SPIKE", "STUCK", "ICED"))
DISABLED = inf

SPIKE_FACTOR = 4  # times the largest recent prediction error, or times the peak power
ERROR_DECAY = 0.99  # per reading
PEAK_CONFIRMATION_READINGS = 12  # this many readings above the peak raise it, to the smallest of them
PEAK_TIMEOUT_S = 3 * DAY  # a peak that no reading comes within SPIKE_FACTOR of for this long is learned again
WARM_UP_READINGS, POWER_WARM_UP_READINGS = 12, 500  # before spikes are rejected
MAX_GAP_INTERVALS = 3  # a value that follows a longer gap is never a spike
REPEAT_FACTOR = 3  # a stuck run must be this many times the sensor's longest normal run
MAX_VANE_RESOLUTION_DEGREES = 22.5
MIN_CUP_SPEED, MIN_VANE_SPEED = 1.5, 3.0  # m/s below which an anemometer or a vane may stand still
MAX_ICED_SPEED = 0.5  # m/s


class Rule(NamedTuple):
    max_jump: float = DISABLED  # a prediction error up to this is never a spike
    max_jump_per_hour: float = 0  # added to `max_jump` for each hour since the previous reading
    follows_trend: bool = False  # predict from the previous slope as well as the previous value
    stuck_repeats: float = DISABLED  # a stuck sensor repeats a value this many times...
    stuck_duration_s: float = DISABLED  # ...for at least this long


_LEVEL_RULE = Rule(max_jump=0.5, max_jump_per_hour=0.5, follows_trend=True)
RULES = dict.fromkeys(SIGNALS, Rule()) | {
    "wind_speed": Rule(max_jump=15, stuck_repeats=12, stuck_duration_s=HOUR / 3),
    "wind_direction": Rule(stuck_repeats=12, stuck_duration_s=HOUR / 3),
    "vane_angle": Rule(stuck_repeats=12, stuck_duration_s=HOUR / 3),
    "power": Rule(stuck_repeats=12, stuck_duration_s=2 * HOUR),
    "level": _LEVEL_RULE._replace(stuck_repeats=5, stuck_duration_s=2 * HOUR),
    "basin_level": _LEVEL_RULE._replace(max_jump_per_hour=4),  # gates reverse it abruptly, and hold it constant
    "temperature": Rule(max_jump=10, max_jump_per_hour=10, stuck_repeats=24, stuck_duration_s=24 * HOUR),
    "pressure": Rule(max_jump=10, max_jump_per_hour=10, stuck_repeats=24, stuck_duration_s=72 * HOUR),
}
# What every call of `check_value` needs, for one lookup.
_LIMITS = {
    name: (SIGNALS[name].low, SIGNALS[name].high, rule.max_jump, rule.follows_trend) for name, rule in RULES.items()
}


@dataclass(slots=True)
class Sensor:
    """The validation state of one signal. It is stored by field name."""

    value: float
    time: float
    run_start: float  # when the value last changed, or was last expected to be constant
    repeat_count: int = 0
    max_normal_repeats: int = 0  # the longest run that ended without being stuck; it is long for coarse sensors
    sample_count: int = 0
    interval_s: float = 0
    slope: float = 0  # per second
    max_error: float = 0  # the decaying maximum of the prediction error
    peak: float = 0
    follows_spike: bool = False
    resolution: float = 0  # the smallest change so far
    excess_count: int = 0  # readings above `peak` since it last rose
    min_excess: float = 0  # the smallest of them
    peak_time: float = 0  # of the last reading within SPIKE_FACTOR of `peak`


def check_value(sensors: dict[str, Sensor], name: str, value: float, time: float, is_held: bool) -> int:
    """Return the `Quality` flag that rejects `value`, or 0, and update `sensors[name]`.

    `is_held` marks a value that repeats because its source reports by exception. The common case makes no calls.
    """
    low, high, max_jump, follows_trend = _LIMITS[name]
    if not low <= value <= high:
        return UNUSABLE if isnan(value) else RANGE
    sensor = sensors.get(name)
    if sensor is None:
        sensors[name] = Sensor(value, time, time, peak=value)
        return 0
    if name == "wind_speed" and value < MAX_ICED_SPEED and _is_producing(sensors.get("power"), time):
        return ICED

    # Reject an isolated spike. A second outlying value in a row is accepted as a real change.
    elapsed_s = time - sensor.time
    if max_jump is not DISABLED:
        error = abs(value - sensor.value - sensor.slope * elapsed_s)
        if error > max_jump and _is_spike(sensor, RULES[name], error, elapsed_s):
            sensor.follows_spike = True
            return SPIKE
        sensor.max_error *= ERROR_DECAY
        if error > sensor.max_error and elapsed_s <= MAX_GAP_INTERVALS * sensor.interval_s:
            is_bounded = sensor.sample_count >= WARM_UP_READINGS
            sensor.max_error = min(error, sensor.max_error + max_jump) if is_bounded else error
        if follows_trend and elapsed_s > 0 and not (sensor.follows_spike and error > SPIKE_FACTOR * sensor.max_error):
            sensor.slope = (value - sensor.value) / elapsed_s
        sensor.sample_count += 1
        sensor.follows_spike = False
    elif name == "power" and _check_power(sensor, value, time):
        return SPIKE
    if elapsed_s > 0:
        sensor.interval_s, sensor.time = elapsed_s, time

    # Track runs of equal values.
    if value == sensor.value:
        return _check_repeated_value(sensors, name, time, is_held)
    if sensor.repeat_count:
        if not _is_stuck(sensor, RULES[name].stuck_repeats, RULES[name].stuck_duration_s, time):
            sensor.max_normal_repeats = max(sensor.max_normal_repeats, sensor.repeat_count)
        sensor.repeat_count = 0
    if (change := abs(value - sensor.value)) < sensor.resolution or not sensor.resolution:
        sensor.resolution = change
    sensor.value, sensor.run_start = value, time
    return 0


def _check_power(sensor: Sensor, value: float, time: float) -> bool:
    """Return whether `value` is the first of a run far beyond the peak. Otherwise update the peak."""
    is_warm = sensor.sample_count > POWER_WARM_UP_READINGS
    followed_spike, sensor.follows_spike = sensor.follows_spike, is_warm and abs(value) > SPIKE_FACTOR * sensor.peak
    if sensor.follows_spike and not followed_spike:
        return True
    if value > sensor.peak:
        sensor.min_excess = min(sensor.min_excess, value) if sensor.excess_count else value
        sensor.excess_count += 1
        if not is_warm or sensor.excess_count >= PEAK_CONFIRMATION_READINGS:
            sensor.peak, sensor.excess_count = sensor.min_excess, 0
    if SPIKE_FACTOR * value >= sensor.peak or not sensor.peak_time:
        sensor.peak_time = time
    elif time - sensor.peak_time > PEAK_TIMEOUT_S and value > 0:
        sensor.peak, sensor.peak_time, sensor.sample_count, sensor.excess_count = value, time, 0, 0
    sensor.sample_count += value > 0.1 * sensor.peak > 0  # idle readings do not indicate the capacity
    return False


def _is_spike(sensor: Sensor, rule: Rule, error: float, elapsed_s: float) -> bool:
    if sensor.sample_count < WARM_UP_READINGS or sensor.follows_spike:
        return False
    threshold = rule.max_jump + rule.max_jump_per_hour * elapsed_s / HOUR + SPIKE_FACTOR * sensor.max_error
    return 0 <= elapsed_s <= MAX_GAP_INTERVALS * sensor.interval_s and error > threshold


def _check_repeated_value(sensors: dict[str, Sensor], name: str, time: float, is_held: bool) -> int:
    """Extend the sensor's run of equal values, and return STUCK, ICED or 0."""
    sensor, rule = sensors[name], RULES[name]
    if is_held or rule.stuck_repeats is DISABLED or _is_constant_plausible(sensors, name):
        sensor.run_start, sensor.repeat_count = time, 0
        return 0
    sensor.repeat_count += 1
    duration_s, flag = rule.stuck_duration_s, STUCK
    if SIGNALS[name].angle:  # a vane that reports sectors can stay in one for hours
        duration_s *= max(1, min(sensor.resolution, MAX_VANE_RESOLUTION_DEGREES) / 2)
        flag = ICED
    return flag if _is_stuck(sensor, rule.stuck_repeats, duration_s, time) else 0


def _is_stuck(sensor: Sensor, min_repeats: float, min_duration_s: float, time: float) -> bool:
    min_repeats = max(min_repeats, REPEAT_FACTOR * sensor.max_normal_repeats)
    return sensor.repeat_count >= min_repeats and time - sensor.run_start >= min_duration_s


def _is_producing(power: Sensor | None, time: float) -> bool:
    """Return whether power exceeded 20 % of its peak within a minute of `time`; the wind may have dropped since."""
    if power is None:
        return False
    return power.sample_count > 100 and power.value > 0.2 * power.peak and time - power.time <= 60


def _is_constant_plausible(sensors: dict[str, Sensor], name: str) -> bool:
    """Return whether a constant value is normal: in a calm, or for a turbine that is idle, at rating or curtailed."""
    sensor = sensors[name]
    if name == "wind_speed":
        return sensor.value < MIN_CUP_SPEED
    if name == "power":
        is_curtailed = "curtailed" in sensors and sensors["curtailed"].value > 0
        return is_curtailed or not 0.02 * sensor.peak < sensor.value < 0.95 * sensor.peak
    if SIGNALS[name].angle:
        return "wind_speed" in sensors and sensors["wind_speed"].value < MIN_VANE_SPEED
    return False
