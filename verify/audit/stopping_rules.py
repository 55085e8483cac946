"""The stopping rules of LIBSVM and LIBLINEAR, evaluated on a fitted model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Matrix, Vector
from ...core.certification.certificate import Certificate
from ...core.kernels import Kernel, Precomputed
from ...core.validation import to_dense
from ..diagnosis import GROSS_GAP

GROSS_MARGIN_ERROR = 0.01  # relative to `LibsvmRule.margin_scale`
FEASIBILITY_TOLERANCE = 2e-7  # relative, for the constraints on `alpha`; some builds round C and nu to float32
GRADIENT_ROUNDING = 1e-11  # relative error that LIBSVM's incremental float64 gradient may accumulate
ENTRIES_PER_BLOCK = 1_000_000


class StoppingCheck(NamedTuple):
    """The result of evaluating a stopping rule."""

    is_met: bool  # the solver's own tolerance accounts for the gap, and the error is not gross
    float32_gap: float = 0.0  # estimate of the relative gap that float32 kernel values leave at any tolerance


@dataclass(frozen=True, eq=False)
class LibsvmRule:
    """KKT conditions of one machine, in the model's units, with f = K(signs·alpha) + bias.

    Up to the tolerance, signs·f ≥ `margin` where alpha < `upper_bounds`, and signs·f ≤ `margin` where alpha > 0.
    A regression has two variables per row of `X`: all the α, and then all the α*.
    """

    kernel: Kernel
    X: Matrix
    signs: Array
    alpha: Vector
    upper_bounds: Vector
    bias: float = 0.0
    margin: float | Vector = 1.0
    margin_scale: float = 1.0  # the size against which an error in a margin is gross
    signed_total: float = 0.0  # the required value of Σ signs·alpha
    max_total: float = math.inf  # the upper bound on Σ alpha
    gradient_scale: float = 1.0  # converts f to the gradient that LIBSVM compares with its tolerance
    objective_scale: float = 1.0  # converts alpha·f to the units of the certificate's objective

    def check_tolerance(self, solver_tol: float, certificate: Certificate) -> StoppingCheck:
        """Evaluate the rule at `solver_tol`, with kernel values in float64 and as LIBSVM caches them."""
        if not self._is_feasible():
            return StoppingCheck(False)
        outputs, float32_errors, magnitudes = self._compute_outputs()
        excess = self.signs * outputs - self.margin
        excess_errors = self.signs * float32_errors
        allowed = solver_tol / self.gradient_scale + GRADIENT_ROUNDING * magnitudes.max()
        violation = self._compute_violation(excess)
        is_met_in_float32 = self._compute_violation(excess + excess_errors) <= allowed
        # A large C turns a small margin error into a large gap, so a gross error needs both to be large.
        is_small = certificate.achieved_tolerance <= GROSS_GAP or violation <= GROSS_MARGIN_ERROR * self.margin_scale
        is_met = bool(is_small and (violation <= allowed or is_met_in_float32))
        if not is_met_in_float32:
            return StoppingCheck(is_met)
        return StoppingCheck(is_met, self._estimate_gap(-excess_errors, certificate))

    def estimate_epsilon(self) -> float:
        """Return the ε ≥ 0 that minimises the violation when it is subtracted from `margin`."""
        outputs, _, _ = self._compute_outputs()
        deficits = self.margin - self.signs * outputs
        lower_bound = deficits[self._is_below_bound].max(initial=-math.inf)
        upper_bound = deficits[self.alpha > 0].min() if self.alpha.any() else lower_bound
        return max(0.0, float(lower_bound + upper_bound) / 2)

    @property
    def _is_below_bound(self) -> Array:
        return np.asarray(self.alpha < self.upper_bounds * (1 - FEASIBILITY_TOLERANCE))

    def _is_feasible(self) -> bool:
        is_in_box = (self.alpha >= 0) & (self.alpha <= self.upper_bounds * (1 + FEASIBILITY_TOLERANCE))
        is_within_total = self.alpha.sum() <= self.max_total * (1 + FEASIBILITY_TOLERANCE)
        imbalance = abs(self.signs @ self.alpha - self.signed_total)
        return bool(is_in_box.all() and is_within_total and imbalance <= FEASIBILITY_TOLERANCE * self.alpha.sum())

    def _compute_outputs(self) -> tuple[Vector, Vector, Vector]:
        """Return f, the change in f when kernel values are rounded to float32, and |K|·alpha."""
        row_count = self.X.shape[0]
        row_coef = (self.signs * self.alpha).reshape(-1, row_count).sum(axis=0)
        support = np.flatnonzero(row_coef)
        coef = row_coef[support]
        vectors = None if isinstance(self.kernel, Precomputed) else self.X[support]
        block_size = max(1, ENTRIES_PER_BLOCK // max(1, len(support)))
        blocks = []
        for start in range(0, row_count, block_size):
            rows = self.X[start : start + block_size]
            values = to_dense(rows[:, support] if vectors is None else self.kernel(rows, vectors))
            with np.errstate(over="ignore", invalid="ignore"):
                errors = (values.astype(np.float32) - values) @ coef
            blocks.append([values @ coef + self.bias, errors, np.abs(values) @ np.abs(coef)])
        outputs, errors, magnitudes = np.tile(np.concatenate(blocks, axis=1), len(self.alpha) // row_count)
        return outputs, errors, magnitudes

    def _compute_violation(self, excess: Vector) -> float:
        below_margin = (-excess[self._is_below_bound]).max(initial=0.0)
        above_margin = excess[self.alpha > 0].max(initial=0.0)
        return float(np.maximum(below_margin, above_margin))

    def _estimate_gap(self, excess: Vector, certificate: Certificate) -> float:
        """Return the relative gap if the free support vectors miss the margin by `excess`, and nothing else is off."""
        is_free = (self.alpha > 0) & self._is_below_bound
        # A hard margin is repaired by rescaling, which costs Σ alpha per unit of violation.
        costs = np.where(np.isfinite(self.upper_bounds), self.upper_bounds, self.alpha.sum())
        products = np.maximum(self.alpha * excess, (self.alpha - costs) * excess)
        magnitude = max(abs(bound) for bound in (certificate.lower, certificate.upper, 0.0) if np.isfinite(bound))
        return float(self.objective_scale * products[is_free].sum() / magnitude) if magnitude else 0.0


@dataclass(frozen=True, eq=False)
class LiblinearRule:
    """The excess objective that LIBLINEAR's stopping rules allow. A model keeps no alpha to evaluate them on."""

    X: Matrix
    signs: Array
    costs: Vector
    is_primal_solver_possible: bool

    def check_tolerance(self, solver_tol: float, certificate: Certificate) -> StoppingCheck:
        """Compare the certificate's absolute gap with the largest that `solver_tol` can leave."""
        allowed = solver_tol * self.costs.sum()  # the dual solver bounds each row's margin error
        if self.is_primal_solver_possible:  # it bounds the gradient relative to w = 0, and the objective is 1-convex
            initial_gradient = 2 * (self.X.T @ (self.signs * self.costs))
            allowed = max(allowed, (solver_tol * np.linalg.norm(initial_gradient)) ** 2 / 2)
        return StoppingCheck(bool(certificate.upper - certificate.lower <= allowed and certificate.gap <= GROSS_GAP))
