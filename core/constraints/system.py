"""A problem's constraints as one system of rows lb ≤ ⟨g, w⟩ + c·b ≤ ub in its feature space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Matrix, Vector
from ..errors import InvalidInput
from ..kernels import Precomputed
from ..messages import Parameter
from ..numerics.ball import Ball
from ..numerics.rows import compute_squared_norms, find_first_duplicates
from ..spaces import LinearSpace, Space
from ..validation import to_dense
from .linear import Constraint, DecisionConstraint, WeightConstraint

CSR_PARTS = ("shape", "indptr", "indices", "data")
ROWS_PER_PRODUCT = 64  # constraint rows whose kernel sums are computed in one pass


@dataclass(frozen=True, eq=False)
class ConstraintSystem:
    """The rows lb ≤ point_matrix @ f(points) + weight_matrix @ w ≤ ub, with every coefficient exactly as given.

    Row j is ⟨gⱼ, w⟩ + cⱼb, where gⱼ = Σₗ point_matrix[j, l] φ(xₗ) + weight_matrix[j] and cⱼ = Σₗ point_matrix[j, l].

    Attributes
    ----------
    space : Space
        The feature space of the points: the active training rows, followed by the constraints' other points.
    source_rows : ndarray of int
        The training row, as given, that each point equals. It is −1 if there is none.
    point_matrix : csr_array of shape (size, space.size)
        The coefficients of the decision values.
    weight_matrix : csr_array of shape (size, feature_count)
        The coefficients of the weights. It has entries only with the linear kernel.
    lb, ub : ndarray of shape (size,)
        The bounds, which may be infinite.
    starts : ndarray of int
        Constraint k has the rows starts[k]:starts[k + 1].
    has_intercept : bool
        If false, b = 0.
    """

    space: Space
    source_rows: Indices
    point_matrix: Matrix
    weight_matrix: Matrix
    lb: Vector
    ub: Vector
    starts: Indices
    has_intercept: bool

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.lb)

    def split_by_constraint(self, values: Vector) -> list[Vector]:
        """Split `values`, one per row, into an array per constraint."""
        return np.split(values, self.starts[1:-1])

    def append_output_bounds(self, lb: Vector, ub: Vector) -> Self:
        """Return the system with the further rows lb[i] ≤ f(xᵢ) ≤ ub[i], one per active training row."""
        identity = sparse.eye_array(len(lb), self.space.size, format="csr")
        zeros = sparse.csr_array((len(lb), self.weight_matrix.shape[1]))
        return replace(
            self,
            point_matrix=sparse.vstack([self.point_matrix, identity], format="csr"),
            weight_matrix=sparse.vstack([self.weight_matrix, zeros], format="csr"),
            lb=np.concatenate([self.lb, lb]),
            ub=np.concatenate([self.ub, ub]),
        )

    def enclose_intercept_coefficients(self, ball: type[Ball]) -> Ball:
        """Enclose c in the arithmetic of `ball`. It is 0 without an intercept."""
        return ball.of(np.full(self.space.size, float(self.has_intercept))).apply_matrix(self.point_matrix)

    @cached_property
    def intercept_coefficients(self) -> Vector:
        """c, rounded to float64."""
        return np.asarray(self.enclose_intercept_coefficients(Ball).mid)

    @cached_property
    def intercept_scale(self) -> float:
        """The typical length of a feature vector. b counts as the weight of a constant feature of this value."""
        return float(np.sqrt(np.abs(self.space.diagonal).mean() + self.space.kernel_offset)) or 1.0

    @cached_property
    def row_scales(self) -> Vector:
        """A positive bound on the length of each (gⱼ, cⱼ·intercept_scale), which needs no kernel sum."""
        lengths = np.sqrt(np.abs(self.space.diagonal) + self.has_intercept * self.intercept_scale**2)
        scales = abs(self.point_matrix) @ lengths + np.sqrt(compute_squared_norms(self.weight_matrix))
        return np.where(scales > 0, scales, 1.0)

    @cached_property
    def bounded_columns(self) -> Indices:
        """For a row that is ±wₖ alone, the index k. For any other row, −1."""
        matrix = self.weight_matrix
        rows = np.flatnonzero(np.diff(matrix.indptr) == 1)
        rows = rows[np.abs(matrix.data[matrix.indptr[rows]]) == 1]
        columns = np.full(self.size, -1)
        columns[rows] = matrix.indices[matrix.indptr[rows]]
        return columns

    @cached_property
    def weight_bounds(self) -> tuple[Vector, Vector]:
        """The lower and upper bounds on w that the rows of `bounded_columns` state."""
        rows = np.flatnonzero(self.bounded_columns >= 0)
        is_positive = self.weight_matrix.data[self.weight_matrix.indptr[rows]] > 0
        lower = np.full(self.weight_matrix.shape[1], -np.inf)
        upper = -lower
        np.maximum.at(lower, self.bounded_columns[rows], np.where(is_positive, self.lb[rows], -self.ub[rows]))
        np.minimum.at(upper, self.bounded_columns[rows], np.where(is_positive, self.ub[rows], -self.lb[rows]))
        return lower, upper

    def build_row_features(self, point_features: Matrix, rows: Indices | slice = slice(None)) -> Matrix:
        """Return g for each of `rows`, in the coordinates in which the points are `point_features`."""
        features = self.point_matrix[rows] @ point_features
        return features + self.weight_matrix[rows] if self.weight_matrix.nnz else features

    def compute_kernel_sums(self, rows: Indices, points: Indices) -> Array:
        """Return ⟨φ(xₗ), gⱼ⟩ for l in `points` and j in `rows`, for a kernel other than the linear one."""
        sums = np.zeros((len(points), len(rows)))
        for start in range(0, len(rows), ROWS_PER_PRODUCT):
            chunk = slice(start, start + ROWS_PER_PRODUCT)
            coefficients = self.point_matrix[rows[chunk]]
            support = np.unique(coefficients.indices).astype(np.intp)
            if len(support):
                sums[:, chunk] = self.space.multiply_block(points, support, coefficients[:, support].toarray().T)
        return sums


def build_constraint_system(
    constraints: Sequence[Constraint],
    X: Matrix,
    active_rows: Indices,
    space: Space,
    has_intercept: bool,
    create_space: Callable[[Matrix], Space],
) -> ConstraintSystem:
    """Check `constraints` against a problem's data, and assemble their rows.

    Parameters
    ----------
    constraints : sequence of WeightConstraint or DecisionConstraint
        At least one constraint.
    X : ndarray or csr_array
        The training rows as given, or their Gram matrix.
    active_rows : ndarray of int
        The rows of positive weight.
    space : Space
        The feature space of the active rows.
    has_intercept : bool
        If false, b = 0.
    create_space : callable
        Maps other rows, or their Gram matrix, to their feature space.
    """
    for index, constraint in enumerate(constraints):
        _require_compatible(constraint, index, X.shape[1], space)
    # The pool holds the training rows, and then the points of each decision constraint on other rows than exactly X.
    other_points = {
        index: entry.X
        for index, entry in enumerate(constraints)
        if isinstance(entry, DecisionConstraint) and not _are_stored_equally(entry.X, X)
    }
    pool = _stack_rows([X, *other_points.values()]) if other_points else X
    first_duplicates = find_first_duplicates(pool) if other_points else np.arange(X.shape[0])
    is_precomputed = isinstance(space.kernel, Precomputed)
    point_blocks = []
    weight_blocks = []
    pool_start = X.shape[0]
    for index, constraint in enumerate(constraints):
        point_block = sparse.csr_array((len(constraint.lb), pool.shape[0]))
        weight_block = sparse.csr_array((len(constraint.lb), X.shape[1]))
        if isinstance(constraint, WeightConstraint):
            weight_block = sparse.csr_array(constraint.A)
        else:
            pool_indices = np.arange(constraint.X.shape[0])
            if index in other_points:
                pool_indices += pool_start
                pool_start += len(pool_indices)
            if is_precomputed:
                _require_training_rows(first_duplicates[pool_indices], index, X.shape[0])
            point_block = _build_point_block(constraint, pool_indices, first_duplicates, X.shape[0])
        point_blocks.append(point_block)
        weight_blocks.append(weight_block)

    point_matrix = sparse.vstack(point_blocks, format="csr")
    is_extra = np.bincount(point_matrix.indices, minlength=pool.shape[0]) > 0
    is_extra[active_rows] = False
    points = np.concatenate([active_rows, np.flatnonzero(is_extra)])
    source_rows = np.where(points < X.shape[0], points, first_duplicates[points])
    if len(points) > len(active_rows):
        space = create_space(X[source_rows][:, source_rows] if is_precomputed else pool[points])
    return ConstraintSystem(
        space,
        np.where(source_rows < X.shape[0], source_rows, -1),
        point_matrix[:, points].sorted_indices(),
        sparse.vstack(weight_blocks, format="csr"),
        np.concatenate([constraint.lb for constraint in constraints]),
        np.concatenate([constraint.ub for constraint in constraints]),
        np.cumsum([0, *(len(constraint.lb) for constraint in constraints)]),
        has_intercept,
    )


def _are_stored_equally(first: Matrix, second: Matrix) -> bool:
    """Return whether two validated matrices have the same format and entries."""
    if sparse.issparse(first) and sparse.issparse(second):
        return all(np.array_equal(getattr(first, part), getattr(second, part)) for part in CSR_PARTS)
    return not (sparse.issparse(first) or sparse.issparse(second)) and np.array_equal(first, second)


def _stack_rows(matrices: list[Matrix]) -> Matrix:
    """Stack `matrices` in the storage format of the first."""
    if sparse.issparse(matrices[0]):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.vstack([to_dense(matrix) for matrix in matrices])


def _build_point_block(
    constraint: DecisionConstraint, pool_indices: Indices, first_duplicates: Indices, training_row_count: int
) -> Matrix:
    """Return the constraint's A with a column per row of the pool, in which its points are `pool_indices`.

    A point uses the column of the first row equal to it. A repeated point keeps its own, as a sum would be rounded.
    """
    columns = first_duplicates[pool_indices]
    if np.array_equal(columns, first_duplicates[:training_row_count]):
        columns = np.arange(training_row_count)
    elif constraint.A is not None:
        distinct_columns, first_positions = np.unique(columns, return_index=True)
        columns = pool_indices.copy()
        columns[first_positions] = distinct_columns
    A = sparse.eye_array(len(columns), format="csr") if constraint.A is None else sparse.csr_array(constraint.A)
    return sparse.csr_array((A.data, columns[A.indices], A.indptr), (A.shape[0], len(first_duplicates)))


def _require_compatible(constraint: Constraint, index: int, column_count: int, space: Space) -> None:
    """Raise `InvalidInput` unless constraints[`index`] fits the kernel of `space` and an X with `column_count`."""
    if isinstance(constraint, WeightConstraint) and not isinstance(space, LinearSpace):
        raise InvalidInput(
            t"{Parameter('constraints')}[{index}] is a WeightConstraint, which needs kernel=Linear(), not "
            t"{space.kernel!r}. A DecisionConstraint works with any kernel."
        )
    name, matrix = ("A", constraint.A) if isinstance(constraint, WeightConstraint) else ("X", constraint.X)
    if matrix.shape[1] != column_count:
        raise InvalidInput(
            t"{Parameter('constraints')}[{index}].{name} has {matrix.shape[1]} columns, but the problem's X has "
            t"{column_count}.",
            kind="shape",
        )


def _require_training_rows(first_duplicates: Indices, index: int, training_row_count: int) -> None:
    """Raise `InvalidInput` unless every point of constraints[`index`] is a row of the precomputed Gram matrix."""
    for row in np.flatnonzero(first_duplicates >= training_row_count)[:1]:
        raise InvalidInput(
            t"Row {row} of {Parameter('constraints')}[{index}].X is not a row of the Gram matrix. With Precomputed(), "
            t"a constrained point needs a row and a column of its own, because w gains a component along it: "
            t"add it to the Gram matrix with sample_weight 0."
        )
