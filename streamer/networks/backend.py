"""The primitives that architectures are written against.

An architecture creates its layers through a `Backend`, and combines their outputs with the backend's functions and
with what NumPy arrays and torch tensors share: arithmetic, indexing, `reshape`, `clip`, `sum` and `mean`.
Sequences have shape [N, T, C]: batch, time, channels. Layer names are the keys of stored weights, so they must not
change.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from streamer.engine.kind import Array

type Tensor = Any
"""A float32 NumPy array or torch tensor, depending on the backend."""

type Layer = Callable[[Tensor], Tensor]
type Weights = dict[str, Array]


class Backend(Protocol):
    def create_scope(self, name: str) -> Backend:
        """Return a backend whose layer names are prefixed with `name` and a dot."""

    def create_linear(self, name: str, input_size: int, output_size: int, trailing_inputs: int = 0) -> Layer:
        """Map the last axis. Inputs that stored weights lack are inserted before the last `trailing_inputs`."""

    def create_readout(self, name: str, input_size: int, output_shape: tuple[int, int, int]) -> Layer:
        """Map [N, input_size] to [N, *output_shape], starting from zero weights.

        Stored weights may lack the last entries along the middle axis of `output_shape`.
        """

    def create_convolution(
        self, name: str, input_size: int, output_size: int, kernel_size: int, stride: int = 1, padding: int = 0
    ) -> Layer:
        """Convolve a sequence along time, with `padding` zeros at each end."""

    def create_lstm(
        self, name: str, input_size: int, hidden_size: int, layer_count: int = 1, bidirectional: bool = False
    ) -> Layer:
        """Map a sequence to the last layer's hidden states, with the forward direction's channels first."""

    def create_dropout(self, name: str, probability: float) -> Layer: ...

    def create_parameter(self, name: str, initial: Array) -> Tensor:
        """Return a tensor that is stored and trained."""

    def create_buffer(self, name: str, initial: Array) -> Tensor:
        """Return a tensor that is stored but not trained."""

    def create_constant(self, values: Array) -> Tensor:
        """Return a tensor that is neither stored nor trained."""

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...

    def stack(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...

    def split(self, tensor: Tensor, index: int, axis: int) -> Sequence[Tensor]:
        """Return the parts before and from `index`."""

    def unstack(self, tensor: Tensor, axis: int) -> Sequence[Tensor]: ...

    def repeat_over_time(self, tensor: Tensor, length: int) -> Tensor:
        """Expand [N, C] to [N, length, C]."""

    def project(self, tensor: Tensor, matrix: Tensor) -> Tensor:
        """Multiply [..., A] by [A, B]."""

    def max_pool(self, sequence: Tensor, stride: int) -> Tensor:
        """Take the maximum of adjacent pairs along time, with one element of padding at each end."""

    def lerp(self, start: Tensor, end: Tensor, weight: Tensor) -> Tensor: ...

    def exp(self, tensor: Tensor) -> Tensor: ...

    def relu(self, tensor: Tensor) -> Tensor: ...

    def sigmoid(self, tensor: Tensor) -> Tensor: ...

    def silu(self, tensor: Tensor) -> Tensor: ...
