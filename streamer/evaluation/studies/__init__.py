"""Reproductions of the published methods' own experiments, on any file."""
