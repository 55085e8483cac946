"""Mixed precision: the float32 Hessian block of a working set, and the switch to float64 gradient updates."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Array, Indices, Precision, Vector
from ....core.reductions.box_qp import Hessian
from .gradient import GradientState

FLOAT32_ROUNDOFF = 6e-8
MAX_UPDATE_ERROR = 0.1  # of the gradient scale, for one float32 update
MIN_UNSCALED_ENTRY = 0.01  # a block whose largest entry lies between these two is not rescaled
MAX_UNSCALED_ENTRY = 100


class HessianBlock(NamedTuple):
    """H[indices, indices] as `scale` times the float32 `matrix`."""

    indices: Indices
    matrix: Array
    scale: float

    def has_indices(self, indices: Indices) -> bool:
        """Return whether this is the block of `indices`, in the same order."""
        return len(indices) == len(self.indices) and not np.count_nonzero(indices != self.indices)


EMPTY_BLOCK = HessianBlock(np.empty(0, np.intp), np.empty((0, 0), np.float32), 1.0)


def load_hessian_block(hessian: Hessian, indices: Indices, precision: Precision) -> HessianBlock:
    """Compute the block of `hessian` on `indices` in `precision`, and scale it into float32's range."""
    matrix = hessian.compute_block(indices, precision)
    scale = float(np.maximum(np.abs(matrix.diagonal()), np.abs(matrix[0])).max()) or 1.0
    if MIN_UNSCALED_ENTRY < scale < MAX_UNSCALED_ENTRY:
        return HessianBlock(indices, matrix.astype(np.float32, copy=False), 1.0)
    scaled = np.multiply(matrix, np.float64(1 / scale), out=np.empty(matrix.shape, np.float32))
    return HessianBlock(indices, scaled, scale)


def estimate_float32_error(coef: Vector, hessian_scale: float) -> float:
    """Estimate the rounding error of H @ coef in float32, for entries of magnitude `hessian_scale`."""
    return float(FLOAT32_ROUNDOFF * hessian_scale * np.linalg.norm(coef))


def needs_float64(step: Vector, hessian_scale: float, gradient_scale: float) -> bool:
    """Return whether the error of a float32 gradient update for `step` is significant against `gradient_scale`."""
    return estimate_float32_error(step, hessian_scale) > MAX_UPDATE_ERROR * gradient_scale


def safeguard_step(gradient: GradientState, indices: Indices, previous_u: Vector) -> bool:
    """Update `gradient` in float64 for the step of u[indices] from `previous_u`, and backtrack if the objective fell.

    The rounding of a float32 block can make a step too long. Returns False if the whole step is rejected.
    """
    active = gradient.active
    step = gradient.u[indices] - previous_u
    previous_values = gradient.values.copy()
    gradient.update_gradient(active, indices, previous_u, np.float64)
    initial_slope = step @ previous_values[indices]
    final_slope = step @ gradient.values[indices]
    is_quadratic = gradient.qp.penalty_power in (0, 1)
    if not (is_quadratic and initial_slope + final_slope < 0):
        return True
    length = initial_slope / (initial_slope - final_slope) if initial_slope > 0 else 0.0
    gradient.u[indices] = previous_u + length * step
    gradient.values[active] = previous_values[active] + length * (gradient.values - previous_values)[active]
    return bool(length != 0)
