"""A priority queue of the times at which streams' slots time out."""

from heapq import heappop, heappush
from math import inf


class DeadlineQueue:
    """Holds a lower bound for each row, so a deadline that moves later needs no update until the bound is reached."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int]] = []
        self._bounds: dict[int, float] = {}

    def add_deadline(self, row: int, deadline: float) -> None:
        if deadline < self._bounds.get(row, inf):
            self._bounds[row] = deadline
            heappush(self._heap, (deadline, row))

    def get_earliest_deadline(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def pop_due_rows(self, now: float) -> list[int]:
        """Remove the rows whose bound is at or before `now`, and return them in ascending order."""
        heap, rows = self._heap, []
        while heap and heap[0][0] <= now:
            bound, row = heappop(heap)
            if self._bounds.get(row) == bound:
                del self._bounds[row]
                rows.append(row)
        return sorted(rows)
