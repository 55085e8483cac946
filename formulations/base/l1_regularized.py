"""The base class of the ℓ₁-regularised linear programs, with their objective bounds and Farkas certificates."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...core.arrays import Indices, Variables, Vector
from ...core.certification.arithmetic import Arithmetic
from ...core.certification.certificate import ObjectiveBounds, Residuals
from ...core.certification.repair import clip_to_box, compute_relative_change, restore_equality
from ...core.nullspace import NullCombination
from ...core.numerics.ball import Ball
from ...core.solution import WitnessKind
from ...core.spaces import StoredSpace
from ...core.validation import validate_number
from .linear_program import LinearProgram

ACTIVE_TOLERANCE = 1e-9  # a constraint on a ray that holds by less than this, relatively, must hold with equality
ACTIVITY_TOLERANCE = 1e-7  # a dual constraint violated by less than this is repaired by scaling alone
CANCELLATION_THRESHOLD = 1e11  # a sum of terms this large cannot be told from 1, so it is made exactly 0


@dataclass(frozen=True, eq=False, repr=False)
class L1RegularizedLP(LinearProgram):
    """A linear program in which a unit of coefficient costs 1, and a unit of violation C·weight.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (row_count, feature_count)
        The training rows; with `Precomputed()`, their Gram matrix.
    y : array-like of shape (row_count,)
        The labels, of two classes. The larger label is +1.
    kernel : Kernel or callable, default Linear()
        The kernel k(A, B).
    allow_indefinite : bool, default False
        Has no effect: a linear program accepts any kernel.
    sample_weight : array-like of shape (row_count,), optional
        Weight 0 removes a row, and weight 2 repeats it.
    class_weight : dict or "balanced", optional
        A factor on the weights of each class.
    C : float, default 1
        The cost of the loss on a row of weight 1. `inf` allows no violation.
    """

    _: KW_ONLY
    C: float = 1.0

    def _check_parameters(self) -> None:
        self._set_fields(C=validate_number(self.C, "C", allow_infinite=True))

    def _compute_box_lp_costs(self) -> Vector:
        return self.C * self.weights

    @abstractmethod
    def _compute_coefficient_residuals(self, w: Vector, v: Vector) -> Residuals:
        """Return the residuals of the KKT conditions that relate the coefficients `w` to v."""

    def compute_objective_bounds(self, arithmetic: Arithmetic, candidate: Variables) -> ObjectiveBounds:
        """Enclose both objectives, in `arithmetic`, at feasible points near `candidate`."""
        costs = None if self.is_hard else arithmetic.ball.of(self.weights) * self.C
        w, alpha, margins = self._evaluate_candidate(arithmetic, candidate)
        input_w = candidate[self.coefficient_name]
        feasible, v = self._repair_multipliers(arithmetic, alpha, costs)
        repair = max(compute_relative_change(alpha, feasible), compute_relative_change(input_w, Ball(w)))
        l1_norm = arithmetic.ball.of(np.abs(w)).sum()
        xi = (1 - margins).maximum(0.0)
        primal = None
        if costs is not None:
            primal = l1_norm + (costs * xi).sum()
        elif (min_margin := margins.min()).lower > 0:  # (w, b) / min_margin is feasible
            primal = l1_norm / min_margin
            xi = xi.multiply_by_signs(0.0)
            repair = max(repair, abs(1 / float(min_margin.mid) - 1))
        residuals = self._compute_hinge_residuals(alpha, margins, costs)
        residuals |= self._compute_coefficient_residuals(input_w, np.asarray(v.mid, dtype=np.float64))
        return ObjectiveBounds(primal, feasible.sum(), residuals, repair, {"xi": xi.mid})

    def _repair_multipliers(self, arithmetic: Arithmetic, alpha: Vector, costs: Ball | None) -> tuple[Ball, Ball]:
        """Return a dual feasible point near α, and v before that point was scaled down."""
        clipped = clip_to_box(arithmetic.ball.of(alpha), costs)
        balanced_alpha = restore_equality(clipped, self.signs)
        v = self._enclose_correlations(arithmetic, balanced_alpha)
        feasible = self._scale_to_feasibility(balanced_alpha, v)
        if not (self.is_linear_kernel and self._get_activities(v).max().upper > 1 + ACTIVITY_TOLERANCE):
            return feasible, v
        term_sizes = (abs(self._centered_rows).T @ np.abs(alpha)) * self._compute_feature_scales()
        has_cancellation = term_sizes > CANCELLATION_THRESHOLD
        if has_cancellation.any():
            projected = self._project_onto_equalities(clipped, costs, np.flatnonzero(has_cancellation)).alpha
            feature_sums = arithmetic.combine_rows(projected.multiply_by_signs(self.signs)).multiply_by_signs(
                1.0 - has_cancellation
            )
            projected_v = self._map_feature_sums(feature_sums)
            alternative = self._scale_to_feasibility(projected, projected_v)
            if alternative.sum().mid > feasible.sum().mid:
                return alternative, projected_v
        return feasible, v

    def _get_activities(self, v: Ball) -> Ball:
        """Return the left-hand sides of the dual's constraints ≤ 1."""
        return v if self.has_nonnegative_coefficients else abs(v)

    def _scale_to_feasibility(self, alpha: Ball, v: Ball) -> Ball:
        activity = self._get_activities(v).max().upper
        return alpha / alpha.of(activity * (1 + 2 * alpha.epsilon)) if activity * (1 + alpha.epsilon) > 1 else alpha

    def _compute_feature_scales(self) -> Vector | float:
        """Return the largest factor that `_map_feature_sums` applies to each feature."""
        return 1.0

    def _prove_ray(self, ray: Vector, kernel_rows: Indices | None = None) -> NullCombination | None:
        """Under a stored kernel, which may be indefinite, every coefficient's constraint is checked on its own."""
        if not isinstance(self.space, StoredSpace):
            return super()._prove_ray(ray)
        matrix = self.space.matrix
        activities = self.signs * (matrix @ (self.signs * ray))
        tolerances = ACTIVE_TOLERANCE * (np.abs(matrix) @ np.abs(ray))
        if ((activities if self.has_nonnegative_coefficients else np.abs(activities)) > tolerances).any():
            return None
        is_active = activities >= -tolerances
        combination = super()._prove_ray(ray, np.flatnonzero(is_active))
        if combination is None:
            return None
        enclosed_activities = (
            combination.weights.multiply_by_signs(self.signs).apply_matrix(matrix).multiply_by_signs(self.signs)
        )
        return combination if (enclosed_activities.upper[~is_active] <= 0).all() else None

    def _get_infeasibility_kind(self) -> WitnessKind:
        is_one_sided = self.has_nonnegative_coefficients and isinstance(self.space, StoredSpace)
        return "no_nonnegative_expansion" if is_one_sided else super()._get_infeasibility_kind()
