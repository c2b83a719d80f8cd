"""The networks that the papers compare. Each maps windows [N, length, inputs] to the next value [N, outputs].

The papers give no layer sizes. Networks that are compared with each other have equal widths.
"""

from torch import Tensor, nn

from streamer.kinds.power.network import ResidualFusion, UnivariateLstm
from streamer.kinds.tide.network import CnnBiLstm
from streamer.networks.torch_backend import TorchModule

DROPOUT = 0.1


class LstmRegressor(nn.Module):
    def __init__(self, input_size: int, width: int, layer_count: int = 1, bidirectional: bool = False) -> None:
        super().__init__()
        self.direction_count = 2 if bidirectional else 1
        hidden_size = width // self.direction_count
        self.lstm = nn.LSTM(input_size, hidden_size, layer_count, batch_first=True, bidirectional=bidirectional)
        self.dense = nn.Linear(width, 1)

    def forward(self, windows: Tensor) -> Tensor:
        _, (final_states, _) = self.lstm(windows)
        last_layer = final_states[-self.direction_count :]
        outputs: Tensor = self.dense(last_layer.transpose(0, 1).flatten(1))
        return outputs


class CnnRegressor(nn.Module):
    def __init__(self, input_size: int, width: int, window_length: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for channel_count in (input_size, width):
            self.layers.extend([nn.Conv1d(channel_count, width, 3, padding=1), nn.ReLU(), nn.MaxPool1d(2)])
        self.layers.extend([nn.Flatten(), nn.Linear(width * (window_length // 4), 1)])

    def forward(self, windows: Tensor) -> Tensor:
        outputs: Tensor = self.layers(windows.transpose(1, 2))
        return outputs


def build_weather_lstm(channel_count: int, width: int) -> nn.Module:
    return TorchModule(UnivariateLstm, channel_count, channel_count, width)


def build_residual_bilstm(input_size: int, width: int, block_count: int) -> nn.Module:
    fusion = TorchModule(ResidualFusion, input_size, width, block_count, width // 2)
    return nn.Sequential(fusion, nn.Linear(fusion.architecture.output_size, 1))


def build_cnn_bilstm(input_size: int, width: int) -> nn.Module:
    return nn.Sequential(TorchModule(CnnBiLstm, input_size, width, DROPOUT), nn.Linear(width, 1))
