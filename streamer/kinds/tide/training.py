"""Training of the tide network."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from streamer.engine.kind import Array, Kind
from streamer.kinds.sensor_faults import drop_signals
from streamer.kinds.tide.network import NETWORK
from streamer.kinds.tide.simulator import simulate_tide
from streamer.training.history import CovariateLookup
from streamer.training.strategy import TrainingStrategy

MISSING_SENSOR_PROBABILITIES = {"wind_speed": 0.7, "pressure": 0.7}


class TideTraining(TrainingStrategy):
    network = NETWORK
    learning_rate = 2e-3
    weight_decay = 2
    pretraining_step_count = 10_000
    pretraining_step_weights = frozendict({60: 1, 360: 4, 600: 2, 900: 1, 1800: 1, 3600: 10})

    def simulate_site(self, random: Generator, times: Array) -> dict[str, Array]:
        return drop_signals(random, simulate_tide(random, times), MISSING_SENSOR_PROBABILITIES)

    def build_simulated_covariates(
        self, kind: Kind, site: dict[str, Array], channels: Array, first_slot: int
    ) -> CovariateLookup:
        """Use the simulator's astronomical tide instead of a harmonic fit."""
        tide = np.pad(site["predicted"].astype(np.float32), (kind.context_length - 1, kind.horizon), "reflect")
        return sliding_window_view(tide, kind.context_length + kind.horizon).__getitem__
