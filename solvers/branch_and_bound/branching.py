"""The branching rule, and propagation of the balance constraint.

References
----------
T. Achterberg (2007). Constraint Integer Programming. PhD thesis, TU Berlin. (The product score for branching.)
"""

import numpy as np

from ...core.arrays import Array, Vector
from ...core.runtime.jit import jit_inline, jit_strict

GAIN_OFFSET_DIVISOR = 100  # both gains are increased by gap / 100, so that their product is never 0
MIN_CURVATURE = 1e-300  # prevents division by 0 for a row that coincides with a support vector


@jit_strict
def propagate_balance(signs: Array, min_positive_count: int, max_positive_count: int) -> int:
    """Assign, in place, the `signs` that the bounds on the number of labels +1 imply. Return the unassigned count."""
    positive_count = 0
    unassigned_count = 0
    for sign in signs:
        positive_count += sign > 0
        unassigned_count += sign == 0
    if positive_count == max_positive_count:
        implied_sign = -1
    elif positive_count + unassigned_count == min_positive_count:
        implied_sign = 1
    else:
        return unassigned_count
    for k in range(len(signs)):
        if signs[k] == 0:
            signs[k] = implied_sign
    return 0


@jit_inline
def _estimate_bound_gain(hinge_loss: float, curvature: float, cost: float) -> float:
    """Return the maximum of hinge_loss·α − curvature·α²/2 over 0 ≤ α ≤ cost."""
    step = min(cost, hinge_loss / curvature)
    return step * (hinge_loss - step * curvature / 2)


@jit_strict
def select_branching_variable(
    signs: Array, outputs: Vector, squared_distances: Vector, costs: Vector, gap: float
) -> int:
    """Select the unassigned row with the largest product of the estimated bound gains of its two branches.

    Parameters
    ----------
    signs : ndarray
        The node, with 0 for an unassigned row.
    outputs : ndarray
        The decision function of the node's relaxation.
    squared_distances : ndarray
        From each row to the nearest free support vector, which estimates the curvature of an SMO step.
    costs : ndarray
        The upper bounds on α.
    gap : float
        The cutoff minus the node's bound. If it is infinite, the row with the largest |f| is selected instead,
        which tends to find good incumbents.

    Returns
    -------
    int
        The row's index, or -1 if every row is assigned.
    """
    best_score = -np.inf
    best_row = -1
    for k in range(len(signs)):
        if signs[k] == 0:
            margin = abs(outputs[k])
            score = margin
            if gap < np.inf:
                curvature = max(squared_distances[k] / 2, MIN_CURVATURE)
                offset = gap / GAIN_OFFSET_DIVISOR
                predicted_gain = _estimate_bound_gain(max(1 - margin, 0.0), curvature, costs[k])
                opposite_gain = _estimate_bound_gain(1 + margin, curvature, costs[k])
                score = (predicted_gain + offset) * (opposite_gain + offset)
            if best_row < 0 or score > best_score:
                best_score = score
                best_row = k
    return best_row
