"""The torch backend, for training."""

import os
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from streamer.engine.kind import Array
from streamer.networks.backend import Layer, Weights

# Batches are too small to share between threads, and an edge device has other work to do.
torch.set_num_threads(1)
# mkldnn compiles its kernels at run time, which the systemd unit forbids.
torch.backends.mkldnn.enabled = "NO_MKLDNN" not in os.environ  # type: ignore[assignment]


class TorchModule[Architecture: Callable[..., Any]](nn.Module):
    """A trainable module that runs `architecture_type(backend, *arguments)`."""

    def __init__(self, architecture_type: Callable[..., Architecture], *arguments: Any) -> None:
        super().__init__()
        self.architecture = architecture_type(TorchBackend(self), *arguments)

    def forward(self, *inputs: Any) -> Any:
        return self.architecture(*inputs)

    def export_weights(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def load_weights(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})


class _Readout(nn.Linear):
    def __init__(self, input_size: int, output_shape: tuple[int, ...]) -> None:
        super().__init__(input_size, prod(output_shape))
        self.output_shape = output_shape
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).view(-1, *self.output_shape)


class _Convolution(nn.Conv1d):
    def forward(self, sequence: Tensor) -> Tensor:
        return super().forward(sequence.transpose(1, 2)).transpose(1, 2)


class _Lstm(nn.LSTM):
    def forward(self, sequence: Tensor) -> Tensor:  # type: ignore[override]
        hidden_states, _final_state = super().forward(sequence)
        return hidden_states


class TorchBackend:
    """A `Backend` that registers each layer as a child of `module`."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module

    def _register(self, name: str, layer: nn.Module) -> nn.Module:
        self._module.add_module(name, layer)
        return layer

    def create_scope(self, name: str) -> TorchBackend:
        return TorchBackend(self._register(name, nn.Module()))

    def create_linear(self, name: str, input_size: int, output_size: int, trailing_inputs: int = 0) -> Layer:
        return self._register(name, nn.Linear(input_size, output_size))

    def create_readout(self, name: str, input_size: int, output_shape: tuple[int, int, int]) -> Layer:
        return self._register(name, _Readout(input_size, output_shape))

    def create_convolution(
        self, name: str, input_size: int, output_size: int, kernel_size: int, stride: int = 1, padding: int = 0
    ) -> Layer:
        return self._register(name, _Convolution(input_size, output_size, kernel_size, stride, padding))

    def create_lstm(
        self, name: str, input_size: int, hidden_size: int, layer_count: int = 1, bidirectional: bool = False
    ) -> Layer:
        lstm = _Lstm(input_size, hidden_size, layer_count, batch_first=True, bidirectional=bidirectional)
        return self._register(name, lstm)

    def create_dropout(self, name: str, probability: float) -> Layer:
        return self._register(name, nn.Dropout(probability))

    def create_parameter(self, name: str, initial: Array) -> Tensor:
        parameter = nn.Parameter(self.create_constant(initial))
        self._module.register_parameter(name, parameter)
        return parameter

    def create_buffer(self, name: str, initial: Array) -> Tensor:
        buffer = self.create_constant(initial)
        self._module.register_buffer(name, buffer)
        return buffer

    def create_constant(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32)

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def stack(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.stack(list(tensors), axis)

    def split(self, tensor: Tensor, index: int, axis: int) -> Sequence[Tensor]:
        # Faster to train than slices, each of whose gradients is a zero-filled tensor of the full size.
        return torch.split(tensor, [index, tensor.shape[axis] - index], axis)

    def unstack(self, tensor: Tensor, axis: int) -> Sequence[Tensor]:
        return tensor.unbind(axis)

    def repeat_over_time(self, tensor: Tensor, length: int) -> Tensor:
        return tensor[:, None].expand(-1, length, -1)

    def project(self, tensor: Tensor, matrix: Tensor) -> Tensor:
        return tensor.contiguous() @ matrix

    def max_pool(self, sequence: Tensor, stride: int) -> Tensor:
        return nn.functional.max_pool1d(sequence.transpose(1, 2), 2, stride, padding=1).transpose(1, 2)

    def lerp(self, start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
        return torch.lerp(start, end, weight)

    def exp(self, tensor: Tensor) -> Tensor:
        return tensor.exp()

    def relu(self, tensor: Tensor) -> Tensor:
        return tensor.relu()

    def sigmoid(self, tensor: Tensor) -> Tensor:
        return tensor.sigmoid()

    def silu(self, tensor: Tensor) -> Tensor:
        return nn.functional.silu(tensor)
