"""A group's subtables for the inputs that are known in advance, its sites and its ramps."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, HttpUrl, model_validator

from streamer.core.settings import Duration, Section
from streamer.core.times import format_duration
from streamer.engine.kind import Kind
from streamer.engine.ramps import RampDefinition
from streamer.inputs.payloads.topics import MAX_ASSET_LENGTH, TopicPattern


def _validate_topic(topic: str) -> str:
    if "signal" in TopicPattern(topic).placeholders:
        raise ValueError("these messages contain their field names; write + instead of {signal}")
    return topic


Topic = Annotated[str, AfterValidator(_validate_topic)]


class WeatherSettings(Section):
    topic: Topic | None = None
    height: float | None = Field(None, gt=0, le=1000)  # metres; of a run's winds, the nearest to this is used
    urls: dict[str, HttpUrl] = Field(default_factory=dict, exclude=True, repr=False)  # they may hold API keys
    contact: str = Field("", pattern=r"^[ -~]*$")  # for the User-Agent header

    @model_validator(mode="after")
    def _validate_urls(self) -> Self:
        if self.urls and not self.topic:
            raise ValueError("weather.urls needs a topic to publish on; add weather.topic")
        if len({TopicPattern(str(self.topic)).format(asset=location) for location in self.urls}) < len(self.urls):
            raise ValueError("several weather.urls need {asset} in weather.topic")
        return self


class ScheduleSettings(Section):
    topic: Topic | None = None


class SiteSettings(Section):
    assets: tuple[str, ...] = Field(min_length=1)
    total: str | None = Field(None, min_length=1, max_length=MAX_ASSET_LENGTH)


class RampSettings(Section):
    window: Duration = Field(gt=0)
    size_kw: float | None = Field(None, gt=0)
    size_fraction: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if (self.size_kw is None) == (self.size_fraction is None):
            raise ValueError("a ramp needs one size: size_kw, or size_fraction of the rated power")
        return self

    def count_window_slots(self, kind_type: type[Kind], step: float, horizon: int | None) -> int:
        """Raise ValueError if the ramp does not suit the group."""
        if "power" not in kind_type.targets:
            raise ValueError(f"a ramp is a change in power, and the kind is {kind_type.name}; remove it")
        horizon_s = step * (horizon or kind_type.default_horizon)
        if self.window % step or self.window > horizon_s:
            limits = f"the step, {format_duration(step)}, up to the horizon, {format_duration(horizon_s)}"
            raise ValueError(f"the ramp's window must be a multiple of {limits}")
        return round(self.window / step)

    def build_definition(self, kind: Kind) -> RampDefinition:
        window_slots = self.count_window_slots(type(kind), kind.step, kind.horizon)
        return RampDefinition(window_slots, self.size_kw, self.size_fraction)
