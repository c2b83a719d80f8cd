"""Simulated machines that follow the advice in a backtest."""
