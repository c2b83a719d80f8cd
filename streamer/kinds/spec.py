"""The interface through which the rest of Streamer uses a kind."""

from dataclasses import dataclass
from typing import Any

lazy from numpy.random import Generator

from streamer.advice.advisor import Advisor
from streamer.core.per_asset import PerAsset
from streamer.core.settings import Section
from streamer.engine.engine import Engine
from streamer.engine.kind import Array, Kind
from streamer.networks.model import NetworkSpec
lazy from streamer.training.strategy import TrainingStrategy  # imports torch


@dataclass(frozen=True)
class KindLimits:
    default_max_streams: int = 1000
    """The number of streams that fit in 2 GB, beside a snapshot and the trainer."""
    max_journal_slots: int = 10_000
    """The number of journalled slots that triggers a snapshot. It bounds the recovery time."""
    min_journal_slots_per_stream: int = 0
    """Raises `max_journal_slots` for a large fleet, whose snapshot writes would otherwise grow quadratically."""
    update_batch_size: int = 16
    """The number of streams whose online learners update between two socket reads, in a few milliseconds."""
    min_suggested_step_s: int = 60
    """The shortest `step` that `streamer discover` suggests."""


class KindSpec[Options: Section]:
    """All that is particular to one kind. A subclass must set `kind_type`; the rest is optional."""

    kind_type: type[Kind]
    options_type: type[Section] = Section
    """The keys that this kind adds to a group's table."""
    asset_option_keys: tuple[str, ...] = ()
    """The keys of `options_type` that one asset may override in `asset_settings`."""
    limits = KindLimits()
    network: NetworkSpec | None = None
    """A kind with a network must also implement `create_training_strategy`."""
    sort_order = 100
    """The position in lists of kinds. Ties are sorted by name."""

    @property
    def name(self) -> str:
        return self.kind_type.name

    def create_kind(self, step: float, horizon: int | None, options: PerAsset[Options]) -> Kind:
        return self.kind_type(step, horizon)

    def create_advisor(self, engine: Engine, options: PerAsset[Options]) -> Advisor | None:
        return None

    def create_training_strategy(self, options: Options) -> TrainingStrategy:
        raise NotImplementedError(f"kind {self.name!r} has no training strategy")

    def simulate(self, random: Generator, times: Array) -> dict[str, Array]:
        """Return each signal of a random site at `times`, which are evenly spaced epoch seconds."""
        raise NotImplementedError(f"kind {self.name!r} has no simulator")

    def check_files(self, options: Options) -> None:
        """Raise UserError if a file that `options` name is unreadable or invalid."""

    def describe_options(self, options: Options) -> dict[str, Any]:
        """Return `options` as JSON values for the advice log."""
        return options.model_dump(mode="json")
