"""Proofs that w = 0 is optimal in a ν formulation, which holds when the classes' reduced convex hulls intersect."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.arrays import EPS, Indices, Vector, sum_by_index
from ...core.nullspace import NullCombination, NullSystem, prove_null_combination
from ...core.numerics.ball import Ball
from ...core.numerics.integers import as_integers
from ...core.spaces import Space
from ...core.spaces.base import compute_eigen_factor
from ...core.validation import to_dense
from .cvxpy_builders import threshold_multipliers

NU_ROUNDING = 16 * EPS  # a ν that exceeds `nu_min` or `nu_max` by this fraction counts as equal to it
DEGENERATE_OBJECTIVE = 1e-9  # an objective below this, relative to the largest kernel value, may mean w = 0
MAX_DEGENERATE_REPAIR = 1e-3  # multipliers further than this from feasibility are not tested for w = 0
MAX_PROJECTED_ENTRIES = 4_000_000
MAX_PROJECTION_STEP = 1e-3  # relative to the largest multiplier
LP_TIMEOUT_SECONDS = 60.0
MIN_COLUMN_SCALE = 1e-300


@dataclass(frozen=True, eq=False)
class DegeneracyAnalysis:
    """The multipliers with 0 ≤ α ≤ `shares`, yᵀα = 0, Σα ≥ `nu` and Σ αyφ(x) = 0, over the active rows.

    Without `has_intercept` there is one class, with y = 1, and no equality yᵀα = 0.
    """

    space: Space
    codes: Indices
    weights: Vector
    shares: Vector
    nu: float
    nu_max: float
    has_conflicting_duplicates: bool
    has_intercept: bool = True

    @cached_property
    def _signs(self) -> Vector:
        return 2.0 * self.codes - 1

    @cached_property
    def _duplicate_alpha(self) -> Vector:
        """The largest α that cancels on identical rows with opposite labels."""
        first_duplicates = self.space.first_duplicate_index
        class_weights = sum_by_index(2 * first_duplicates + self.codes, self.weights, 2 * self.space.size).reshape(
            -1, 2
        )
        fractions = class_weights.min(axis=1)[first_duplicates] / class_weights[first_duplicates, self.codes]
        return np.asarray(self.shares * fractions)

    @cached_property
    def _is_degenerate_on_duplicates(self) -> bool:
        """Whether identical rows with opposite labels carry the weight ν, which gives w = 0 under any kernel."""
        if not (self.space.convex and self.has_conflicting_duplicates):
            return False
        return self.nu <= math.fsum(self._duplicate_alpha) * (1 + NU_ROUNDING)

    @cached_property
    def _exact_weight_sum(self) -> Fraction:
        numerators, denominator = as_integers(self.weights)
        return Fraction(numerators.sum(), denominator)

    def compute_nu_min(self) -> float:
        """Return the largest Σα with w = 0, by one LP; NaN if that fails."""
        if self.space.is_strictly_positive_definite:
            return float(self._duplicate_alpha.sum())
        from scipy.optimize import linprog

        row_count = self.space.size
        columns = sparse.hstack([sparse.csr_array(self.space.features()), np.ones((row_count, 1))]).tocsc()
        column_scales = np.maximum(abs(columns).max(axis=0).toarray(), MIN_COLUMN_SCALE)
        columns = columns * (1 / column_scales) * self._signs[:, None]
        bounds = np.column_stack([np.zeros(row_count), row_count * self.shares])
        # Presolve may call a badly scaled LP infeasible, though α = 0 is feasible.
        options = {"presolve": False, "time_limit": LP_TIMEOUT_SECONDS}
        result = linprog(
            -np.ones(row_count), A_eq=columns.T, b_eq=np.zeros(columns.shape[1]), bounds=bounds, options=options
        )
        return abs(float(result.fun)) / row_count if result.success else np.nan

    def find_duplicate_multipliers(self) -> Vector | None:
        """Return multipliers with w = 0 on identical rows with opposite labels, if those have enough weight."""
        if not self._is_degenerate_on_duplicates:
            return None
        return np.asarray(self._duplicate_alpha * min(self.nu / self._duplicate_alpha.sum(), 1.0))

    def generate_projections(self, alpha: Vector) -> Iterator[Vector]:
        """Yield multipliers near `alpha`, on its support, for which w = 0 is proved."""
        alpha = np.minimum(alpha, self.shares)
        support = np.flatnonzero(alpha > 0)
        factor = self.space.factor
        feature_count = len(support) if factor is None else factor.shape[1]
        if self.space.is_strictly_positive_definite or not 0 < feature_count * len(support) <= MAX_PROJECTED_ENTRIES:
            return
        features = (
            compute_eigen_factor(self.space.compute_block(support)) if factor is None else to_dense(factor[support])
        )
        signs = self._signs[support]
        memberships = [signs > 0, signs < 0] if self.has_intercept else [signs > 0]
        class_count = len(memberships)
        columns = np.column_stack([features * signs[:, None], *memberships])
        columns /= np.maximum(np.abs(columns).max(axis=0), MIN_COLUMN_SCALE)
        for start in threshold_multipliers(alpha[support]):
            step_scales = np.sqrt(np.minimum(start, self.shares[support] - start))  # 0 at a bound
            rhs = np.zeros(columns.shape[1])
            class_sums = start @ columns[:, -class_count:]
            rhs[-class_count:] = max(min(self.nu, self.nu_max) / class_count, class_sums.min())
            point = start
            for _ in range(2):  # a least-squares step, and one of iterative refinement
                point = point - step_scales * np.linalg.lstsq(columns.T * step_scales, columns.T @ point - rhs)[0]
            projected = sum_by_index(support, np.maximum(point, 0), self.space.size)
            is_near = np.abs(point - start).max() <= MAX_PROJECTION_STEP * start.max()
            if is_near and self.prove_zero_w(projected) is not None:
                yield projected

    def prove_zero_w(self, alpha: Vector) -> NullCombination | None:
        """Prove that a dual feasible point near `alpha` has w = 0. Its variables are α·Σweight, whose box is exact."""
        total = Fraction(self.nu) * self._exact_weight_sum
        min_total = total * (1 - Fraction(NU_ROUNDING))
        rows = np.arange(self.space.size)
        system = NullSystem(self.space, rows, self._signs[:, None], self.weights, total, min_total, self.has_intercept)
        return prove_null_combination(system, alpha * float(self._exact_weight_sum))

    def enclose_zero_optimum(self, ball: type[Ball], alpha: Vector) -> Ball | None:
        """Return a dual value of type `ball` that is 0 up to rounding, or None if w = 0 is not proved near `alpha`."""
        if self._is_degenerate_on_duplicates:
            proved_nu = Fraction(math.fsum(self._duplicate_alpha) * (1 - NU_ROUNDING))
        elif (combination := self.prove_zero_w(alpha)) is None:
            return None
        elif combination.is_exact:
            proved_nu = combination.total / self._exact_weight_sum
        else:
            mean_length = float(np.sqrt(np.abs(self.space.diagonal)) @ alpha)
            return None if ball.epsilon == 0 else ball(0.0, 8 * self.space.size * EPS * mean_length**2)
        # Multipliers that make up for the rounding of ν move w by at most their sum times the longest φ(x).
        deficit = max(float(Fraction(self.nu) - proved_nu), 0.0)
        return ball(0.0, deficit**2 * (self.space.largest_entry + self.space.kernel_offset))
