"""The config file and the environment, as frozen settings."""
