"""A complete kind in one module: air temperature, with one option and no network."""

import numpy as np

from streamer.core.settings import Section
from streamer.engine.kind import Features, Kind
from streamer.kinds.spec import KindSpec


class Air(Kind):
    name = "air"
    signals = targets = inputs = channels = ("temperature",)
    window, context_length, default_horizon = 4, 32, 3

    def build_features(self, history, slots, covariates):
        last = history[..., -1:]
        recent = np.nan_to_num(history[..., -self.window :] - last)
        scale = np.ones(last.shape[:2], np.float32)
        return Features(
            anchor=last,
            scale=scale,
            baseline=np.zeros_like(scale),
            regressors=recent,
            window=recent.transpose(0, 2, 1),
            context=recent[:, 0],
            basis_forecasts=recent[..., None],
            cluster_window=recent[:, 0],
        )


class AirOptions(Section):
    decimals: int = 2


class AirSpec(KindSpec[AirOptions]):
    kind_type = Air
    options_type = AirOptions

    def create_kind(self, step, horizon, options):
        kind = Air(step, horizon)
        kind.decimals = options.default.decimals
        return kind


SPEC = AirSpec()
