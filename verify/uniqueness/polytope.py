"""Linear algebra and linear programs for the optimal sets: null spaces, and extreme points of a polyhedron."""

import numpy as np
import scipy.linalg
from scipy import sparse

from ...core.arrays import Array, Matrix, Vector
from ...core.errors import TooLarge, Unsupported
from ...core.validation import to_dense

RANK_TOLERANCE = 1e-10  # relative to the first diagonal entry of R in a pivoted QR factorisation
RESTRICTED_RANK_TOLERANCE = 1e-6  # the singular values of the restricted orthonormal basis are near 0 or 1
MAX_DENSE_ENTRIES = 30_000_000
LP_TIMEOUT_SECONDS = 60.0
HIGHS_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
PRIMAL_SIMPLEX = 4  # values of HiGHS's option simplex_strategy
DUAL_SIMPLEX = 1


def require_dense(entry_count: int) -> None:
    """Raise `TooLarge` if a dense matrix of `entry_count` entries exceeds `MAX_DENSE_ENTRIES`."""
    if entry_count > MAX_DENSE_ENTRIES:
        raise TooLarge(
            f"The uniqueness analysis needs the rank of a matrix of {entry_count:,} entries; the limit is "
            f"{MAX_DENSE_ENTRIES:,} (about 5,000 points on the margin). Try a subsample, or a strictly positive "
            "definite kernel such as RBF()."
        )


def compute_max_magnitude(matrix: Matrix, axis: int) -> Vector:
    """Return the maximum absolute value along `axis`, or 1 where all entries are 0, for use as a scale factor."""
    if not matrix.shape[axis]:
        return np.ones(matrix.shape[1 - axis])
    magnitudes = to_dense(abs(matrix).max(axis=axis)).reshape(-1)
    return np.asarray(np.where(magnitudes > 0, magnitudes, 1.0))


def compute_null_space(equations: Matrix) -> tuple[Array, Array, Array]:
    """Compute the null space of `equations` by QR with column pivoting (Businger and Golub, 1965).

    Returns a mask of the unknowns that are non-zero in some solution of equations @ x = 0 and, restricted to those
    unknowns, orthonormal bases of the row space (as rows) and of the null space (as columns).
    """
    equations = sparse.csr_array(equations)
    pattern = (equations != 0).astype(float)
    is_free = _eliminate_singleton_rows(pattern)
    remaining_rows = np.flatnonzero(pattern @ is_free)
    submatrix = equations[remaining_rows][:, np.flatnonzero(is_free)]
    row_count, column_count = submatrix.shape
    require_dense(column_count * max(row_count, column_count))
    if not row_count:
        return is_free, np.zeros(submatrix.shape), np.eye(column_count)

    equilibrated = submatrix.toarray() / compute_max_magnitude(submatrix, 1)[:, None]
    Q, R, _ = scipy.linalg.qr(equilibrated.T, pivoting=True)
    rank = int(np.count_nonzero(np.abs(R.diagonal()) > RANK_TOLERANCE * abs(R[0, 0])))
    in_null_space = np.abs(Q[:, rank:]).max(axis=1, initial=0) > RANK_TOLERANCE
    is_free[is_free] = in_null_space
    row_basis = Q[:, :rank]
    if not in_null_space.all():
        row_basis = scipy.linalg.orth(row_basis[in_null_space], RESTRICTED_RANK_TOLERANCE)
    return is_free, row_basis.T, Q[in_null_space, rank:]


def _eliminate_singleton_rows(pattern: Matrix) -> Array:
    """Return a mask of the unknowns that remain after every equation in one unknown has fixed that unknown at 0."""
    is_free = np.ones(pattern.shape[1], dtype=bool)
    while True:
        is_singleton_row = pattern @ is_free == 1
        is_fixed = is_free & (pattern.T @ is_singleton_row > 0)
        if not is_fixed.any():
            return is_free
        is_free &= ~is_fixed


class Polytope:
    """The polyhedron {x : row_lower ≤ matrix @ x ≤ row_upper, lower ≤ x ≤ upper}, with data of order 1.

    Each LP is warm-started from the optimal basis of the previous one.
    """

    def __init__(self, matrix: Matrix, row_lower: Vector, row_upper: Vector, lower: Vector, upper: Vector) -> None:
        import highspy

        matrix = sparse.csr_array(matrix)
        self._variable_count = len(lower)
        self._highs = highspy.Highs()
        for option, value in HIGHS_OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._highs.addVars(self._variable_count, lower, upper)
        row_count = len(row_lower)
        self._highs.addRows(row_count, row_lower, row_upper, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)

    def maximize(self, direction: Vector) -> Vector | None:
        """Return a point that maximises direction·x, or None if the LP is unbounded."""
        costs = -direction / (np.abs(direction).max() or 1)
        self._highs.changeColsCost(self._variable_count, np.arange(self._variable_count, dtype=np.int32), costs)
        # HiGHS compares time_limit with the total over all runs of this instance.
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + LP_TIMEOUT_SECONDS)
        # The previous basis stays primal feasible when the costs change. The dual simplex method is the fallback.
        for strategy in (PRIMAL_SIMPLEX, DUAL_SIMPLEX):
            self._highs.setOptionValue("simplex_strategy", strategy)
            self._highs.run()
            status = self._highs.getModelStatus().name
            if status == "kOptimal":
                return np.array(self._highs.getSolution().col_value)
            if status in ("kUnbounded", "kUnboundedOrInfeasible"):
                return None
            if status == "kTimeLimit":
                raise TooLarge(f"An LP over the optimal set timed out after {LP_TIMEOUT_SECONDS:g} s; try a subsample.")
            self._highs.clearSolver()
        raise Unsupported(f"An LP over the optimal set failed ({status}); rescale the features or increase tol.")

    def find_vertex(self, direction: Vector) -> Vector:
        """Return a point that maximises direction·x over a polyhedron that is known to be bounded."""
        point = self.maximize(direction)
        if point is None:
            raise Unsupported(
                "An LP over a bounded optimal set was reported unbounded, so the problem is too ill-conditioned; "
                "rescale the features."
            )
        return point
