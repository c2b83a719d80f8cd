"""Inputs that are known in advance: weather runs and schedules."""
