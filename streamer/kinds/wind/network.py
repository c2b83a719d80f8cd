"""The LSTM of Chen's clustering method."""

from pathlib import Path

from streamer.networks.architecture import Architecture, FeatureLayout, Head, Inputs
from streamer.networks.backend import Backend
from streamer.networks.model import NetworkSpec

HIDDEN_SIZE = 16
HEAD_WIDTH = 128


class WindNetwork(Architecture):
    def __init__(self, backend: Backend, layout: FeatureLayout) -> None:
        self._lstm = backend.create_lstm("lstm", layout.window_channels, HIDDEN_SIZE)
        self.head = Head(backend.create_scope("head"), layout, HIDDEN_SIZE, HEAD_WIDTH)

    def encode(self, inputs: Inputs) -> Inputs:
        return inputs._replace(window=self._lstm(inputs.window)[:, -1])


NETWORK = NetworkSpec(WindNetwork, Path(__file__).with_name("wind.safetensors"))
