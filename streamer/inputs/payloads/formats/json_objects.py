"""Extraction of nested values and stated units from a JSON object."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from streamer.core.cache import BoundedCache
from streamer.inputs.names import normalize_name
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH, FieldMapping
from streamer.inputs.units import find_unit

_UNIT_KEY = re.compile(r"(units?|uom)\Z", re.IGNORECASE)  # as in "unit" and "SpeedUnit"
is_unit_key = BoundedCache(_UNIT_KEY.search).__getitem__
_MAX_FIELDS, _MAX_KEYS = 20, 1000  # per object; they bound the search for units, which compares each pair


def expand_fields(
    fields: dict[str, Any], item: dict[str, Any], match_field: Callable[[str], list[FieldMapping]]
) -> tuple[dict[str, Any], dict[str, str], list[Any]]:
    """Return the fields with nested values under dotted names, their stated units, and those values' parents."""
    expanded, parents = dict(fields), {}
    units: dict[str, str] = {}
    pending = [(path, child) for path, child in fields.items() if type(child) is dict]
    for path, parent in pending:
        if match_field(path) and parent.keys() - {"unit", "units", "uom"} == {"value"}:
            expanded[path], parents[path] = parent["value"], parent
        elif len(path) <= MAX_NAME_LENGTH and not is_unit_key(path):
            for key, value in parent.items():
                if type(value) is dict:
                    pending.append((f"{path}.{key}", value))
                elif match_field(name := f"{path}.{key}"):
                    expanded[name], parents[name] = value, parent
    if not parents and not any(map(is_unit_key, item)):
        return fields, units, []
    top_level_rules = {field.rule for name in fields for field in match_field(name)}  # these take precedence
    for name in parents.keys() - fields.keys():
        if match_field(name)[0].rule in top_level_rules:
            del expanded[name], parents[name]
    for name in islice(filter(match_field, expanded), _MAX_FIELDS):
        field = match_field(name)[0]
        for parent in (item, parents.get(name, {})):
            for key in filter(is_unit_key, islice(parent, _MAX_KEYS)):
                unit, quantity = parent[key], normalize_name(_UNIT_KEY.sub("", key))
                if type(unit) is dict:  # units by field name
                    unit, quantity = unit.get(name.rpartition(".")[2]), ""
                is_applicable = not field.unit and type(unit) is str and quantity in normalize_name(name)
                if is_applicable and find_unit(field.rule.signal, unit[:MAX_NAME_LENGTH]):
                    units[name] = unit
    return expanded, units, [*parents.values()]
