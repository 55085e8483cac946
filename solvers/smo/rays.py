"""Directions of unboundedness of a box QP, by non-negative least squares (Lawson and Hanson, 1974)."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Vector
from ...core.numerics.ball import Ball
from ...core.reductions.box_qp import BoxQP
from ...core.spaces.base import compute_eigen_factor
from ...core.validation import to_dense
from .polish.newton import has_low_rank_factor

MAX_DECOMPOSED_VARIABLES = 2000  # if the Hessian needs an eigendecomposition
MAX_OPERATION_COUNT = 2e9  # variables × rank², if it has a factor
MAX_RESIDUAL = 1e-6
WEIGHT_THRESHOLDS = (1e-11, 0.0)  # relative; each gives one candidate, without the smaller weights
REFINEMENT_STEPS = 2


def generate_rays(qp: BoxQP, u: Vector) -> Iterator[Vector]:
    """Yield candidates for a feasible direction r of `qp` with Hr = 0 and linearᵀr > 0. The caller must verify them.

    If there are too many variables, those with the largest magnitude in the diverging iterate `u` are searched.
    """
    signs = np.isinf(qp.upper) * 1.0 - np.isinf(qp.lower)
    if not (signs * qp.linear > 0).any():
        return
    from scipy.optimize import nnls

    indices = np.flatnonzero(signs)
    indices = indices[np.argsort(-np.abs(u[indices]), kind="stable")]
    factor = qp.hessian.factor
    if factor is not None and has_low_rank_factor(qp.hessian):
        rank = factor.shape[1]
        indices = indices[: max(int(MAX_OPERATION_COUNT / rank**2), 2 * rank)]
        features = to_dense(factor[indices])
    else:
        indices = indices[:MAX_DECOMPOSED_VARIABLES]
        features = compute_eigen_factor(qp.hessian.compute_block(indices))

    # Solve Zᵀr = 0, Aᵀr = 0 and linearᵀr = 1, with each equation scaled by a power of 2.
    matrix = np.column_stack([features, qp.incidence[qp.group[indices]], qp.linear[indices]]).T * signs[indices]
    row_norms = np.abs(matrix).max(axis=1)
    exponents = np.frexp(row_norms[row_norms > 0])[1]
    matrix = matrix[row_norms > 0] * np.exp2(-exponents)[:, None]
    rhs = np.eye(1, len(matrix), len(matrix) - 1)[0]
    try:
        weights, residual_norm = nnls(matrix, rhs, maxiter=30 * len(matrix) + 100)
    except RuntimeError:
        return
    if not residual_norm < MAX_RESIDUAL:
        return
    for threshold in WEIGHT_THRESHOLDS:
        support = np.flatnonzero(weights > threshold * weights.max())
        columns = np.ascontiguousarray(matrix[:, support])
        values = weights[support]
        for _ in range(REFINEMENT_STEPS):
            residual = Ball(values).apply_matrix(columns).mid - rhs
            values = values - np.linalg.lstsq(columns, residual)[0]
        ray = np.zeros(qp.size)
        ray[indices[support]] = signs[indices[support]] * np.maximum(values, 0)
        yield ray
