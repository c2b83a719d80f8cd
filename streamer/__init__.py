"""Streaming forecasts of wind, wind power and tide level, with advice for yaw and sluices."""
