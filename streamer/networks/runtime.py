"""Thread limits of the numerical libraries."""

import os

import numpy  # noqa: F401  # threadpoolctl limits only the libraries that are loaded
import threadpoolctl


def limit_to_one_thread() -> None:
    """Limit BLAS and OpenMP to one thread. Batches are too small to gain from more."""
    threadpoolctl.threadpool_limits(1)
    # These apply to the libraries that load later: scipy has its own OpenBLAS, and torch its own OpenMP.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
