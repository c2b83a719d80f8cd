"""The yaw settings of a batch of turbines, in a form that broadcasts against its arrays."""

from collections.abc import Sequence
from typing import NamedTuple

from streamer.advice.settings import YawSettings
from streamer.core.per_asset import PerAsset
from streamer.engine.kind import Array


class YawParameters(NamedTuple):
    """The numeric fields of `YawSettings`. Each is one value for every turbine, or [N]."""

    enabled: float | Array
    wear_price: float | Array
    rate_deg_s: float | Array
    min_interval: float | Array
    cut_in_m_s: float | Array
    rated_m_s: float | Array
    cut_out_m_s: float | Array
    max_twist_deg: float | Array
    offset_deg: float | Array

    @classmethod
    def from_settings(cls, settings: YawSettings) -> YawParameters:
        return cls(*(float(getattr(settings, name)) for name in cls._fields))


def select_parameters(parameters: PerAsset[YawParameters], assets: Sequence[str], rows: Array) -> YawParameters:
    """Return the parameters of `rows`, which index `assets` and must not be empty."""
    if not parameters.overrides:
        return parameters.default
    return YawParameters(*parameters.get_row_values(assets, rows).T)
