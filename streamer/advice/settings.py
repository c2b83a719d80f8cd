"""The `yaw` table of a wind group and the `sluice` table of a tide group."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from streamer.core.settings import Duration, Section
from streamer.core.times import HOUR


class YawSettings(Section):
    enabled: bool = True
    wear_price: float = Field(1.0, gt=0, description="Higher makes fewer moves and loses more energy")
    rate_deg_s: float = Field(0.5, gt=0, le=30, description="How fast the nacelle turns")
    min_interval: Duration = Field(60.0, description="Minimum time from the end of a move to the next")
    cut_in_m_s: float = Field(3.0, ge=0, description="No move below this wind speed")
    rated_m_s: float = Field(12.5, gt=0, description="The wind speed at which the turbine reaches rated power")
    cut_out_m_s: float = Field(25.0, gt=0, description="No advice above this wind speed")
    max_twist_deg: float = Field(720.0, ge=180, description="Cable twist allowed either side of untwisted")
    offset_deg: float = Field(0.0, ge=-180, le=180, description="Calibration, added to the measured direction")

    @model_validator(mode="after")
    def _validate_speeds_above_cut_in(self) -> Self:
        for key, speed_m_s in (("rated_m_s", self.rated_m_s), ("cut_out_m_s", self.cut_out_m_s)):
            if speed_m_s <= self.cut_in_m_s:
                raise ValueError(f"{key} = {speed_m_s:g} must be above cut_in_m_s = {self.cut_in_m_s:g}")
        return self


class SluiceSettings(Section):
    enabled: bool = True
    plant: Path | None = Field(None, description="The plant file; without it there is no advice")
    replan: Duration = Field(float(HOUR), gt=0, le=6 * HOUR, description="Maximum time between plans")
