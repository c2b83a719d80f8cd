"""The rule that decides whether a fine-tuned model replaces the current one."""

import numpy as np
import torch

from streamer.engine.kind import Array
from streamer.networks.architecture import Inputs
from streamer.networks.model import Model
from streamer.training.examples import Examples
from streamer.training.fitting import Loss

PERIOD_COUNT = 6
MIN_STANDARD_ERRORS = 0.5
PREDICTION_BATCH_SIZE = 256


def average_by_period(values: Array, slots: Array) -> Array:
    """Return the mean of `values` in each of `PERIOD_COUNT` consecutive periods of `slots`.

    The streams of a fleet share their weather, so only different times are independent samples.
    """
    periods = np.array_split(np.unique(slots), PERIOD_COUNT)
    return np.array([values[np.isin(slots, period)].mean() for period in periods])


def compute_period_losses(model: Model, held_out: Examples, loss: Loss) -> Array:
    """Return the mean loss of `model`, run as it would be served, in each period of `held_out`."""
    losses = []
    for start in range(0, held_out.size, PREDICTION_BATCH_SIZE):
        batch = held_out.select(slice(start, start + PREDICTION_BATCH_SIZE))
        inputs = Inputs(*(tensor.numpy() for tensor in batch.inputs))
        forecast = model.predict(inputs, batch.cluster_window.numpy(), batch.horizon)
        losses.append(loss(torch.from_numpy(forecast), batch.targets))
    return average_by_period(torch.cat(losses).numpy(), held_out.origin_slots.numpy())


def should_promote(current_losses: Array, candidate_losses: Array) -> bool:
    """Return whether the candidate's mean gain over the periods exceeds `MIN_STANDARD_ERRORS`."""
    if not np.isfinite(current_losses).all():
        return True
    gains = current_losses - candidate_losses
    return bool(gains.mean() > MIN_STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))
