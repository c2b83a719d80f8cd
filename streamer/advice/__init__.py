"""Yaw and sluice advice."""
