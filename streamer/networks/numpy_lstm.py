"""LSTM inference in NumPy.

The cost of one window is the number of NumPy calls, so several LSTM cells (the layers of a stack, or the two
directions of a layer) are fused into one recurrence of seven calls per time step. Arrays are [T, C, N] here: with the
batch on the last axis, each gate is one contiguous block.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.engine.kind import Array

GATE_COUNT = 4
# torch stores the gates as input, forget, candidate, output. The recurrence needs output, input, forget, candidate.
_GATE_ORDER = [3, 0, 1, 2]
# 2 * sigmoid(x) = tanh(x / 2) + 1, so halving the sigmoid gates' weights lets one tanh serve all four gates.
_GATE_SCALES = np.array([0.5, 0.5, 0.5, 1], np.float32)[:, None, None]
_ONE = np.ones((), np.float32)
_HALVES = np.full(2, 0.5, np.float32)


class CellWeights(NamedTuple):
    """One direction of one layer, in torch's layout."""

    input: Array  # [4 * hidden_size, input_size]
    hidden: Array  # [4 * hidden_size, hidden_size]
    bias: Array  # [4 * hidden_size]


class _FusedCells:
    """Cells that advance together. Each step multiplies one matrix by [every cell's hidden state, inputs, 1]."""

    def __init__(self, cells: Sequence[CellWeights], input_offsets: Sequence[int], input_size: int) -> None:
        """Cell i reads its input from index `input_offsets[i]` of that vector."""
        self.cell_size = cell_size = cells[0].hidden.shape[1]
        self.state_size = cell_size * len(cells)
        matrix = np.zeros((GATE_COUNT, self.state_size, self.state_size + input_size + 1), np.float32)
        for index, (cell, offset) in enumerate(zip(cells, input_offsets, strict=True)):
            own = slice(index * cell_size, (index + 1) * cell_size)
            matrix[:, own, own] = cell.hidden.reshape(GATE_COUNT, cell_size, -1)
            matrix[:, own, offset : offset + cell.input.shape[1]] = cell.input.reshape(GATE_COUNT, cell_size, -1)
            matrix[:, own, -1] = cell.bias.reshape(GATE_COUNT, cell_size)
        matrix[..., : self.state_size] *= 0.5  # the recurrence holds doubled hidden states
        self._matrix = (matrix[_GATE_ORDER] * _GATE_SCALES).reshape(GATE_COUNT * self.state_size, -1)

    def run(self, inputs: Array, warmup_steps: int = 0) -> Array:
        """Return doubled hidden states, [T + warmup_steps, state_size, N], for `inputs` of shape [T, C, N].

        With `warmup_steps`, cell i starts at step i, and the inputs are extended with zeros.
        """
        size, matrix = self.state_size, self._matrix
        length, _, batch_size = inputs.shape
        vectors = np.zeros((length + warmup_steps + 1, matrix.shape[1], batch_size), np.float32)
        vectors[:length, size:-1] = inputs
        vectors[:, -1] = 1
        hidden_states = vectors[1:, :size]

        # Rows: output gate, input gate, forget gate, candidate, cell state.
        work = np.zeros((5 * size, batch_size), np.float32)
        gates, sigmoid_gates, output_gate = work[: 4 * size], work[: 3 * size], work[:size]
        input_and_forget, candidate_and_cell, cell = work[size : 3 * size], work[3 * size :], work[4 * size :]
        products = np.empty_like(input_and_forget)
        product_pairs, flat_cell = products.reshape(2, -1), cell.reshape(-1)

        for step, (vector, hidden) in enumerate(zip(vectors, hidden_states, strict=False)):
            matrix.dot(vector, gates)
            np.tanh(gates, gates)
            np.add(sigmoid_gates, _ONE, sigmoid_gates)
            np.multiply(input_and_forget, candidate_and_cell, products)
            _HALVES.dot(product_pairs, flat_cell)
            if step < warmup_steps:
                cell[(step + 1) * self.cell_size :] = 0
            np.tanh(cell, hidden)
            np.multiply(hidden, output_gate, hidden)
        return hidden_states


class StackedLstm:
    """Unidirectional layers, pipelined: at step t, layer i processes time t - i."""

    def __init__(self, layers: Sequence[CellWeights]) -> None:
        hidden_size, self._delay = layers[0].hidden.shape[1], len(layers) - 1
        offsets = [len(layers) * hidden_size, *range(0, self._delay * hidden_size, hidden_size)]
        self._cells = _FusedCells(layers, offsets, layers[0].input.shape[1])

    def __call__(self, sequence: Array) -> Array:
        """Map [N, T, C] to [N, T, hidden_size]."""
        states = self._cells.run(sequence.transpose(1, 2, 0), self._delay)
        return (0.5 * states[self._delay :, -self._cells.cell_size :]).transpose(2, 0, 1)


class BidirectionalLstm:
    """Layers of a forward and a backward cell. The backward cell reads a reversed copy of the inputs."""

    def __init__(self, layers: Sequence[tuple[CellWeights, CellWeights]]) -> None:
        self._layers = []
        for forward, backward in layers:
            state_size, input_size = 2 * forward.hidden.shape[1], forward.input.shape[1]
            offsets = [state_size, state_size + input_size]
            self._layers.append(_FusedCells([forward, backward], offsets, 2 * input_size))

    def __call__(self, sequence: Array) -> Array:
        """Map [N, T, C] to [N, T, 2 * hidden_size]."""
        values = sequence.transpose(1, 2, 0)
        for cells in self._layers:
            states = cells.run(np.concatenate([values, values[::-1]], axis=1))
            values = 0.5 * np.concatenate([states[:, : cells.cell_size], states[::-1, cells.cell_size :]], axis=1)
        return values.transpose(2, 0, 1)
