"""Advice as it is published. docs/schemas/advice.json is generated from these types."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from streamer.core.errors import UserError
from streamer.core.times import parse_time

Time = Annotated[str, Meta(description="ISO 8601, UTC")]
Source = Annotated[
    Literal["measured", "estimated"], Meta(description="Estimates assume that earlier advice was followed")
]
Cause = Literal[
    "stale",
    "old",
    "ahead",
    "suspect",
    "no_forecast",
    "planner_failed",
    "unavailable",
    "cut_out",
    "calm",
    "anemometer_fault",
    "vane_fault",
    "heading_fault",
    "sensor_mismatch",
    "datum_mismatch",
    "basin_gauge_fault",
    "reset",
]
Followed = Annotated[bool | None, Meta(description="Whether the controller follows the advice; null if unknown")]
Fault = Annotated[Cause | None, Meta(description="The fault of a sensor that this advice does without")]
Turn = Literal["clockwise", "anticlockwise"]
TurbineCommand = Literal["stop", "generate", "idle", "pump_in", "pump_out"]
SluiceCommand = Literal["open", "closed"]
SluiceFault = Literal["basin_level_unconfirmed", "not_followed", "basin_gauge_frozen", "basin_gauge_implausible"]


class _Published(msgspec.Struct, kw_only=True, gc=False):
    """The fields that the daemon sets when it publishes."""

    instance: Annotated[str | None, Meta(description="The sender's client id, as in its status topic")] = None


class Advice(_Published, tag_field="action"):
    action: ClassVar[str]

    id: Annotated[str, Meta(description="The argument of `streamer explain`")]
    asset: str
    issued: Time
    expires: Annotated[str, Meta(description="ISO 8601, UTC. After this the controller uses its own logic")]
    reason: Annotated[str, Meta(description="For people; the wording may change")]

    @property
    def expires_at(self) -> float:
        return parse_time(self.expires)


class NoAdvice(Advice, tag="none"):
    """Earlier advice is withdrawn, and the controller uses its own logic."""

    action = "none"

    cause: Cause


class YawAdvice(Advice):
    origin: Annotated[str, Meta(description="The origin of the forecast that this advice is based on")]
    position_source: Source
    position_deg: Annotated[float, Meta(description="The nacelle's heading")]
    twist_deg: Annotated[float, Meta(description="Cable twist, clockwise from untwisted")]
    wind_direction_deg: Annotated[float, Meta(description="Forecast, with the calibration offset")]
    wind_speed_m_s: Annotated[float | None, Meta(description="Forecast; null without an anemometer")]
    uncertainty_deg: Annotated[float, Meta(description="Standard deviation of the forecast direction")]
    gain_s: Annotated[float, Meta(description="Energy gain of the best move, in seconds at rated power")]
    wear_s: Annotated[float, Meta(description="The cost of that move's wear, in the same unit")]


class Hold(YawAdvice, tag="hold"):
    """Start no move. A move in progress continues to its target."""

    action = "hold"

    followed: Followed = None
    fault: Fault = None


class Move(YawAdvice, tag="yaw"):
    """Turn the nacelle to a heading."""

    action = "yaw"

    target_deg: Annotated[float, Meta(ge=0, lt=360)]
    turn: Annotated[Turn, Meta(description="From above; it may be the long way round")]
    travel_deg: Annotated[float, Meta(gt=0)]
    followed: Followed = None
    fault: Fault = None


class Stage(msgspec.Struct, gc=False):
    """A mode of the plant, which lasts until the next stage starts."""

    start: Time
    turbines: TurbineCommand
    sluices: SluiceCommand
    basin_level_m: Annotated[float, Meta(description="Expected at the start, on the gauges' datum")]
    energy_mwh: Annotated[float, Meta(description="Negative for pumping")]


class SettlementPeriod(msgspec.Struct, gc=False):
    """One of the market's periods. The first and the last are cut to the schedule."""

    start: Time
    end: Time
    net_mw: Annotated[float, Meta(description="Mean power, less that of pumping")]
    price: Annotated[float | None, Meta(description="Per MWh; null where none was given")]
    turbines_in_service: Annotated[int, Meta(description="The lowest number in the period")]


class LevelProfile(msgspec.Struct, gc=False):
    """Expected levels on the gauges' datum, every `step_s` seconds from `start` to the end of the schedule."""

    start: Time
    step_s: int
    sea_level_m: list[float]
    basin_level_m: list[float]


class Operate(Advice, tag="operate"):
    """Run the plant in this mode now, and by the schedule until the advice expires or is replaced."""

    action = "operate"

    origin: Annotated[str, Meta(description="The origin of the forecast that this advice is based on")]
    turbines: TurbineCommand
    sluices: SluiceCommand
    schedule: Annotated[list[Stage], Meta(description="The first stage is the mode for now", min_length=1)]
    schedule_end: Time
    energy_mwh: Annotated[float, Meta(description="Expected over the schedule, net of pumping")]
    revenue: Annotated[float | None, Meta(description="Net of pumping and start costs; null without prices")]
    sea_level_m: Annotated[float, Meta(description="On the gauges' datum")]
    basin_level_m: Annotated[float, Meta(description="On the gauges' datum")]
    basin_source: Source
    turbines_in_service: Annotated[int, Meta(description="Now")]
    followed: Followed = None
    fault: Annotated[SluiceFault | None, Meta(description="What the check of basin_level found")] = None
    periods: list[SettlementPeriod] = []
    profile: LevelProfile | None = None


AnyAdvice = Move | Hold | Operate | NoAdvice


def build_schema() -> dict[str, Any]:
    metadata = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "streamer/<group>/<asset>/advice"}
    return metadata | msgspec.json.schema(AnyAdvice)


def format_id_timestamp(seconds: float) -> str:
    """Return the prefix of an advice id: the time of issue, to the millisecond."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"


def parse_id(advice_id: str) -> float:
    """Return the time of issue of `advice_id`, in epoch seconds."""
    timestamp, _, suffix = advice_id.partition("-")
    try:
        if suffix and timestamp.endswith("Z"):
            return parse_time(timestamp)
    except ValueError:
        pass
    raise UserError(
        f"{advice_id!r} is not an advice id; copy the message's id, such as 20270104T100000.000Z-turbines-17"
    )
