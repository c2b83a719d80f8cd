"""The keys of a tide group."""

from pathlib import Path

from pydantic import Field

from streamer.advice.settings import SluiceSettings
from streamer.core.settings import Section


class TideOptions(Section):
    latitude: float | None = Field(None, ge=-90, le=90)
    constants: Path | None = None
    sluice: SluiceSettings = SluiceSettings()
