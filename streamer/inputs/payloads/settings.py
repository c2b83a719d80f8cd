"""The `payload` table of a group: its message format, and the mapping of fields to signals."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from streamer.core.settings import Duration, Section
from streamer.core.signals import SIGNALS
from streamer.inputs.payloads.formats.registry import FORMATS
from streamer.inputs.payloads.paths import compile_path
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH
from streamer.inputs.timestamps import check_time_format, parse_zone
from streamer.inputs.units import require_unit

MAX_QUERY_LENGTH = 1000


def _validate_query(path: str) -> str:
    compile_path(path.replace("{asset}", "asset"))
    return path


QueryText = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_QUERY_LENGTH), AfterValidator(_validate_query)
]


class ValueRules(Section):
    """Rules that mark a value as unusable. They apply to the whole payload or to one signal."""

    quality: QueryText | None = None
    good: tuple[bool | float | str, ...] = (True,)  # results of the `quality` query that mean a usable value
    missing: tuple[float | str, ...] = ()  # added to the built-in missing-value markers

    @field_validator("good", "missing", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @model_validator(mode="after")
    def _require_quality_query(self) -> Self:
        if self.good != (True,) and not self.quality:
            raise ValueError("good lists the values of a quality key; name that key with quality")
        return self


class SignalSettings(ValueRules):
    source: QueryText | None = Field(None, alias="from")
    unit: str | None = None
    unit_from: QueryText | None = None
    scale: float = 1.0
    offset: float = 0.0
    ignore: bool = False

    @field_validator("scale")
    @classmethod
    def _reject_zero_scale(cls, scale: float) -> float:
        if not scale:
            raise ValueError("a scale of 0 would make every reading equal; use another number")
        return scale


class PayloadSettings(ValueRules):
    format: str = "json"
    signals: dict[str, SignalSettings] = Field(default_factory=dict)
    records: QueryText | None = None
    name: QueryText | None = None
    value: QueryText | None = None
    asset: QueryText | None = None
    asset_name: Annotated[str, StringConstraints(min_length=1, max_length=MAX_ASSET_LENGTH)] | None = None
    time: QueryText | None = None
    time_format: str = "auto"
    timezone: str = "UTC"
    stamp: Literal["start", "end"] = "end"
    interval: Annotated[Duration, Field(gt=0)] | None = None  # with stamp = "start"; default: one step
    rebirth: bool = False
    merge_senders: bool = False  # whether senders that share an asset name and a signal stay one asset

    @model_validator(mode="before")
    @classmethod
    def _expand_format_shorthand(cls, table: Any) -> Any:
        return {"format": table} if isinstance(table, str) else table

    @field_validator("format", "stamp", mode="before")
    @classmethod
    def _normalize_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("format")
    @classmethod
    def _validate_format(cls, name: str) -> str:
        if name not in FORMATS:
            raise ValueError(f"unknown format; use one of {', '.join(sorted(FORMATS))}")
        return name

    @field_validator("signals", mode="before")
    @classmethod
    def _expand_source_shorthand(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {signal: {"from": entry} if isinstance(entry, str) else entry for signal, entry in table.items()}

    @field_validator("signals")
    @classmethod
    def _validate_signals(cls, signals: dict[str, SignalSettings]) -> dict[str, SignalSettings]:
        for signal, settings in signals.items():
            if signal not in SIGNALS:
                raise ValueError(f"{signal} is not a signal; use one of {', '.join(SIGNALS)}")
            if settings.unit is not None:
                require_unit(signal, settings.unit)
        return signals

    @field_validator("time_format")
    @classmethod
    def _validate_time_format(cls, time_format: str) -> str:
        return time_format if time_format in ("auto", "arrival") else check_time_format(time_format)

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        parse_zone(name)
        return name

    @model_validator(mode="after")
    def _check_key_conflicts(self) -> Self:
        spec = FORMATS[self.format]
        format_specific_keys = (key for other_spec in FORMATS.values() for key in other_spec.setting_keys)
        for key in format_specific_keys:
            if getattr(self, key) and key not in spec.setting_keys:
                raise ValueError(f"{key} does not apply to the format {self.format}; remove it")
        if self.asset and self.asset_name:
            raise ValueError("asset (a query for the name) conflicts with asset_name (a fixed name); remove one")
        has_quality_rule = self.quality or any(signal.quality for signal in self.signals.values())
        if has_quality_rule and not spec.supports_quality_rules:
            raise ValueError(f"the format {self.format} has a built-in quality rule; remove quality")
        if self.interval and self.stamp != "start":
            raise ValueError('interval requires stamp = "start"; add that, or remove interval')
        return self
