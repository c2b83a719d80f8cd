"""Backtests, reports and studies."""
