"""The `asset_settings` table of a group, in which one asset overrides options of its kind."""

from typing import Any

from pydantic import ValidationError

from streamer.core.settings import Section, format_validation_error
from streamer.kinds.spec import KindSpec

type Table = dict[str, Any]


def parse_asset_options(spec: KindSpec[Any], group_table: Table, asset: str, asset_table: Table) -> Section:
    """Return the options in `group_table`, overridden key by key by `asset_table`. Raise ValueError if invalid."""
    source = f"asset_settings.{asset}"
    if invalid_keys := sorted(asset_table.keys() - set(spec.asset_option_keys)):
        valid_keys = ", ".join(spec.asset_option_keys) or "no key"
        raise ValueError(f"{source}.{invalid_keys[0]} is not an asset setting; a {spec.name} asset takes {valid_keys}")
    try:
        return spec.options_type.model_validate(merge_tables(group_table, asset_table))
    except ValidationError as error:
        raise ValueError(str(format_validation_error(source, error))) from None


def merge_tables(base: Table, overrides: Table) -> Table:
    merged = base | overrides
    for key in base.keys() & overrides.keys():
        if isinstance(base[key], dict) and isinstance(overrides[key], dict):
            merged[key] = merge_tables(base[key], overrides[key])
    return merged
