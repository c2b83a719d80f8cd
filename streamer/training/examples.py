"""Training examples, built with the same features that the engine serves with."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from streamer.engine.kind import Array, Kind
from streamer.networks.architecture import Inputs
from streamer.training.history import Series

CHUNK_SIZE = 128  # origins per call of `build_features`, so that its arrays stay in the CPU cache


class Examples(NamedTuple):
    window: Tensor
    context: Tensor
    basis_forecasts: Tensor
    cluster_window: Tensor
    targets: Tensor  # [N, targets, horizon] offsets; NaN where unknown
    auxiliary_targets: Tensor  # [N, A, horizon]; see `TrainingStrategy.build_auxiliary_targets`
    origin_slots: Tensor  # [N], int64

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.window, self.context, self.basis_forecasts)

    @property
    def size(self) -> int:
        return len(self.window)

    @property
    def horizon(self) -> int:
        return self.targets.shape[-1]

    def select(self, rows: Tensor | slice) -> Examples:
        return Examples(*(part[rows] if isinstance(rows, slice) else part.index_select(0, rows) for part in self))

    def truncate_horizon(self, horizon: int) -> Examples:
        return self._replace(
            basis_forecasts=self.basis_forecasts[..., :horizon],
            targets=self.targets[..., :horizon],
            auxiliary_targets=self.auxiliary_targets[..., :horizon],
        )


def concatenate_examples(batches: list[Examples]) -> Examples:
    if len(batches) == 1:
        return batches[0]
    return Examples(*(torch.cat(parts) for parts in zip(*batches, strict=True)))


def find_usable_origins(kind: Kind, series: Series) -> Array:
    """Return the column indices at which a target is valid in both that slot and the next."""
    is_valid = np.isfinite(kind.extract_targets(series.channels[None])[0])
    return np.flatnonzero((is_valid[:, :-1] & is_valid[:, 1:]).any(0))


def build_examples(
    kind: Kind, series: Series, origins: Array, build_auxiliary_targets: Callable[[Array], Array]
) -> Examples:
    """Return one example for each of `origins`, which are column indices of `series`."""
    context_length = kind.context_length
    padded = np.pad(series.channels, ((0, 0), (context_length - 1, kind.horizon)), constant_values=np.nan)
    spans = sliding_window_view(padded, context_length + kind.horizon, axis=1).transpose(1, 0, 2)
    batches = []
    for chunk in np.split(origins, range(CHUNK_SIZE, len(origins), CHUNK_SIZE)):
        span, slots = spans[chunk], series.first_slot + chunk
        past, from_origin = span[..., :context_length], span[..., context_length - 1 :]
        features = kind.build_features(past, slots, series.get_covariates(chunk))
        actuals = kind.extract_targets(from_origin)
        offsets = kind.compute_offsets(actuals[..., 1:], features.anchor, features.scale)
        targets = np.where(np.isnan(actuals[..., :1]), np.nan, offsets)
        inputs = (features.window, features.context, features.basis_forecasts, features.cluster_window)
        arrays = (*inputs, targets, build_auxiliary_targets(from_origin))
        tensors = [torch.as_tensor(array, dtype=torch.float32) for array in arrays]
        batches.append(Examples._make([*tensors, torch.from_numpy(slots)]))
    return concatenate_examples(batches)
