"""The NumPy backend, for serving. Layers rearrange their weights once, when they are created."""

from collections.abc import Sequence

import numpy as np

from streamer.engine.kind import Array
from streamer.networks.backend import Layer, Weights
from streamer.networks.numpy_lstm import GATE_COUNT, BidirectionalLstm, CellWeights, StackedLstm


def _project(array: Array, matrix: Array) -> Array:
    # Flattened, because NumPy would otherwise make one small product for each leading index.
    product: Array = array.reshape(-1, len(matrix)) @ matrix
    return product.reshape(*array.shape[:-1], matrix.shape[1])


def _pad_time(sequence: Array, padding: int, fill_value: float) -> Array:
    """Return [N, T, C] as a contiguous [T + 2 * padding, C, N]."""
    batch_size, length, channel_count = sequence.shape
    padded = np.full((length + 2 * padding, channel_count, batch_size), fill_value, np.float32)
    padded[padding : padding + length] = sequence.transpose(1, 2, 0)
    return padded


def _create_affine(weight: Array, bias: Array) -> Layer:
    matrix = np.ascontiguousarray(weight.T)
    return lambda inputs: _project(inputs, matrix) + bias


class NumpyBackend:
    """A `Backend` that reads `stored` weights, and adds each one that it uses to `loaded`, at its full size.

    A stored weight that lacks inputs is padded with zeros, which leaves the network's output unchanged.
    """

    def __init__(self, stored: Weights, loaded: Weights, prefix: str = "") -> None:
        self._stored, self._loaded, self._prefix = stored, loaded, prefix

    def _get_stored(self, name: str) -> Array:
        if (key := self._prefix + name) not in self._stored:
            raise ValueError(f"weight {key} is missing")
        return self._stored[key]

    def _accept(self, name: str, values: Array, shape: tuple[int, ...]) -> Array:
        if values.shape != shape:
            raise ValueError(f"weight {self._prefix}{name} has shape {values.shape}; expected {shape}")
        self._loaded[self._prefix + name] = values
        return values

    def _load(self, name: str, shape: tuple[int, ...], trailing_inputs: int = 0) -> Array:
        """Return a weight of `shape`. Axis 1, where there is one, indexes the inputs."""
        values = self._get_stored(name)
        if values.ndim == len(shape) > 1 and (missing_count := shape[1] - values.shape[1]) > 0:
            values = np.insert(values, [values.shape[1] - trailing_inputs] * missing_count, 0, axis=1)
        return self._accept(name, values, shape)

    def _load_readout(self, name: str, output_shape: tuple[int, int, int], input_shape: tuple[int, ...]) -> Array:
        outer_size, middle_size, inner_size = output_shape
        values = self._get_stored(name).reshape(outer_size, -1, inner_size, *input_shape)
        missing_count = max(0, middle_size - values.shape[1])
        values = np.insert(values, [values.shape[1]] * missing_count, 0, axis=1).reshape(-1, *input_shape)
        return self._accept(name, values, (outer_size * middle_size * inner_size, *input_shape))

    def create_scope(self, name: str) -> NumpyBackend:
        return NumpyBackend(self._stored, self._loaded, f"{self._prefix}{name}.")

    def create_linear(self, name: str, input_size: int, output_size: int, trailing_inputs: int = 0) -> Layer:
        weight = self._load(f"{name}.weight", (output_size, input_size), trailing_inputs)
        return _create_affine(weight, self._load(f"{name}.bias", (output_size,)))

    def create_readout(self, name: str, input_size: int, output_shape: tuple[int, int, int]) -> Layer:
        weight = self._load_readout(f"{name}.weight", output_shape, (input_size,))
        affine = _create_affine(weight, self._load_readout(f"{name}.bias", output_shape, ()))
        return lambda inputs: affine(inputs).reshape(-1, *output_shape)

    def create_convolution(
        self, name: str, input_size: int, output_size: int, kernel_size: int, stride: int = 1, padding: int = 0
    ) -> Layer:
        weight = self._load(f"{name}.weight", (output_size, input_size, kernel_size))
        matrix = weight.transpose(0, 2, 1).reshape(output_size, -1)
        bias = self._load(f"{name}.bias", (output_size,))[:, None]

        def convolve(sequence: Array) -> Array:
            padded = _pad_time(sequence, padding, 0)
            start_count = len(padded) - kernel_size + 1
            taps = [padded[offset : offset + start_count : stride] for offset in range(kernel_size)]
            outputs: Array = matrix @ np.concatenate(taps, axis=1) + bias
            return outputs.transpose(2, 0, 1)

        return convolve

    def create_lstm(
        self, name: str, input_size: int, hidden_size: int, layer_count: int = 1, bidirectional: bool = False
    ) -> Layer:
        row_count = GATE_COUNT * hidden_size

        def load_cell(layer: int, direction: str = "") -> CellWeights:
            suffix = f"l{layer}{direction}"
            column_count = hidden_size * (2 if bidirectional else 1) if layer else input_size
            return CellWeights(
                self._load(f"{name}.weight_ih_{suffix}", (row_count, column_count)),
                self._load(f"{name}.weight_hh_{suffix}", (row_count, hidden_size)),
                self._load(f"{name}.bias_ih_{suffix}", (row_count,))
                + self._load(f"{name}.bias_hh_{suffix}", (row_count,)),
            )

        if bidirectional:
            return BidirectionalLstm([(load_cell(layer), load_cell(layer, "_reverse")) for layer in range(layer_count)])
        return StackedLstm([load_cell(layer) for layer in range(layer_count)])

    def create_dropout(self, name: str, probability: float) -> Layer:
        return lambda inputs: inputs

    def create_parameter(self, name: str, initial: Array) -> Array:
        return self._load(name, initial.shape)

    create_buffer = create_parameter

    def create_constant(self, values: Array) -> Array:
        return values.astype(np.float32)

    def concatenate(self, tensors: Sequence[Array], axis: int) -> Array:
        return np.concatenate(tensors, axis, dtype=np.float32)

    def stack(self, tensors: Sequence[Array], axis: int) -> Array:
        new_axis = (*(slice(None),) * axis, None)  # `np.stack` has three times the overhead
        return np.concatenate([tensor[new_axis] for tensor in tensors], axis)

    def split(self, tensor: Array, index: int, axis: int) -> Sequence[Array]:
        leading = (slice(None),) * axis
        return tensor[*leading, :index], tensor[*leading, index:]

    def unstack(self, tensor: Array, axis: int) -> Sequence[Array]:
        leading = (slice(None),) * axis
        return [tensor[*leading, index] for index in range(tensor.shape[axis])]  # type: ignore[index]

    def repeat_over_time(self, tensor: Array, length: int) -> Array:
        return tensor[:, None].repeat(length, axis=1)

    def project(self, tensor: Array, matrix: Array) -> Array:
        return _project(tensor, matrix)

    def max_pool(self, sequence: Array, stride: int) -> Array:
        padded = _pad_time(sequence, 1, -np.inf)
        maxima: Array = np.maximum(padded[:-1:stride], padded[1::stride])
        return maxima.transpose(2, 0, 1)

    def lerp(self, start: Array, end: Array, weight: Array) -> Array:
        return np.asarray(start + weight * (end - start))

    def exp(self, tensor: Array) -> Array:
        return np.asarray(np.exp(tensor))

    def relu(self, tensor: Array) -> Array:
        return np.asarray(np.maximum(tensor, 0))

    def sigmoid(self, tensor: Array) -> Array:
        return np.asarray(0.5 * np.tanh(0.5 * tensor) + 0.5)  # unlike exp(-x), tanh cannot overflow

    def silu(self, tensor: Array) -> Array:
        half = 0.5 * tensor
        return np.asarray(half * np.tanh(half) + half)
