"""Keeps the daemon's resident size close to what it uses."""

import ctypes

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX, _PR_SET_THP_DISABLE = -1, -3, -8, 41
# Above the size of a batch's temporary arrays, whose pages would otherwise be unmapped and faulted in for each batch.
MMAP_THRESHOLD_BYTES, TRIM_THRESHOLD_BYTES = 3 << 20, 8 << 20


def configure_allocator() -> None:
    """Use one malloc arena, as glibc never trims a thread's own, and no huge pages, which make spare rows resident."""
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        _libc.mallopt(_M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        _libc.prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def trim_heap() -> None:
    """Return freed memory to the kernel, which glibc would otherwise keep until the process ends."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
