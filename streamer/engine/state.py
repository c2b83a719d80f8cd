"""The interface of components that own state, and a base class for per-stream state."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Protocol

import numpy as np

from streamer.engine.types import Array, State


class StateMismatchError(ValueError):
    """Stored state does not fit the component's current settings."""


def check_shapes(state: State, expected_shapes: Mapping[str, tuple[int | None, ...]]) -> None:
    """Raise `StateMismatchError` unless `state` has each named array in its shape. None matches any length."""
    for name, expected in expected_shapes.items():
        if name not in state:
            raise StateMismatchError(f"the array {name} is missing")
        actual = state[name].shape
        if len(actual) != len(expected) or any(size not in (None, actual[axis]) for axis, size in enumerate(expected)):
            raise StateMismatchError(f"{name} has shape {actual}; expected {expected}")


class Component(Protocol):
    """A part of a pipeline that owns state, and is stored and restored on its own.

    Raise `state_version` only when an array changes its meaning. Adding or removing an array needs no new version.
    """

    state_version: ClassVar[int]

    def export_state(self) -> State:
        """Return views of the live arrays. Copy them before the next event."""

    def restore_state(self, state: State) -> None:
        """Adopt `state`, or raise and leave the component unchanged."""


@dataclass(eq=False)
class StreamTable:
    """Base of a dataclass whose fields are arrays with one row per stream.

    Construct it with the value that each field has for one new stream; the table then starts with no rows.
    The arrays may hold spare rows beyond `row_count`, and `grow` may replace them.
    """

    state_version: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self.row_count = 0
        self._initial_values = {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}
        for name, initial_value in self._initial_values.items():
            setattr(self, name, np.zeros((0, *initial_value.shape), initial_value.dtype))

    def grow(self, row_count: int) -> None:
        """Add initialised rows until there are `row_count`."""
        if row_count <= self.row_count:
            return
        for name, initial_value in self._initial_values.items():
            array = getattr(self, name)
            if row_count > len(array):
                # Spare rows are never written, so they take no memory until they are used.
                larger = np.empty((2 * row_count, *initial_value.shape), initial_value.dtype)
                larger[: self.row_count] = array[: self.row_count]
                setattr(self, name, array := larger)
            array[self.row_count : row_count] = initial_value
        self.row_count = int(row_count)

    def resize(self, row_count: int) -> None:
        """Add initialised rows, or drop the last ones, until there are `row_count`."""
        self.grow(row_count)
        self.row_count = row_count

    def reset_rows(self, rows: Array) -> None:
        for name, initial_value in self._initial_values.items():
            getattr(self, name)[rows] = initial_value

    def export_rows(self, rows: Array | slice) -> State:
        return {name: getattr(self, name)[rows] for name in self._initial_values}

    def restore_rows(self, rows: Array, state: State) -> None:
        """Overwrite `rows` with the result of `export_rows`."""
        state = self._select_declared_arrays(state)
        self.grow(int(rows.max(initial=-1)) + 1)
        for name, array in state.items():
            getattr(self, name)[rows] = array

    def export_state(self) -> State:
        return self.export_rows(slice(self.row_count))

    def restore_state(self, state: State) -> None:
        """Replace every row. A field that `state` lacks takes its initial value."""
        state = self._select_declared_arrays(state)
        self.row_count = max(map(len, state.values()), default=0)
        for name, initial_value in self._initial_values.items():
            array = state.get(name, np.broadcast_to(initial_value, (self.row_count, *initial_value.shape)))
            setattr(self, name, np.require(array, initial_value.dtype, ["C", "W"]))

    def _select_declared_arrays(self, state: State) -> State:
        declared = {name: array for name, array in state.items() if name in self._initial_values}
        for name, array in declared.items():
            if array.shape[1:] != (expected_shape := self._initial_values[name].shape):
                raise StateMismatchError(f"{name} has row shape {array.shape[1:]}; expected {expected_shape}")
        if len({len(array) for array in declared.values()}) > 1:
            raise StateMismatchError(f"the arrays {', '.join(declared)} differ in row count")
        return declared
