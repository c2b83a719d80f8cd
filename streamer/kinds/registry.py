"""The known kinds.

A built-in kind is a package in `streamer.kinds` whose `spec` module defines `SPEC`. Another distribution adds a kind
with an entry point in the group `streamer.kinds` that refers to a `KindSpec` instance.
"""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from streamer.core.errors import UserError
from streamer.kinds.spec import KindSpec

ENTRY_POINT_GROUP = "streamer.kinds"

type _Specs = dict[str, KindSpec[Any]]


def get_kind_specs() -> dict[str, KindSpec[Any]]:
    """Return every kind's spec by name."""
    specs = sorted(_discover_specs().values(), key=lambda spec: (spec.sort_order, spec.name))
    return {spec.name: spec for spec in specs}


def get_kind_spec(name: str) -> KindSpec[Any]:
    if (spec := _discover_specs().get(name)) is None:
        raise UserError(f"unknown kind {name!r}; use one of {', '.join(get_kind_specs())}")
    return spec


def register_kind(spec: KindSpec[Any]) -> None:
    """Add a kind to this process only. The trainer process finds a kind only through an entry point."""
    _add_spec(_discover_specs(), spec)


@cache
def _discover_specs() -> _Specs:
    specs: _Specs = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.ispkg:
            _add_spec(specs, import_module(f"streamer.kinds.{module.name}.spec").SPEC)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        _add_spec(specs, _load_entry_point(entry_point))
    return specs


def _load_entry_point(entry_point: EntryPoint) -> KindSpec[Any]:
    source = f"entry point {entry_point.name} = {entry_point.value} in group {ENTRY_POINT_GROUP}"
    try:
        spec = entry_point.load()
    except (ImportError, AttributeError) as error:
        raise UserError(f"cannot load {source}: {error}") from error
    if not isinstance(spec, KindSpec):
        raise UserError(f"{source} must refer to a KindSpec instance, not {spec!r}")
    return spec


def _add_spec(specs: _Specs, spec: KindSpec[Any]) -> None:
    if specs.setdefault(spec.name, spec) is not spec:
        raise UserError(f"kind {spec.name!r} is defined twice; rename or uninstall {type(spec).__module__}")
