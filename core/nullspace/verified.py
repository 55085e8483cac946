"""Existence of an exact solution near an approximate one, shown in float64.

The method is the verification of underdetermined systems in S. M. Rump, "Verification methods: rigorous results using
floating-point arithmetic", Acta Numerica 19 (2010).
"""

import numpy as np

from ..arrays import EPS, Array, Vector
from ..numerics.ball import Ball
from ..runtime.threads import run_interruptibly

MIN_ROW_SCALE = 1e-200  # below this, underflow could exceed the relative error bounds


def verify_solution(matrix: Array, entry_error: float, rhs: Ball, x: Vector, bound_distance: Vector) -> Ball | None:
    """Enclose an exact solution of matrix @ x = rhs that is within `bound_distance` of `x` in every entry.

    The entries of `matrix` have the relative error `entry_error`. The result is None if the rows are not
    clearly independent on the variables that can move, or if the residual is too large.
    """
    is_free = bound_distance > 0
    scaled = matrix[:, is_free] * bound_distance[is_free]
    row_scales = np.abs(scaled).max(axis=1, initial=0.0)
    if len(matrix) > scaled.shape[1] or row_scales.min() < MIN_ROW_SCALE:
        return None
    scaled /= row_scales[:, None]
    residual = abs(Ball(x).apply_matrix(matrix) - rhs).upper + entry_error * (np.abs(matrix) @ x)
    right_inverse = run_interruptibly(np.linalg.pinv, scaled.T).T
    product_error = ((scaled.shape[1] + 4) * EPS + entry_error) * (np.abs(scaled) @ np.abs(right_inverse))
    defect = np.abs(np.eye(len(matrix)) - scaled @ right_inverse) + product_error
    if not defect.sum(axis=1).max() < 0.5:
        return None
    # The correction is R (MR)⁻¹ r, and ‖(MR)⁻¹‖∞ < 2. The further factor 2 covers the rounding of this bound.
    relative_steps = 4 * np.abs(right_inverse).sum(axis=1) * (residual / row_scales).max()
    if not relative_steps.max() < 1:
        return None
    radius = np.zeros(len(x))
    radius[is_free] = relative_steps * bound_distance[is_free]
    return Ball(x, radius)
