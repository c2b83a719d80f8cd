"""Forecasts of a simulated site, for the tests of what is derived from them."""

from streamer.config.groups import ModelSettings
from streamer.config.sections import TrainingSettings
from streamer.engine.forecasts import concatenate_forecasts
from streamer.evaluation.backtest import Backtest
from tests.support.sites import STEPS, make_site


def run_short_backtest(kind_name, table=None, **settings):
    """Return the kind, and a forecast from every slot of `table`."""
    model_settings = ModelSettings(kind=kind_name, step=f"{STEPS[kind_name]}s", **settings)
    backtest = Backtest({"a": table or make_site(kind_name, 200)}, model_settings, TrainingSettings(enabled=False))
    return backtest.kind, concatenate_forecasts(list(backtest))
