"""Parsing of MQTT payloads and files into readings."""
