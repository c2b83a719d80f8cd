"""Training of the shipped weights, on simulated sites only."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from streamer.engine.kind import Array, Kind
from streamer.networks.architecture import KNOT_LEADS, FeatureLayout
from streamer.networks.model import Model
from streamer.networks.torch_backend import TorchModule
from streamer.training.examples import Examples, build_examples, concatenate_examples, find_usable_origins
from streamer.training.fitting import Loss, fit
from streamer.training.history import Series
from streamer.training.strategy import TrainingStrategy

BATCH_SIZE = 256
LEARNING_RATE = 4e-3
SITE_SLOTS = 2000  # in addition to twice the context length
ORIGINS_PER_SITE = 100  # many sites generalize better than many origins of one site
MAX_SITES_PER_POOL = 1000
STEPS_PER_POOL = 2000
MAX_START_TIME_S = 10**9
OUTAGE_PROBABILITY = 0.3
# Most steps train only the first leads, which is cheaper and covers the default horizons.
SHORT_HORIZON = 24
FULL_HORIZON = KNOT_LEADS[-1]
FULL_HORIZON_INTERVAL = 4

type OutageSampler = Callable[[Generator, int], Array]
"""Returns a boolean mask of the missing slots among the given number of slots."""


class SiteSampler:
    """Draws examples from simulated sites, at each slot length that the strategy lists."""

    def __init__(
        self, kind_type: type[Kind], strategy: TrainingStrategy, sample_outages: OutageSampler, seed: int
    ) -> None:
        self._strategy, self._sample_outages, self._random = strategy, sample_outages, np.random.default_rng(seed)
        self.kinds = [kind_type(step, FULL_HORIZON) for step in strategy.pretraining_step_weights]
        weights = np.array(list(strategy.pretraining_step_weights.values()))
        self._probabilities = weights / weights.sum()

    def sample_examples(self, site_count: int) -> Examples:
        batches = []
        for _ in range(site_count):
            kind = self.kinds[self._random.choice(len(self.kinds), p=self._probabilities)]
            series = self._simulate_series(kind)
            origins = self._random.choice(find_usable_origins(kind, series)[: -kind.horizon], ORIGINS_PER_SITE)
            batches.append(build_examples(kind, series, origins, self._strategy.build_auxiliary_targets))
        return concatenate_examples(batches)

    def _simulate_series(self, kind: Kind) -> Series:
        random, slot_count = self._random, SITE_SLOTS + 2 * kind.context_length
        first_slot = int(random.integers(MAX_START_TIME_S // int(kind.step)))
        site = self._strategy.simulate_site(random, (first_slot + np.arange(slot_count)) * float(kind.step))
        values = np.full((slot_count, len(kind.signals)), np.nan, np.float32)
        for column, signal in enumerate(kind.signals):
            values[:, column] = site.get(signal, np.nan)
        if random.random() < OUTAGE_PROBABILITY:
            values[self._sample_outages(random, slot_count)] = np.nan
        channels = kind.to_channels(values).T
        return Series(first_slot, channels, self._strategy.build_simulated_covariates(kind, site, channels, first_slot))


def pretrain(
    kind_type: type[Kind],
    strategy: TrainingStrategy,
    sample_outages: OutageSampler,
    seed: int,
    step_count: int,
    on_step: Callable[[], object] = lambda: None,
) -> Model:
    """Train a network from random weights."""
    torch.manual_seed(seed)
    sampler = SiteSampler(kind_type, strategy, sample_outages, seed)
    site_count = min(MAX_SITES_PER_POOL, 10 + step_count // 2)
    pool = sampler.sample_examples(site_count)
    loss, layout = Loss(sampler.kinds[0], pool), FeatureLayout.from_kind(sampler.kinds[0])
    module = TorchModule(strategy.network.architecture_type, layout)

    def compute_step_loss(step: int) -> Tensor:
        nonlocal pool
        if step and step % STEPS_PER_POOL == 0:
            pool = sampler.sample_examples(site_count)
        horizon = SHORT_HORIZON if step % FULL_HORIZON_INTERVAL else FULL_HORIZON
        batch = pool.truncate_horizon(horizon).select(torch.randint(pool.size, (BATCH_SIZE,)))
        return strategy.compute_loss(module.architecture, batch, loss)

    fit(module, compute_step_loss, step_count, LEARNING_RATE, on_step=on_step)
    return Model([strategy.network.create_member(layout, module.export_weights())])
