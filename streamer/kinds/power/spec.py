"""The power kind."""

lazy from numpy.random import Generator

from streamer.core.per_asset import PerAsset
from streamer.engine.kind import Array
from streamer.kinds.power.features import Power
from streamer.kinds.power.network import NETWORK
from streamer.kinds.power.settings import PowerOptions
from streamer.kinds.spec import KindLimits, KindSpec
lazy from streamer.kinds.power.simulator import simulate_power  # imports scipy
lazy from streamer.kinds.power.training import PowerTraining  # imports torch


class PowerSpec(KindSpec[PowerOptions]):
    kind_type = Power
    options_type = PowerOptions
    asset_option_keys = ("rated_kw",)
    limits = KindLimits(
        default_max_streams=5000,
        max_journal_slots=40_000,
        min_journal_slots_per_stream=40,
        update_batch_size=16,
        min_suggested_step_s=600,
    )
    network = NETWORK
    sort_order = 2

    def create_kind(self, step: float, horizon: int | None, options: PerAsset[PowerOptions]) -> Power:
        return Power(step, horizon, options.map_values(lambda asset_options: asset_options.rated_kw))

    def create_training_strategy(self, options: PowerOptions) -> PowerTraining:
        return PowerTraining()

    def simulate(self, random: Generator, times: Array) -> dict[str, Array]:
        return simulate_power(random, times)


SPEC = PowerSpec()
