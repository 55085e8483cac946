"""Comparing the problem that the built-in solver receives, a `BoxQP` or a `BoxLP`, with a certified optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import EPS, Vector
from ...core.reductions.box_lp import BoxLP
from ...core.reductions.box_qp import BoxQP
from ...core.solution import Solution
from ...core.spaces.base import require_cvxpy_size
from ...formulations import Formulation
from ...formulations.base.protocols import ReducesToBoxQP

if TYPE_CHECKING:
    import cvxpy as cp


def build_box_lp_program(lp: BoxLP) -> cp.Problem:
    """The cvxpy problem that `lp` defines."""
    import cvxpy as cp

    if not lp.design.stored:
        require_cvxpy_size(len(lp.signs) * lp.design.column_count)
    w = cp.Variable(lp.design.column_count, nonneg=lp.nonnegative)
    margins = cp.multiply(lp.signs, lp.design.get_columns(np.arange(lp.design.column_count)) @ w + cp.Variable())
    l1_penalty = lp.l1_weights @ cp.abs(w) if lp.l1_weights.any() else 0.0
    if np.isinf(lp.costs).any():
        return cp.Problem(cp.Minimize(l1_penalty), [margins >= 1])
    xi = cp.Variable(len(lp.signs))
    return cp.Problem(cp.Minimize(l1_penalty + lp.costs @ xi), [margins >= 1 - xi, xi >= 0])


def find_box_qp_conflict(problem: ReducesToBoxQP, certified: Solution, native: Solution, tol: float) -> str | None:
    """Describe a conflict if `certified` is infeasible in `problem.box_qp()`, or worse there than `native`."""
    assert isinstance(problem, Formulation)
    qp = problem.box_qp()
    optimum = problem.to_box_qp(problem.restrict_to_active_rows(certified.variables))
    if (violation := _measure_violation(qp, optimum)) > tol:
        return f"the certified optimum violates the constraints of box_qp() by {violation:.1e}, relatively"
    if not native.variables:
        return None
    native_point = problem.to_box_qp(problem.restrict_to_active_rows(native.variables))
    gradient = qp.compute_gradient(optimum, precise=True)
    value = qp.compute_objective(optimum, gradient)
    native_value = qp.compute_objective(native_point, qp.compute_gradient(native_point, precise=True))
    # Both points are feasible only to within `max_displacement` in each coordinate.
    max_magnitude = max(np.abs(optimum).max(), np.abs(native_point).max())
    max_displacement = max_magnitude * (
        certified.certificate.repair + qp.size * (_measure_violation(qp, native_point) + EPS)
    )
    feature_norm_sum = np.sqrt(np.abs(qp.hessian.diagonal)).sum()
    error = (
        max_displacement * np.abs(gradient).sum() + (max_displacement**2 + EPS * max_magnitude**2) * feature_norm_sum**2
    )
    if native_value - value > tol * abs(value) + error:
        return f"box_qp() has the value {value:.7g} at the certified optimum, but its maximum is {native_value:.7g}"
    return None


def _measure_violation(qp: BoxQP, u: Vector) -> float:
    """The max_magnitude violation of a bound or an equality, relative to the size of `u`."""
    magnitudes = np.abs(u) + np.abs(qp.start)
    if not magnitudes.any():
        return 0.0
    bound_violation = np.maximum(qp.lower - u, u - qp.upper).max() / magnitudes.max()
    equality_violation = np.abs(qp.sum_by_group(u - qp.start) @ qp.incidence).max(initial=0.0) / magnitudes.sum()
    return float(max(bound_violation, equality_violation))
