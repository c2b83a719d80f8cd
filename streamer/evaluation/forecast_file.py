"""Writes the CSV file of `backtest --forecasts`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamer.core.times import format_time
from streamer.engine.distribution import DEFAULT_QUANTILES, compute_quantiles, format_quantile_name
from streamer.engine.forecasts import EXPERTS, Forecasts
from streamer.engine.kind import VALUE, Array, Kind
from streamer.engine.ramps import DIRECTIONS, RampDefinition, compute_ramp_probabilities
from streamer.rendering.cells import escape_formula

_NEEDS_QUOTES = re.compile(r'[",\r\n]')


@dataclass(frozen=True)
class ForecastFileOptions:
    expert: str | None = None  # None is the blend
    quantiles: Sequence[float] = DEFAULT_QUANTILES
    origins: Array | None = None  # epoch seconds; None is all
    assets: Sequence[str] | None = None  # the names by row; None omits the column
    ramp: RampDefinition | None = None


class ForecastWriter:
    def __init__(self, file: BinaryIO, kind: Kind, options: ForecastFileOptions) -> None:
        self._file, self._kind, self._options = file, kind, options
        self._names = ["origin", "lead", "signal", "value", *map(format_quantile_name, options.quantiles)]
        self._names += [f"ramp_{direction}" for direction in DIRECTIONS] if options.ramp else []
        self._names += ["asset"] if options.assets is not None else []
        file.write(",".join(self._names).encode() + b"\n")

    def write_forecasts(self, forecasts: Forecasts) -> None:
        """Append a row for each origin, target and lead that has a finite value."""
        options = self._options
        if options.origins is not None:
            forecasts = forecasts.select(np.isin(forecasts.origins, options.origins))
        if not len(forecasts):
            return
        values = self._compute_values(forecasts)
        origin_indices, target_indices, lead_indices = np.nonzero(np.isfinite(values[..., VALUE]))
        origins = pa.array(map(format_time, forecasts.origins.tolist()), pa.string())
        columns = [
            origins.take(origin_indices),
            lead_indices + 1,
            pa.array(self._kind.targets).take(target_indices),
            *values[origin_indices, target_indices, lead_indices].T,
        ]
        if options.ramp:
            probabilities = compute_ramp_probabilities(self._kind, forecasts, options.ramp).round(3)
            columns += [pa.array(one, from_pandas=True) for one in probabilities[origin_indices, :, lead_indices].T]
        quoting_style = "none"
        if options.assets is not None:
            columns.append(pa.array(map(escape_formula, options.assets)).take(forecasts.rows[origin_indices]))
            quoting_style = "needed" if any(map(_NEEDS_QUOTES.search, options.assets)) else "none"
        write_options = csv.WriteOptions(include_header=False, quoting_style=quoting_style)
        csv.write_csv(pa.table(columns, self._names), self._file, write_options)

    def _compute_values(self, forecasts: Forecasts) -> Array:
        """Return [N, targets, leads, 1 + quantiles], with one more decimal than a message has."""
        expert, levels = self._options.expert, self._options.quantiles
        values = forecasts.expert_values[:, :, EXPERTS.index(expert)] if expert else forecasts.values
        if tuple(levels) != DEFAULT_QUANTILES:
            values = np.concatenate(
                [values[:, :, [VALUE]], compute_quantiles(self._kind, forecasts, levels, values)], 2
            )
        return self._kind.round_values(values, 1).swapaxes(2, 3)
