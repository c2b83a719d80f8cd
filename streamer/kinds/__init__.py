"""All that differs between wind, power and tide."""
