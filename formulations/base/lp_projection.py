"""Projection of multipliers onto equalities Mᵀ(y∘α) = 0, which no rescaling can restore.

A small residual proves nothing by itself: x = (0, 1e-9) is separable, yet α = (1, 1) nearly balances it.
So the distance to an exactly balanced α is bounded through the smallest singular value.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from ...core.arrays import EPS, Array, Indices, Matrix, Vector
from ...core.kernels import Polynomial, broadcast_gamma
from ...core.numerics.ball import Ball
from ...core.validation import to_dense

MAX_ENTRIES = 200_000_000  # of the dense matrix, which is then 1.6 GB
RANK_TOLERANCE = 3 * EPS  # a combination of unit columns this short may be 0 but for the rounding of the data
GRAM_RESOLUTION = 1e-4  # singular values above this fraction of the largest are accurate through the Gram matrix
FULL_RANK_SEPARATION = 30  # the smallest singular value in use must exceed the rounding error by these factors
DEFICIENT_RANK_SEPARATION = 1e4
MAX_SUPPORT_REDUCTIONS = 8
MAX_REFINEMENTS = 5
CONVERGED_STEP = 64 * EPS
MAX_DISTANCE_BOUND = 0.5  # a relative change below 1 keeps α positive
MIN_STEP_FRACTION = 0.75  # refinement stops once a multiplier has fallen below this fraction of its value
DROP_FRACTION = 1e-3  # and those below this fraction are set to 0
NARROW_RANGE = 0.01  # of a standardised column whose powers may be lost to rounding
MAX_MONOMIALS = 1000
EXTRA_BASIS_ROWS = 8


class Projection(NamedTuple):
    """A ball around projected multipliers, and whether that needs the numerical rank to be the true rank."""

    alpha: Ball
    assumes_rank: bool = False


def project_multipliers(
    alpha: Ball, signs: Vector, matrix: Matrix, relative_error: float, requires_full_rank: bool = False
) -> Projection:
    """Enclose an α′ ≥ 0 near α with yᵀα′ = 0 and matrixᵀ(y∘α′) = 0; the zero vector if none is found.

    Parameters
    ----------
    alpha : Ball
        The multipliers. Each changes in proportion to its size, so zeros stay.
    signs : ndarray
        The labels y.
    matrix : ndarray or sparse array
        A row for each α > 0.
    relative_error : float
        A bound on the error of each entry of `matrix`.
    requires_full_rank : bool
        If false, columns that are dependent to rounding count as dependent.
    """
    values = np.array(alpha.mid, dtype=np.float64)
    rows = np.flatnonzero(alpha.mid > 0)
    ones = np.ones((len(rows), 1))
    equalities = sparse.hstack([matrix, ones], "csr") if sparse.issparse(matrix) else np.hstack([matrix, ones])
    equalities = sparse.diags_array(signs[rows]) @ equalities
    values[rows], distance_bound, assumes_rank = _project_in_float64(
        values[rows], equalities, relative_error, requires_full_rank and alpha.epsilon > 0
    )
    if alpha.epsilon == 0:
        return Projection(_project_exactly(alpha.of(values), rows, to_dense(equalities)))
    return Projection(type(alpha)(values, distance_bound * values), assumes_rank)


def compute_polynomial_span(kernel: Polynomial, X: Matrix) -> tuple[Array, float, bool]:
    """Return the last three arguments of `project_multipliers` for the functions that `kernel` spans on `X`.

    They do not depend on the columns' units, nor on their origin if coef0 > 0. Without standardising, the
    higher powers could be lost in the rounding of the lower ones.
    """
    nonzero_columns = np.flatnonzero(
        broadcast_gamma(kernel.gamma, X.shape[1]) * to_dense(abs(X).max(axis=0)).reshape(-1)
    )
    points = np.hstack([to_dense(X[:, nonzero_columns]), np.zeros((X.shape[0], 1))])
    points -= np.median(points, axis=0) * (kernel.coef0 > 0)
    points /= np.exp2(np.frexp(np.abs(points).max(axis=0))[1])
    column_count = points.shape[1]
    column_ranges = np.ptp(points, axis=0)
    standardized = Polynomial(kernel.degree, 1 / column_count, float(kernel.coef0 > 0))
    requires_full_rank = bool(((column_ranges > 0) & (column_ranges < NARROW_RANGE)).any())
    if standardized.count_monomials(column_count) <= max(len(points), MAX_MONOMIALS):
        return standardized.features(points), (3 * kernel.degree + 2) * EPS, requires_full_rank
    return standardized(points, points), kernel.degree * (column_count + 8) * EPS, requires_full_rank


def _project_in_float64(
    alpha: Vector, equalities: Matrix, relative_error: float, requires_full_rank: bool
) -> tuple[Vector, float, bool]:
    """Return α moved onto equalitiesᵀα = 0, a bound on the relative change to exactness, and `assumes_rank`."""
    for _ in range(MAX_SUPPORT_REDUCTIONS):
        support = np.flatnonzero(alpha)
        if len(support) < 2:
            break
        values = alpha[support]
        matrix = equalities[support]
        matrix = matrix[:, np.unique(matrix.indices)] if sparse.issparse(matrix) else matrix
        if matrix.shape[0] * matrix.shape[1] > MAX_ENTRIES:
            break
        weighted, center, lengths = _standardize_columns(matrix, values, is_centered=not relative_error)
        if (whitening := _compute_whitening(weighted, max(RANK_TOLERANCE, relative_error))) is None:
            break
        transform, min_singular_value = whitening
        is_rank_deficient = len(transform) < np.count_nonzero(weighted.any(axis=0))
        if requires_full_rank and is_rank_deficient:
            break
        for refinement in range(1, MAX_REFINEMENTS + 1):
            sums = Ball(values).apply_matrix(matrix, transpose=True)
            residual = (sums - sums[-1] * center) / lengths
            step = transform @ residual.mid
            residual_error = residual.radius + len(lengths) * EPS * abs(residual.mid)
            if relative_error:
                residual_error = residual_error + relative_error * (values @ abs(matrix)) / lengths
            distance_bound = 4 * float(np.linalg.norm(step) + np.linalg.norm(residual_error) / min_singular_value)
            is_final = np.linalg.norm(step) < CONVERGED_STEP or refinement == MAX_REFINEMENTS
            if is_final and distance_bound < MAX_DISTANCE_BOUND:
                alpha[support] = values
                return alpha, distance_bound, bool(is_rank_deficient)
            values = values - alpha[support] * (weighted @ (transform.T @ step))
            if (values < MIN_STEP_FRACTION * alpha[support]).any():
                break
        alpha[support] = np.where(values > DROP_FRACTION * alpha[support], values, 0)
    return np.zeros(len(alpha)), 0.0, False


def _standardize_columns(rows: Matrix, alpha: Vector, is_centered: bool) -> tuple[Array, Vector, Vector]:
    """Return diag(α)·(rows − y·center) / lengths, with unit columns; `center`, the row of largest α; and `lengths`."""
    matrix = rows.toarray() if sparse.issparse(rows) else rows.copy()
    signs = matrix[:, -1:].copy()
    matrix *= signs
    center = np.append(matrix[alpha.argmax(), :-1] * is_centered, 0)
    matrix -= center
    matrix *= signs * (alpha / alpha.max())[:, None]
    scales = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    scales[scales == 0] = 1
    matrix /= scales
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->j", matrix, matrix)), 1)
    matrix /= norms
    return matrix, center, scales * norms * alpha.max()


def _compute_whitening(matrix: Array, entry_error: float) -> tuple[Array, float] | None:
    """Return a T that makes matrix·Tᵀ an orthonormal basis of the columns, and the least singular value in use.

    None if the rank is unclear. The Gram matrix resolves the large singular values; the small ones are
    then measured on the matrix itself, so that they are accurate to rounding.
    """
    if matrix.shape[0] >= matrix.shape[1]:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
        singular_values = np.sqrt(np.abs(eigenvalues))
        axes = eigenvectors.T
    else:
        _, singular_values, axes = np.linalg.svd(matrix, full_matrices=False)
    largest = singular_values.max()
    is_large = singular_values > GRAM_RESOLUTION * largest
    transform = axes[is_large] / singular_values[is_large, None]
    small_axes = axes[~is_large].T
    if not small_axes.size:
        return transform, float(singular_values.min())
    for _ in range(2):  # Gram-Schmidt with reorthogonalisation
        small_axes = small_axes - transform.T @ (transform @ (matrix.T @ (matrix @ small_axes)))
    _, small_values, rotation = np.linalg.svd(np.linalg.qr(matrix @ small_axes, mode="r"), full_matrices=False)
    # The rounding of the entries, or that of the product above, which accumulates over similar columns.
    rounding_error = max(entry_error * max(1.0, (matrix.shape[1] / matrix.shape[0]) ** 0.5), EPS * largest**2)
    is_kept = small_values > rounding_error
    smallest = float(small_values[is_kept].min(initial=singular_values[is_large].min()))
    separation = FULL_RANK_SEPARATION * largest if is_kept.all() else DEFICIENT_RANK_SEPARATION
    if smallest < rounding_error * separation:
        return None
    return np.vstack([transform, (rotation[is_kept] / small_values[is_kept, None]) @ small_axes.T]), smallest


def _project_exactly(alpha: Ball, rows: Indices, equalities: Array) -> Ball:
    """Take the last step in rational numbers: a basis of rows absorbs the residual."""
    values = alpha.mid.copy()
    is_positive = values[rows] > 0
    rows = rows[is_positive]
    equalities = equalities[is_positive]
    if not len(rows):
        return alpha
    weighted = equalities * np.array(values[rows], dtype=np.float64)[:, None]
    weighted /= np.maximum(np.abs(weighted).max(axis=0), 1e-300)
    basis = scipy.linalg.qr(weighted.T, mode="r", pivoting=True)[1][: equalities.shape[1] + EXTRA_BASIS_ROWS]
    residual = alpha[rows].apply_matrix(equalities, transpose=True).mid
    change = _solve_by_elimination(np.column_stack([alpha.of(equalities[basis].T).mid, residual]))
    if change is None:
        return alpha.multiply_by_signs(0.0)
    values[rows[basis]] -= change
    return alpha.of(values).multiply_by_signs(float((values >= 0).all()))


def _solve_by_elimination(system: Array) -> Array | None:
    """Return an x with Ax = r for the rational matrix [A, r], using the earliest columns; None if there is none."""
    pivots: list[int] = []
    for column in range(system.shape[1]):
        rank = len(pivots)
        nonzero_rows = rank + np.flatnonzero(system[rank:, column] != 0)
        if len(nonzero_rows):
            if column == system.shape[1] - 1:
                return None
            system[[rank, nonzero_rows[0]]] = system[[nonzero_rows[0], rank]]
            system[rank] = system[rank] / system[rank, column]
            system[nonzero_rows[1:], column:] -= np.outer(system[nonzero_rows[1:], column], system[rank, column:])
            pivots.append(column)
    solution: Array = system[0, :-1] * 0
    for row, column in reversed(list(enumerate(pivots))):
        solution[column] = system[row, -1] - system[row, :-1] @ solution
    return solution
