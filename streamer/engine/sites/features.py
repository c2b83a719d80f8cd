"""The interface between the site stage and a kind.

Array shapes add these letters to those of `engine.kind`: R streams, G neighbour groups, K knots, B slots of a block.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from streamer.engine.types import Array


class Weather(NamedTuple):
    """Forecast weather at consecutive slots. Each array is [R, T], and NaN where no run has the signal."""

    speed: Array  # m/s
    direction_sine: Array
    direction_cosine: Array
    pressure: Array  # hPa


class Prior(NamedTuple):
    """A Gaussian prior on regression coefficients. Each array is [P]."""

    mean: Array
    strength: Array  # in hours of samples in which the regressor is 1


class SiteFeatures(ABC):
    """How weather and neighbours inform a kind's first target. An anomaly is (value - reference) / scale."""

    anomaly_limits: tuple[float, float]  # measured anomalies are clipped to these before they are learned from
    curve_limits: tuple[float, float]  # of the anomaly that is predicted from the weather
    has_total = False  # whether a sum over a site's members is meaningful

    @abstractmethod
    def get_scales(self, covariates: Array) -> Array:
        """Return [N] in the target's unit: constant within a block, and 0 while it is unknown."""

    @abstractmethod
    def get_references(self, covariates: Array) -> Array:
        """Return [N, 1 + H]: the part of the target that is known in advance, at the origin and each lead."""

    @abstractmethod
    def summarize_weather(self, weather: Weather) -> Array:
        """Return [R, T]: the one series that a stream's neighbours see of its weather."""

    @abstractmethod
    def build_curve_regressors(self, weather: Weather, slots: Array, neighbour_differences: Array) -> Array:
        """Return [R, T, P], from which the anomaly at `slots`, [T], is predicted.

        `neighbour_differences`, [R, G, T], is each group's mean `summarize_weather` minus the stream's own.
        """

    @abstractmethod
    def build_curve_prior(self, group_count: int) -> Prior:
        """Return the prior of the coefficients of `build_curve_regressors`."""
