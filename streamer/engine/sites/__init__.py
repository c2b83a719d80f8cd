"""The stage after the plain forecast, which adds weather runs and neighbours, and forecasts site totals."""
