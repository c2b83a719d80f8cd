"""The keys of a power group."""

from pydantic import Field

from streamer.core.settings import Section


class PowerOptions(Section):
    rated_kw: float | None = Field(None, gt=0)
