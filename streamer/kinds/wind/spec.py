"""The wind kind."""

lazy from numpy.random import Generator

from streamer.advice.advisor import Advisor
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.per_asset import PerAsset
from streamer.engine.engine import Engine
from streamer.engine.kind import Array
from streamer.kinds.spec import KindLimits, KindSpec
from streamer.kinds.wind.features import Wind
from streamer.kinds.wind.network import NETWORK
from streamer.kinds.wind.settings import WindOptions
lazy from streamer.kinds.wind.simulator import simulate_wind  # imports scipy
lazy from streamer.kinds.wind.training import WindTraining  # imports torch


class WindSpec(KindSpec[WindOptions]):
    kind_type = Wind
    options_type = WindOptions
    asset_option_keys = ("yaw",)
    limits = KindLimits(
        default_max_streams=50_000, max_journal_slots=200_000, update_batch_size=64, min_suggested_step_s=60
    )
    network = NETWORK
    sort_order = 1

    def create_advisor(self, engine: Engine, options: PerAsset[WindOptions]) -> Advisor | None:
        yaw = options.map_values(lambda asset_options: asset_options.yaw)
        is_enabled = any(settings.enabled for settings in yaw.list_values())
        return YawAdvisor(engine, yaw.default, yaw.overrides) if is_enabled else None

    def create_training_strategy(self, options: WindOptions) -> WindTraining:
        return WindTraining(options.arrangement)

    def simulate(self, random: Generator, times: Array) -> dict[str, Array]:
        return simulate_wind(random, len(times))


SPEC = WindSpec()
