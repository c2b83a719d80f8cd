"""The components that a pipeline owns besides its engine and advisor."""

from collections import OrderedDict
from typing import ClassVar, NamedTuple

import numpy as np

from streamer.engine.kind import State


class ComponentSnapshot(NamedTuple):
    version: int
    arrays: State


type Snapshot = dict[str, ComponentSnapshot]


class Receipts:
    """The checksum last stored under each MQTT packet id, which identifies a redelivered message with no timestamp."""

    state_version: ClassVar[int] = 1

    def __init__(self) -> None:
        self.checksums: dict[int, int] = {}

    def export_state(self) -> State:
        return {"checksums": np.array(list(self.checksums.items()), np.int64).reshape(-1, 2)}

    def restore_state(self, state: State) -> None:
        self.checksums = dict(state["checksums"].tolist())


class AdvanceReceipts:
    """The checksums of the latest weather and schedule messages, which identify a retained one that comes again."""

    state_version: ClassVar[int] = 1
    MAX_COUNT = 50_000

    def __init__(self) -> None:
        self._checksums: OrderedDict[int, None] = OrderedDict()

    def __contains__(self, checksum: int) -> bool:
        return checksum in self._checksums

    def add_checksum(self, checksum: int) -> None:
        self._checksums[checksum] = None
        self._checksums.move_to_end(checksum)
        if len(self._checksums) > self.MAX_COUNT:
            self._checksums.popitem(last=False)

    def export_state(self) -> State:
        return {"checksums": np.array(list(self._checksums), np.int64)}

    def restore_state(self, state: State) -> None:
        self._checksums = OrderedDict.fromkeys(state["checksums"].tolist())


class ModelState:
    state_version: ClassVar[int] = 1

    def __init__(self) -> None:
        self.version = 0
        self.training_run_count = 0

    def export_state(self) -> State:
        return {"version": np.array([self.version]), "training_run_count": np.array([self.training_run_count])}

    def restore_state(self, state: State) -> None:
        self.version, self.training_run_count = int(state["version"][0]), int(state["training_run_count"][0])
