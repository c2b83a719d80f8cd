"""The energy gain and wear cost of each turbine's best move. Pure, and vectorised across N turbines."""

from typing import NamedTuple

import numpy as np

from streamer.advice.yaw.parameters import YawParameters
from streamer.advice.yaw.power import compute_available_power, compute_output_power
from streamer.core.signals import wrap_degrees
from streamer.core.times import HOUR
from streamer.engine.kind import P10, P90, VALUE, Array

LOOK_AHEAD_S = 600
_START_WEAR_DEG = 10.0  # starting the drives and releasing the brakes wears as much as this much travel
_WEAR_COST_S_PER_DEG = 0.1  # in seconds at rated power, at a wear_price of 1
_SHIFT_DURATION_S = 450.0  # the expected duration of a direction shift of one standard deviation
_MAX_MOVE_BENEFIT_S = 1200.0  # a later move soon supersedes a heading
_MAX_UNWIND_BENEFIT_S = 4 * HOUR  # an unwound cable permits moves for hours
_UNDERSHOOT_FRACTION, _MAX_UNDERSHOOT_DEG = 0.25, 20.0
_MIN_TRAVEL_DEG, _MIN_UNCERTAINTY_DEG = 1.0, 0.5
_INTERVAL_STANDARD_DEVIATIONS = 2.563  # from p10 to p90 of a normal distribution
_QUANTILE_WEIGHTS = np.array([0.3, 0.4, 0.3])  # Swanson's rule: a mean from p10, p50 and p90
# Above rated speed a yaw error costs no energy but loads the rotor. Capping the available power bounds that error.
_MAX_AVAILABLE_POWER = 1.1


class WindSummary(NamedTuple):
    """The forecast wind, averaged over `LOOK_AHEAD_S`."""

    direction_deg: Array  # [N], with the calibration offset
    uncertainty_deg: Array  # [N], the standard deviation of the direction
    speed_m_s: Array  # [N], NaN without an anemometer
    available_power: Array  # [N, 3], at the p10, p50 and p90 speeds


class CandidateMoves(NamedTuple):
    """One move per turbine, [N], whether or not its gain exceeds its wear."""

    travel_deg: Array  # clockwise
    gain_s: Array  # seconds at rated power
    wear_s: Array  # seconds at rated power


def summarize_wind(speed: Array, direction: Array, parameters: YawParameters) -> WindSummary:
    """Average `speed` and `direction` forecasts, each [N, (value, p10, p50, p90), lead], over their leads."""
    lead_count = direction.shape[2]
    lead_weights = np.full(lead_count, 1 / lead_count)
    first_direction = direction[:, VALUE, 0]
    mean_shift = wrap_degrees(direction[:, VALUE] - first_direction[:, None]) @ lead_weights
    interval_width = (direction[:, P90] - direction[:, P10]) % 360 @ lead_weights
    mean_speed = speed @ lead_weights
    return WindSummary(
        direction_deg=(first_direction + mean_shift + parameters.offset_deg) % 360,
        uncertainty_deg=np.maximum(interval_width / _INTERVAL_STANDARD_DEVIATIONS, _MIN_UNCERTAINTY_DEG),
        speed_m_s=mean_speed[:, VALUE],
        available_power=np.minimum(compute_available_power(mean_speed.T[P10:], parameters).T, _MAX_AVAILABLE_POWER),
    )


def choose_moves(wind: WindSummary, position_deg: Array, twist_deg: Array, parameters: YawParameters) -> CandidateMoves:
    """Return the direct move or, where the twist limit shortens it and unwinding is better, the opposite turn."""
    error_deg = wrap_degrees(wind.direction_deg - position_deg)
    absolute_error = np.abs(error_deg)
    # A shift far outside the prediction interval persists; one inside it soon reverts.
    shift_duration_s = _SHIFT_DURATION_S * absolute_error / wind.uncertainty_deg
    current_power = _compute_expected_power(wind, error_deg)

    def evaluate_moves(travel_deg: Array, max_benefit_s: float) -> CandidateMoves:
        travel_deg = _limit_travel(travel_deg, twist_deg, parameters.max_twist_deg)
        distance_deg = np.abs(travel_deg)
        power_gain = _compute_expected_power(wind, error_deg - travel_deg) - current_power
        # A nacelle generates nothing while it turns away from the wind.
        downtime_s = (travel_deg * error_deg < 0) * distance_deg / parameters.rate_deg_s
        gain_s = power_gain * np.minimum(shift_duration_s, max_benefit_s) - current_power * downtime_s
        wear_s = parameters.wear_price * _WEAR_COST_S_PER_DEG * (_START_WEAR_DEG + distance_deg)
        return CandidateMoves(travel_deg, gain_s * (distance_deg >= _MIN_TRAVEL_DEG), wear_s)

    # Stop short: the last degrees gain little energy, and the direction often reverts in part.
    undershoot_deg = np.minimum(_UNDERSHOOT_FRACTION * absolute_error, _MAX_UNDERSHOOT_DEG)
    direct_travel_deg = np.copysign(absolute_error - undershoot_deg, error_deg)
    direct = evaluate_moves(direct_travel_deg, _MAX_MOVE_BENEFIT_S)
    is_limited = direct.travel_deg != direct_travel_deg
    if not is_limited.any():
        return direct
    unwinding = evaluate_moves(error_deg - np.copysign(360, error_deg), _MAX_UNWIND_BENEFIT_S)
    should_unwind = is_limited & (unwinding.gain_s - unwinding.wear_s > direct.gain_s - direct.wear_s)
    return CandidateMoves(*np.where(should_unwind, unwinding, direct))


def _compute_expected_power(wind: WindSummary, yaw_error_deg: Array) -> Array:
    expected_power: Array = compute_output_power(wind.available_power, yaw_error_deg[:, None]) @ _QUANTILE_WEIGHTS
    return expected_power


def _limit_travel(travel_deg: Array, twist_deg: Array, max_twist_deg: float | Array) -> Array:
    """Keep the twist within `max_twist_deg`. A cable that already exceeds it may only unwind."""
    min_travel, max_travel = np.minimum(-max_twist_deg - twist_deg, 0), np.maximum(max_twist_deg - twist_deg, 0)
    limited_travel: Array = np.minimum(np.maximum(travel_deg, min_travel), max_travel)
    return limited_travel
