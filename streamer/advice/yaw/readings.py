"""The sensor values that yaw advice rests on."""

from typing import NamedTuple

from streamer.engine.kind import Array


class YawReadings(NamedTuple):
    """One slot of N turbines. Each field is [N], is named after its signal, and is NaN where that is missing."""

    wind_speed: Array
    wind_direction: Array
    nacelle_position: Array
    vane_angle: Array
    cable_twist: Array
    available: Array  # the fraction of the slot
