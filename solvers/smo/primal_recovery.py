"""Primal recovery: rescaling an iterate and refitting its multipliers, to improve its primal point."""

import numpy as np

from ...core.arrays import EPS, Vector
from ...core.reductions.box_qp import BoxQP, QPIterate

MIN_RESCALED_MARGIN = 0.5  # rescaling an iterate with a smaller margin would make its dual objective negative
MAX_EVALUATIONS = 200


def _compute_outputs(qp: BoxQP, point: QPIterate, precise: bool = False) -> Vector:
    """Compute Hu for `qp` at `point`: from `point.w` if it has one, and else in double-double if `precise`."""
    factor = None if point.w is None else qp.hessian.factor
    return qp.hessian.multiply_vector(point.u, precise) if factor is None else np.asarray(factor @ point.w)


def _scale_point(point: QPIterate, scale: float, multipliers: Vector, violation: float) -> QPIterate:
    """Multiply `point` by `scale`, and replace its `multipliers` and `violation`."""
    return QPIterate(scale * point.u, multipliers, violation, None if point.w is None else scale * point.w)


def normalize_margin(qp: BoxQP, point: QPIterate, precise: bool = False) -> QPIterate:
    """Scale `point` so that its primal constraints hold with the tightest active, if the feasible set is a cone.

    That is the point at which the certificate of a hard margin takes its upper bound.
    """
    if not qp.may_be_unbounded or qp.start.any():
        return point
    is_nonnegative = (qp.linear > 0) & (qp.lower == 0) & (qp.upper == np.inf)
    is_nonpositive = (qp.linear < 0) & (qp.upper == 0) & (qp.lower == -np.inf)
    if not np.all(is_nonnegative | is_nonpositive):
        return point
    values = _compute_outputs(qp, point, precise) + (qp.incidence @ point.multipliers[1:])[qp.group]
    margin = float((values / qp.linear).min())
    if not MIN_RESCALED_MARGIN < margin < np.inf or abs(margin - 1) <= 8 * EPS:
        return point
    return _scale_point(point, 1 / margin, point.multipliers / margin, point.violation)


def minimize_primal(qp: BoxQP, point: QPIterate) -> tuple[float, QPIterate]:
    """Minimise the primal objective over the multipliers and a scale in [0, 1] of `point`. Return both.

    Far from the optimum the KKT multipliers are the midpoint of two extreme gradients, which can put every
    row in one class. The returned multipliers need no allowance, so the returned `violation` is 0.
    An infinite bound counts as the largest |u|. The scale stays 1 unless u = 0 is feasible.
    """
    from scipy.optimize import minimize

    outputs = _compute_outputs(qp, point)
    squared_norm = float(point.u @ outputs if point.w is None else point.w @ point.w)
    max_magnitude = float(np.abs(point.u).max())
    lower = np.where(np.isinf(qp.lower) & (not qp.penalty_power), -max_magnitude, qp.lower)
    upper = np.where(np.isinf(qp.upper) & (not qp.penalty_power), max_magnitude, qp.upper)
    flows = qp.incidence.T @ qp.sum_by_group(qp.start)
    output_std = float(outputs.std()) or 1.0
    is_scalable = not qp.start.any()
    # The optimiser's variables are scale / scale_unit and multipliers / output_unit, both of order 1.
    output_unit = min(output_std, float(np.abs(qp.linear).max()) or output_std) if is_scalable else output_std
    scale_unit = output_unit / output_std

    def evaluate_primal(variables: Vector, divisor: float) -> tuple[float, Vector]:
        scale = variables[0] * scale_unit
        multipliers = variables[1:] * output_unit
        slopes = qp.linear - scale * outputs - (qp.incidence @ multipliers)[qp.group]
        stationary_size = qp.penalty_scale * np.abs(slopes) ** (1 / qp.penalty_power) if qp.penalty_power else np.inf
        maximizer = np.clip(np.where(slopes == 0, 0.0, np.copysign(stationary_size, slopes)), lower, upper)
        loss = maximizer @ (slopes - qp.compute_penalty_slope(maximizer) / (qp.penalty_power + 1))
        value = scale**2 * squared_norm / 2 + multipliers @ flows + loss
        scale_slope = scale * squared_norm - maximizer @ outputs
        multiplier_slopes = flows - qp.incidence.T @ qp.sum_by_group(maximizer)
        return value / divisor, np.append(scale_slope * scale_unit, multiplier_slopes * output_unit) / divisor

    start = np.append(1.0, point.multipliers[1:] * scale_unit / output_unit)
    divisor = float(np.abs(evaluate_primal(start, 1.0)[1]).max()) or 1.0
    if not np.isfinite(divisor + output_std):
        return np.inf, point
    bounds = [(0.0 if is_scalable else 1.0, 1 / scale_unit), *[(-np.inf, np.inf)] * (qp.node_count - 1)]
    options = {"maxfun": MAX_EVALUATIONS, "ftol": 1e-12, "gtol": 1e-12}
    result = minimize(evaluate_primal, start, (divisor,), "L-BFGS-B", jac=True, bounds=bounds, options=options)
    multipliers = np.append(0.0, result.x[1:] * output_unit)
    return result.fun * divisor, _scale_point(point, min(result.x[0] * scale_unit, 1.0), multipliers, 0.0)
