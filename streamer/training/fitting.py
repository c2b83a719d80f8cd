"""The loss, and the optimization loop."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.engine.kind import P10, VALUE, Kind
from streamer.training.adam import Adam, flatten_tensors
from streamer.training.examples import Examples

QUANTILE_LEVELS = torch.tensor([0.1, 0.5, 0.9])[:, None]
HUBER_THRESHOLD = 4  # in typical changes; larger errors, as from a tsunami or a trip, count linearly
MIN_TYPICAL_CHANGE, MAX_COUNTED_CHANGE = 0.05, 20
MAX_WARMUP_STEPS = 200


class Loss:
    """Pinball loss on the quantiles, plus Huber loss on the value (absolute error for an angle)."""

    def __init__(self, kind: Kind, examples: Examples) -> None:
        self._is_angle = torch.from_numpy(kind.angles)[:, None]
        # Errors are divided by each lead's typical change, so that long leads do not dominate.
        changes = examples.targets.abs().clamp(max=MAX_COUNTED_CHANGE)
        self._typical_change = changes.nanmean(0).nan_to_num(1).clamp(min=MIN_TYPICAL_CHANGE)

    def __call__(self, forecast: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each example, [N], for `forecast` [N, S, 4, H] and `targets` [N, S, H]."""
        errors = (targets.nan_to_num()[:, :, None] - forecast) / self._typical_change[:, None, : targets.shape[-1]]
        pinball = torch.maximum(QUANTILE_LEVELS * errors[:, :, P10:], (QUANTILE_LEVELS - 1) * errors[:, :, P10:]).sum(2)
        absolute = errors[:, :, VALUE].abs()
        clipped = absolute.clamp(max=HUBER_THRESHOLD)
        point = torch.where(self._is_angle, 0.5 * absolute, 0.5 * clipped * (absolute - clipped / 2))
        return ((pinball + point) * targets.isfinite()).mean((1, 2))


class WeightDecay(NamedTuple):
    """Decoupled weight decay toward the parameters of `reference`, rather than toward zero."""

    reference: nn.Module
    strength: float


def compute_learning_rate(peak_rate: float, step: int, step_count: int) -> float:
    """Return the rate at `step` of a schedule with linear warmup and cosine decay."""
    warmup = min(1, (step + 1) / min(MAX_WARMUP_STEPS, 1 + step_count / 10))
    return peak_rate * warmup * 0.5 * (1 + math.cos(math.pi * step / step_count))


def fit(
    module: nn.Module,
    compute_step_loss: Callable[[int], Tensor],
    step_count: int,
    peak_rate: float,
    decay: WeightDecay | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> None:
    """Train the parameters of `module` in place, to minimize `compute_step_loss(step)`."""
    optimizer = Adam(module.parameters())
    reference = flatten_tensors(decay.reference.parameters()) if decay else optimizer.values
    module.train()
    for step in range(step_count):
        rate = compute_learning_rate(peak_rate, step, step_count)
        optimizer.take_step(compute_step_loss(step), rate)
        if decay:
            optimizer.values.lerp_(reference, decay.strength * rate)
        on_step()
    module.eval()
