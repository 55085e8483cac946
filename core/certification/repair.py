"""Feasibility restoration: projection and scaling of multipliers onto the dual feasible set, in ball arithmetic."""

from typing import Any

import numpy as np

from ..arrays import Array, Indices, Vector
from ..numerics.ball import Ball

OVERFLOW_EXPONENT = 18  # 1 / EPS**18 is 2**936, so that a few more operations cannot overflow


def _is_positive(value: Any) -> bool:
    """Return whether `value` is positive in every problem of a batch. The callers' fallbacks hold for any value."""
    return bool(np.count_nonzero(value > 0) == value.size if isinstance(value, np.ndarray) else value > 0)


def _get_min_divisor(dividend: Ball) -> Any:
    """A divisor must exceed this for the quotient and its radius to be finite. It is 0 in exact arithmetic."""
    return (abs(dividend.mid) + dividend.radius) * dividend.epsilon**OVERFLOW_EXPONENT


def compute_clipped_ratio(numerator: Ball, denominator: Ball) -> Ball:
    """Enclose a quotient clipped to [0, 1].

    Parameters
    ----------
    numerator, denominator : Ball
        The operands.

    Returns
    -------
    Ball
        The clipped quotient, or all of [0, 1] if `denominator` may be 0 or is negligible.
    """
    if not _is_positive(denominator.lower - _get_min_divisor(numerator)):
        return numerator.of(0.5) + type(numerator)(
            numerator.of(0.0).mid, numerator.of(0.5).mid * (numerator.epsilon > 0)
        )
    return (numerator / denominator).maximum(0.0).minimum(1.0)


def clip_to_box(alpha: Ball, limits: Ball | None) -> Ball:
    """Project multipliers onto the box [0, limits].

    Parameters
    ----------
    alpha : Ball
        The multipliers.
    limits : Ball or None
        The upper bounds, or None if there are none.

    Returns
    -------
    Ball
        The projection.
    """
    alpha = alpha.maximum(0.0)
    return alpha if limits is None else alpha.minimum(limits)


def restore_equality(alpha: Ball, signs: Vector) -> Ball:
    """Restore yᵀα = 0 by scaling down the class with the larger sum.

    Parameters
    ----------
    alpha : Ball
        Non-negative multipliers.
    signs : ndarray of shape (n,)
        The labels y, as ±1.

    Returns
    -------
    Ball
        An enclosure of a point in [0, alpha] that satisfies the equality exactly.
    """
    excess = alpha.multiply_by_signs(signs).sum()
    total = alpha.sum()
    twice_larger_sum = total + abs(excess)
    if not _is_positive(twice_larger_sum.lower):
        return alpha.multiply_by_signs(0.0)
    reduction: Ball = alpha.broadcast_to_rows(excess / twice_larger_sum).multiply_by_signs(2 * signs).maximum(0.0)
    return alpha - alpha * reduction


def restore_flow_conservation(alpha: Ball, codes: Indices) -> Ball:
    """Restore flow conservation between the classes by scaling multipliers down.

    Flow is cancelled along widest (maximum-bottleneck) paths from classes with a surplus to classes with a deficit.
    The radii cover the surplus that rounding leaves, since it could be cancelled in the same way.

    Parameters
    ----------
    alpha : Ball of shape (n, class_count)
        Non-negative multipliers. alpha[i, r] is a flow from the class of row i to class r.
    codes : ndarray of int, shape (n,)
        The class index of each row.

    Returns
    -------
    Ball
        An enclosure of a circulation in [0, alpha].
    """
    class_count = alpha.mid.shape[1]
    outflows = [alpha[codes == class_index].sum_columns() for class_index in range(class_count)]
    flows = alpha.stack(outflows)  # indexed by [head, tail]
    is_usable = flows.lower > _get_min_divisor(flows).max()  # the other arcs are scaled to 0
    remaining_flows = np.where(is_usable, flows.mid, 0 * flows.mid).T.copy()
    for _ in range(class_count * class_count + class_count):
        surplus = remaining_flows.sum(axis=1) - remaining_flows.sum(axis=0)
        tolerance = 4 * class_count * alpha.epsilon * remaining_flows.sum(axis=1).max()
        path = _find_widest_path(remaining_flows, surplus, tolerance)
        if path is None:
            break
        arcs = path[:-1], path[1:]
        remaining_flows[arcs] -= min(surplus[path[0]], -surplus[path[-1]], remaining_flows[arcs].min())
    retained_flows = alpha.of(remaining_flows.T)
    imbalance = retained_flows.sum_columns() - alpha.of(remaining_flows).sum_columns()
    total_surplus = abs(imbalance).sum().upper
    # A circulation below `remaining_flows` exists that differs from it by at most the total surplus on any arc.
    divisors = flows.multiply_by_signs(is_usable * 1.0) + flows.of(~is_usable * 1.0)
    circulation = type(alpha)(retained_flows.mid, (retained_flows.mid > 0) * total_surplus / 2)
    factors = (circulation / divisors).maximum(0.0).minimum(1.0)
    return alpha * factors[np.arange(class_count), codes[:, None]]


def _find_widest_path(flows: Array, surplus: Array, tolerance: float) -> list[int] | None:
    """Find a widest path in `flows` from the node with the largest `surplus` to a node with a deficit, or None."""
    source = int(np.argmax(surplus))
    paths = {source: [source]}
    capacities = flows[source].copy()
    predecessors = np.full(len(flows), source)
    while surplus[source] > tolerance and len(paths) < len(flows):
        node = max((n for n in range(len(flows)) if n not in paths), key=capacities.__getitem__)
        if not capacities[node] > 0:
            return None
        paths[node] = [*paths[int(predecessors[node])], node]
        if surplus[node] < -tolerance / len(flows):
            return paths[node]
        is_wider = flows[node] > capacities
        capacities[is_wider] = flows[node][is_wider]
        predecessors[is_wider] = node
    return None


def rescale_to_sum(alpha: Ball, limits: Ball, total: Ball, members: Array | float = 1.0) -> Ball:
    """Restore a sum constraint by scaling multipliers down or moving them towards their upper bounds.

    Parameters
    ----------
    alpha : Ball
        Multipliers in [0, limits].
    limits : Ball
        The upper bounds.
    total : Ball
        The required sum.
    members : ndarray of shape (n,) or float, default 1
        1 for the entries in the sum and 0 for the others, which are 0 in the result.

    Returns
    -------
    Ball
        The repaired multipliers.
    """
    alpha, slack = alpha.multiply_by_signs(members), (limits - alpha).multiply_by_signs(members)
    current_sum = alpha.sum()
    retained_fraction: Ball = alpha.broadcast_to_rows(compute_clipped_ratio(total, current_sum))
    added_fraction: Ball = alpha.broadcast_to_rows(compute_clipped_ratio(total - current_sum, slack.sum()))
    return alpha * retained_fraction + slack * added_fraction


def compute_relative_change(before: Vector, after: Ball) -> Any:
    """Compute the relative repair distance in the maximum norm.

    Parameters
    ----------
    before : ndarray
        The original multipliers.
    after : Ball
        The repaired multipliers.

    Returns
    -------
    float or ndarray
        The largest change divided by the largest magnitude, with one entry per problem for a batch.
    """
    repaired = np.asarray(after.mid, dtype=np.float64)
    scale = after.reduce_max(np.maximum(np.abs(before), np.abs(repaired)))
    return after.reduce_max(np.abs(repaired - before)) / (scale + (scale == 0))
