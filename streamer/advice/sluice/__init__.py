"""Sluice advice."""
