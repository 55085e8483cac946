"""Exact linear dependencies among constraint rows, by elimination in integers.

Rows that are dependent only up to rounding error are independent here, as they are in the problem as stated.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Vector
from ..nullspace.exact import MAX_ELIMINATION_WORK, MAX_INTEGER_ENTRIES
from ..nullspace.system import generate_integer_features
from ..numerics.integers import as_integers
from ..spaces import LinearSpace
from .system import ConstraintSystem

MAX_EXPANDED_POINTS = 500  # with more points, only the dependencies that hold for every kernel are found


class RowDependencies(NamedTuple):
    """Row k of a list of rows equals Σᵢ coefficients[i, k]·(row pivots[i] of that list). The entries are fractions."""

    pivots: list[int]
    coefficients: Array


def find_dependencies(system: ConstraintSystem, rows: Indices) -> RowDependencies | None:
    """Express each (g, c) of `rows` by the earliest independent ones. Return None if the elimination is too large."""
    import flint

    matrix = _build_integer_rows(system, rows)
    if matrix is None:
        return None
    matrix = matrix[:, (matrix != 0).any(axis=0)]
    if not matrix.size:
        return RowDependencies([], np.zeros((0, len(rows)), dtype=object))
    entry_bits = int(np.abs(matrix).max()).bit_length()
    if matrix.size * min(matrix.shape) * entry_bits**2 > MAX_ELIMINATION_WORK:
        return None
    echelon, pivot_value, rank = flint.fmpz_mat(matrix.T.tolist()).rref()
    coefficients = np.array(
        [[Fraction(int(echelon[i, k]), int(pivot_value)) for k in range(len(rows))] for i in range(rank)], dtype=object
    )
    return RowDependencies((coefficients != 0).argmax(axis=1).tolist(), coefficients)


def are_rows_implied(system: ConstraintSystem, basis: Indices, targets: Vector, rows: Indices) -> bool:
    """Return whether `rows` are within their bounds wherever the rows `basis` have exactly the values `targets`."""
    dependencies = find_dependencies(system, np.concatenate([basis, rows]))
    if dependencies is None or dependencies.pivots != list(range(len(basis))):
        return False
    values = _to_fractions(targets) @ dependencies.coefficients[:, len(basis) :]
    return bool(np.all((values >= system.lb[rows].astype(object)) & (values <= system.ub[rows].astype(object))))


def prove_inconsistency(system: ConstraintSystem, ray: Vector) -> Vector | None:
    """Prove that the rows contradict each other, by Farkas' lemma.

    Parameters
    ----------
    system : ConstraintSystem
        The rows.
    ray : ndarray of shape (system.size,)
        Approximate multipliers μ, which are positive on lower bounds and negative on upper bounds.

    Returns
    -------
    ndarray or None
        The rounding of an exact μ with Σ μⱼ(gⱼ, cⱼ) = 0 and lbᵀμ⁺ − ubᵀμ⁻ > 0, scaled to a largest entry of 1.
        None if there is none on the support of `ray`, or if that cannot be decided.
    """
    if not (np.isfinite(ray).all() and ray.any()):
        return None
    rows = np.argsort(-np.abs(ray) * system.row_scales, kind="stable")[: np.count_nonzero(ray)]
    dependencies = find_dependencies(system, rows)
    if dependencies is None:
        return None
    multipliers = _to_fractions(ray[rows])
    multipliers[dependencies.pivots] -= dependencies.coefficients @ multipliers
    is_used = multipliers != 0
    bounds = np.where(multipliers > 0, system.lb[rows], system.ub[rows])[is_used]
    if not (np.isfinite(bounds).all() and multipliers[is_used] @ _to_fractions(bounds) > 0):
        return None
    rounded = np.zeros(system.size)
    rounded[rows] = multipliers / np.abs(multipliers).max()
    return rounded


def _to_fractions(values: Vector) -> Array:
    return np.array([Fraction(value) for value in values.tolist()], dtype=object)


def _build_integer_rows(system: ConstraintSystem, rows: Indices) -> Array | None:
    """Return a matrix of Python integers whose rows have the linear dependencies of the (g, c) of `rows`."""
    space = system.space
    point_entries = sparse.coo_array(system.point_matrix[rows])
    weight_entries = sparse.coo_array(system.weight_matrix[rows])
    numerators, _ = as_integers(np.concatenate([point_entries.data, weight_entries.data]))
    points, point_indices = np.unique(space.first_duplicate_index[point_entries.col], return_inverse=True)
    if len(rows) * len(points) > MAX_INTEGER_ENTRIES:
        return None
    coefficients = np.zeros((len(rows), len(points)), dtype=object)
    np.add.at(coefficients, (point_entries.row, point_indices), numerators[: point_entries.nnz])
    intercepts = coefficients.sum(axis=1, keepdims=True) * int(system.has_intercept)

    if isinstance(space, LinearSpace):
        X = sparse.csr_array(space.X[points])
        entries, denominator = as_integers(X.data)
        columns = np.union1d(X.indices, weight_entries.col)
        if len(rows) * len(columns) > MAX_INTEGER_ENTRIES:
            return None
        positions = columns.searchsorted(X.indices)
        features = np.zeros((len(rows), len(columns)), dtype=object)
        weights = numerators[point_entries.nnz :] * denominator
        features[weight_entries.row, columns.searchsorted(weight_entries.col)] = weights
        for row, point in zip(*np.nonzero(coefficients), strict=True):
            stored = slice(X.indptr[point], X.indptr[point + 1])
            features[row, positions[stored]] += entries[stored] * coefficients[row, point]
    elif space.is_strictly_positive_definite or not 0 < len(points) <= MAX_EXPANDED_POINTS:
        features = coefficients
    else:
        point_features = np.array(list(generate_integer_features(space, points)), dtype=object)
        features = coefficients @ point_features.reshape(-1, len(points)).T
    return np.hstack([features, intercepts])
