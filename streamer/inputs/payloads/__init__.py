"""Decoding of MQTT messages into readings."""
