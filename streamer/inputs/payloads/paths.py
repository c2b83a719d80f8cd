"""JMESPath queries into decoded JSON."""

import re
from collections.abc import Callable
from typing import Any

lazy import jmespath  # most configs use only dotted paths, which are several times faster to evaluate

from streamer.core.errors import BadMessage

ABSENT = sentinel("ABSENT")
type Query = Callable[[Any], Any]

_DOTTED_PATH = re.compile(r"[^\[\]|*=<>!&@`'\"(){}]+")
_JMESPATH_SYNTAX = re.compile(r"\[[?*\d]|[|=<>`]|\[[^\]]*$")


def compile_path(path: str) -> Query:
    """Return a function that evaluates `path` on a document, and returns ABSENT if nothing matches.

    A `path` that does not resemble JMESPath, such as "Speed [m/s]", is a literal key.
    """
    if _DOTTED_PATH.fullmatch(path):
        return _compile_dotted_path(path)

    try:
        expression = jmespath.compile(path)
    except (ValueError, RecursionError) as error:
        if not _JMESPATH_SYNTAX.search(path):
            return _compile_dotted_path(path)
        cause = str(error).splitlines()[0].rstrip(":")
        raise ValueError(f"not valid JMESPath ({cause}); write text as 'ok' and a number as `192`") from None

    def evaluate_expression(document: Any) -> Any:
        if type(document) is dict and path in document:
            return document[path]
        try:
            result = expression.search(document)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise BadMessage("shape", f"the query {path} failed: {str(error)[:200]}") from None
        return ABSENT if result is None else result

    return evaluate_expression


def _compile_dotted_path(path: str) -> Query:
    keys = path.split(".")

    def evaluate_path(document: Any) -> Any:
        node = document
        try:
            for key in keys:
                node = node[key]
        except KeyError, TypeError:  # the dots may be part of one key
            return document.get(path, ABSENT) if type(document) is dict else ABSENT
        return node

    return evaluate_path
