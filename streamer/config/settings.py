"""Loading of the config file and the environment."""

import logging
import os
import re
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from streamer.config.asset_settings import merge_tables
from streamer.config.groups import GroupSettings
from streamer.config.sections import LogSettings, MetricsSettings, MqttSettings, Name, StateSettings, TrainingSettings
from streamer.core.errors import UserError
from streamer.core.settings import Section, format_validation_error, read_toml
from streamer.kinds.registry import get_kind_specs

log = logging.getLogger(__name__)

ENV_PREFIX = "STREAMER_"
PASSWORD_CREDENTIAL = "mqtt-password"
# Kubernetes defines these for each service whose name starts with "streamer".
_SERVICE_VARIABLE = re.compile(r"^\w*?_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)|PORT=(tcp|udp|sctp)://)")


class Settings(Section):
    mqtt: MqttSettings = MqttSettings()
    metrics: MetricsSettings = MetricsSettings()
    state: StateSettings = Field(default_factory=StateSettings)
    training: TrainingSettings = TrainingSettings()
    log: LogSettings = LogSettings()
    groups: dict[Name, GroupSettings] = Field(default_factory=dict)

    def get_group(self, name: str | None) -> tuple[str, GroupSettings]:
        """Return the name and settings of group `name`, which may be None if there is only one group."""
        if name is None and len(self.groups) == 1:
            return next(iter(self.groups.items()))
        if name not in self.groups:
            problem = "name a group with --group" if name is None else f"there is no group {name!r}"
            raise UserError(f"{problem}; the config has {', '.join(self.groups) or 'none'}")
        return name, self.groups[name]


class _EnvironmentSchema(BaseSettings, Settings):
    """Tells `EnvSettingsSource` how variables map to keys."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_nested_delimiter="__", frozen=True)


def load_settings(path: Path) -> Settings:
    """Read the config file at `path`, and apply the systemd password credential and the environment."""
    tables = read_toml(path)
    _resolve_config_paths(tables, path.resolve().parent)
    variables = [variable for variable in os.environ if variable.upper().startswith(ENV_PREFIX)]
    for variable in variables:
        _check_variable_name(variable)
    if (password := _read_password_credential()) is not None:
        tables.setdefault("mqtt", {})["password"] = password
    try:
        overrides = EnvSettingsSource(_EnvironmentSchema)()
        return Settings.model_validate(merge_tables(_expand_shorthands(tables), _expand_shorthands(overrides)))
    except ValidationError as error:
        raise format_validation_error(f"{path} with {ENV_PREFIX}* variables" if variables else path, error) from None
    except SettingsError as error:
        raise UserError(f"{error}; write one variable for each key, as in {ENV_PREFIX}MQTT__HOST") from None


def _check_variable_name(variable: str) -> None:
    """Raise UserError for a misspelt setting, which would be ignored. Other variables may share the prefix."""
    name = variable.upper().removeprefix(ENV_PREFIX).lower()
    is_setting = name.partition("__")[0] in Settings.model_fields
    if is_setting or _SERVICE_VARIABLE.search(f"{variable}={os.environ[variable]}"):
        return
    message = f"{variable} is not a setting; write {ENV_PREFIX}TABLE__KEY, as in {ENV_PREFIX}MQTT__HOST"
    if "__" in name or name.partition("_")[0] in Settings.model_fields:
        raise UserError(message)
    log.warning(message)


def _expand_shorthands(tables: dict[str, Any]) -> dict[str, Any]:
    """Replace, in place, each string that abbreviates a table, so that merging keeps the keys of both sides."""
    for group in _list_subtables(tables, "groups"):
        if isinstance(group, dict) and isinstance(group.get("payload"), str):
            group["payload"] = {"format": group["payload"]}
        payload = group.get("payload") if isinstance(group, dict) else None
        if isinstance(payload, dict) and isinstance(signals := payload.get("signals"), dict):
            signals |= {signal: {"from": entry} for signal, entry in signals.items() if isinstance(entry, str)}
    return tables


def _read_password_credential() -> str | None:
    directory = os.environ.get("CREDENTIALS_DIRECTORY")
    if directory and (path := Path(directory, PASSWORD_CREDENTIAL)).exists():
        return path.read_text(encoding="utf-8").rstrip("\r\n")
    return None


def _resolve_config_paths(tables: dict[str, Any], directory: Path) -> None:
    """Resolve relative paths against the config file's `directory`, so that the working directory has no effect."""
    if "STATE_DIRECTORY" not in os.environ and isinstance(state := tables.setdefault("state", {}), dict):
        state.setdefault("dir", "state")
    _resolve_table_paths(tables, Settings, directory)
    for group in _list_subtables(tables, "groups"):
        for table in (group, *_list_subtables(group, "asset_settings")):
            for spec in get_kind_specs().values():
                _resolve_table_paths(table, spec.options_type, directory)


def _list_subtables(table: object, key: str) -> list[object]:
    """Return the values of `table[key]`, or an empty list if either is not a table."""
    subtables = table.get(key) if isinstance(table, dict) else None
    return list(subtables.values()) if isinstance(subtables, dict) else []


def _resolve_table_paths(table: object, model_type: type[BaseModel], directory: Path) -> None:
    """Resolve, in place, each value of `table` and its subtables that `model_type` declares as a Path."""
    if not isinstance(table, dict):
        return
    for key, field in model_type.model_fields.items():
        value, annotation = table.get(key), field.annotation
        if isinstance(value, str) and Path in (annotation, *get_args(annotation)):
            table[key] = directory / Path(value).expanduser()
        elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
            _resolve_table_paths(value, annotation, directory)
