"""Turns readings into forecasts. It is deterministic, and owns no socket, file or clock."""
