"""The base model of configuration tables, TOML loading, and validation error messages."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from streamer.core.errors import UserError
from streamer.core.times import parse_duration

MAX_FILE_BYTES = 1 << 20
_SECRET_KEY_PARTS = ("password", "secret", "token", "urls")

Duration = Annotated[float, BeforeValidator(lambda value: parse_duration(str(value)))]
"""Seconds, written as "10min". A bare number is rejected because its unit is ambiguous."""


class Section(BaseModel):
    """An immutable configuration table that rejects unknown keys and suggests the closest valid one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in valid_keys:
                matches = difflib.get_close_matches(key.lower(), valid_keys, n=1)
                fix = f"did you mean {matches[0]}?" if matches else f"remove it, or use one of {', '.join(valid_keys)}"
                raise PydanticCustomError("unknown_key", "unknown key; {fix}", {"key": key, "fix": fix})
        return table


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than {MAX_FILE_BYTES} bytes; is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def format_validation_error(source: object, error: ValidationError) -> UserError:
    """Return a `UserError` with one line per validation failure, prefixed by `source`."""
    return UserError(f"{source}: " + "\n  ".join(map(_format_error_details, error.errors())))


def _format_error_details(details: ErrorDetails) -> str:
    """Return "key = value: fix", without the value if it is a table or may be a secret."""
    key_path = [str(part) for part in details["loc"]]
    value = details["input"]
    is_unknown_key = details["type"] == "unknown_key"
    if is_unknown_key:
        key_path.append(details["ctx"]["key"])
        value = value[key_path[-1]]
    key = ".".join(key_path)
    fix = details["msg"].removeprefix("Value error, ")

    if details["type"] == "missing":
        return f"{key} is missing; add it"
    is_misspelled_password = is_unknown_key and ("password" in fix or "pass" in key.lower())
    if isinstance(value, dict) or is_misspelled_password:
        return f"{key}: {fix}" if key else fix
    is_secret = any(part in key for part in _SECRET_KEY_PARTS)
    return f"{key} = {'***' if is_secret else repr(value)}: {fix}"
