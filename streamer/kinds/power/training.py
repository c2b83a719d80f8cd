"""Training of the power network: selection of weather inputs, and a loss on the first stage's wind forecast."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from streamer.core.signals import wrap_degrees
from streamer.engine.kind import Array
from streamer.kinds.power.features import DIRECTION, POWER, SPEED, WEATHER
from streamer.kinds.power.network import NETWORK, SELECTION_BUFFER, PowerNetwork
from streamer.kinds.power.simulator import simulate_power
from streamer.kinds.sensor_faults import drop_signals
from streamer.networks.architecture import Architecture
from streamer.networks.model import Model
from streamer.training.examples import Examples
from streamer.training.fitting import Loss
from streamer.training.selection import compute_mutual_information, select_inputs
from streamer.training.strategy import Candidates, FineTuner, FineTuningTask, TrainingStrategy

TYPICAL_SPEED_CHANGE_M_S = 2
TYPICAL_DIRECTION_CHANGE_DEG = 45
WIND_LOSS_WEIGHT = 0.2
MISSING_SENSOR_PROBABILITIES = {"wind_speed": 0.35, "wind_direction": 0.6}


class PowerTraining(TrainingStrategy):
    network = NETWORK
    learning_rate = 1e-3
    weight_decay = 30
    pretraining_step_count = 12_000
    pretraining_step_weights = frozendict({60: 1, 300: 1, 600: 7, 900: 4, 1800: 2, 3600: 5})

    def train_candidates(self, task: FineTuningTask, tuner: FineTuner) -> Candidates:
        information, slot_count = _score_weather_inputs(task)
        inputs = select_inputs(information, slot_count)
        selection = np.array([signal in inputs for signal in WEATHER], np.float32)
        initial = task.current.members[0].weights | {SELECTION_BUFFER: selection}
        model = Model([tuner.train_member(initial, task.examples, task.step_count)])
        rounded_information = {signal: round(value, 3) for signal, value in information.items()}
        return Candidates({"single": model}, {"inputs": inputs, "mutual_information": rounded_information})

    def build_auxiliary_targets(self, from_origin: Array) -> Array:
        """Return the changes in wind speed and direction since the origin, in units of their typical size."""
        changes = from_origin[..., 1:] - from_origin[..., :1]
        speed = changes[:, SPEED] / TYPICAL_SPEED_CHANGE_M_S
        direction = wrap_degrees(changes[:, DIRECTION]) / TYPICAL_DIRECTION_CHANGE_DEG
        return np.stack([speed, direction], axis=1)

    def compute_loss(self, network: Architecture, batch: Examples, loss: Loss) -> Tensor:
        assert isinstance(network, PowerNetwork)
        forecast, wind_changes = network.forecast_with_wind(batch.inputs, batch.horizon)
        actual_changes = batch.auxiliary_targets
        wind_errors: Tensor = (wind_changes - actual_changes.nan_to_num()).abs() * actual_changes.isfinite()
        return WIND_LOSS_WEIGHT * wind_errors.mean() + loss(forecast, batch.targets).mean()

    def simulate_site(self, random: Generator, times: Array) -> dict[str, Array]:
        return drop_signals(random, simulate_power(random, times), MISSING_SENSOR_PROBABILITIES)


def _score_weather_inputs(task: FineTuningTask) -> tuple[dict[str, float], int]:
    """Return each input's mutual information with power, averaged over the streams, and the count of valid slots."""
    histories = [
        stream.channels[:, : task.last_training_slot - stream.first_slot + 1]
        for stream in task.series
        if stream.first_slot <= task.last_training_slot
    ]
    information = {}
    for signal in WEATHER:
        channel = task.kind.channels.index(signal)
        scores = [
            compute_mutual_information(task.kind.extract_targets(history[None])[0, 0], history[channel])
            for history in histories
        ]
        information[signal] = float(np.mean(scores))
    return information, sum(int(np.isfinite(history[POWER]).sum()) for history in histories)
