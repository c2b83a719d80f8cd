"""Signals, time, errors, logging and quality flags."""
