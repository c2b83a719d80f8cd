"""Limits each plant to one planning job at a time."""

from streamer.advice.sluice.jobs import PlanRequest
from streamer.advice.sluice.planner import STEP_S
from streamer.engine.kind import Array


class PlanQueue:
    """Holds each plant's newest pending request, and its one running request."""

    def __init__(self) -> None:
        self._pending: dict[int, PlanRequest] = {}
        self._running: dict[int, PlanRequest] = {}
        self._cancelled_rows: set[int] = set()  # whose running request is obsolete

    def add_request(self, request: PlanRequest) -> None:
        self._pending[request.row] = request

    def has_request(self, row: int) -> bool:
        return row in self._pending or (row in self._running and row not in self._cancelled_rows)

    def start_requests(self) -> list[PlanRequest]:
        """Return the pending requests that may start, and mark them as running."""
        requests = [request for request in self._pending.values() if self._can_start(request)]
        for request in requests:
            self._running[request.row] = self._pending.pop(request.row)
            self._cancelled_rows.discard(request.row)
        return requests

    def complete_request(self, request: PlanRequest) -> bool:
        """Mark `request` as ended. Return False if it was cancelled or superseded while it ran."""
        if self._running.get(request.row) is not request:
            return False
        del self._running[request.row]
        return request.row not in self._cancelled_rows

    def cancel_requests(self, rows: Array) -> None:
        for row in rows.tolist():
            self._pending.pop(row, None)
            self._cancelled_rows.add(row)

    def _can_start(self, request: PlanRequest) -> bool:
        # A request that has run for STEP_S has timed out: its plan would be too late to publish.
        running = self._running.get(request.row)
        return running is None or abs(request.start - running.start) >= STEP_S
