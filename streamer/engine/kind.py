"""The interface between the engine and a kind of stream.

Array shapes use these letters: N origins, S targets, H leads, W window slots, T slots, P regressors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamer.core.errors import UserError
from streamer.core.signals import SIGNALS
from streamer.engine.forecasts import Forecasts
from streamer.engine.sites.features import SiteFeatures
from streamer.engine.types import Array, Curve, State

__all__ = [
    "MAX_HORIZON",
    "P10",
    "P50",
    "P90",
    "VALUE",
    "Array",
    "CovariateLookup",
    "Covariates",
    "Curve",
    "Extremum",
    "Features",
    "Kind",
    "State",
]

MAX_HORIZON = 288
VALUE, P10, P50, P90 = range(4)  # indices on a forecast's statistic axis; VALUE is the point forecast

type CovariateLookup = Callable[[Array], Array | None]


class Features(NamedTuple):
    """The experts' inputs at N origins.

    Experts predict offsets: forecast = anchor + scale * offset. One network therefore serves sites of any size.
    """

    anchor: Array  # [N, S, H or 1] in the targets' units; NaN for a target with no valid history
    scale: Array  # [N, S] in the targets' units
    baseline: Array  # [N, S], the baseline expert's offset
    regressors: Array  # [N, S, P], for the linear expert
    window: Array  # [N, W, columns], for the network's encoder
    context: Array  # [N, columns], summaries of the longer history
    basis_forecasts: Array  # [N, S, columns, H or 1], simple forecasts that the network combines
    cluster_window: Array  # [N, W], the series that is clustered into regimes


class Extremum(NamedTuple):
    """A turning point of a forecast."""

    type: str  # "high" or "low"
    time: float  # epoch seconds
    value: float


class Covariates:
    """Long-lived, per-stream inputs that a kind needs beyond the recent slots. This base class has none."""

    state_version: ClassVar[int] = 1

    def bind_assets(self, assets: list[str]) -> None:
        """Keep `assets`, the engine's live list of names by row, to look up per-asset settings."""

    def resize(self, row_count: int) -> None:
        """Add or drop streams until there are `row_count`."""

    def reset_rows(self, rows: Array) -> None:
        """Discard what was learned about these streams."""

    def begin_block(self, rows: Array, block_starts: Array) -> None:
        """Prepare each row for the block whose first slot is in `block_starts`."""

    def align_channels(self, rows: Array, slots: Array, lags: Array, channels: Array) -> None:
        """Correct `channels`, [N, channels], in place for the timing of the readings within their slots."""

    def align_late_channels(self, rows: Array, slots: Array, lags: Array, channels: Array) -> None:
        """Do the same for slots that have already closed, without changing any state."""

    def mask_outliers(self, rows: Array, slots: Array, channels: Array) -> None:
        """Replace the implausible values of new slots, [N, channels], with NaN. Each stream's slots are in order."""

    def follow_change_points(self, rows: Array, channels: Array) -> Array:
        """Adapt to each lasting change of datum, unit or rating, and return a mask, [N], of the rows that had one.

        `channels`, [streams, channels, T], is every window up to the end of its block, and is corrected in place.
        """
        return np.zeros(len(rows), bool)

    def compute_quality_flags(self, rows: Array, history: Array) -> Array | None:
        """Return the `Quality` flags, [N], that depend on per-stream state or settings, if there are any."""
        return None

    def update(self, rows: Array, block: Array) -> None:
        """Learn from a completed block, [N, channels, block_length]."""

    def get_values(self, rows: Array, slots: Array) -> Array | None:
        """Return the `covariates` argument of `Kind.build_features`."""
        return None

    def get_forecast_lags(self, rows: Array, origin_lags: Array) -> Array:
        """Return the seconds by which each forecast's values precede the ends of their slots."""
        return origin_lags

    def find_warming_up(self, rows: Array) -> list[int]:
        """Return the indices into `rows` of streams that have too little history to be acted on."""
        return []

    def get_curves(self, rows: Array) -> list[Curve]:
        """Return each row's deterministic curve, or an empty list if the kind has none."""
        return []

    def compute_bounds(self, rows: Array, covariates: Array | None, history: Array) -> tuple[Array, Array] | None:
        """Return lower and upper bounds, each [N], or None to use the signals' physical limits."""
        return None

    def get_capacities(self, rows: Array) -> Array:
        """Return the most that each stream's plant can make, [N], or 0 where that is unknown."""
        return np.zeros(len(rows))

    def get_summary(self, row: int) -> Array:
        """Return the `summary` argument of `Kind.build_covariate_lookup`."""
        return np.zeros(0)

    def export_state(self) -> State:
        return {}

    def restore_state(self, state: State) -> None:
        pass


class Kind(ABC):
    """The signals, features and online learning parameters of one kind of stream."""

    name: str
    signals: tuple[str, ...]  # the columns of a slot
    targets: tuple[str, ...]  # the forecast signals; they come first in `signals` and in `channels`
    inputs: tuple[str, ...]  # the signals that the experts read, before feature selection
    channels: tuple[str, ...]  # the series that are kept for `context_length` slots
    window: int  # W: slots that the network's encoder reads
    default_horizon: int
    context_length: int  # slots of history that `build_features` receives
    decimals: int = 2  # of published values

    block_length: int = 16  # slots between two online updates; a multiple of `origin_stride`
    uses_slot_tails = True  # whether the readings at the end of the origin slot correct the forecast
    origin_stride: int = 1  # one origin in this many is learned from and scored
    half_life_slots: float = 20_000  # of the linear expert's samples
    ridge_penalty: float = 10  # the strength of the linear expert's prior, in samples
    initial_weights: tuple[float, float] = (0.5, 0.5)  # linear expert and network; the baseline has the remainder
    quantile_recentring: float = 1.0  # the fraction of (ensemble - network) that is added to the network's quantiles

    def __init__(self, step: float, horizon: int | None = None) -> None:
        self.step = step
        self.horizon = horizon or self.default_horizon
        self.angles = np.array([SIGNALS[name].angle for name in self.targets])  # [S], true for targets in degrees

    @abstractmethod
    def build_features(self, history: Array, slots: Array, covariates: Array | None, /) -> Features:
        """Build the features of `history`, [N, channels, context_length], which ends at `slots`. NaN is missing."""

    def build_blank_features(self) -> Features:
        """Build the features of one stream with no history, to learn their shapes."""
        history = np.full((1, len(self.channels), self.context_length), np.nan, np.float32)
        return self.build_features(history, np.zeros(1, np.int64), self.make_blank_covariates())

    def make_blank_covariates(self) -> Array | None:
        """Return the `covariates` argument of `build_features` for one stream with no history."""
        return None

    def make_covariates(self) -> Covariates:
        return Covariates()

    def get_astronomical_tide(self, covariates: Array | None) -> Array | None:
        """Return [N, H] from the `covariates` of `build_features`, if the kind has one."""
        return None

    def make_site_features(self) -> SiteFeatures | None:
        """Return how weather runs and neighbours inform this kind, or None if they do not. Needs `origin_stride` 1."""
        return None

    def build_covariate_lookup(self, summary: Array, channels: Array, first_slot: int, /) -> CovariateLookup:
        """For training: map indices into a series, [channels, T] from `first_slot`, to their `covariates`."""
        return lambda indices: None

    def mask_stored_outliers(self, summary: Array, channels: Array, first_slot: int, /) -> None:  # noqa: B027
        """For training: replace the values of a series, [channels, T], that contradict `summary` with NaN."""

    def find_setting_conflict(self, asset: str, signal: str, value: float) -> str | None:
        """Return a message that names the setting which a reading's `value` contradicts, if there is one."""
        return None

    def to_channels(self, values: Array) -> Array:
        """Convert slot values, [N, signals], to [N, channels]."""
        return values[:, : len(self.channels)]

    def impute_channels(self, channels: Array, get_history: Callable[[Array], Array]) -> bool:
        """Replace, in place, the values of `channels` that forecasts must not start from. Return whether any were.

        `get_history` maps indices into `channels`, [N, channels], to the histories that end at those slots.
        """
        return False

    def extract_targets(self, channels: Array) -> Array:
        """Return the targets, [N, S, T], of [N, channels, T], with NaN for values that must not be learned from."""
        return channels[:, : len(self.targets)]

    def compute_quality_flags(self, history: Array) -> Array | None:
        """Return the `Quality` flags, [N], that this kind adds to its forecasts, if it has any."""
        return None

    def find_extrema(self, forecasts: Forecasts, index: int) -> list[Extremum] | None:
        """Return the turning points of forecast `index`, or None if the kind publishes none."""
        return None

    def get_used_inputs(self, training_report: Mapping[str, Any] | None) -> tuple[str, ...]:
        """Return the signals that the experts read, given the active network's training report."""
        return self.inputs

    @classmethod
    def require_target(cls, columns: dict[str, Array]) -> None:
        """Raise `UserError` unless `columns` holds a finite value of some target."""
        if not any(np.isfinite(columns.get(name, np.nan)).any() for name in cls.targets):
            expected, found = " or ".join(cls.targets), ", ".join(columns) or "no signal"
            raise UserError(
                f"{cls.name} needs values of {expected}, and the file has {found}; use --column SIGNAL=NAME"
            )

    def round_values(self, values: Array, extra: int = 0) -> Array:
        """Round forecasts, [N, S, ...], to `decimals + extra` digits for output."""
        values = values.astype(np.float64).round(self.decimals + extra) + 0.0  # the addition turns -0.0 into 0.0
        for target in np.flatnonzero(self.angles).tolist():
            values[:, target][values[:, target] == 360] = 0
        return values

    def compute_offsets(self, actuals: Array, anchor: Array, scale: Array) -> Array:
        """Convert `actuals`, [..., S, H], to the offsets that an expert should have predicted."""
        change = actuals - anchor
        if self.angles.any():
            change -= self.angles[:, None] * (360 * np.rint(change / 360))
        offsets: Array = change / scale[..., None]
        return offsets
