"""Per-stream advisor state that records which of its rows were written."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamer.engine.kind import Array
from streamer.engine.state import StreamTable


@dataclass(eq=False)
class TrackedTable(StreamTable):
    """Every writer must call `mark_changed`, because only marked rows are journalled."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._changed_rows: set[int] = set()

    def mark_changed(self, rows: Array | Iterable[int]) -> None:
        self._changed_rows.update(rows.tolist() if isinstance(rows, np.ndarray) else rows)

    def drain_changed_rows(self) -> Array:
        """Return the rows marked since the last call, in ascending order."""
        rows, self._changed_rows = self._changed_rows, set()
        return np.array(sorted(rows), np.int64)
