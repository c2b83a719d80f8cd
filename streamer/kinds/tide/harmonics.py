"""Harmonic analysis of sea level, using UTide's constituents, astronomical arguments and nodal corrections.

The fit accumulates its normal equations, so it uses years of readings without storing them. It is Bayesian: the prior
ties unresolved constituents to their neighbours in equilibrium-tide proportions, until the data separates them.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.linalg import block_diag
from utide import ut_constants
from utide.harmonics import FUV

from streamer.core.times import DAY, HOUR
from streamer.engine.kind import Array
from streamer.kinds.tide import schureman
from streamer.kinds.tide.moments import Moments

_TABLE = ut_constants.const
_TIDAL_INDICES = np.arange(1, len(_TABLE.name))  # entry 0 is the mean level
NAMES: list[str] = [str(name) for name in _TABLE.name[_TIDAL_INDICES]]
CYCLES_PER_HOUR = _TABLE.freq[_TIDAL_INDICES]
TERM_COUNT = 1 + 2 * len(NAMES)  # the mean, each cosine, then each sine
HALF_LIFE_S = 4 * 365 * DAY  # of a sample's weight, as bathymetry and mean sea level change

_SPECIES = np.rint(CYCLES_PER_HOUR * 24.84).astype(int)  # cycles per lunar day
_EPOCH_ORDINAL = 719163  # UTide counts days as `date.toordinal` does
_CHUNK_DAYS, _CHUNK_TIMES = 32, 512

_M2_EQUILIBRIUM_AMPLITUDE = 0.9081
_CORRELATION_BANDWIDTH_CPH = 0.006
_PUBLISHED_UNCERTAINTY = 0.03  # the prior's width with published constants, relative to its width without
_SEASONAL_UNCERTAINTY_M = 0.01
# Weather is red noise, so slow constituents are noisier. A narrower prior is equivalent to more noise.
_SPECIES_PRIOR_FACTORS = (0.1, 0.7, 1.0, 2.0)  # long-period, diurnal, semidiurnal, higher


@lru_cache(maxsize=64)
def _compute_noon_phasors(chunk: int, latitude: float) -> Array:
    """Return [_CHUNK_DAYS, constituents]: phasors with nodal corrections, at noon on each day of `chunk`."""
    days = _EPOCH_ORDINAL + 0.5 + _CHUNK_DAYS * chunk + np.arange(_CHUNK_DAYS)
    # UTide's corrections are singular at the equator.
    factor, correction, argument = FUV(days, days[0], _TIDAL_INDICES, latitude or 5.0, [False] * 4)
    phasors: Array = factor * np.exp(2j * np.pi * (correction + argument))
    return phasors


@lru_cache(maxsize=2048)
def _compute_rotation(seconds_since_noon: float) -> Array:
    """Return each constituent's rotation since noon. It is cached, as slots fall at the same times every day."""
    rotation: Array = np.exp(2j * np.pi * seconds_since_noon / HOUR * CYCLES_PER_HOUR)
    return rotation


def build_design_matrix(times: Array, latitude: float) -> Array:
    """Return [T, TERM_COUNT] for `times` in epoch seconds."""
    days, day_indices = np.unique(times // DAY, return_inverse=True)
    noon_phasors = [_compute_noon_phasors(int(day // _CHUNK_DAYS), latitude)[int(day % _CHUNK_DAYS)] for day in days]
    rotations = list(map(_compute_rotation, (times % DAY - DAY / 2).tolist()))
    phasors = np.array(noon_phasors)[day_indices] * np.array(rotations)
    return np.concatenate([np.ones((len(times), 1)), phasors.real, phasors.imag], axis=1)


@lru_cache(maxsize=16)
def _get_cached_design_matrix(times: bytes, latitude: float) -> Array:
    """Share one matrix between a group's gauges, which evaluate the same times consecutively."""
    return build_design_matrix(np.frombuffer(times), latitude)


@dataclass(frozen=True, eq=False)
class Harmonic:
    """A fitted astronomical tide. Calling it maps epoch seconds to levels in metres."""

    terms: Array  # [TERM_COUNT]
    latitude: float

    def __call__(self, times: Array) -> Array:
        times = np.asarray(times, float)
        if times.ndim == 1 and len(times) <= _CHUNK_TIMES:
            return self._evaluate_chunk(times)
        chunks = np.split(times.ravel(), range(_CHUNK_TIMES, times.size, _CHUNK_TIMES))
        return np.concatenate(list(map(self._evaluate_chunk, chunks))).reshape(times.shape)

    def _evaluate_chunk(self, times: Array) -> Array:
        levels: Array = _get_cached_design_matrix(times.tobytes(), self.latitude) @ self.terms
        return levels

    def compute_constants(self) -> dict[str, tuple[float, float]]:
        """Return each constituent's amplitude in metres and Greenwich phase lag in degrees."""
        cosine, sine = self.terms[1:].reshape(2, -1)
        amplitudes, phases = np.hypot(cosine, sine), np.degrees(np.arctan2(sine, cosine)) % 360
        return dict(zip(NAMES, zip(amplitudes.tolist(), phases.tolist(), strict=True), strict=True))


def build_terms(constants: dict[str, tuple[float, float]]) -> Array:
    """Invert `Harmonic.compute_constants`, with a mean level of zero."""
    amplitude, phase = np.array([constants.get(name, (0, 0)) for name in NAMES]).T
    return np.concatenate([[0], amplitude * np.cos(np.radians(phase)), amplitude * np.sin(np.radians(phase))])


def convert_published_terms(terms: Array, time: float, latitude: float) -> Array:
    """Return the terms that give, around `time`, the tide that NOAA's formulas give from `terms`."""
    converted = terms.copy()
    cosines, sines = converted[1:].reshape(2, -1)  # views
    real_parts, imaginary_parts = build_design_matrix(np.array([time]), latitude)[0, 1:].reshape(2, -1)
    for name, phasor in schureman.compute_phasors(time).items():
        index = NAMES.index(name)
        ratio = phasor / complex(real_parts[index], imaginary_parts[index])
        coefficient = complex(cosines[index], sines[index]) * ratio.conjugate()
        cosines[index], sines[index] = coefficient.real, coefficient.imag
    return converted


@cache
def _compute_equilibrium_prior() -> tuple[Array, Array]:
    """Return each constituent's expected amplitude relative to M2, and the inverse correlation matrix of the terms."""
    equilibrium = np.abs(np.nan_to_num(_TABLE.doodsonamp)) / _M2_EQUILIBRIUM_AMPLITUDE
    amplitudes = equilibrium.copy()
    for index in np.flatnonzero(np.nan_to_num(_TABLE.nshallow)):  # a compound tide is a product of its parents
        parents = int(_TABLE.ishallow[index]) - 1 + np.arange(int(_TABLE.nshallow[index]))
        exponents = np.abs(ut_constants.shallow.coef[parents])
        amplitudes[index] = 0.15 * np.prod(equilibrium[ut_constants.shallow.iname[parents] - 1] ** exponents)

    is_astronomical = (equilibrium[_TIDAL_INDICES] > 0) & (_SPECIES > 0)
    distances = (CYCLES_PER_HOUR[:, None] - CYCLES_PER_HOUR) / _CORRELATION_BANDWIDTH_CPH
    correlations = 0.9 * np.exp(-0.5 * distances**2) * np.outer(is_astronomical, is_astronomical)
    np.fill_diagonal(correlations, 1)
    inverse = np.linalg.inv(correlations)
    return np.maximum(amplitudes[_TIDAL_INDICES], 0.002), block_diag(1, inverse, inverse)


class Analysis:
    """One gauge's running fit."""

    def __init__(self, step: float, latitude: float, published_terms: Array | None = None) -> None:
        self.step, self.latitude, self.published_terms = step, latitude, published_terms
        self.moments = Moments.create_zeros(TERM_COUNT + 1)
        self.harmonic = Harmonic(np.zeros(TERM_COUNT) if published_terms is None else published_terms, latitude)

    @property
    def sample_count(self) -> float:
        return self.moments.sample_count

    def add_levels(self, times: Array, levels: Array) -> None:
        self.moments.add_samples(self._build_samples(times, levels), 0.5 ** (len(times) * self.step / HALF_LIFE_S))

    def get_prior_terms(self, time: float) -> Array:
        """Return a copy of the published terms as they apply at `time`, or zeros if there are none."""
        if self.published_terms is None:
            return np.zeros(TERM_COUNT)
        return convert_published_terms(self.published_terms, time, self.latitude)

    def replace_levels(self, times: Array, old_levels: Array, new_levels: Array) -> None:
        """Correct levels that were added recently."""
        self.moments.replace_samples(self._build_samples(times, old_levels), self._build_samples(times, new_levels))

    def shift_datum(self, shift_m: float) -> None:
        """Add `shift_m` to every past level, and to the fitted tide."""
        self.moments.shift_levels(shift_m)
        terms = self.harmonic.terms.copy()
        terms[0] += shift_m
        self.harmonic = Harmonic(terms, self.latitude)

    def fit(self, time: float) -> Harmonic:
        """Set `harmonic` to the posterior mean for use around `time`, and return it."""
        gram, level_products = self.moments.build_gram_matrix(), self.moments.border[-1]
        cross_products, sum_of_squares = level_products[:-1], level_products[-1]
        mean_level = cross_products[0] / self.sample_count
        level_variance = max(sum_of_squares / self.sample_count - mean_level**2, 0.01)

        prior_mean = self.get_prior_terms(time)
        prior_mean[0] = mean_level - gram[0, 1:] @ prior_mean[1:] / self.sample_count
        deviations = self._compute_prior_deviations(level_variance)
        # The residuals of sub-hourly samples are correlated, so each sample counts for less.
        noise_variance = (0.05**2 + 0.001 * level_variance) * max(1, HOUR / self.step)

        # Solve for the terms in units of their prior deviations, some of which are zero.
        _, inverse_correlations = _compute_equilibrium_prior()
        residual_products = deviations * (cross_products - gram @ prior_mean)
        gram *= deviations / noise_variance
        gram *= deviations[:, None]
        gram += inverse_correlations
        terms = prior_mean + deviations * np.linalg.solve(gram, residual_products / noise_variance)
        self.harmonic = Harmonic(terms, self.latitude)
        return self.harmonic

    def _build_samples(self, times: Array, levels: Array) -> Array:
        return np.column_stack([build_design_matrix(times, self.latitude), levels])

    def _compute_prior_deviations(self, level_variance: float) -> Array:
        """Return each term's standard deviation in metres, [TERM_COUNT]."""
        amplitudes, _ = _compute_equilibrium_prior()
        is_below_nyquist = CYCLES_PER_HOUR * self.step / HOUR < 0.5
        deviations = amplitudes * is_below_nyquist * np.sqrt(level_variance)
        if self.published_terms is not None:
            deviations *= _PUBLISHED_UNCERTAINTY
        deviations *= np.choose(np.minimum(_SPECIES, 3), _SPECIES_PRIOR_FACTORS)
        deviations[[NAMES.index("SA"), NAMES.index("SSA")]] = _SEASONAL_UNCERTAINTY_M
        return np.concatenate([[1], deviations, deviations])
