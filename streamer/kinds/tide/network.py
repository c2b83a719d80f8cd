"""The CNN-BiLSTM of Huang et al."""

from pathlib import Path

import numpy as np

from streamer.networks.architecture import Architecture, FeatureLayout, Head, Inputs
from streamer.networks.backend import Backend, Tensor
from streamer.networks.model import NetworkSpec

HIDDEN_SIZE = 16
HEAD_WIDTH = 64
POOLING_STRIDES = {"0": 1, "3": 2, "6": 2}  # by the stored name of the preceding convolution


class CnnBiLstm:
    """Three convolutions with max pooling, two BiLSTM layers, a weighted mean of the two directions, and dropout."""

    def __init__(self, backend: Backend, input_size: int, width: int = HIDDEN_SIZE, dropout: float = 0.1) -> None:
        self._backend, self._width = backend, width
        scope = backend.create_scope("convolutions")
        self._convolutions = [
            scope.create_convolution(name, width if index else input_size, width, kernel_size=3, padding=1)
            for index, name in enumerate(POOLING_STRIDES)
        ]
        self._lstm = backend.create_lstm("lstm", width, width, layer_count=2, bidirectional=True)
        self._forward_logit = backend.create_parameter("balance", np.zeros(()))
        self._dropout = backend.create_dropout("dropout", dropout)

    def __call__(self, sequence: Tensor) -> Tensor:
        """Map [N, T, input_size] to [N, width]."""
        backend = self._backend
        for convolution, stride in zip(self._convolutions, POOLING_STRIDES.values(), strict=True):
            sequence = backend.max_pool(backend.relu(convolution(sequence)), stride)
        states = self._lstm(sequence)
        final_forward, final_backward = states[:, -1, : self._width], states[:, 0, self._width :]
        return self._dropout(backend.lerp(final_backward, final_forward, backend.sigmoid(self._forward_logit)))


class TideNetwork(Architecture):
    def __init__(self, backend: Backend, layout: FeatureLayout) -> None:
        self._encoder = CnnBiLstm(backend.create_scope("encoder"), layout.window_channels)
        self.head = Head(backend.create_scope("head"), layout, HIDDEN_SIZE, HEAD_WIDTH)

    def encode(self, inputs: Inputs) -> Inputs:
        return inputs._replace(window=self._encoder(inputs.window))


NETWORK = NetworkSpec(TideNetwork, Path(__file__).with_name("tide.safetensors"))
