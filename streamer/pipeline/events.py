"""Everything that can happen to a pipeline.

A `JournalEvent` is stored, and applying the stored events again restores the pipeline. Tags and field order are part
of the store's format: add new fields at the end, with defaults.
"""

from dataclasses import dataclass

import msgspec

from streamer.advice.advisor import Job
from streamer.core.periods import Period
from streamer.core.signals import Reading
from streamer.core.weather import WeatherRun
from streamer.engine.forecasts import Forecasts


class ReadingsReceived(msgspec.Struct, tag=0, array_like=True, gc=False):
    arrival: float | None  # None for readings from a file, which cause no advice
    delivery_flag: int  # Quality.RETAINED, Quality.CLOCK for a broker's backlog, or 0
    readings: list[Reading]
    receipts: list[tuple[int, int]] = []  # packet id and checksum of each message that has no timestamp
    is_partial: bool = False  # more of the same backfill follows, so these cause no forecast or advice


class SlotsImported(msgspec.Struct, tag=10, array_like=True, gc=False):
    """Slots from a file. Those after a stream's newest are learned from, and none causes advice."""

    assets: list[str]
    slots: bytes  # `pack_slots` of FILL or REPLACE records in time order, whose rows index `assets`


class ClockTick(msgspec.Struct, tag=1, array_like=True, gc=False):
    """Close the slots that have timed out by `now`."""

    now: float
    skip_engine: bool = False  # store those slots without forecasting, because they make the engine fail


class ModelActivated(msgspec.Struct, tag=2, array_like=True, gc=False):
    version: int


class TrainingFinished(msgspec.Struct, tag=3, array_like=True, gc=False):
    pass


class AdvisorUpdated(msgspec.Struct, tag=4, array_like=True, gc=False):
    """The rows of one advisor table after a change.

    Machines have acted on the advice that was sent, so recovery restores its effects and does not compute it again.
    """

    table: str
    rows: list[int]
    arrays: bytes  # safetensors


class WeatherReceived(msgspec.Struct, tag=15, array_like=True, gc=False):
    arrival: float | None  # None for a run from a file, which is available from its issue time
    run: WeatherRun
    checksum: int | None = None  # of the message


class ScheduleReceived(msgspec.Struct, tag=16, array_like=True, gc=False):
    arrival: float
    asset: str
    periods: list[Period]
    checksum: int | None = None  # of the message


class AssetsReset(msgspec.Struct, tag=40, array_like=True, gc=False):
    """Discard what was learned about these assets, and withdraw their advice."""

    now: float
    assets: list[str]
    is_retired: bool  # the advisor forgets their machines too, cable twist included


class AssetRenamed(msgspec.Struct, tag=41, array_like=True, gc=False):
    row: int
    name: str
    new_name: str
    is_same_asset: bool  # false if a new asset takes over the row of an idle one


class HistoryEdited(msgspec.Struct, tag=42, array_like=True, gc=False):
    """Replace stored slots of one asset, in the history and in its window."""

    asset: str
    table: list[list[float]]  # as `Slots.to_table` gives it
    weights: list[list[float]]


@dataclass(slots=True)
class AdviceTimeout:
    """Withdraw the advice of streams that are stale at `now`."""

    now: float


@dataclass(slots=True)
class AdviceRequested:
    """Advise on a forecast that the pipeline made earlier, as a backtest's simulated machine reaches its origin."""

    now: float
    forecasts: Forecasts


@dataclass(slots=True)
class JobFinished:
    now: float
    job: Job
    result: object


@dataclass(slots=True)
class JobFailed:
    now: float
    job: Job


AdvanceEvent = WeatherReceived | ScheduleReceived


@dataclass(slots=True)
class LedgerClosed:
    """Move the advisor's per-asset counters into the outputs, and restart them from zero."""


AssetEvent = AssetsReset | AssetRenamed | HistoryEdited
JournalEvent = (
    ReadingsReceived
    | SlotsImported
    | AssetEvent
    | AdvanceEvent
    | ClockTick
    | ModelActivated
    | TrainingFinished
    | AdvisorUpdated
)
AdvisorEvent = LedgerClosed | AdviceTimeout | AdviceRequested | JobFinished | JobFailed
Event = JournalEvent | AdvisorEvent

encode_events = msgspec.msgpack.Encoder().encode
decode_events = msgspec.msgpack.Decoder(list[JournalEvent]).decode
