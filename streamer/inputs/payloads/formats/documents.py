"""Parsing of payload bytes as JSON or text, with limits on size and depth."""

import re
from typing import Any

import msgspec

from streamer.core.errors import BadMessage

MAX_DEPTH = 64
MAX_VALUES = 250_000  # bounds the time and memory that one message can take

_decode_json = msgspec.json.Decoder().decode
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NON_BRACKET_BYTES = bytes(set(range(256)) - set(b"[]{}"))
# An unterminated string matches to the end, so that the search never backtracks over it.
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|inf(?:inity)?)\b', re.IGNORECASE | re.DOTALL)
_DEPTH_ERROR = f"the JSON is nested more than {MAX_DEPTH} levels deep"


def parse_json(payload: bytes) -> Any:
    """Return the JSON document in `payload`, reading a bare nan or inf as null. Raises BadMessage."""
    if len(payload) > 2 * MAX_DEPTH:  # a shorter payload cannot exceed either limit
        check_value_count(payload.count(b","))
        _check_depth(payload)
    try:
        try:
            return _decode_json(payload)
        except msgspec.DecodeError:
            # Embedded devices print a failed sensor as nan, while the message's other values are still valid.
            repaired = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", decode_text(payload).encode())
            return _decode_json(repaired)
    except RecursionError:
        raise BadMessage("too_deep", _DEPTH_ERROR) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadMessage("syntax", f"{error}, in {payload[:60]!r}; if it is not JSON, set payload.format") from None


def check_value_count(value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise BadMessage("too_large", f"the message has about {value_count} values; the limit is {MAX_VALUES}")


def convert_document[Schema](document: Any, schema: type[Schema], description: str) -> Schema:
    """Validate `document` as `schema`. `description` names the expected format in the error."""
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise BadMessage("shape", f"expected {description}: {error!s:.200}; check payload.format") from None


def as_list(node: Any) -> list[Any]:
    return node if type(node) is list else [node]


def decode_text(payload: bytes) -> str:
    try:
        return payload.decode("utf-8-sig").rstrip("\0")  # C firmware often sends the string terminator
    except UnicodeDecodeError as error:
        raise BadMessage("syntax", f"byte {error.start} is not UTF-8 text; check payload.format") from None


def _check_depth(payload: bytes) -> None:
    brackets = payload.translate(_BRACES_TO_BRACKETS, _NON_BRACKET_BYTES)
    if len(brackets) <= MAX_DEPTH:
        return
    if b"[" * (MAX_DEPTH + 1) not in brackets:
        for _ in range(MAX_DEPTH):  # each pass removes the innermost level
            brackets = brackets.replace(b"[]", b"")
        if b"[]" not in brackets:
            return
    raise BadMessage("too_deep", _DEPTH_ERROR)
