"""The shortest step that satisfies linear inequalities, in float64 (Lawson and Hanson, 1974, chapter 23).

Nothing here is trusted: a step is checked in ball arithmetic, and a conflict in exact arithmetic.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Vector
from ..runtime.threads import run_interruptibly
from ..spaces.base import compute_eigen_factor
from ..validation import to_dense
from .system import ConstraintSystem

MAX_FACTOR_ENTRIES = 10_000_000
MAX_CONFLICT_RESIDUAL = 1e-8  # a step that is longer than the violations by the reciprocal counts as impossible
MIN_CONFLICT_WEIGHT = 1e-10  # relative to the largest
CONFLICT_MARGINS = (0.0, 1e-6)  # relative; tightened bounds expose a conflict that is as small as rounding error
ITERATIONS_PER_INEQUALITY = 10


class LeastDistance(NamedTuple):
    """Non-negative `weights`, one per inequality: of its normal in the step, or in a conflict if not `is_feasible`."""

    weights: Vector
    is_feasible: bool


def build_row_factor(system: ConstraintSystem, rows: Indices, free_columns: Array | None = None) -> Array | None:
    """Return coordinates of (gⱼ, cⱼ·intercept_scale) / row_scales[j] for j in `rows`, or None if they are too many.

    `free_columns` masks the explicit features that a step may change.
    """
    intercepts = system.intercept_coefficients[rows] * system.intercept_scale
    scales = system.row_scales[rows]
    if system.space.factor is not None:
        features = system.build_row_features(system.space.factor, rows)
        if free_columns is not None:
            features = features[:, np.flatnonzero(free_columns)]
        if sparse.issparse(features):
            features = features[:, np.unique(features.indices)]
        if len(rows) * features.shape[1] <= MAX_FACTOR_ENTRIES:
            return np.asarray(np.column_stack([to_dense(features), intercepts]) / scales[:, None])
    if len(rows) ** 2 > MAX_FACTOR_ENTRIES:
        return None
    if system.space.factor is None:
        coefficients = system.point_matrix[rows]
        points = np.unique(coefficients.indices).astype(np.intp)
        gram = coefficients[:, points] @ system.compute_kernel_sums(rows, points)
    else:
        gram = to_dense(features @ features.T)
    return compute_eigen_factor((gram + np.outer(intercepts, intercepts)) / scales / scales[:, None])


def solve_least_distance(normals: Array, distances: Vector) -> LeastDistance | None:
    """Find the shortest step x = normalsᵀ·weights with normals @ x ≥ `distances`. None means no convergence."""
    from scipy.optimize import nnls

    unit = float(distances.max(initial=0.0))
    if not unit:
        return LeastDistance(np.zeros(len(distances)), True)
    matrix = np.vstack([normals.T, distances / unit])
    rhs = np.eye(1, len(matrix), len(matrix) - 1)[0]
    if not np.isfinite(matrix).all():
        return None
    try:
        weights, _ = run_interruptibly(nnls, matrix, rhs, maxiter=ITERATIONS_PER_INEQUALITY * len(distances))
    except RuntimeError:
        return None
    residual_norm = float(np.linalg.norm(matrix @ weights - rhs))
    if residual_norm < MAX_CONFLICT_RESIDUAL * max(weights.max(), 1.0):
        return LeastDistance(np.where(weights > MIN_CONFLICT_WEIGHT * weights.max(), weights, 0.0), False)
    return LeastDistance(weights * (unit / residual_norm**2), True)


def generate_conflicts(system: ConstraintSystem) -> Iterator[Vector]:
    """Yield candidates for Farkas multipliers of the rows of `system`. The caller must prove them."""
    if np.all((system.lb <= 0) & (system.ub >= 0)):  # w = 0 and b = 0 are feasible
        return
    factor = build_row_factor(system, np.arange(system.size))
    if factor is None:
        return
    bounds = np.array([system.lb, -system.ub]) / system.row_scales
    sides, rows = np.nonzero(np.isfinite(bounds))
    signs = 1 - 2 * sides
    distances = bounds[sides, rows]
    is_inequality = system.lb[rows] < system.ub[rows]
    for margin in CONFLICT_MARGINS:
        tightened = distances + margin * np.abs(distances) * (is_inequality | (distances > 0))
        result = solve_least_distance(factor[rows] * signs[:, None], tightened)
        if result is not None and not result.is_feasible:
            yield np.bincount(rows, signs * result.weights, system.size) / system.row_scales
