"""The constraints' multipliers as further variables of a box QP.

Each finite bound is one variable, μⱼ·divisorⱼ with the feature vector gⱼ/divisorⱼ. A row that involves b has the
divisor cⱼ and joins the QP's equality. Any other row is in no equality, and is scaled to a typical length.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ....core.arrays import Indices, Matrix, Vector, sum_by_index
from ....core.constraints import ConstraintSystem
from ....core.constraints.hessian import BorderedHessian
from ....core.numerics.rows import compute_squared_norms, translate_rows
from ....core.reductions.box_qp import BoxQP, Hessian, fill_to_sum
from ....core.spaces import LinearSpace, Space
from ....core.spaces.repeated_rows import IndexedHessian

MIN_COUPLING = 1e-3  # of Σₗ|Aⱼₗ|; dividing by a smaller cⱼ would make the QP ill-conditioned
MAX_IGNORED_COUPLING = 1e-12  # of Σₗ|Aⱼₗ|; a smaller cⱼ is rounding error, which the certificate's repair absorbs
MIN_RELATIVE_LENGTH = 1e-6  # of a row's scale; a shorter gⱼ may be rounding error, and is not magnified further


def build_point_features(system: ConstraintSystem, training_space: Space) -> Matrix:
    """Return φ at the points of `system`: with the linear kernel, about the origin of `training_space`."""
    if isinstance(training_space, LinearSpace) and system.space is not training_space:
        return translate_rows(system.space.X, training_space.origin)
    return system.space.features() if system.space.factor is None else system.space.factor


def append_rows(points: Matrix, row_count: int, rows: Matrix) -> Matrix:
    """Return the first `row_count` rows of `points`, followed by `rows`."""
    head = points if points.shape[0] == row_count else points[:row_count]
    if sparse.issparse(points):
        return sparse.vstack([head, sparse.csr_array(rows).sorted_indices()], format="csr")
    return np.vstack([head, rows])


class ConstraintVariables:
    """The variables that `system` adds to a box QP on `training_space`.

    Attributes
    ----------
    rows : ndarray of int
        The row of `system` that each variable belongs to.
    signs : ndarray
        +1 for a variable of a lower bound, and −1 for one of an upper bound.
    is_coupled : ndarray of bool
        Which rows join the equality.
    weak_coefficients : ndarray
        cⱼ for the other rows, unless it is rounding error. The QP takes it as 0.
    divisors : ndarray
        The divisor of each row.
    """

    def __init__(self, system: ConstraintSystem, training_space: Space) -> None:
        sides, self.rows = np.nonzero(np.isfinite([system.lb, system.ub]))
        self.signs = 1.0 - 2 * sides
        self._bounds = np.where(sides, system.ub[self.rows], system.lb[self.rows])
        self._c = system.intercept_coefficients
        self._row_count = training_space.size
        l1_norms = abs(system.point_matrix).sum(axis=1)
        self.is_coupled = np.abs(self._c) > MIN_COUPLING * l1_norms
        is_weak = ~self.is_coupled & (np.abs(self._c) > MAX_IGNORED_COUPLING * l1_norms)
        self.weak_coefficients = np.where(is_weak, self._c, 0.0)
        if system.space.factor is None:
            self._gram, self._gram_rows = self._build_kernel_gram(system)
        else:
            self._gram, self._gram_rows = self._build_explicit_gram(system, training_space)

    def _choose_divisors(self, system: ConstraintSystem, squared_lengths: Vector, typical_length: float) -> Vector:
        lengths = np.maximum(np.sqrt(np.abs(squared_lengths)), MIN_RELATIVE_LENGTH * system.row_scales)
        return np.where(self.is_coupled, self._c, lengths / typical_length)

    def _build_explicit_gram(self, system: ConstraintSystem, training_space: Space) -> tuple[Hessian, Indices]:
        """Return the Gram matrix of the training rows and the scaled g, and the index of each g in it."""
        points = build_point_features(system, training_space)
        rows = system.build_row_features(points)
        typical_length = float(np.sqrt(training_space.diagonal.mean())) or 1.0
        self.divisors = self._choose_divisors(system, compute_squared_norms(rows), typical_length)
        features = append_rows(points, self._row_count, sparse.diags_array(1 / self.divisors) @ rows)
        return LinearSpace(features, is_translation_invariant=False), self._row_count + np.arange(system.size)

    def _build_kernel_gram(self, system: ConstraintSystem) -> tuple[Hessian, Indices]:
        """The same from kernel values. A row with one point is that point, and only the others are stored."""
        matrix = system.point_matrix
        space = system.space
        is_single = np.diff(matrix.indptr) == 1
        single_entries = matrix.indptr[:-1][is_single]
        combined = np.flatnonzero(~is_single)
        border = system.compute_kernel_sums(combined, np.arange(space.size))
        corner = matrix[combined] @ border
        squared_lengths = sum_by_index(combined, np.diagonal(corner), system.size)
        typical_length = np.sqrt(space.largest_entry) if space.kernel_offset else system.intercept_scale
        self.divisors = self._choose_divisors(system, squared_lengths, typical_length or 1.0)
        self.divisors[is_single] = matrix.data[single_entries]
        gram_rows = np.empty(system.size, np.intp)
        gram_rows[is_single] = matrix.indices[single_entries]
        gram_rows[combined] = space.size + np.arange(len(combined))
        if not len(combined):
            return space, gram_rows
        divisors = self.divisors[combined]
        corner = corner / divisors / divisors[:, None]
        return BorderedHessian(space, border / divisors, (corner + corner.T) / 2), gram_rows

    def extend_box_qp(self, qp: BoxQP, target_origin: float, intercept: float = 0.0, inflow: float = 0.0) -> BoxQP:
        """Return `qp`, which has a variable per row and term, with these variables appended.

        Parameters
        ----------
        qp : BoxQP
            The unconstrained dual.
        target_origin : float
            The part of b that the multiplier of the equality omits.
        intercept, inflow : float
            Estimates of that multiplier and of `weak_coefficients` @ μ, which account for those coefficients.
            An inflow needs a `qp` that starts at 0.
        """
        divisors = self.divisors[self.rows]
        shifts = self._c * target_origin + self.weak_coefficients * intercept
        is_nonnegative = self.signs * divisors > 0
        is_outside = ~self.is_coupled[self.rows] & (qp.node_count > 1)
        gram_rows = np.concatenate([np.arange(qp.size) % self._row_count, self._gram_rows[self.rows]])
        start = np.append(qp.start, np.zeros(len(self.rows)))
        if inflow:
            start[: qp.size] = -np.sign(inflow) * fill_to_sum(-qp.lower if inflow > 0 else qp.upper, abs(inflow))
        return replace(
            qp,
            hessian=IndexedHessian(self._gram, gram_rows),
            linear=np.append(qp.linear, (self._bounds - shifts[self.rows]) / divisors),
            lower=np.append(qp.lower, np.where(is_nonnegative, 0.0, -np.inf)),
            upper=np.append(qp.upper, np.where(is_nonnegative, np.inf, 0.0)),
            start=start,
            group=np.append(qp.group, is_outside * len(qp.edges)),
            edges=np.vstack([qp.edges, [0, 0]]) if is_outside.any() else qp.edges,
            penalty_scale=np.append(qp.penalty_scale, np.full(len(self.rows), np.inf) if qp.penalty_power else []),
        )

    def split_point(self, u: Vector) -> tuple[Vector, Vector]:
        """Return the unconstrained QP's variables and μ, for the point `u` of the extended QP."""
        flows, added = np.split(u, [len(u) - len(self.rows)])
        with np.errstate(over="ignore"):  # an iterate of an unbounded QP, which is discarded
            return flows, sum_by_index(self.rows, added, len(self.divisors)) / self.divisors + 0.0

    def join_point(self, flows: Vector, mu: Vector) -> Vector:
        """Invert `split_point`."""
        sided = self.signs * np.maximum(self.signs * mu[self.rows], 0.0)
        return np.append(flows, sided * self.divisors[self.rows])
