"""Reads the config again for a running daemon."""

from pathlib import Path

from streamer.config.settings import Settings, load_settings
from streamer.core.errors import UserError
from streamer.daemon.startup import require_groups


def load_changed_settings(path: Path, current: Settings) -> Settings:
    """Return the settings in `path`. Raise UserError if they are invalid, or change a key that needs a restart."""
    settings = load_settings(path)
    require_groups(settings)
    for group in settings.groups.values():
        group.check_files()
    old_values, new_values = _get_startup_values(current), _get_startup_values(settings)
    if changed_keys := [key for key, value in old_values.items() if new_values[key] != value]:
        raise UserError(f"a change of {', '.join(changed_keys)} needs a restart")
    return settings


def _get_startup_values(settings: Settings) -> dict[str, object]:
    """Return the settings that are bound to a socket or to the store."""
    tables = {"mqtt": settings.mqtt, "metrics": settings.metrics}
    values = {f"{table_name}.{key}": value for table_name, table in tables.items() for key, value in table}
    return values | {"state.dir": settings.state.dir}
