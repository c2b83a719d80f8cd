"""One fine-tuning run: split the history, train the candidates, and compare them with the current model."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from streamer.engine.kind import Array, Kind
from streamer.networks.model import Model
from streamer.training.examples import Examples, build_examples, concatenate_examples, find_usable_origins
from streamer.training.fitting import Loss
from streamer.training.history import Series
from streamer.training.outcome import Outcome
from streamer.training.promotion import compute_period_losses, should_promote
from streamer.training.strategy import BATCH_SIZE, FineTuner, FineTuningTask, TrainingStrategy

HELD_OUT_SHARE = 0.2  # of the distinct slots, taken from the end
MIN_HELD_OUT_SLOTS, MAX_HELD_OUT_SLOTS = 20, 1500
MIN_TRAINING_EXAMPLES, MAX_TRAINING_EXAMPLES = 20, 16_000
MAX_HELD_OUT_EXAMPLES = 3000
MAX_EPOCHS = 8


class Split(NamedTuple):
    training: Examples
    held_out: Examples
    last_training_slot: int


def fine_tune(
    kind: Kind,
    strategy: TrainingStrategy,
    series: list[Series],
    current: Model,
    trained_until: float,
    live_centres: Array,
    seed: int,
    steps: int,
) -> Outcome:
    """Fine-tune a copy of `current`, which was trained on slots up to `trained_until` (epoch seconds).

    The result is adopted only if it is better on later slots that neither model was trained on.
    """
    torch.manual_seed(seed)
    split = split_history(kind, strategy, series, trained_until, np.random.default_rng(seed))
    if split is None:
        return Outcome("skipped", report={"why": "too few usable slots"})
    training, held_out, last_training_slot = split
    loss = Loss(kind, training)
    step_count = min(steps, MAX_EPOCHS * training.size // BATCH_SIZE + 1)
    task = FineTuningTask(kind, series, last_training_slot, training, current, live_centres, step_count, seed)
    candidates, strategy_report = strategy.train_candidates(task, FineTuner(kind, strategy, loss))

    models = {"current": current, **candidates}
    period_losses = {name: compute_period_losses(model, held_out, loss) for name, model in models.items()}
    mean_losses = {name: float(losses.mean()) for name, losses in period_losses.items()}
    report: dict[str, Any] = {"examples": training.size, "held_out": held_out.size, **strategy_report}
    report["losses"] = {name: round(value, 5) if np.isfinite(value) else None for name, value in mean_losses.items()}

    # The loss alone does not reveal a diverged member whose cluster has no held-out window.
    finite_names = [name for name, model in candidates.items() if np.isfinite(mean_losses[name]) and model.is_finite]
    if not finite_names:
        return Outcome("failed", report=report | {"why": "the loss or the weights are not finite"})
    best = min(finite_names, key=mean_losses.__getitem__)
    if not should_promote(period_losses["current"], period_losses[best]):
        return Outcome("rejected", report=report)
    weights = candidates[best].serialize()
    return Outcome("adopted", weights, last_training_slot * kind.step, report | {"arrangement": best})


def split_history(
    kind: Kind, strategy: TrainingStrategy, series: list[Series], trained_until: float, random: Generator
) -> Split | None:
    """Split `series` by time. Return None if either part would be too small."""
    origin_slots = [stream.first_slot + find_usable_origins(kind, stream) for stream in series]
    distinct_slots = np.unique(np.concatenate([np.zeros(0, np.int64), *origin_slots]))
    if len(distinct_slots) < 2 * MIN_HELD_OUT_SLOTS:
        return None
    held_out_count = min(int(HELD_OUT_SHARE * len(distinct_slots)), MAX_HELD_OUT_SLOTS)
    last_training_slot = int(distinct_slots[-1 - held_out_count])
    # A `trained_until` after the newest slot comes from a clock that was wrong, and is ignored.
    trained_until_slot = trained_until / kind.step if trained_until <= distinct_slots[-1] * kind.step else 0
    first_held_out_slot = max(last_training_slot, trained_until_slot)

    training_slots = [slots[slots + kind.horizon <= last_training_slot] for slots in origin_slots]
    held_out_slots = [slots[slots >= first_held_out_slot] for slots in origin_slots]
    distinct_held_out_count = np.count_nonzero(distinct_slots >= first_held_out_slot)
    if sum(map(len, training_slots)) < MIN_TRAINING_EXAMPLES or distinct_held_out_count < MIN_HELD_OUT_SLOTS:
        return None

    def sample_examples(slots_by_stream: list[Array], max_count: int) -> Examples:
        probability = max_count / sum(map(len, slots_by_stream))
        batches = []
        for stream, slots in zip(series, slots_by_stream, strict=True):
            origins = slots[random.random(len(slots)) < probability] - stream.first_slot
            if len(origins):
                batches.append(build_examples(kind, stream, origins, strategy.build_auxiliary_targets))
        return concatenate_examples(batches)

    training = sample_examples(training_slots, MAX_TRAINING_EXAMPLES)
    return Split(training, sample_examples(held_out_slots, MAX_HELD_OUT_EXAMPLES), last_training_slot)
