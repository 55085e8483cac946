"""Both objectives of a sum of loss terms, in ball arithmetic. Multipliers have shape (row_count, term_count)."""

from fractions import Fraction

import numpy as np

from ....core.arrays import Array, Variables, Vector
from ....core.certification.arithmetic import Arithmetic
from ....core.certification.repair import restore_equality
from ....core.errors import InvalidInput
from ....core.numerics.ball import Ball
from ..formulation import require_variable
from .loss import Term
from .table import TermTable


def enclose_deviations(
    arithmetic: Arithmetic, table: TermTable, candidate: Variables, coef: Vector
) -> tuple[Ball, Ball]:
    """Enclose f − y for a regression loss or f for a margin loss, and ‖w‖².

    The primal point is the `w` of `candidate`, else its `expansion`, else the expansion with the coefficients `coef`.
    Rows on which the loss of `table` is proved to be 0 may get wider, cheaper balls.
    """
    ball = arithmetic.ball
    if not table.has_intercept and np.any(candidate.get("b", 0)):
        raise InvalidInput(f"b = {candidate['b']:g}, but this problem has fit_intercept=False.")
    b = ball.of(require_variable(candidate, "b") if table.has_intercept else 0.0)
    if table.target_origin:
        b = b - table.target_origin
    if not {"w", "expansion"} & candidate.keys():
        lower, upper = _compute_zero_loss_intervals(table)
        arithmetic.set_screening_interval(coef, lower - float(b.mid), upper - float(b.mid))
    outputs, squared_norm = arithmetic.compute_outputs(candidate.get("expansion", coef), candidate.get("w"), b.mid)
    return ball(outputs.mid, outputs.radius + b.radius) - table.targets, squared_norm


def _compute_zero_loss_intervals(table: TermTable) -> tuple[Vector, Vector]:
    """Return the ends of the interval of each fᵢ − target_origin on which the loss is 0."""
    breakpoints = -table.q / table.p
    is_two_sided = table.lower_limits < 0
    lower = np.where((table.p < 0) | is_two_sided, breakpoints, -np.inf).max(axis=1)
    upper = np.where((table.p > 0) | is_two_sided, breakpoints, np.inf).min(axis=1)
    return lower, upper


def enclose_arguments(table: TermTable, deviations: Ball) -> Ball:
    """Enclose each tᵢₖ, given the `deviations` from `enclose_deviations`."""
    return deviations[:, None] * table.p + np.array([term.offset for term in table.terms])


def enclose_losses(table: TermTable, arguments: Ball) -> Ball:
    """Enclose each Cᵢψₖ(tᵢₖ) at the `arguments` t."""
    losses = arguments.stack([_enclose_term(term, arguments[:, k]) for k, term in enumerate(table.terms)])
    return losses * (arguments.of(table.weights) * table.C)[:, None]


def _enclose_term(term: Term, t: Ball) -> Ball:
    """Enclose ψ(t), the maximum of a·t − a²/(2κ) over the slopes a of `term`."""
    if np.isfinite(term.curvature):
        slopes = _clip_to_slopes(term, t * term.curvature, t.of(1.0))
        return slopes * (t - slopes / (2 * term.curvature))
    loss = t.maximum(0.0) * term.max_slope
    return loss + t.minimum(0.0) * _enclose_number(type(t), term.min_slope) if term.min_slope else loss


def _enclose_number(ball: type[Ball], value: float | Fraction) -> Ball:
    """Enclose `value`, which is a sum of two floats."""
    remainder = float(Fraction(value) - Fraction(float(value)))
    return ball.of(float(value)) + remainder if remainder else ball.of(float(value))


def _clip_to_slopes(term: Term, values: Ball, scale: Ball) -> Ball:
    """Project `values` onto `scale` times the interval of slopes of `term`."""
    if not term.min_slope:
        values = values.maximum(0.0)
    elif term.min_slope > -np.inf:
        values = values.maximum(scale * _enclose_number(type(values), term.min_slope))
    return values.minimum(scale * term.max_slope) if np.isfinite(term.max_slope) else values


def clip_multipliers(table: TermTable, alpha: Ball) -> Ball:
    """Project `alpha` onto its box."""
    costs = alpha.of(table.weights) * table.C
    return alpha.stack([_clip_to_slopes(term, alpha[:, k], costs) for k, term in enumerate(table.terms)])


def repair_multipliers(table: TermTable, alpha: Ball) -> Ball:
    """Enclose a dual feasible point near `alpha`: in its box, and with Σu = 0 if there is an intercept."""
    clipped = clip_multipliers(table, alpha)
    if not table.has_intercept:
        return clipped
    signs = np.where(clipped.mid < 0, -1.0, 1.0)
    flow_signs = signs * np.sign(table.p)
    scales = np.abs(table.p)
    if (scales == 1).all():
        return restore_equality(abs(clipped), flow_signs).multiply_by_signs(signs)
    return restore_equality(abs(clipped) * scales, flow_signs).multiply_by_signs(signs) / scales


def enclose_row_coefficients(table: TermTable, alpha: Ball) -> Ball:
    """Enclose uᵢ = −Σₖ pᵢₖαᵢₖ."""
    flows = alpha * -table.p
    return sum((flows[:, k] for k in range(1, len(table.terms))), flows[:, 0])


def enclose_separable_dual(table: TermTable, alpha: Ball, coef: Ball) -> Ball:
    """Enclose Σ qα − Σ α²/(2Cκ), the dual objective without −½‖w‖². `coef` encloses the row coefficients of `alpha`."""
    total = (coef * table.targets).sum()
    for k, term in enumerate(table.terms):
        column = alpha[:, k]
        if term.offset:
            total = total + column.sum() * term.offset
        if np.isfinite(term.curvature):
            total = total - (column * column / table.weights).sum() / table.C / (2 * term.curvature)
    return total


def compute_complementarity(table: TermTable, alpha: Array, arguments: Ball, losses: Ball) -> Array:
    """Return |Cψ(t) − αt + α²/(2Cκ)|, the Fenchel–Young gaps. They are 0 exactly where α is a subgradient of Cψ."""
    t = np.asarray(arguments.mid, dtype=float)
    return np.asarray(abs(np.asarray(losses.mid, dtype=float) - alpha * (t - alpha / (2 * table.curvatures))))
