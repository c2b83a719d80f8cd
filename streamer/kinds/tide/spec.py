"""The tide kind."""

from typing import Any

lazy from numpy.random import Generator

from streamer.advice.advisor import Advisor
from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.sluice.plant import read_plant
from streamer.core.per_asset import PerAsset
from streamer.engine.engine import Engine
from streamer.engine.kind import Array
from streamer.kinds.spec import KindLimits, KindSpec
from streamer.kinds.tide.constants import read_constants
from streamer.kinds.tide.features import Tide
from streamer.kinds.tide.network import NETWORK
from streamer.kinds.tide.settings import TideOptions
lazy from streamer.kinds.tide.simulator import simulate_tide  # imports scipy
lazy from streamer.kinds.tide.training import TideTraining  # imports torch


class TideSpec(KindSpec[TideOptions]):
    kind_type = Tide
    options_type = TideOptions
    asset_option_keys = ("sluice",)
    limits = KindLimits(
        default_max_streams=300, max_journal_slots=10_000, update_batch_size=1, min_suggested_step_s=360
    )
    network = NETWORK
    sort_order = 3

    def create_kind(self, step: float, horizon: int | None, options: PerAsset[TideOptions]) -> Tide:
        constants = read_constants(options.default.constants) if options.default.constants else None
        return Tide(step, horizon, options.default.latitude, constants)

    def create_advisor(self, engine: Engine, options: PerAsset[TideOptions]) -> Advisor | None:
        settings = options.map_values(lambda one: one.sluice)
        plants = settings.map_values(lambda one: read_plant(one.plant) if one.enabled and one.plant else None)
        if not any(plants.list_values()):
            return None
        return SluiceAdvisor(engine, plants, settings.map_values(lambda one: one.replan))

    def create_training_strategy(self, options: TideOptions) -> TideTraining:
        return TideTraining()

    def simulate(self, random: Generator, times: Array) -> dict[str, Array]:
        return simulate_tide(random, times)

    def check_files(self, options: TideOptions) -> None:
        if options.constants:
            read_constants(options.constants)
        if options.sluice.plant:
            read_plant(options.sluice.plant)

    def describe_options(self, options: TideOptions) -> dict[str, Any]:
        description = super().describe_options(options)
        if options.sluice.plant:
            description["sluice"]["plant_file"] = options.sluice.plant.read_text(encoding="utf-8-sig")
        return description


SPEC = TideSpec()
