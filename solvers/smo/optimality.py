"""The optimality check: KKT violations, multipliers and an estimate of the duality gap at an iterate."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Indices, Vector
from ...core.reductions.box_qp import BoxQP
from ...core.runtime.jit import jit_strict, jitable
from .penalty import compute_penalty_slope
from .potentials import compute_potentials

MAX_TARGET_FACTOR = 10  # the target violation is at most this times tol times the gradient scale


class KKTState(NamedTuple):
    """The result of an optimality check. Its arrays have one entry per checked variable.

    Attributes
    ----------
    multipliers
        The potential of each node.
    violation
        The largest KKT violation.
    gap
        An estimate of the duality gap.
    reduced_gradient
        The gradient minus the multipliers' contribution.
    violations
        The largest directional derivative of each variable in a feasible direction. It is negative
        where a bound is strictly active.
    free_count
        The number of variables strictly between their bounds.
    objective, l1_norm
        The objective value and Σ|u|.
    """

    multipliers: Vector
    violation: float
    gap: float
    reduced_gradient: Vector
    violations: Vector
    free_count: int
    objective: float
    l1_norm: float

    @property
    def gradient_scale(self) -> float:
        """The magnitude against which violations are measured."""
        return _compute_gradient_scale(self.violation, self.objective, self.l1_norm)


@jitable
def _compute_gradient_scale(violation: float, objective: float, l1_norm: float) -> float:
    """Compute twice the `objective` per unit of `l1_norm`. At u = 0, return `violation`."""
    return 2 * abs(objective) / l1_norm if l1_norm else violation


@jitable
def compute_target_violation(violation: float, gap: float, objective: float, l1_norm: float, tol: float) -> float:
    """Compute the violation at which the relative gap is `tol`, assuming that `gap` is proportional to `violation`."""
    proportional_target = violation * tol * abs(objective) / (gap if gap else 1e-300)
    return min(proportional_target, MAX_TARGET_FACTOR * tol * _compute_gradient_scale(violation, objective, l1_norm))


def compute_kkt_state(
    qp: BoxQP,
    u: Vector,
    gradient: Vector,
    indices: Indices | None = None,
    excluded_objective: float = 0.0,
    excluded_l1_norm: float = 0.0,
) -> KKTState:
    """Check the optimality of `u`, whose gradient in `qp` is `gradient`, on `indices` (by default on all).

    `excluded_objective` and `excluded_l1_norm` are the contributions of the other variables.
    """
    fields = compute_kkt_arrays(
        np.arange(qp.size) if indices is None else indices,
        u,
        gradient,
        qp.linear,
        qp.lower,
        qp.upper,
        qp.group,
        qp.edges,
        qp.node_count,
        qp.penalty_scale,
        qp.penalty_power,
        excluded_objective,
        excluded_l1_norm,
    )
    return KKTState(*fields)


@jit_strict
def compute_kkt_arrays(
    indices: Indices,
    u: Vector,
    gradient: Vector,
    linear: Vector,
    lower: Vector,
    upper: Vector,
    group: Indices,
    edges: Array,
    node_count: int,
    penalty_scale: Vector,
    power: float,
    excluded_objective: float,
    excluded_l1_norm: float,
) -> tuple[Vector, float, float, Vector, Vector, int, float, float]:
    """Compute the fields of a `KKTState`. This is `compute_kkt_state` with the fields of the `BoxQP` as arguments."""
    max_gradient_up = np.full(len(edges), -np.inf)
    min_gradient_low = np.full(len(edges), np.inf)
    for k in indices:
        gradient_up = gradient[k] if u[k] < upper[k] else -np.inf
        gradient_low = gradient[k] if u[k] > lower[k] else np.inf
        if gradient_up > max_gradient_up[group[k]]:
            max_gradient_up[group[k]] = gradient_up
        if gradient_low < min_gradient_low[group[k]]:
            min_gradient_low[group[k]] = gradient_low
    multipliers, violation = compute_potentials(edges, node_count, max_gradient_up, min_gradient_low)

    reduced_gradient = np.empty(len(indices))
    violations = np.empty(len(indices))
    objective = excluded_objective
    gap = 0.0
    l1_norm = 0.0
    max_unbounded_slope = 0.0
    free_count = 0
    for position in range(len(indices)):
        k = indices[position]
        slope = gradient[k] - (multipliers[edges[group[k], 0]] - multipliers[edges[group[k], 1]])
        can_increase = u[k] < upper[k]
        can_decrease = u[k] > lower[k]
        reduced_gradient[position] = slope
        violations[position] = max(slope if can_increase else -np.inf, -slope if can_decrease else -np.inf)
        free_count += can_increase & can_decrease
        penalty_slope = compute_penalty_slope(u[k], penalty_scale[k], power) if power != 0 else 0.0
        l1_norm += abs(u[k])
        objective += u[k] * (linear[k] + gradient[k] + penalty_slope * (1 - 2 / (power + 1))) / 2
        if violations[position] > 0:
            distance = upper[k] - u[k] if slope > 0 else u[k] - lower[k]
            if power != 0:  # the penalty alone stops the variable at `stationary_point`
                unpenalized_slope = penalty_slope + slope
                magnitude = penalty_scale[k] * abs(unpenalized_slope) ** (1 / power)
                stationary_point = np.copysign(magnitude, unpenalized_slope)
                distance = min(distance, abs(stationary_point - u[k]))
            if distance < np.inf:
                gap += distance * abs(slope)
            else:
                max_unbounded_slope = max(max_unbounded_slope, abs(slope))
    gap += max_unbounded_slope * l1_norm
    return multipliers, violation, gap, reduced_gradient, violations, free_count, objective, l1_norm + excluded_l1_norm
