"""Lu's two stages: LSTMs forecast the wind, then a residual BiLSTM fuses that forecast with past power."""

from pathlib import Path

import numpy as np

from streamer.engine.kind import Array
from streamer.kinds.power.features import CONTEXT_LAYOUT, WEATHER, WINDOW_LAYOUT
from streamer.networks.architecture import KNOT_LEADS, Architecture, FeatureLayout, Head, Inputs
from streamer.networks.backend import Backend, Tensor
from streamer.networks.model import NetworkSpec

# The columns of `Features.window` and `Features.context` that derive from each weather input.
WINDOW_COLUMNS = {signal: WINDOW_LAYOUT[signal] for signal in WEATHER}
CONTEXT_COLUMNS = {signal: CONTEXT_LAYOUT[signal] for signal in ("wind_speed", "wind_direction")}
FIRST_STAGE_INPUTS = {"speed": "wind_speed", "direction": "wind_direction"}  # by the stored name of its LSTM
SELECTION_BUFFER = "selected"  # 1 for each of WEATHER that the network uses, otherwise 0
WIND_SUMMARY_SIZE = 4
HEAD_WIDTH = 64


class UnivariateLstm:
    """The first stage: a three-layer LSTM that forecasts a signal from its own past."""

    def __init__(self, backend: Backend, input_size: int, output_size: int, width: int = 8) -> None:
        self._lstm = backend.create_lstm("lstm", input_size, width, layer_count=3)
        self._dense = backend.create_linear("dense", width, output_size)

    def __call__(self, sequence: Tensor) -> Tensor:
        """Map [N, T, input_size] to [N, output_size]."""
        return self._dense(self._lstm(sequence)[:, -1])


class ResidualFusion:
    """The second stage: stacked blocks H(x) = F(x) + x, whose outputs are each convolved, pooled and concatenated."""

    def __init__(
        self,
        backend: Backend,
        input_size: int,
        width: int = 16,
        block_count: int = 2,
        map_count: int = 8,
        trailing_inputs: int = 0,
    ) -> None:
        self._backend = backend
        self._entry = backend.create_linear("entry", input_size, width, trailing_inputs)
        names = [str(index) for index in range(block_count)]
        blocks, maps = backend.create_scope("blocks"), backend.create_scope("maps")
        self._blocks = [blocks.create_lstm(name, width, width // 2, bidirectional=True) for name in names]
        self._convolutions = [
            maps.create_convolution(name, width, map_count, kernel_size=3, stride=3) for name in names
        ]
        self.output_size = 2 * map_count * block_count

    def __call__(self, sequence: Tensor) -> Tensor:
        """Map [N, T, input_size] to [N, output_size]."""
        hidden, pooled = self._entry(sequence), []
        for block, convolution in zip(self._blocks, self._convolutions, strict=True):
            hidden = hidden + block(hidden)
            feature_maps = self._backend.silu(convolution(hidden))
            pooled += [feature_maps[:, -1], feature_maps.mean(1)]
        return self._backend.concatenate(pooled, 1)


class PowerNetwork(Architecture):
    def __init__(self, backend: Backend, layout: FeatureLayout) -> None:
        self._backend = backend
        self._selected = backend.create_buffer(SELECTION_BUFFER, np.isin(WEATHER, list(FIRST_STAGE_INPUTS.values())))
        self._window_sources = backend.create_constant(_build_source_matrix(WINDOW_COLUMNS, layout.window_channels))
        self._context_sources = backend.create_constant(_build_source_matrix(CONTEXT_COLUMNS, layout.context_size))
        self._first_stage = []
        for name, signal in FIRST_STAGE_INPUTS.items():
            columns = WINDOW_COLUMNS[signal]
            lstm = UnivariateLstm(backend.create_scope(name), columns.stop - columns.start, len(KNOT_LEADS))
            self._first_stage.append((lstm, columns))
        self._summarize = backend.create_linear("outlook", len(FIRST_STAGE_INPUTS) * len(KNOT_LEADS), WIND_SUMMARY_SIZE)
        self._fusion = ResidualFusion(
            backend.create_scope("fusion"),
            layout.window_channels + WIND_SUMMARY_SIZE,
            trailing_inputs=WIND_SUMMARY_SIZE,
        )
        self.head = Head(backend.create_scope("head"), layout, self._fusion.output_size + WIND_SUMMARY_SIZE, HEAD_WIDTH)

    def encode(self, inputs: Inputs) -> Inputs:
        encoded, _wind_changes = self._run_stages(inputs)
        return encoded

    def forecast_with_wind(self, inputs: Inputs, horizon: int) -> tuple[Tensor, Tensor]:
        """Return the power forecast, and the first stage's changes in speed and direction, [N, 2, horizon]."""
        encoded, wind_changes = self._run_stages(inputs)
        return self.head(encoded, horizon), self.head.interpolate_leads(wind_changes, horizon)

    def _run_stages(self, inputs: Inputs) -> tuple[Inputs, Tensor]:
        backend = self._backend
        unselected = 1 - self._selected
        window = inputs.window * (1 - unselected @ self._window_sources)
        context = inputs.context * (1 - unselected @ self._context_sources)
        wind_changes = backend.stack([lstm(window[..., columns]) for lstm, columns in self._first_stage], 1)
        wind_summary = self._summarize(wind_changes.reshape(len(window), -1))
        fused = self._fusion(backend.concatenate([window, backend.repeat_over_time(wind_summary, window.shape[1])], 2))
        return inputs._replace(window=backend.concatenate([fused, wind_summary], 1), context=context), wind_changes


def _build_source_matrix(columns: dict[str, slice], column_count: int) -> Array:
    """Return [weather inputs, column_count], with 1 where the column derives from the input."""
    sources = np.zeros((len(WEATHER), column_count))
    for signal, signal_columns in columns.items():
        sources[WEATHER.index(signal), signal_columns] = 1
    return sources


NETWORK = NetworkSpec(PowerNetwork, Path(__file__).with_name("power.safetensors"))
