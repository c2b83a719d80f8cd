"""The daemon's pipeline and trainer, run over a file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamer.config.groups import ModelSettings
from streamer.config.sections import TrainingSettings
from streamer.core.errors import UserError
from streamer.core.weather import WeatherRun
from streamer.engine.forecasts import Forecasts
from streamer.engine.resampler import Resampler
from streamer.engine.site_config import Site, SiteConfig
from streamer.engine.sites.barrier import SiteBarrier
from streamer.engine.sites.membership import Membership
from streamer.engine.slots import CLOSED, Slots
from streamer.engine.types import Array
from streamer.evaluation.advice_simulation.factory import create_advice_simulation
from streamer.evaluation.backtest_inputs import iter_event_batches
from streamer.inputs.files.reader import Table
from streamer.pipeline.events import ModelActivated, TrainingFinished
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.training.history import build_series
from streamer.training.outcome import Outcome
lazy from streamer.training.fine_tuning import fine_tune

SITE_NAME = "<site>"
# Slots per batch, a multiple of each kind's block length. A fine-tuned network is activated one batch after it is due.
BATCH_SLOTS = 96


class Backtest:
    """Iterate it to get a forecast from every slot."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        settings: ModelSettings,
        training: TrainingSettings,
        simulate_advice: bool = False,
        advice_from: float | None = None,
        weather_runs: Sequence[WeatherRun] = (),
        total_name: str | None = None,
        uses_neighbours: bool = True,
    ) -> None:
        """`tables` are the members of one site, by asset name."""
        if total_name in tables:
            raise UserError(f"the file already has an asset named {total_name!r}; give the total another name")
        if simulate_advice and len(tables) > 1:
            raise UserError("advice is simulated for one asset; choose one with --where")
        self.settings, self._tables, self._weather_runs, self._training = settings, tables, weather_runs, training
        self._model, self._trained_until = settings.load_model(None, 0), 0.0
        sites = (Site(SITE_NAME, ("*",), total_name),) if total_name or (len(tables) > 1 and uses_neighbours) else ()
        spec = PipelineSpec(
            "backtest",
            settings,
            lambda _: self._model,
            train_every_s=training.every,
            is_backtest=True,
            site_config=SiteConfig(bool(weather_runs), sites, uses_neighbours and len(tables) > 1),
        )
        self._pipeline = Pipeline(spec)
        self.kind, self.engine = self._pipeline.kind, self._pipeline.engine
        self._check_inputs(total_name)
        self.engine.resampler.register_assets([*tables, *filter(None, [total_name])])
        self.closed = self._resample_tables()  # all slots, which forecasts are scored against
        self.runs: list[dict[str, Any]] = []
        self.advice_simulation = None
        if simulate_advice:
            self.advice_simulation = create_advice_simulation(self._pipeline, next(iter(tables.values())), advice_from)

    def __iter__(self) -> Iterator[Forecasts]:
        outcome: Outcome | None = None
        last_slot = self.closed.slots.max()
        for events in iter_event_batches(self._tables, self._weather_runs, self.kind.step, BATCH_SLOTS):
            for forecasts in self._pipeline.apply(*events).forecasts:
                if self.advice_simulation:
                    self.advice_simulation.add_forecasts(forecasts)
                yield forecasts
            if outcome and outcome.verdict == "adopted":
                self._activate_model(outcome)
            outcome = None
            if self._training.enabled and self._pipeline.needs_training:
                rows = self.engine.get_started_rows()
                newest_slot = self.engine.get_newest_slots(rows).max()
                if newest_slot + BATCH_SLOTS <= last_slot:
                    outcome = self._train_network(rows, newest_slot)

    def _check_inputs(self, total_name: str | None) -> None:
        features = self.kind.make_site_features()
        if self._weather_runs and features is None:
            raise UserError(f"a {self.kind.name} forecast does not use --weather")
        if total_name and not (features and features.has_total):
            raise UserError(f"a {self.kind.name} forecast has no --total")
        names = dict.fromkeys(name for table in self._tables.values() for name in table.values)
        self.kind.require_target(
            {name: np.concatenate([table.values.get(name, []) for table in self._tables.values()]) for name in names}
        )

    def _resample_tables(self) -> Slots:
        """Return the slots of every asset and of the total, with the engine's rows."""
        resampler = Resampler(self.kind.signals, self.kind.step)
        resampler.register_assets(self.engine.assets)
        for asset, table in self._tables.items():
            resampler.add_readings(table.iter_readings(asset))
        if (closed := resampler.drain_slots()) is None:
            raise UserError("the file does not fill one slot; use a shorter --step or a longer file")
        closed = closed.select(closed.modes == CLOSED)
        if len(self.engine.assets) == len(self._tables):
            return closed
        barrier = SiteBarrier(resampler, Membership(self.engine.site_config.sites), self.kind.horizon)
        barrier.add_slots(closed, (closed.slots.max() + 1) * self.kind.step)
        barrier.add_slots(None, barrier.get_next_deadline())
        return barrier.drain_batches()[0]

    def _train_network(self, rows: Array, newest_slot: int) -> Outcome:
        """Fine-tune on the slots of `rows` up to `newest_slot`, which the pipeline has seen."""
        assert self._model is not None
        self._pipeline.apply(TrainingFinished())
        engine, past = self.engine, self.closed.select(self.closed.slots <= newest_slot)
        summaries = {row: engine.forecaster.covariates.get_summary(row) for row in rows.tolist()}
        outcome = fine_tune(
            self.kind,
            self.settings.create_training_strategy(),
            build_series(self.kind, past, summaries),
            self._model,
            self._trained_until,
            engine.regimes.seeded_centres,
            engine.training_schedule.max_stream_slots,
            self._training.steps,
        )
        self.runs.append({"time": float(newest_slot * self.kind.step), "verdict": outcome.verdict, **outcome.report})
        return outcome

    def _activate_model(self, outcome: Outcome) -> None:
        version = self._pipeline.model_state.version + 1
        self._model, self._trained_until = self.settings.load_model(outcome.weights, version), outcome.trained_until
        self._pipeline.apply(ModelActivated(version))
