"""The linear system behind "infeasible" and `degenerate`, in float64 and in integers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Matrix, Vector
from ..kernels import Polynomial, broadcast_gamma
from ..numerics.integers import as_integers
from ..spaces import LinearSpace, Space, StoredSpace
from ..validation import to_dense

MAX_FLOAT_ENTRIES = 100_000_000


@dataclass(frozen=True, eq=False)
class NullSystem:
    """Find x with 0 ≤ x ≤ limits, Σx = total and Σⱼ xⱼ directions[j] ⊗ φ(rows[j]) = 0.

    Attributes
    ----------
    space : Space
        The feature map φ.
    rows : ndarray of shape (variable_count,)
        The row of `space` that each variable multiplies.
    directions : ndarray of shape (variable_count, output_count)
        Entries −1, 0 or 1. For two classes there is one column, the label's sign.
    limits : ndarray of shape (variable_count,)
        Upper bounds, which may be infinite.
    total : Fraction
        The required Σx.
    min_total : Fraction
        The smallest Σx that is accepted where no solution reaches `total`.
    has_intercept : bool
        Whether φ has a constant coordinate, which adds Σⱼ xⱼ directions[j] = 0.
    kernel_rows : ndarray, optional
        For a stored matrix, the rows of K that serve as the coordinates of φ. By default they are `rows`,
        which is equivalent for a positive semidefinite K.
    """

    space: Space
    rows: Indices
    directions: Array
    limits: Vector
    total: Fraction
    min_total: Fraction
    has_intercept: bool
    kernel_rows: Indices | None = None

    def restrict_to(self, variables: Indices) -> Self:
        """Return the system in which only `variables` may be non-zero."""
        directions = self.directions[variables]
        used_outputs = np.flatnonzero(directions.any(axis=0))
        if not directions.sum(axis=1).any():
            used_outputs = used_outputs[1:]  # the equalities of the other outputs imply those of the first
        return replace(
            self, rows=self.rows[variables], directions=directions[:, used_outputs], limits=self.limits[variables]
        )

    def build_float_matrix(self) -> tuple[Array, float] | None:
        """Return the equality matrix, whose last row is Σx, and its entries' relative error, if φ is explicit."""
        explicit = self.space.explicit
        if explicit is None:
            return None
        points = _drop_empty_columns(explicit.points[self.rows])
        if points.shape[1] * self.directions.size > MAX_FLOAT_ENTRIES:
            return None
        features = to_dense(points)
        if self.has_intercept:
            is_redundant = (features == features[0]).all(axis=0)
            if explicit.relative_error:  # equal rounded monomials need not be equal, except the constant one
                is_redundant[:-1] = False
                is_redundant[-1] = isinstance(self.space.kernel, Polynomial) and self.space.kernel.coef0 > 0
            features = np.column_stack([features[:, ~is_redundant], np.ones(len(features))])
        elif not explicit.relative_error:
            features = features[:, features.any(axis=0)]
        blocks = [features.T * direction for direction in self.directions.T]
        return np.vstack([*blocks, np.ones(len(features))]), explicit.relative_error

    def generate_integer_equalities(self) -> Iterator[Array]:
        """Yield the homogeneous equalities, each as exact Python integers with one entry per variable."""
        directions = self.directions.T.astype(np.int64).astype(object)
        if self.has_intercept:
            yield from directions
        for feature in generate_integer_features(self.space, self.rows, self.kernel_rows):
            yield from directions * feature

    def count_features(self) -> int:
        """Return an upper bound on the number of coordinates of φ that the integer equalities use."""
        kernel = self.space.kernel
        if isinstance(self.space, LinearSpace):
            return int(_drop_empty_columns(self.space.X[self.rows]).shape[1])
        if isinstance(kernel, Polynomial) and not isinstance(self.space, StoredSpace):
            return min(kernel.count_monomials(self.space.X.shape[1]), len(self.rows))
        return len(self.rows if self.kernel_rows is None else self.kernel_rows)


def generate_integer_features(space: Space, rows: Indices, kernel_rows: Indices | None = None) -> Iterator[Array]:
    """Yield integer vectors that span the same functions on `rows` as the coordinates of φ.

    For a stored matrix these are its rows `kernel_rows`, by default `rows`.
    """
    if space.is_strictly_positive_definite:  # distinct rows are linearly independent
        groups = space.first_duplicate_index[rows]
        yield from ((groups == group).astype(np.int64).astype(object) for group in np.unique(groups))
    elif isinstance(space, StoredSpace):
        kernel_rows = np.unique(rows) if kernel_rows is None else kernel_rows
        yield from (as_integers(space.matrix[row, rows])[0] for row in kernel_rows)
    elif isinstance(space.kernel, Polynomial):
        yield from _generate_polynomial_features(space.kernel, space.X[rows])
    else:
        yield from _generate_integer_columns(space.X[rows])


def _drop_empty_columns(matrix: Matrix) -> Matrix:
    return matrix[:, np.unique(matrix.indices)] if sparse.issparse(matrix) else matrix


def _generate_integer_columns(matrix: Matrix) -> Iterator[Array]:
    """Yield each non-zero column, multiplied by a power of two."""
    columns = sparse.csc_array(_drop_empty_columns(matrix))
    for start, stop in zip(columns.indptr[:-1], columns.indptr[1:], strict=True):
        if stop > start:
            column = np.zeros(matrix.shape[0], dtype=object)
            column[columns.indices[start:stop]] = as_integers(columns.data[start:stop])[0]
            yield column


def _generate_polynomial_features(kernel: Polynomial, X: Matrix) -> Iterator[Array]:
    """Yield the monomials, or the rows of their Gram matrix if those are fewer.

    Their span depends on `gamma` and `coef0` only through which of them are 0.
    """
    import flint

    row_count = X.shape[0]
    columns = list(_generate_integer_columns(X[:, np.flatnonzero(broadcast_gamma(kernel.gamma, X.shape[1]))]))
    if kernel.coef0 > 0:
        columns.append(np.ones(row_count, dtype=object))
    if math.comb(len(columns) + kernel.degree - 1, kernel.degree) <= row_count:
        yield from map(math.prod, combinations_with_replacement(columns, kernel.degree))
        return
    factor = flint.fmpz_mat([column.tolist() for column in columns])
    for dot_products in (factor.transpose() * factor).tolist():
        yield np.array([int(value**kernel.degree) for value in dot_products], dtype=object)
