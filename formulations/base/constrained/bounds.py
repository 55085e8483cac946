"""Both objectives of a sum of loss terms under linear constraints, in ball arithmetic."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Variables, Vector
from ....core.certification.arithmetic import Arithmetic
from ....core.constraints import ConstraintSystem
from ....core.constraints.feasible_point import PrimalPoint, enclose_row_values, restore_feasibility, to_floats
from ....core.errors import InvalidInput
from ....core.numerics.ball import Ball
from ....core.spaces import LinearSpace
from ..formulation import require_variable
from ..terms.bounds import clip_multipliers, enclose_row_coefficients, enclose_separable_dual
from ..terms.table import TermTable

MIN_RELATIVE_ROOM = 1e-3  # of a multiplier's limit; a shorter distance to the limit may be rounding error


class FeasibleModel(NamedTuple):
    """f − target_origin at the active rows and ‖w‖² at a feasible point, and its relative distance from a candidate."""

    outputs: Ball
    squared_norm: Ball
    repair: float


def enclose_point_coefficients(system: ConstraintSystem, row_coef: Ball, mu: Ball) -> Ball:
    """Enclose the coefficients over the points of `system` in Σ row_coefᵢφ(xᵢ) + Σ μⱼgⱼ."""
    padding = np.zeros(system.space.size - len(row_coef.mid))
    radius = np.append(np.broadcast_to(row_coef.radius, row_coef.mid.shape), padding)
    padded = type(row_coef)(np.append(row_coef.mid, padding), radius)
    return padded + mu.apply_matrix(system.point_matrix, transpose=True)


def enclose_weights(system: ConstraintSystem, arithmetic: Arithmetic, row_coef: Ball, mu: Ball) -> Ball:
    """Enclose Σ row_coefᵢφ(xᵢ) + Σ μⱼgⱼ in the explicit feature space."""
    w = arithmetic.combine_rows(enclose_point_coefficients(system, row_coef, mu))
    return w + mu.apply_matrix(system.weight_matrix, transpose=True) if system.weight_matrix.nnz else w


def compute_expansion_coefficients(system: ConstraintSystem, row_coef: Vector, candidate: Variables) -> Vector:
    """Return the coefficients over the points that define the model of a `candidate` without `w`."""
    if "expansion" in candidate:
        extra_count = system.space.size - len(row_coef)
        return np.append(candidate["expansion"], candidate.get("point_expansion", np.zeros(extra_count)))
    return np.asarray(enclose_point_coefficients(system, Ball(row_coef), Ball(candidate["mu"])).mid)


def enclose_candidate(
    system: ConstraintSystem, arithmetic: Arithmetic, table: TermTable, candidate: Variables
) -> PrimalPoint:
    """Enclose the model of `candidate`. Its outputs omit the origin of the targets."""
    row_coef = table.compute_row_coefficients(candidate["alpha"])
    ball = arithmetic.ball
    if not table.has_intercept and np.any(candidate.get("b", 0)):
        raise InvalidInput(f"b = {candidate['b']:g}, but this problem has fit_intercept=False.")
    b = ball.of(require_variable(candidate, "b") if table.has_intercept else 0.0)
    if table.target_origin:
        b = b - table.target_origin
    w = candidate.get("w")
    coef = compute_expansion_coefficients(system, row_coef, candidate) if w is None else row_coef
    if w is None and isinstance(system.space, LinearSpace):
        w = system.space.combine_rows(Ball(coef)).mid
        if "expansion" not in candidate:
            w = w + system.weight_matrix.T @ candidate["mu"]
    outputs, _ = arithmetic.compute_outputs(coef, w, b.mid)
    outputs = ball(outputs.mid, outputs.radius + b.radius)
    coordinates = ball.of(coef if w is None else w)
    values = enclose_row_values(system, outputs, coordinates)
    if table.target_origin:
        values = values + system.enclose_intercept_coefficients(ball) * table.target_origin
    return PrimalPoint(coordinates, b, outputs, values)


def enclose_feasible_model(
    system: ConstraintSystem, arithmetic: Arithmetic, table: TermTable, start: PrimalPoint, is_explicit: bool
) -> FeasibleModel | None:
    """Enclose a model near `start` that satisfies `system`, or return None if none is found."""
    if system.size > len(start.values.mid):  # the rows of a hard margin
        start = start._replace(values=enclose_row_values(system, start.products, start.coordinates))
    restored = restore_feasibility(system, arithmetic, start, is_explicit)
    if restored is None:
        return None
    point, step_length = restored
    if is_explicit:
        squared_norm = (point.coordinates * point.coordinates).sum()
    else:
        quadratic = ((point.products - point.intercept) * point.coordinates).sum()
        squared_norm = arithmetic.add_constant_term(quadratic, point.coordinates)

    # A repair is small if it is small beside w and beside f. Where those are 0, the loss sets the scale.
    breakpoints = table.q / table.p
    outputs = to_floats(start.products.mid)
    output_scale = max(np.abs(breakpoints).max(), np.abs(outputs).max()) or 1.0
    weight_scale = max(np.sqrt(abs(float(squared_norm.mid))), output_scale / system.intercept_scale)
    output_change = np.abs(to_floats(point.products.mid) - outputs).max()
    repair = max(step_length / weight_scale, output_change / output_scale)
    return FeasibleModel(point.products[: len(table.p)], squared_norm, float(repair))


def clip_constraint_multipliers(system: ConstraintSystem, mu: Vector) -> Vector:
    """Set to 0 each entry of `mu` whose sign belongs to an infinite bound."""
    return np.where(np.isfinite(np.where(mu > 0, system.lb, system.ub)), mu, 0.0)


def balance_multipliers(table: TermTable, alpha: Ball, inflow: Ball) -> Ball | None:
    """Enclose multipliers near `alpha`, in their box, with Σu + inflow = 0. None means that none were found."""
    alpha = clip_multipliers(table, alpha)
    if not table.has_intercept:
        return alpha
    flows = alpha * -table.p
    excess = flows.sum() + inflow
    balanced = alpha
    for sign in (1.0, -1.0):  # at most one of the two surpluses is positive
        surplus = excess.multiply_by_signs(sign).maximum(0.0)
        if not surplus.upper > 0:
            continue
        is_reduced = 1.0 * (flows.mid * sign > 0)
        total = flows.multiply_by_signs(sign * is_reduced).sum()
        if total.lower > surplus.upper:
            balanced = balanced - alpha.multiply_by_signs(is_reduced) * (surplus / total)
            continue
        # Too few multipliers can shrink, so the one that is farthest from its limit grows.
        directions = sign * np.sign(table.p)
        limits = np.where(directions > 0, table.upper_limits, -table.lower_limits)
        rooms = (1 - MIN_RELATIVE_ROOM) * limits - np.abs(to_floats(alpha.mid))
        capacities = rooms * np.abs(table.p)
        chosen = np.unravel_index(capacities.argmax(), capacities.shape)
        if not capacities[chosen] > 2 * surplus.upper:
            return None
        unit = np.zeros(table.p.shape)
        unit[chosen] = sign
        balanced = balanced + alpha.of(unit) * (surplus / table.p[chosen])
    return balanced


def enclose_dual(
    system: ConstraintSystem, arithmetic: Arithmetic, table: TermTable, alpha: Ball, mu: Vector, is_explicit: bool
) -> Ball:
    """Enclose the dual objective at the feasible multipliers `alpha` and `mu`."""
    multipliers = arithmetic.ball.of(mu)
    row_coef = enclose_row_coefficients(table, alpha)
    if is_explicit:
        w = enclose_weights(system, arithmetic, row_coef, multipliers)
        quadratic = (w * w).sum()
    else:
        quadratic = arithmetic.compute_squared_norm(enclose_point_coefficients(system, row_coef, multipliers))
    bounds = arithmetic.ball.of(select_active_bounds(system, mu))
    if table.target_origin:
        bounds = bounds - system.enclose_intercept_coefficients(arithmetic.ball) * table.target_origin
    return enclose_separable_dual(table, alpha, row_coef) + (multipliers * bounds).sum() - quadratic / 2


def select_active_bounds(system: ConstraintSystem, mu: Vector) -> Vector:
    """Return lb where `mu` is positive, ub where it is negative, and 0 elsewhere."""
    return np.select([mu > 0, mu < 0], [system.lb, system.ub], 0.0)
