"""An exact proof that a floating-point matrix is positive semidefinite."""

import numpy as np
import scipy.linalg

from ...core.arrays import Array
from ...core.errors import IndefiniteKernel, Unsupported
from ...core.numerics.integers import ExactDotProducts, as_integers
from ...core.numerics.rows import find_first_duplicates

FACTOR_FRACTION_BITS = 60  # the Cholesky factor is rounded to multiples of 2⁻⁶⁰, which bounds its integers' length
MAX_ELIMINATION_WORK = 3e7  # in the units of `_estimate_update_work`; a few seconds
BITS_PER_WORK_UNIT = 200  # the operand length at which an update's multiplications cost one unit
OVERHEAD_WORK_UNITS = 2  # per entry, whatever its length
REMEDY = "Name the kernel (Linear, Polynomial, RBF) instead, or increase the diagonal by a relative 1e-9."


def require_semidefinite(matrix: Array) -> None:
    """Raise unless the symmetric `matrix`, with each entry at its exact value, is proved positive semidefinite."""
    indices = np.unique(find_first_duplicates(matrix))
    indices = indices[matrix[indices].any(axis=1)]  # duplicate rows and zero rows do not affect semidefiniteness
    matrix = matrix[np.ix_(indices, indices)]
    if not len(indices) or _verify_by_cholesky(matrix):
        return
    integer_matrix, _ = as_integers(matrix)
    is_semidefinite = _decide_by_elimination(integer_matrix)
    if is_semidefinite is None:
        raise Unsupported(
            f"The kernel matrix is numerically singular, and too large to prove semidefinite by elimination. {REMEDY}"
        )
    if not is_semidefinite:
        raise IndefiniteKernel(
            "Taken exactly, the rounded kernel matrix is not positive semidefinite, so no dual value bounds the "
            f"optimum. {REMEDY}",
            min(float(scipy.linalg.eigvalsh(matrix)[0]), 0.0),
        )


def _verify_by_cholesky(matrix: Array) -> bool:
    """Try to write the equilibrated `matrix` exactly as LLᵀ + R, with R diagonally dominant. False is inconclusive.

    L is the floating-point Cholesky factor after a shift by half the smallest eigenvalue, as in Rump (2006).
    R is computed in integers, and is semidefinite by Gershgorin's theorem.
    """
    if not (matrix.diagonal() > 0).all():
        return False
    order = len(matrix)
    _, exponents = np.frexp(np.sqrt(matrix.diagonal()))
    equilibrated = np.ldexp(matrix, -exponents[:, None] - exponents)
    shift = scipy.linalg.eigvalsh(equilibrated, subset_by_index=[0, 0])[0] / 2
    factor, error_code = scipy.linalg.lapack.dpotrf(equilibrated - shift * np.eye(order), lower=True)
    if error_code or not shift > 0:
        return False
    rounded_factor = np.ldexp(np.rint(np.ldexp(factor, FACTOR_FRACTION_BITS)), -FACTOR_FRACTION_BITS)
    factor_products = ExactDotProducts(rounded_factor, np.ones(order))

    # R, multiplied by the denominators of both terms.
    entries, entry_denominator = as_integers(matrix)
    scales, scale_denominator = as_integers(np.ldexp(1.0, -exponents))
    remainder = entries * np.outer(scales * factor_products.denominator, scales)
    remainder -= factor_products.compute_columns(np.arange(order)) * (entry_denominator * scale_denominator**2)
    return bool((2 * remainder.diagonal() >= abs(remainder).sum(axis=1)).all())


def _decide_by_elimination(matrix: Array) -> bool | None:
    """Decide whether the integer `matrix` is semidefinite, or return None after `MAX_ELIMINATION_WORK`.

    This is fraction-free elimination (Bareiss, 1968) with diagonal pivoting. Each step leaves a positive multiple of
    the Schur complement, and the number of steps is the rank.
    """
    previous_pivot = 1
    work = 0.0
    while matrix.any():
        pivot_index = int(matrix.diagonal().argmax())
        pivot = matrix[pivot_index, pivot_index]
        if pivot <= 0 or matrix.diagonal().min() < 0:
            return False
        work += matrix.size * _estimate_update_work(pivot)
        if work > MAX_ELIMINATION_WORK:
            return None
        is_remaining = np.arange(len(matrix)) != pivot_index
        column = matrix[is_remaining, pivot_index]
        submatrix = matrix[np.ix_(is_remaining, is_remaining)]
        matrix = (submatrix * pivot - np.outer(column, column)) // previous_pivot
        previous_pivot = pivot
    return True


def _estimate_update_work(pivot: int) -> float:
    """Return the cost of updating one entry, which is quadratic in the length of `pivot`."""
    return OVERHEAD_WORK_UNITS + (pivot.bit_length() / BITS_PER_WORK_UNIT) ** 2
