"""Tools for connecting to a broker: discovery, config checks, traffic recording and the demo."""
