"""Inference of the payload settings for a JSON document that follows no known gateway format."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streamer.commissioning.signal_guessing import guess_signal
from streamer.inputs.names import normalize_name
from streamer.inputs.payloads.formats.documents import as_list
from streamer.inputs.payloads.formats.generic_json import TIME_KEYS

_MIN_EPOCH_TIME = 978_307_200  # 2001-01-01; a smaller number is assumed to be a counter
_ASSET_KEY = re.compile(r"(asset|turbine|device|station|gauge|site|sensor|unit(?=id))(id|name|no)?|id|name")
_NAME_KEYS = ("name", "tag", "id", "key", "path", "metric")
_VALUE_KEYS = ("value", "v", "val")


def infer_json_settings(document: Any) -> dict[str, Any]:
    """Return a `payload` table for `document`, which is an object or an array that starts with one."""
    records_path, records = _find_records(document)
    first_record = records[0]
    if not records_path and _is_keyed_by_asset(first_record):
        return {"format": "json", "records": "{asset}"}
    value_key = next((key for key in _VALUE_KEYS if key in first_record), None)
    name_key = _find_name_key(records) if value_key else None
    settings = {
        "format": "json",
        "records": records_path,
        "value": value_key,
        "name": name_key,
        "time": _find_time_path(first_record, as_list(document)[0]),
        "asset": _find_asset_path(first_record, name_key),
    }
    return {key: value for key, value in settings.items() if value}


def iter_numeric_fields(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield (path, value) for each numeric leaf of `document`."""
    return ((path, value) for path, value in _iter_leaves(document) if is_numeric(value))


def is_numeric(value: Any) -> bool:
    """Return whether `value` is a number, a boolean, a decimal string or null."""
    return value is None or type(value) in (int, float, bool) or bool(re.fullmatch(r"-?\d+\.?\d*", str(value)[:40]))


def _find_records(document: Any) -> tuple[str, list[Any]]:
    """Return the path and content of the first array of objects, or ("", the top level) if that has a signal."""
    if type(document) is dict and not any(guess_signal(path) for path, _ in iter_numeric_fields(document)):
        for path, value in _iter_leaves(document):
            if type(value) is list and value and type(value[0]) is dict:
                return path, value
    return "", as_list(document)


def _is_keyed_by_asset(record: dict[str, Any]) -> bool:
    """Return whether `record` has several child objects with identical keys, which include a signal."""
    children = [value for value in record.values() if type(value) is dict]
    if len(children) < 2 or any(child.keys() != children[0].keys() for child in children):
        return False
    return any(map(guess_signal, children[0]))


def _find_name_key(records: list[Any]) -> str | None:
    """Return the key whose value names a signal in any of `records`."""
    for key in _NAME_KEYS:
        for record in records:
            if type(record) is dict and type(record.get(key)) is str and guess_signal(record[key]):
                return key
    return None


def _find_time_path(*documents: dict[str, Any]) -> str | None:
    """Return the path of the first timestamp, or None if there is none or the decoder finds it by default."""
    for document in documents:
        if any(key in document for key in TIME_KEYS):
            return None
        for path, value in _iter_leaves(document):
            if _is_timestamp(path, value):
                return path
    return None


def _find_asset_path(record: dict[str, Any], name_key: str | None) -> str | None:
    for key, value in record.items():
        if key != name_key and type(value) is str and _ASSET_KEY.fullmatch(normalize_name(key)):
            return _quote_key(key)
    return None


def _iter_leaves(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (path, value) for each value that is not an object. Top-level keys need no quoting."""
    for key, value in document.items():
        if type(value) is dict:
            yield from _iter_leaves(value, f"{prefix}{_quote_key(key)}.")
        elif key:
            yield (prefix + _quote_key(key) if prefix else key), value


def _quote_key(key: str) -> str:
    """Return `key` as a JMESPath identifier."""
    return key if key.isidentifier() and key.isascii() else json.dumps(key)


def _is_timestamp(path: str, value: Any) -> bool:
    if type(value) is str and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", value):
        return True
    with suppress(ValueError, TypeError, OverflowError):
        return bool(re.search(r"(?i)time|date|epoch|stamp|\bts?$", path)) and float(value) > _MIN_EPOCH_TIME
    return False
