"""A group's table: the keys that all kinds share, and the options of its own kind."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from streamer.advice.advisor import Advisor
from streamer.config.asset_settings import parse_asset_options
from streamer.config.sections import Lowercase, Name
from streamer.config.sites import RampSettings, ScheduleSettings, SiteSettings, WeatherSettings
from streamer.core.per_asset import PerAsset
from streamer.core.settings import Duration, Section
from streamer.core.times import HOUR
from streamer.engine.distribution import DEFAULT_QUANTILES, check_quantiles
from streamer.engine.engine import Engine
from streamer.engine.kind import MAX_HORIZON, Kind
from streamer.engine.site_config import Site, SiteConfig
from streamer.inputs.advance.decoder import AdvanceDecoder
from streamer.inputs.advance.weather_variables import HUB_HEIGHT_M, SURFACE_HEIGHT_M
from streamer.inputs.payloads.decoder import Decoder
from streamer.inputs.payloads.settings import PayloadSettings
from streamer.inputs.payloads.topics import TopicPattern
from streamer.kinds.registry import get_kind_spec, get_kind_specs
from streamer.kinds.spec import KindSpec
from streamer.networks.model import Model
lazy from streamer.training.strategy import TrainingStrategy  # imports torch

DEFAULT_MAX_SITE_STREAMS = 500  # a stream with weather or neighbours takes about 1 MB


def _get_specs_by_option_key() -> dict[str, KindSpec[Any]]:
    return {key: spec for spec in get_kind_specs().values() for key in spec.options_type.model_fields}


def _reject_unknown_keys(table: dict[str, Any], valid_keys: list[str]) -> None:
    """Raise `Section`'s error for an unknown key, with a suggestion from all of `valid_keys`."""
    if not table.keys() <= set(valid_keys):
        fields: dict[str, Any] = dict.fromkeys(valid_keys, (Any, None))
        create_model("GroupTable", __base__=Section, **fields).model_validate(table)


class ModelSettings(Section):
    """What a group's engine is built from. The table is flat; its kind's own keys are parsed into `options`."""

    kind: Annotated[str, Lowercase]
    step: Duration = Field(ge=1, le=6 * HOUR)
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON)
    regimes: int = Field(4, ge=1, le=16)
    network: bool = True
    asset_settings: dict[str, dict[str, Any]] = Field(default_factory=dict)

    _options: PerAsset[Section] = PrivateAttr()
    _option_table: dict[str, Any] = PrivateAttr()  # `options` before parsing, with durations as text

    @field_validator("kind")
    @classmethod
    def _validate_kind(cls, kind: str) -> str:
        if kind not in get_kind_specs():
            *other_names, last_name = map(repr, get_kind_specs())
            raise ValueError(f"Input should be {', '.join(other_names)} or {last_name}")
        return kind

    @field_validator("step")
    @classmethod
    def _validate_step(cls, step: float) -> float:
        if step % 1:
            raise ValueError("use a whole number of seconds")
        return step

    @model_validator(mode="wrap")
    @classmethod
    def _parse_options(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(table, dict):
            return validate(table)
        _reject_unknown_keys(table, [*cls.model_fields, *_get_specs_by_option_key()])
        option_keys = _get_specs_by_option_key().keys() - cls.model_fields.keys()
        settings = validate({key: value for key, value in table.items() if key not in option_keys})
        options_type = settings.spec.options_type
        for key in sorted((table.keys() & option_keys) - options_type.model_fields.keys()):
            settings._reject_foreign_option(key, table[key])
        settings._option_table = {key: value for key, value in table.items() if key in options_type.model_fields}
        settings._options = settings._build_options()
        return settings

    def _build_options(self) -> PerAsset[Section]:
        default = self.spec.options_type.model_validate(self._option_table)
        overrides = {
            asset: parse_asset_options(self.spec, self._option_table, asset, table)
            for asset, table in self.asset_settings.items()
        }
        return PerAsset(default, overrides)

    def _reject_foreign_option(self, key: str, value: object) -> None:
        """Raise ValueError unless `value` is the default of `key`, which is another kind's option."""
        owner = _get_specs_by_option_key()[key]
        field = owner.options_type.model_fields[key]
        if field.is_required() or getattr(owner.options_type.model_validate({key: value}), key) != field.default:
            raise ValueError(f"{key} is for {owner.name} groups, and this one is {self.kind}; remove it")

    @property
    def spec(self) -> KindSpec[Any]:
        return get_kind_spec(self.kind)

    @property
    def options(self) -> Section:
        """An instance of `spec.options_type`."""
        return self._options.default

    @property
    def default_weather_height_m(self) -> float:
        """The wind that drives a surge is the one at the surface."""
        return SURFACE_HEIGHT_M if "level" in self.spec.kind_type.targets else HUB_HEIGHT_M

    @property
    def has_site_features(self) -> bool:
        """Whether the kind can use weather runs and neighbours."""
        return self.spec.kind_type.make_site_features is not Kind.make_site_features

    def make_kind(self) -> Kind:
        return self.spec.create_kind(self.step, self.horizon, self._options)

    def create_advisor(self, engine: Engine) -> Advisor | None:
        return self.spec.create_advisor(engine, self._options)

    def create_training_strategy(self) -> TrainingStrategy:
        """Return the kind's strategy. This imports torch."""
        return self.spec.create_training_strategy(self.options)

    def load_model(self, weights: bytes | None = None, version: int = 0, kind: Kind | None = None) -> Model | None:
        """Load `weights`, or the shipped ones if None. Return None if the group has no network.

        Pass the group's `kind` to avoid building it again. Raise ValueError if `weights` are invalid.
        """
        if not self.network or self.spec.network is None:
            return None
        return self.spec.network.load_model(kind or self.make_kind(), weights, version)

    def check_files(self) -> None:
        """Raise UserError if a file that the options name is unreadable or invalid."""
        for options in self._options.list_values():
            self.spec.check_files(options)

    def dump_model_settings(self) -> dict[str, Any]:
        """Return JSON values that `ModelSettings.model_validate` accepts."""
        shared = self.model_dump(mode="json", include=set(ModelSettings.model_fields))
        options: dict[str, Any] = to_jsonable_python(self._option_table)
        return shared | {"step": f"{self.step:.0f}s"} | options

    def describe(self) -> dict[str, Any]:
        """Return the settings that `streamer explain` shows. Other kinds' options appear with their defaults."""
        description = self.model_dump(mode="json", exclude={"asset_settings", "payload"})
        for spec in get_kind_specs().values():
            description |= spec.options_type.model_construct().model_dump(mode="json")
        options = self._options.map_values(self.spec.describe_options)
        if options.overrides:
            description["asset_settings"] = options.overrides
        return description | options.default


class GroupSettings(ModelSettings):
    topic: str
    payload: PayloadSettings = PayloadSettings()
    assets: tuple[str, ...] = ()
    max_streams: int | None = Field(None, ge=1)
    weather: WeatherSettings = WeatherSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    sites: dict[Name, SiteSettings] = Field(default_factory=dict)
    quantiles: Annotated[tuple[float, ...], AfterValidator(check_quantiles)] = DEFAULT_QUANTILES
    ramp: RampSettings | None = None

    def _build_options(self) -> PerAsset[Section]:
        """The group's options, such as `rated_kw`, describe one member, so a total has only its `asset_settings`."""
        options = super()._build_options()
        total_options = {
            name: parse_asset_options(self.spec, {}, name, self.asset_settings.get(name, {}))
            for name in self.total_names
        }
        return PerAsset(options.default, {**options.overrides, **total_options})

    @property
    def site_config(self) -> SiteConfig:
        sites = tuple(Site(name, site.assets, site.total) for name, site in self.sites.items())
        return SiteConfig(self.weather.topic is not None, sites)

    @property
    def total_names(self) -> list[str]:
        return [site.total for site in self.sites.values() if site.total]

    @property
    def advance_topics(self) -> list[str]:
        """The topic patterns of the inputs that are known in advance."""
        return [topic for topic in (self.weather.topic, self.schedule.topic) if topic]

    @property
    def topic_filters(self) -> list[str]:
        """All that the group subscribes to."""
        return [*self.make_decoder().filters, *(TopicPattern(topic).filter for topic in self.advance_topics)]

    @property
    def stream_limit(self) -> int:
        default_limit = self.spec.limits.default_max_streams
        if self.site_config.uses_weather or self.site_config.sites:
            default_limit = min(default_limit, DEFAULT_MAX_SITE_STREAMS)
        return self.max_streams or default_limit

    @property
    def weather_height_m(self) -> float:
        return self.weather.height or self.default_weather_height_m

    def is_asset_served(self, asset: str) -> bool:
        return not self.assets or any(fnmatchcase(asset, pattern) for pattern in self.assets)

    def make_decoder(self) -> Decoder:
        return Decoder(self.topic, self.payload, self.spec.kind_type.signals, self.step)

    def make_advance_decoder(self) -> AdvanceDecoder:
        site_names = [site.name for site in self.site_config.sites if not site.has_member(site.name)]
        topics, aggregate_names = (self.weather.topic, self.schedule.topic), {*site_names, *self.total_names}
        return AdvanceDecoder(*topics, self.weather_height_m, self.is_asset_served, aggregate_names)

    @model_validator(mode="after")
    def _reject_unused_tables(self) -> Self:
        uses_schedules = not {"power", "level"}.isdisjoint(self.spec.kind_type.targets)
        is_used_by_key = {
            "weather": self.has_site_features,
            "sites": self.has_site_features,
            "schedule": uses_schedules,
        }
        for key, is_used in is_used_by_key.items():
            if not is_used and key in self.model_fields_set:
                raise ValueError(f"{key} is for power and tide groups, and this one is {self.kind}; remove it")
        return self

    @model_validator(mode="after")
    def _validate_decoder(self) -> Self:
        self.make_decoder()
        return self

    @model_validator(mode="after")
    def _validate_asset_names(self) -> Self:
        for asset in self.asset_settings:
            if not self.is_asset_served(asset):
                raise ValueError(f"asset_settings.{asset} has no effect: {asset!r} matches no pattern in assets")
        return self

    @model_validator(mode="after")
    def _validate_ramp(self) -> Self:
        if self.ramp:
            self.ramp.count_window_slots(self.spec.kind_type, self.step, self.horizon)
        return self

    @model_validator(mode="after")
    def _validate_sites(self) -> Self:
        if self.advance_topics and len(set(filters := self.topic_filters)) < len(filters):
            raise ValueError("topic, weather.topic and schedule.topic must differ")
        totals = self.total_names
        if totals and "power" not in self.spec.kind_type.targets:
            raise ValueError(f"a site's total is a sum of power, and this group is {self.kind}; remove total")
        if len(set(totals)) < len(totals):
            raise ValueError("two sites have the same total; give each its own name")
        return self
