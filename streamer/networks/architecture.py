"""What every forecasting network shares: its inputs, and the head that outputs all leads and quantiles at once."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from streamer.engine.kind import MAX_HORIZON, Kind
from streamer.networks.backend import Backend, Tensor

# The head outputs these leads and interpolates between them, so one set of weights serves any horizon.
KNOT_LEADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 60, 96)  # later leads take the outputs of the last one
DISTRIBUTION_SIZE = 4  # median offset, skew, and the log widths below and above the median
BASIS_WEIGHT_SCALE = 0.3
MAX_LOG_WIDTH = 6
WIDTH_GROWTH_EXPONENT = 0.3  # an untrained prediction interval widens with this power of the lead

_LEADS = np.arange(1, MAX_HORIZON + 1)
_KNOT_WEIGHTS = np.array([np.interp(np.log(_LEADS), np.log(KNOT_LEADS), row) for row in np.eye(len(KNOT_LEADS))])


class Inputs(NamedTuple):
    """The fields of `Features` that a network reads."""

    window: Tensor  # [N, W, channels], or [N, encoding size] once encoded
    context: Tensor  # [N, D]
    basis_forecasts: Tensor  # [N, targets, G, horizon or 1]


class FeatureLayout(NamedTuple):
    """The sizes of a kind's `Inputs`. New features go at the end of their axis, so that stored weights still load."""

    window_channels: int
    context_size: int
    target_count: int
    basis_count: int

    @classmethod
    def from_kind(cls, kind: Kind) -> FeatureLayout:
        features = kind.build_blank_features()
        _, target_count, basis_count, _ = features.basis_forecasts.shape
        return cls(features.window.shape[-1], features.context.shape[-1], target_count, basis_count)


class Head:
    """Weights the basis forecasts at each lead, and places the mean and the quantiles around their sum."""

    def __init__(self, backend: Backend, layout: FeatureLayout, encoding_size: int, width: int) -> None:
        self._backend = backend
        self._first = backend.create_linear("first", encoding_size + layout.context_size, width)
        self._second = backend.create_linear("second", width, width)
        output_shape = (layout.target_count, DISTRIBUTION_SIZE + layout.basis_count, len(KNOT_LEADS))
        self._last = backend.create_readout("last", width, output_shape)
        self._knot_weights = backend.create_constant(_KNOT_WEIGHTS)
        self._width_growth = backend.create_constant(_LEADS) ** WIDTH_GROWTH_EXPONENT

    def interpolate_leads(self, knot_values: Tensor, horizon: int) -> Tensor:
        """Map [..., knots] to [..., horizon]."""
        return self._backend.project(knot_values, self._knot_weights[:, :horizon])

    def __call__(self, encoded: Inputs, horizon: int) -> Tensor:
        """Return offsets of shape [N, targets, 4, horizon]: value, p10, p50, p90."""
        backend = self._backend
        hidden = backend.silu(self._first(backend.concatenate([encoded.window, encoded.context], 1)))
        hidden = hidden + backend.silu(self._second(hidden))
        distribution, basis_weights = backend.split(self._last(hidden), DISTRIBUTION_SIZE, 2)
        offset, skew, *log_widths = backend.unstack(self.interpolate_leads(distribution, horizon), 2)
        weighted_bases = self.interpolate_leads(basis_weights, horizon) * encoded.basis_forecasts
        median = offset + BASIS_WEIGHT_SCALE * weighted_bases.sum(2)
        growth = self._width_growth[:horizon]
        below, above = (backend.exp(log_width.clip(max=MAX_LOG_WIDTH)) * growth for log_width in log_widths)
        return backend.stack([median + skew, median - below, median, median + above], 2)


class Architecture(ABC):
    """An encoder followed by a `Head` in the scope "head". Constructors take a `Backend` and a `FeatureLayout`."""

    head: Head

    @abstractmethod
    def encode(self, inputs: Inputs) -> Inputs:
        """Return `inputs` with each window reduced to one vector."""

    def __call__(self, inputs: Inputs, horizon: int) -> Tensor:
        return self.head(self.encode(inputs), horizon)
