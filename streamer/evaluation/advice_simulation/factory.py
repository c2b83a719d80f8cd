"""Chooses the simulated machine for an advisor."""

import math

from streamer.advice.sluice.advisor import SluiceAdvisor
from streamer.advice.yaw.advisor import YawAdvisor
from streamer.core.errors import UserError
from streamer.core.times import format_time
from streamer.evaluation.advice_simulation.simulation import AdviceSimulation
from streamer.evaluation.advice_simulation.sluice import SimulatedTidalPlant
from streamer.evaluation.advice_simulation.yaw import SimulatedNacelle
from streamer.inputs.files.reader import Table
from streamer.pipeline.pipeline import Pipeline


def create_advice_simulation(pipeline: Pipeline, table: Table, start: float | None) -> AdviceSimulation:
    """Return a simulation of the stream in `table`, from `start` or else from its first forecast."""
    start = -math.inf if start is None else start
    if start > table.times[-1]:
        last_time = format_time(float(table.times[-1]))
        raise UserError(f"--advice-from {format_time(start)} is after the last reading; give a time before {last_time}")
    advisor, kind = pipeline.advisor, pipeline.kind
    if isinstance(advisor, SluiceAdvisor) and (plant := advisor.plants.default):
        return AdviceSimulation(pipeline, advisor, SimulatedTidalPlant(plant, table, advisor.stale_after), start)
    if isinstance(advisor, YawAdvisor):
        return AdviceSimulation(pipeline, advisor, SimulatedNacelle(advisor.settings, kind, table, start), start)
    if "level" in kind.targets:
        raise UserError("sluice advice needs a plant; give its file with --plant (deploy/plant.toml is an example)")
    if "wind_direction" in kind.targets:
        raise UserError("yaw advice is switched off; set yaw.enabled = true")
    raise UserError("there is advice for --kind wind and --kind tide only; leave out --advice")
