"""A turbine's power as a function of wind speed and yaw error."""

import numpy as np

from streamer.advice.yaw.parameters import YawParameters
from streamer.engine.kind import Array


def compute_available_power(speed_m_s: Array, parameters: YawParameters) -> Array:
    """Return the power available to an aligned rotor, as a fraction of rated power that may exceed 1.

    A NaN speed (no anemometer) counts as midway between cut-in and rated speed.
    """
    speed_m_s = np.where(np.isnan(speed_m_s), (parameters.cut_in_m_s + parameters.rated_m_s) / 2, speed_m_s)
    ratio = speed_m_s / parameters.rated_m_s
    available_power: Array = ratio * ratio * ratio * (speed_m_s >= parameters.cut_in_m_s)
    return available_power


def compute_output_power(available_power: Array, yaw_error_deg: Array) -> Array:
    """Return the fraction of rated power that is generated at `yaw_error_deg`."""
    output_power: Array = np.minimum(available_power * np.maximum(np.cos(np.radians(yaw_error_deg)), 0) ** 2, 1)
    return output_power
