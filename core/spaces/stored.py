"""Kernels given by a stored Gram matrix, which is checked for positive semidefiniteness (Mercer's condition)."""

from functools import cached_property

import numpy as np
import scipy.linalg

from ..arrays import EPS, Array, Indices, Matrix, Vector
from ..errors import IndefiniteKernel, InvalidInput, TooLarge
from ..kernels import Kernel
from ..messages import Location, Remedy
from ..numerics.ball import Ball
from ..numerics.rows import find_first_duplicates
from ..reductions.box_qp import DenseHessian
from ..runtime.threads import run_interruptibly
from ..validation import to_dense
from .base import Space, compute_eigen_factor

MAX_STORED_ROWS = 15_000
MIN_SYMMETRY_TOLERANCE = 1e-10  # relative to the largest entry
MAX_BATCHED_ENTRY_RATIO = 1e3  # of the largest entry to the smallest diagonal entry
FLOAT32_EPS = float(np.finfo(np.float32).eps)


def require_storable(row_count: int) -> None:
    """Raise `TooLarge` if a Gram matrix with `row_count` rows exceeds the storage limit."""
    if row_count > MAX_STORED_ROWS:
        raise TooLarge(
            f"This kernel is stored and checked as a whole matrix, for at most {MAX_STORED_ROWS:,} rows, not "
            f"{row_count:,}. Linear(), RBF() and Polynomial() have no such limit."
        )


class StoredSpace(DenseHessian, Space):
    """The space of a stored Gram `matrix`. If `is_float32`, it was rounded to float32 and is checked at that precision.

    Rounding can make an eigenvalue slightly negative, which invalidates weak duality. Products are therefore
    enclosed for every matrix up to K + diag(`_shift`), which the Mercer check found to be positive definite.
    """

    _shift: Vector | float = 0.0
    _is_projected = False

    def __init__(self, kernel: Kernel, X: Matrix, matrix: Matrix, is_float32: bool) -> None:
        self.kernel = kernel
        self.X = X
        self.size = X.shape[0]
        self._epsilon = FLOAT32_EPS if is_float32 else EPS
        matrix = to_dense(matrix).astype(np.float64, copy=False)
        self.largest_entry = float(max(matrix.max(), -matrix.min()))
        self.matrix = matrix if scipy.linalg.issymmetric(matrix) else self._symmetrize_matrix(matrix)

    def _symmetrize_matrix(self, matrix: Array) -> Array:
        """Return the symmetric part of `matrix`. Raise `InvalidInput` if the asymmetry exceeds rounding error."""
        asymmetry = np.abs(matrix - matrix.T)
        i, j = np.unravel_index(np.argmax(asymmetry), asymmetry.shape)
        if asymmetry[i, j] > max(64 * self._epsilon, MIN_SYMMETRY_TOLERANCE) * self.largest_entry:
            raise InvalidInput(
                t"The kernel matrix is not symmetric: {Location(int(i), int(j))} is {matrix[i, j]:.9g} but "
                t"{Location(int(j), int(i))} is {matrix[j, i]:.9g}. "
                t"Pass the training rows against themselves, in one order.",
                kind="asymmetric_kernel",
            )
        return np.asarray((matrix + matrix.T) / 2)

    def check_mercer(self, allow_indefinite: bool) -> None:
        """Raise `IndefiniteKernel` for an eigenvalue below 0 beyond rounding error.

        With `allow_indefinite`, only set `convex` to False.
        """
        norm = max(float(np.linalg.norm(self.matrix)), np.finfo(float).tiny)
        if self._find_shift(norm):
            return
        if self._epsilon > EPS and self._is_positive_definite(16 * self._epsilon * norm):
            # An optimum exists only for a semidefinite matrix; project onto one, which is within float32 rounding.
            factor = compute_eigen_factor(self.matrix)
            self.matrix = factor @ factor.T
            self._is_projected = True
            if self._find_shift(norm):
                return
        self.convex = False
        if not allow_indefinite:
            eigenvalues, eigenvectors = scipy.linalg.eigh(self.matrix, subset_by_index=[0, 0])
            location = Location(int(np.argmax(abs(eigenvectors))))
            remedy = Remedy("allow_indefinite", True)
            raise IndefiniteKernel(
                t"The kernel is not positive semidefinite on X: its Gram matrix has eigenvalue {eigenvalues[0]:.6g} "
                t"(mostly {location}), so no optimum can be certified. Use another kernel, "
                t"one of the LPs (SVMinimizingLP, L1SVM, RLP), or {remedy} for a stationary point.",
                float(eigenvalues[0]),
                eigenvectors[:, 0],
            )

    def _find_shift(self, norm: float) -> bool:
        """Set `_shift` to the first rounding bound, per row or uniform, that makes the matrix positive definite."""
        row_shift = 4 * np.sqrt(self.size) * EPS * np.abs(self.diagonal) + np.finfo(float).tiny
        for shift in (row_shift, 8 * self.size * EPS * norm):
            if self._is_positive_definite(shift):
                self._shift = shift
                return True
        return False

    def _is_positive_definite(self, shift: Vector | float) -> bool:
        """Return whether the Cholesky factorisation of K + diag(shift) succeeds."""
        shifted = self.matrix.copy()
        shifted.flat[:: self.size + 1] += shift
        try:
            run_interruptibly(np.linalg.cholesky, shifted)
        except np.linalg.LinAlgError:
            return False
        return True

    @property
    def supports_batching(self) -> bool:
        # The Mercer check's tolerance scales with the largest entry, so it can exceed a small submatrix's entries.
        is_well_scaled = self.largest_entry <= MAX_BATCHED_ENTRY_RATIO * float(self.diagonal.min())
        return self.convex and not self._is_projected and is_well_scaled

    @property
    def reference_rows(self) -> None:
        return None

    @cached_property
    def first_duplicate_index(self) -> Indices:
        return find_first_duplicates(self.matrix)

    def enclose_product(self, coef: Vector, precise: bool) -> Ball:
        products = Ball(coef).apply_matrix(self.matrix, transpose=True)
        return Ball(products.mid, products.radius + (np.abs(coef).T * self._shift).T)

    def bound_entry_errors(self, summation_error: float) -> tuple[Vector, Vector]:
        return np.full(self.size, summation_error * self.largest_entry / 2), np.ones(self.size)

    def enclose_diagonal(self) -> Ball:
        return Ball(self.diagonal, self._shift)
