"""The KKT residuals of a problem with constraints. They are displayed, and decide nothing."""

import numpy as np

from ....core.arrays import Array, Variables, Vector
from ....core.certification.certificate import Condition, Residuals
from ....core.constraints import ConstraintSystem
from ....core.numerics.ball import Ball
from ..terms.bounds import compute_complementarity, enclose_losses
from ..terms.table import TermTable
from .bounds import clip_constraint_multipliers, select_active_bounds


def compute_constraint_residuals(
    system: ConstraintSystem, table: TermTable, candidate: Variables, values: Vector
) -> Residuals:
    """Return the residuals that involve `system`, whose rows have the `values` at `candidate`."""
    mu = candidate["mu"]
    clipped = clip_constraint_multipliers(system, mu)
    slacks = values - select_active_bounds(system, clipped)
    residuals: Residuals = {
        Condition("lb ≤ Gw + cb ≤ ub", "primal"): np.maximum(system.lb - values, values - system.ub).max(),
        Condition("μ = 0 on infinite bounds", "dual"): np.abs(mu - clipped).max(),
        Condition("μ(Gw + cb − bound) = 0", "complementarity"): np.abs(clipped * slacks).max(),
    }
    if system.has_intercept:
        excess = table.compute_row_coefficients(candidate["alpha"]).sum() + system.intercept_coefficients @ mu
        residuals[Condition("Σu + cᵀμ = 0", "dual")] = abs(excess)
    return residuals


def compute_loss_residuals(table: TermTable, alpha: Array, arguments: Ball, is_hard: bool) -> Residuals:
    """Return the residuals of the multipliers `alpha` of the terms of `table`, which have these `arguments`."""
    box_violations = np.maximum(table.lower_limits - alpha, alpha - table.upper_limits)
    residuals: Residuals = {Condition("α within its bounds", "dual"): box_violations}
    if is_hard:
        residuals[Condition("y·f ≥ 1", "primal")] = arguments.mid
        residuals[Condition("α(y·f − 1) = 0", "complementarity")] = np.abs(alpha * arguments.mid)
    else:
        gaps = compute_complementarity(table, alpha, arguments, enclose_losses(table, arguments))
        residuals[Condition("α ∈ C·∂loss", "complementarity")] = gaps
    return residuals
