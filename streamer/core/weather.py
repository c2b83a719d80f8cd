"""One run of a weather forecast."""

import msgspec

WEATHER_SIGNALS = ("wind_speed", "wind_direction", "temperature", "pressure")
ALL_ASSETS = ""  # the location of a run, or the asset of a schedule, that applies to every asset of a group


class WeatherRun(msgspec.Struct, array_like=True, gc=False):
    location: str  # an asset name, a site name or ALL_ASSETS
    issued: float  # epoch seconds
    times: list[float]  # the valid times in epoch seconds, strictly increasing
    values: dict[str, list[float]]  # by signal, one per time, in the units of SIGNALS; NaN where absent
