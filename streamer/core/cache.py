"""A bounded memoization cache whose hits are plain dict lookups."""

from collections.abc import Callable

_MAX_ENTRIES = 65_536
_MAX_KEY_LENGTH = 256


class BoundedCache[Value](dict[str, Value]):
    """Computes missing values on lookup. Keys are untrusted, so both their count and their length are limited.

    A key over `_MAX_KEY_LENGTH` is not stored, and the cache is cleared when it reaches `_MAX_ENTRIES`.
    """

    def __init__(self, compute: Callable[[str], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> Value:
        value = self._compute(key)
        if len(key) <= _MAX_KEY_LENGTH:
            if len(self) >= _MAX_ENTRIES:
                self.clear()
            self[key] = value
        return value
