"""The separable power penalty φ of a `BoxQP` in compiled code: its derivative, and a line search that includes it."""

import numpy as np

from ...core.arrays import Indices, Vector
from ...core.runtime.jit import jit_inline, jit_internal

# The line search accepts a directional derivative between these multiples of its initial value.
MIN_SLOPE_RATIO = -0.01
MAX_SLOPE_RATIO = 0.1


@jit_inline
def compute_penalty_slope(u: float, scale: float, power: float) -> float:
    """Compute φ′(u) = sign(u)·(|u| / scale)^power."""
    return u / scale if power == 1 else np.copysign((abs(u) / scale) ** power, u)


@jit_internal
def compute_penalized_step(
    u: Vector,
    scale: Vector,
    power: float,
    indices: Indices,
    signs: Vector,
    slope: float,
    curvature: float,
    max_length: float,
) -> float:
    """Compute a step length up to `max_length` from `u`, along the direction that is `signs` on `indices`.

    `slope` is the directional derivative at `u`, and `curvature` excludes the penalty of `scale` and `power`.
    After one Newton step, it bisects the length's bit pattern, since the root may have any magnitude.
    """
    lower_bits = np.int64(0)
    upper_bits = np.float64(min(max_length, 1e300)).view(np.int64)
    total_curvature = curvature
    for k in indices:
        total_curvature += power * abs(compute_penalty_slope(u[k], scale[k], power)) / max(abs(u[k]), 1e-300)
    length = min(slope / total_curvature, max_length)
    while upper_bits - lower_bits > 1:
        derivative = slope - curvature * length
        for m in range(len(indices)):
            k = indices[m]
            trial_slope = compute_penalty_slope(u[k] + signs[m] * length, scale[k], power)
            derivative -= signs[m] * (trial_slope - compute_penalty_slope(u[k], scale[k], power))
        is_stationary = MIN_SLOPE_RATIO * slope <= derivative <= MAX_SLOPE_RATIO * slope
        if is_stationary or (length == max_length and derivative > 0):
            return length
        if derivative > 0:
            lower_bits = np.float64(length).view(np.int64)
        else:
            upper_bits = np.float64(length).view(np.int64)
        length = np.int64(lower_bits + (upper_bits - lower_bits + 1) // 2).view(np.float64)
    return length
