"""The training procedure of every network in a study: random initialisation, Adam and mean squared error."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from streamer.engine.kind import Array

BATCH_SIZE = 32
INFERENCE_BATCH_SIZE = 1024
LEARNING_RATE = 0.005
WARMUP_FRACTION = 0.05

type NetworkFactory = Callable[[], nn.Module]


class FittedNetwork(NamedTuple):
    network: nn.Module
    training_s: float  # CPU time, which other load on the machine does not affect

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    @torch.no_grad()
    def predict(self, windows: Tensor) -> Tensor:
        return torch.cat([self.network(batch) for batch in torch.split(windows, INFERENCE_BATCH_SIZE)])


class StudyTrainer:
    def __init__(self, step_count: int, seed_count: int, progress_bar: tqdm[NoReturn]) -> None:
        self.step_count = step_count
        self.seeds = range(seed_count)
        self.progress_bar = progress_bar

    def reset_progress(self, model_count: float) -> None:
        """Size the progress bar for `model_count` models, each trained for `step_count` steps with each seed."""
        self.progress_bar.reset(math.ceil(model_count * self.step_count) * BATCH_SIZE * len(self.seeds))

    def sample_indexes(self, example_count: int, seed: int, step_fraction: float = 1) -> Array:
        """Return the indexes of the training examples, in order. They are equal for networks with the same seed."""
        sample_count = math.ceil(step_fraction * self.step_count) * BATCH_SIZE
        return np.random.default_rng(seed).integers(example_count, size=sample_count)

    def fit(
        self, factory: NetworkFactory, windows: Tensor, targets: Tensor, indexes: Array, seed: int
    ) -> FittedNetwork:
        """Train a new network in one pass over `indexes`, with linear warm-up and cosine decay."""
        torch.manual_seed(seed)
        network = factory()
        batches = torch.split(torch.from_numpy(indexes), BATCH_SIZE)
        optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
        start_time = time.process_time()
        for step, batch in enumerate(batches):
            progress = (step + 0.5) / len(batches)
            warmup = min(1, progress / WARMUP_FRACTION)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * warmup * (1 + math.cos(math.pi * progress)) / 2
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.mse_loss(network(windows[batch]), targets[batch]))
            optimizer.step()
            self.progress_bar.update(len(batch))
        return FittedNetwork(network.eval(), time.process_time() - start_time)
