"""An enclosure of a point near a candidate that satisfies every constraint exactly, for the upper bound.

A float64 step moves the inequalities strictly inside their bounds. The equalities cannot be met that way, so a
verified linear solve (Rump, 2010) encloses the correction that meets a basis of them, and exact elimination shows
that the others follow. Inequalities that leave no interior, such as w ≥ 0 with w ≤ 0, become equalities.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..arrays import EPS, Array, Indices, Vector
from ..certification.arithmetic import Arithmetic
from ..numerics.ball import Ball
from .dependencies import are_rows_implied
from .least_distance import build_row_factor, solve_least_distance
from .system import ConstraintSystem

MAX_ROUNDS = 30
MARGIN_FRACTION = 1e-3  # of the largest violation: how far inside its bound a step aims at first
MARGIN_GROWTH = 8
RADIUS_MARGIN = 4  # a step aims this many radii inside a bound
WORKING_DISTANCE = 10  # a bound this many violations or step lengths away joins the working set
MIN_BASIS_PIVOT = 1e-7  # relative; an equality with a smaller one must follow exactly from the others
MIN_PINNED_WEIGHT = 1e-6  # relative to the largest weight of a conflict
SIDE_SIGNS = np.array([1.0, -1.0])  # of the lower and the upper bound


class PrimalPoint(NamedTuple):
    """A model, or a change of one, in ball arithmetic.

    `coordinates` are w in an explicit space, or else its coefficients over the points. `products` holds
    ⟨w, φ(x)⟩ + b at every point, `intercept` the b of a kernel expansion, and `values` the constraint rows.
    """

    coordinates: Ball
    intercept: Ball
    products: Ball
    values: Ball

    def add_step(self, step: PrimalPoint) -> PrimalPoint:
        """Return the sum with `step`."""
        return PrimalPoint(*(own + change for own, change in zip(self, step, strict=True)))


def to_floats(values: object) -> Array:
    """Round the floats or rationals `values` to a float64 array."""
    return np.asarray(values, dtype=np.float64)


def enclose_row_values(system: ConstraintSystem, outputs: Ball, coordinates: Ball) -> Ball:
    """Enclose every row of `system`, given f at its points and, with the linear kernel, the weights `coordinates`."""
    values = outputs.apply_matrix(system.point_matrix)
    return values + coordinates.apply_matrix(system.weight_matrix) if system.weight_matrix.nnz else values


def restore_feasibility(
    system: ConstraintSystem, arithmetic: Arithmetic, point: PrimalPoint, is_explicit: bool
) -> tuple[PrimalPoint, float] | None:
    """Enclose a feasible point near `point`, and return it with its distance. None means that none was found.

    Parameters
    ----------
    system : ConstraintSystem
        The rows to satisfy.
    arithmetic : Arithmetic
        The certificate's arithmetic, on `system.space`.
    point : PrimalPoint
        The candidate, whose coordinates have radius 0.
    is_explicit : bool
        Whether the coordinates are w and not coefficients.
    """
    if system.weight_matrix.nnz:
        # Weights at a simple bound satisfy it exactly, so a step that leaves them alone need not examine those rows.
        w = to_floats(point.coordinates.mid)
        lower, upper = system.weight_bounds
        is_free = ((w != lower) & (w != upper)) | (lower > upper)
        if not is_free.all() and (
            result := _Restoration(system, arithmetic, point, is_explicit, is_free).restore_feasibility()
        ):
            return result
    return _Restoration(system, arithmetic, point, is_explicit, None).restore_feasibility()


@dataclass(frozen=True, eq=False)
class _Restoration:
    """One search for a feasible point. Steps are Σ θⱼ(gⱼ, cⱼ·intercept_scale²), restricted to `free_columns`."""

    system: ConstraintSystem
    arithmetic: Arithmetic
    start: PrimalPoint
    is_explicit: bool
    free_columns: Array | None

    def restore_feasibility(self) -> tuple[PrimalPoint, float] | None:
        """Return the feasible point and the length of the step to it, or None."""
        system = self.system
        is_unproved = self._find_unproved_sides(self.start.values)
        if not is_unproved.any():
            return self.start, 0.0
        slacks = self._compute_slacks()
        if np.isnan(slacks).any():
            return None
        radii = to_floats(self.start.values.radius) / system.row_scales
        violation = max(float((radii - slacks)[is_unproved].max()), np.finfo(float).tiny)
        margins = MARGIN_FRACTION * violation + RADIUS_MARGIN * radii
        is_movable = ~self._find_fixed_rows()
        is_working = is_unproved | (is_movable & (slacks < WORKING_DISTANCE * violation))
        targets = np.where(is_movable & (system.lb == system.ub), system.lb, np.nan)  # NaN for an inequality
        for _ in range(MAX_ROUNDS):
            is_pinned = ~np.isnan(targets)
            rows = np.flatnonzero(is_pinned | is_working.any(axis=0))
            factor = build_row_factor(system, rows, self.free_columns)
            if factor is None:
                return None
            basis = rows[is_pinned[rows]][_select_independent_rows(factor[is_pinned[rows]])]
            distances = np.where(is_working & ~is_pinned, margins - slacks, np.nan)
            shortfalls = to_floats((targets[basis] - self.start.values[basis]).mid) / system.row_scales[basis]
            distances[:, basis] = np.outer(SIDE_SIGNS, shortfalls)
            sides, side_rows = np.nonzero(~np.isnan(distances))
            normals = factor[rows.searchsorted(side_rows)] * SIDE_SIGNS[sides, None]
            result = solve_least_distance(normals, distances[sides, side_rows])
            if result is None:
                return None
            if not result.is_feasible:
                is_tight = (result.weights > MIN_PINNED_WEIGHT * result.weights.max()) & ~is_pinned[side_rows]
                if not is_tight.any():
                    return None
                tight_rows = side_rows[is_tight]
                targets[tight_rows] = np.where(sides[is_tight], system.ub[tight_rows], system.lb[tight_rows])
                continue

            theta = np.bincount(side_rows, SIDE_SIGNS[sides] * result.weights, system.size) / system.row_scales
            moved = self.start.add_step(self._enclose_step(self.arithmetic.ball.of(theta)))
            point = self._meet_equalities(moved, basis, targets[basis])
            if point is None:
                return None
            step_length = float(np.linalg.norm(normals.T @ result.weights))
            is_unproved = self._find_unproved_sides(point.values)
            is_unproved[:, basis] = False
            is_failed = is_unproved & ~is_pinned
            if not is_failed.any():
                dependent = np.flatnonzero(is_unproved.any(axis=0))
                is_implied = not len(dependent) or are_rows_implied(system, basis, targets[basis], dependent)
                return (point, step_length) if is_implied else None
            growth = MARGIN_GROWTH if (is_failed & is_working).any() else 1
            margins = np.maximum(growth * margins, RADIUS_MARGIN * to_floats(point.values.radius) / system.row_scales)
            is_working |= is_failed | (is_movable & (slacks < WORKING_DISTANCE * step_length))
        return None

    def _find_fixed_rows(self) -> Array:
        """Mask the simple bounds on the weights outside `free_columns`, which hold exactly."""
        columns = self.system.bounded_columns
        if self.free_columns is None:
            return np.zeros(len(columns), dtype=bool)
        return np.asarray((columns >= 0) & ~self.free_columns[columns])

    def _find_unproved_sides(self, values: Ball) -> Array:
        """Mask the bounds, lower ones first, that `values` may violate."""
        bounds = np.array([self.system.lb, self.system.ub])
        is_proved = np.array([values.lower >= bounds[0], values.upper <= bounds[1]], dtype=bool)
        return np.asarray(~(is_proved | np.isinf(bounds) | self._find_fixed_rows()))

    def _compute_slacks(self) -> Array:
        """Return the start's distance inside each lower and upper bound, in units of the row scales."""
        bounds = np.array([self.system.lb, self.system.ub])
        differences = [to_floats((self.start.values - np.where(np.isinf(side), 0.0, side)).mid) for side in bounds]
        slacks = np.array(differences) * SIDE_SIGNS[:, None] / self.system.row_scales
        return np.where(np.isinf(bounds), np.inf, slacks)

    def _enclose_step(self, theta: Ball) -> PrimalPoint:
        """Enclose the step with the coefficients `theta`, one per row."""
        system = self.system
        arithmetic = self.arithmetic
        coordinates = theta.apply_matrix(system.point_matrix, transpose=True)
        intercept = coordinates.sum() * (system.has_intercept * system.intercept_scale**2)
        if self.is_explicit:
            coordinates = arithmetic.combine_rows(coordinates)
            if system.weight_matrix.nnz:
                coordinates = coordinates + theta.apply_matrix(system.weight_matrix, transpose=True)
            if self.free_columns is not None:
                coordinates = coordinates.multiply_by_signs(self.free_columns * 1.0)
            products = arithmetic.project_rows(coordinates) + intercept
        else:
            products = arithmetic.enclose_gram_product(coordinates) + intercept
        return PrimalPoint(coordinates, intercept, products, enclose_row_values(system, products, coordinates))

    def _meet_equalities(self, point: PrimalPoint, basis: Indices, targets: Vector) -> PrimalPoint | None:
        """Enclose a point near `point` at which the rows `basis` equal `targets`, or return None."""
        ball = self.arithmetic.ball
        residuals = abs(targets - point.values[basis]).upper
        if not np.any(residuals != 0):
            return point
        scales = self.system.row_scales[basis]
        unit_steps = [self._enclose_step(ball.of(1.0 * (np.arange(self.system.size) == row))) for row in basis]
        gram = ball.stack([step.values[basis] for step in unit_steps])
        matrix = to_floats(gram.mid) / scales / scales[:, None]
        errors = to_floats(gram.radius) / scales / scales[:, None] + (len(basis) + 8) * EPS * np.abs(matrix)
        if not np.isfinite(errors).all():
            return None
        inverse = np.linalg.pinv(matrix)
        defects = (np.abs(np.eye(len(basis)) - inverse @ matrix) + np.abs(inverse) @ errors).sum(axis=1)
        if not defects.max() < 0.5:
            return None
        # θ = Rr + (I − RM)θ and ‖θ‖∞ < 2‖Rr‖∞. The further factor 2 covers the rounding of this bound.
        first_order = np.abs(inverse) @ (to_floats(residuals) / scales + np.finfo(float).tiny)
        radii = 2 * (first_order + 2 * defects * first_order.max()) / scales
        if not np.isfinite(radii).all():
            return None
        for step, radius in zip(unit_steps, radii, strict=True):
            point = point.add_step(PrimalPoint(*(part * ball(0.0, radius) for part in step)))
        return point


def _select_independent_rows(matrix: Array) -> Indices:
    """Return the indices of a well-conditioned basis of the rows of `matrix`, by QR with column pivoting."""
    if not matrix.any():
        return np.arange(0)
    triangular, order = scipy.linalg.qr(matrix.T, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(np.diagonal(triangular))
    return np.asarray(order[: np.count_nonzero(pivots > MIN_BASIS_PIVOT * pivots[0])], dtype=np.intp)
