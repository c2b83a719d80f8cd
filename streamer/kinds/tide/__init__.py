"""Sea level at a gauge."""
