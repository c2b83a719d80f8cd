"""The two estimators that the engine takes from river, without the rest of their packages.

`river.cluster` and `river.drift` import every sibling estimator, and through them scipy.stats and pytest, which would
double the daemon's memory and its start-up time.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["KMeans", "PageHinkley"]


@contextmanager
def _defer_imports_of(package: str) -> Iterator[None]:
    """Make the import statements of `package` lazy, in those of its modules that load within the block."""
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).partition(".")[0] == package)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)


with _defer_imports_of("river"):
    from river.cluster import KMeans
    from river.drift import PageHinkley

    # A module that first loaded after this block would import eagerly, so use each estimator once.
    KMeans().learn_one({0: 0.0})
    PageHinkley().clone().update(0.0)
