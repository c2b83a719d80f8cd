"""The plant file: a tidal lagoon or barrage, its limits and its prices."""

from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from streamer.core.settings import Duration, Section, format_validation_error, read_toml
from streamer.core.times import HOUR
from streamer.engine.kind import Array

_UTC_OFFSET_QUANTUM_S = 900  # every time zone's offset is a multiple of this


def _validate_ascending(points: tuple[float, ...]) -> tuple[float, ...]:
    if not points or any(left >= right for left, right in pairwise(points)):
        raise ValueError("list one value or more, in rising order and each once")
    return points


def _check_lengths(table: Section, axis: str, *curves: str) -> None:
    expected_count = len(getattr(table, axis))
    for curve in curves:
        if len(values := getattr(table, curve)) != expected_count:
            raise ValueError(f"{curve} = {list(values)}: give {expected_count} values, one for each of {axis}")


Axis = Annotated[tuple[float, ...], AfterValidator(_validate_ascending)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Basin(Section):
    level_m: Axis
    area_km2: tuple[Positive, ...]
    min_level_m: float | None = None
    max_level_m: float | None = None

    @property
    def level_limits_m(self) -> tuple[float, float]:
        min_level_m, max_level_m = self.min_level_m, self.max_level_m
        return -np.inf if min_level_m is None else min_level_m, np.inf if max_level_m is None else max_level_m

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        _check_lengths(self, "level_m", "area_km2")
        min_level_m, max_level_m = self.level_limits_m
        if min_level_m >= max_level_m:
            raise ValueError(f"min_level_m = {min_level_m:g} must be below max_level_m = {max_level_m:g}")
        return self


class Turbines(Section):
    count: int = Field(gt=0)
    out_of_service: int = Field(0, ge=0)
    diameter_m: Positive
    rpm: Positive
    rated_mw: Positive
    min_head_m: float = Field(gt=0, le=15)
    n11: Axis
    q11: tuple[Positive, ...]
    efficiency: tuple[Fraction, ...]
    flood_factor: Fraction = 1.0
    idle_discharge: float = Field(0.0, ge=0)
    start_cost: NonNegative = 0.0

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        _check_lengths(self, "n11", "q11", "efficiency")
        if self.out_of_service > self.count:
            raise ValueError(f"out_of_service = {self.out_of_service} must be at most count = {self.count}")
        return self


class Pumping(Section):
    """One turbine run as a pump, with the sluices closed. `head_m` is the lift."""

    power_mw: Positive
    head_m: Axis
    flow_m3_s: tuple[NonNegative, ...]
    direction: Literal["both", "in", "out"] = "both"
    start_cost: NonNegative = 0.0

    @property
    def max_lift_m(self) -> float:
        return max(self.head_m[-1], 0.0)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        _check_lengths(self, "head_m", "flow_m3_s")
        if self.flow_m3_s[-1]:
            raise ValueError(f"flow_m3_s ends with {self.flow_m3_s[-1]:g}; end with 0, at the shut-off head")
        return self


class Sluices(Section):
    area_m2: float = Field(ge=0)
    discharge: Positive = 1.0


class Price(Section):
    per_mwh: tuple[float, ...]
    timezone: ZoneInfo = ZoneInfo("UTC")

    @field_validator("per_mwh")
    @classmethod
    def _validate_prices(cls, prices: tuple[float, ...]) -> tuple[float, ...]:
        if len(prices) not in (24, 168):
            raise ValueError(f"give 24 prices from midnight, or 168 from Monday's midnight, not {len(prices)}")
        if max(prices) <= 0:
            raise ValueError("make one price or more positive, or the plant would never run")
        return prices

    def get_prices(self, times: Array) -> Array:
        quanta, indices = np.unique(times // _UTC_OFFSET_QUANTUM_S, return_inverse=True)
        local_times = (datetime.fromtimestamp(time, self.timezone) for time in quanta * _UTC_OFFSET_QUANTUM_S)
        hours_of_week = [24 * local_time.weekday() + local_time.hour for local_time in local_times]
        prices: Array = np.take(self.per_mwh, hours_of_week, mode="wrap")[indices]
        return prices


class Plant(Section):
    """Levels are metres above mean sea level, which the gauges read as `mean_sea_level_m`."""

    mean_sea_level_m: float = Field(0.0, ge=-50, le=50)
    water_density: float = Field(1025.0, ge=950, le=1300)
    generation: Literal["two-way", "ebb", "flood"] = "two-way"
    min_mode_time: Duration = Field(600.0, le=3 * HOUR)
    settlement_period: Duration = Field(1800.0, ge=300, le=HOUR)
    basin: Basin
    turbines: Turbines
    sluices: Sluices
    pumping: Pumping | None = None
    price: Price | None = None

    @field_validator("settlement_period")
    @classmethod
    def _validate_settlement_period(cls, period_s: float) -> float:
        if HOUR % period_s:
            raise ValueError('use a duration that divides an hour, such as "15min"')
        return period_s

    @property
    def turbines_in_service(self) -> int:
        return self.turbines.count - self.turbines.out_of_service

    @property
    def max_lift_m(self) -> float:
        """How far the pumps can take the basin beyond the sea level."""
        return self.pumping.max_lift_m if self.pumping else 0.0


def read_plant(path: Path) -> Plant:
    try:
        return Plant.model_validate(read_toml(path))
    except ValidationError as error:
        raise format_validation_error(path, error) from None
