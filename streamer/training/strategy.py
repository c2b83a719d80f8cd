"""What training needs to know about a kind. Each kind subclasses `TrainingStrategy` in its `training` module."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from streamer.engine.kind import Array, Kind
from streamer.networks.architecture import Architecture, FeatureLayout
from streamer.networks.backend import Weights
from streamer.networks.model import Member, Model, NetworkSpec
from streamer.networks.torch_backend import TorchModule
from streamer.training.examples import Examples
from streamer.training.fitting import Loss, WeightDecay, fit
from streamer.training.history import CovariateLookup, Series

BATCH_SIZE = 128
FULL_NETWORK_SHARE = 0.2  # of the steps; the rest train only the head, at a tenth of the cost
ENCODING_BATCH_SIZE = 256


class FineTuningTask(NamedTuple):
    """The data and budget of one run."""

    kind: Kind
    series: list[Series]
    last_training_slot: int  # later slots of `series` are held out, and must not be used
    examples: Examples
    current: Model
    live_centres: Array  # the engine's online cluster centres, [K, W]
    step_count: int
    seed: int


class Candidates(NamedTuple):
    models: dict[str, Model]  # by the name of their arrangement
    report: dict[str, Any]  # added to the run's report


class TrainingStrategy(ABC):
    network: NetworkSpec
    learning_rate: float
    weight_decay: float
    """Toward the shipped weights. A site's history has few independent storms, and repeated runs must not drift."""
    pretraining_step_count: int
    pretraining_step_weights: Mapping[int, int]
    """The relative frequency of each slot length, in seconds, among simulated sites."""

    def train_candidates(self, task: FineTuningTask, tuner: FineTuner) -> Candidates:
        """Return the models that compete with `task.current` on the held-out slots."""
        member = tuner.train_member(task.current.members[0].weights, task.examples, task.step_count)
        return Candidates({"single": Model([member])}, {})

    def build_auxiliary_targets(self, from_origin: Array) -> Array:
        """Return extra targets, [N, A, horizon], from the channels at and after the origin, [N, C, 1 + horizon]."""
        return from_origin[:, :0, 1:]

    def compute_loss(self, network: Architecture, batch: Examples, loss: Loss) -> Tensor:
        """Return the scalar objective of the full network."""
        return loss(network(batch.inputs, batch.horizon), batch.targets).mean()

    @abstractmethod
    def simulate_site(self, random: Generator, times: Array) -> dict[str, Array]:
        """Return the signals of a random site for pretraining, without those that it has no sensor for."""

    def build_simulated_covariates(
        self, kind: Kind, site: dict[str, Array], channels: Array, first_slot: int
    ) -> CovariateLookup:
        return kind.build_covariate_lookup(np.zeros(0), channels, first_slot)


class FineTuner:
    """Trains networks with the rate, decay and objective of a strategy."""

    def __init__(self, kind: Kind, strategy: TrainingStrategy, loss: Loss) -> None:
        self._strategy, self._loss, self._layout = strategy, loss, FeatureLayout.from_kind(kind)
        self._shipped = TorchModule(strategy.network.architecture_type, self._layout)
        self._shipped.load_weights(strategy.network.load_model(kind).members[0].weights)

    def train_member(
        self, initial: Weights, examples: Examples, step_count: int, step_rows: Sequence[Tensor] | None = None
    ) -> Member:
        """Train the full network from `initial`, then only its head. Step i of each samples from `step_rows[i]`."""
        strategy, loss = self._strategy, self._loss
        module = copy.deepcopy(self._shipped)
        module.load_weights(initial)
        network = module.architecture

        def sample_batch(source: Examples, step: int) -> Examples:
            rows = step_rows[step] if step_rows else torch.arange(source.size)
            return source.select(rows[torch.randint(len(rows), (BATCH_SIZE,))])

        def compute_network_loss(step: int) -> Tensor:
            return strategy.compute_loss(network, sample_batch(examples, step), loss)

        def compute_head_loss(step: int) -> Tensor:
            batch = sample_batch(encoded, step)
            return loss(network.head(batch.inputs, batch.horizon), batch.targets).mean()

        full_step_count = math.ceil(FULL_NETWORK_SHARE * step_count)
        decay = WeightDecay(self._shipped, strategy.weight_decay)
        fit(module, compute_network_loss, full_step_count, strategy.learning_rate, decay)

        encoded = _encode_examples(network, examples)
        head, head_decay = module.get_submodule("head"), decay._replace(reference=self._shipped.get_submodule("head"))
        fit(head, compute_head_loss, step_count - full_step_count, strategy.learning_rate, head_decay)
        return strategy.network.create_member(self._layout, module.export_weights())


def _encode_examples(network: Architecture, examples: Examples) -> Examples:
    with torch.no_grad():
        batches = [
            network.encode(examples.select(slice(start, start + ENCODING_BATCH_SIZE)).inputs)
            for start in range(0, examples.size, ENCODING_BATCH_SIZE)
        ]
    return examples._replace(
        window=torch.cat([batch.window for batch in batches]), context=torch.cat([batch.context for batch in batches])
    )
