"""The proximal map of a box QP's separable part (its bounds and penalty φ), and a line search through that map."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Vector
from ....core.runtime.jit import jit_inline, jit_strict

MAX_ROOT_ITERATIONS = 50
ROOT_TOLERANCE = 1e-15
MAX_LINE_SEARCH_ITERATIONS = 60
LINE_SEARCH_TOLERANCE = 1e-3  # of the initial directional derivative
MIN_BRACKET_WIDTH = 1e-14  # relative
BRACKET_GROWTH = 10


class ProxParameters(NamedTuple):
    """The arguments of `apply_prox` after `s`."""

    lower: Vector
    upper: Vector
    sigmas: Vector
    penalty_scale: Vector
    penalty_power: float


@jit_strict
def _apply_penalty_prox(s: float, sigma: float, scale: float, power: float) -> tuple[float, float]:
    """Solve u + sigma·φ′(u) = s for the penalty of `scale` and `power`. Return u and du/ds."""
    if power == 1:
        return s / (1 + sigma / scale), 1 / (1 + sigma / scale)
    magnitude = abs(s)
    u = min(magnitude, scale * (magnitude / sigma) ** (1 / power))
    derivative = 0.0
    for _ in range(MAX_ROOT_ITERATIONS if u > 0 else 0):  # Newton's method on log u, where the equation is convex
        penalty_term = sigma * (u / scale) ** power
        derivative = u / (u + power * penalty_term)
        residual = np.log((u + penalty_term) / magnitude)
        if not residual > ROOT_TOLERANCE * max(power, 1.0):
            break
        u *= np.exp(-residual * (u + penalty_term) / (u + power * penalty_term))
    return np.copysign(u, s), derivative


@jit_inline
def _project_onto_bounds(u: float, derivative: float, lower: float, upper: float) -> tuple[float, float]:
    """Clip `u` to [lower, upper]. Return it with `derivative`, which is 0 at a bound."""
    return min(max(u, lower), upper), derivative * ((u > lower) & (u < upper))


@jit_strict
def apply_prox(
    s: Vector, lower: Vector, upper: Vector, sigmas: Vector, penalty_scale: Vector, penalty_power: float
) -> tuple[Vector, Vector]:
    """Return the argmin of ½(u − s)² + sigmas·φ(u) over [lower, upper], and its derivative in `s`, elementwise."""
    u = np.empty(len(s))
    derivative = np.empty(len(s))
    if penalty_power == 0:
        for k in range(len(s)):
            u[k], derivative[k] = _project_onto_bounds(s[k], 1.0, lower[k], upper[k])
    else:
        for k in range(len(s)):
            root, root_derivative = _apply_penalty_prox(s[k], sigmas[k], penalty_scale[k], penalty_power)
            u[k], derivative[k] = _project_onto_bounds(root, root_derivative, lower[k], upper[k])
    return u, derivative


def run_line_search(
    s: Vector, u: Vector, gradient_change: Vector, decrement: float, curvature: float, parameters: ProxParameters
) -> tuple[float, Vector, Vector, Vector]:
    """Find the t with t·curvature + (u − prox(s − tσd))ᵀd = decrement, where d is `gradient_change`.

    The left side is non-decreasing, so Newton's method safeguarded by a bracket finds t.
    Returns t, the new s, and the proximal map of `parameters` at s with its derivative.
    """
    sigmas = parameters.sigmas
    lower = 0.0
    upper = np.inf
    next_length = 1.0
    for _ in range(MAX_LINE_SEARCH_ITERATIONS):
        length = next_length
        trial_s = s - length * sigmas * gradient_change
        trial_u, derivative = apply_prox(trial_s, *parameters)
        residual = length * curvature + float((u - trial_u) @ gradient_change) - decrement
        if abs(residual) <= LINE_SEARCH_TOLERANCE * decrement or upper - lower <= MIN_BRACKET_WIDTH * lower:
            break
        if residual < 0:
            lower = length
        else:
            upper = length
        total_curvature = curvature + float((sigmas * derivative * gradient_change) @ gradient_change)
        next_length = length - residual / total_curvature if total_curvature > 0 else np.inf
        if lower < next_length < upper:
            continue
        if upper == np.inf:
            next_length = BRACKET_GROWTH * lower
        elif lower > 0:
            next_length = (lower + upper) / 2
        else:
            next_length = upper / BRACKET_GROWTH
    return length, trial_s, trial_u, derivative
