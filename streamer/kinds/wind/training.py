"""Chen's two arrangements: one network trained on the clusters in turn, or one network for each cluster."""

import math

import numpy as np
import torch
from numpy.random import Generator

from streamer.engine.kind import Array
from streamer.engine.regimes import find_nearest_centres
from streamer.kinds.wind.features import Wind
from streamer.kinds.wind.network import NETWORK
from streamer.kinds.wind.settings import Arrangement
from streamer.kinds.wind.simulator import add_logger_effects, simulate_wind
from streamer.networks.backend import Weights
from streamer.networks.model import Model
from streamer.training.clusters import choose_clusters
from streamer.training.examples import Examples
from streamer.training.strategy import Candidates, FineTuner, FineTuningTask, TrainingStrategy

GOLDEN_RATIO_FRACTION = 0.618034  # its multiples, modulo 1, cover the unit interval evenly
SINGLE_TARGET_PROBABILITY = 0.12  # of a simulated site that measures only speed or only direction


class WindTraining(TrainingStrategy):
    network = NETWORK
    learning_rate = 4e-4
    weight_decay = 40
    pretraining_step_count = 40_000
    pretraining_step_weights = frozendict({60: 1})

    def __init__(self, arrangement: Arrangement = "auto") -> None:
        self.arrangement = arrangement

    def train_candidates(self, task: FineTuningTask, tuner: FineTuner) -> Candidates:
        windows = task.examples.cluster_window.numpy()
        centres, scores = choose_clusters(windows, task.seed, task.live_centres)
        labels = find_nearest_centres(windows, centres)
        cluster_rows = [torch.from_numpy(np.flatnonzero(labels == label)) for label in range(len(centres))]
        models = {}
        if self.arrangement != "per-cluster":
            step_rows = [cluster_rows[label] for label in _schedule_clusters(labels, task.step_count)]
            initial = _get_initial_weights(task.current, task.examples)
            models["shared"] = Model([tuner.train_member(initial, task.examples, task.step_count, step_rows)])
        if self.arrangement != "shared":
            members = []
            for rows in cluster_rows:
                examples = task.examples.select(rows)
                step_count = math.ceil(task.step_count * examples.size / task.examples.size)
                members.append(tuner.train_member(_get_initial_weights(task.current, examples), examples, step_count))
            models["per-cluster"] = Model(members, centres)
        rounded_scores = {str(count): round(score, 1) for count, score in scores.items()}
        return Candidates(models, {"clusters": len(centres), "calinski_harabasz": rounded_scores})

    def simulate_site(self, random: Generator, times: Array) -> dict[str, Array]:
        site = add_logger_effects(random, simulate_wind(random, len(times)))
        if random.random() < SINGLE_TARGET_PROBABILITY:
            del site[str(random.choice(Wind.targets))]
        return site


def _schedule_clusters(labels: Array, step_count: int) -> Array:
    """Return each step's cluster, in proportion to its size. Interleaving them prevents catastrophic forgetting."""
    quantiles = np.arange(step_count) * GOLDEN_RATIO_FRACTION % 1
    return np.sort(labels)[(quantiles * len(labels)).astype(int)]


def _get_initial_weights(current: Model, examples: Examples) -> Weights:
    """Return the weights of the member of `current` that serves most of `examples`."""
    member_indices = current.find_member_indices(examples.cluster_window.numpy())
    return current.members[int(np.bincount(member_indices, minlength=1).argmax())].weights
