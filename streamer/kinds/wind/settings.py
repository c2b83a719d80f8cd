"""The keys of a wind group."""

from typing import Literal

from streamer.advice.settings import YawSettings
from streamer.core.settings import Section

Arrangement = Literal["auto", "shared", "per-cluster"]


class WindOptions(Section):
    arrangement: Arrangement = "auto"
    yaw: YawSettings = YawSettings()
