"""Metrics, the status page and their HTTP server."""
