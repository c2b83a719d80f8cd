"""The normal equations of a harmonic fit, in a quarter of the memory of their full matrix."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streamer.engine.types import Array

_BORDER, _INTERIOR = [0, -1], slice(1, -1)


@dataclass(eq=False)
class Moments:
    """The symmetric matrix Z'Z, [M, M]. The columns of Z are a constant, the tidal terms, and the level."""

    border: Array  # [2, M], the first and last rows; float64, because the datum can be far larger than the tide
    triangle: Array  # the upper triangle of the tidal terms' block, row by row; float32

    @classmethod
    def create_zeros(cls, size: int) -> Moments:
        return cls(np.zeros((2, size)), np.zeros(len(_get_triangle_indices(size - 2)), np.float32))

    @classmethod
    def from_matrix(cls, matrix: Array) -> Moments:
        return cls(matrix[_BORDER], _pack_triangle(matrix[_INTERIOR, _INTERIOR]).astype(np.float32))

    @property
    def sample_count(self) -> float:
        return float(self.border[0, 0])

    def add_samples(self, samples: Array, decay: float) -> None:
        """Multiply the moments by `decay`, then add `samples`, [T, M], which are rows of Z."""
        self.border = decay * self.border + samples[:, _BORDER].T @ samples
        terms = samples[:, _INTERIOR]
        triangle = _pack_triangle(np.ascontiguousarray(terms.T) @ terms)
        triangle += np.float64(decay) * self.triangle
        self.triangle[:] = triangle

    def replace_samples(self, old_samples: Array, new_samples: Array) -> None:
        """Replace rows of Z with rows that differ only in their level."""
        self.border += new_samples[:, _BORDER].T @ new_samples - old_samples[:, _BORDER].T @ old_samples

    def shift_levels(self, shift_m: float) -> None:
        """Add `shift_m` to the level of every sample."""
        self.border[-1] += shift_m * self.border[0]
        self.border[:, -1] += shift_m * self.border[:, 0]

    def build_gram_matrix(self) -> Array:
        """Return Z'Z without the level's row and column, [M - 1, M - 1]."""
        size = self.border.shape[1] - 1
        gram = np.empty((size, size))
        gram[0] = gram[:, 0] = self.border[0, :-1]
        gram[1:, 1:] = self.triangle.take(_get_matrix_indices(size - 1))
        return gram


def _pack_triangle(matrix: Array) -> Array:
    return matrix.take(_get_triangle_indices(len(matrix)))


@cache
def _get_triangle_indices(size: int) -> Array:
    """Return the flat matrix index of each element of the triangle."""
    return np.flatnonzero(np.tri(size).T)


@cache
def _get_matrix_indices(size: int) -> Array:
    """Return the triangle index of each element of the matrix, [size, size]."""
    rows, columns = np.triu_indices(size)
    indices = np.empty((size, size), np.intp)
    indices[rows, columns] = indices[columns, rows] = np.arange(len(rows))
    return indices
