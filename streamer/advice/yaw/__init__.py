"""Yaw advice."""
