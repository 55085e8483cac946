"""A warm start and an initial active set from the solution of a subsample, which saves most gradient updates."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import Indices, Vector
from ....core.reductions.box_qp import BoxQP, fill_to_sum, make_low_discrepancy_permutation
from ..cost_model import has_expensive_entries
from ..optimality import KKTState
from .gradient import GradientState
from .shrinking import EXTRA_ACTIVE_COUNT

SUBSAMPLING_FACTOR = 6
MIN_VARIABLE_COUNT = 6000
MIN_PADDED_VARIABLE_COUNT = 3000
EXPENSIVE_SIZE_FACTOR = 3  # multiplies those counts if the Hessian's entries are expensive
MAX_NODE_COUNT = 3
ACTIVE_SET_FACTOR = 1.5  # variables at 0 that stay active, per expected free variable
MAX_ACTIVE_FRACTION = 0.6


class Subsample(NamedTuple):
    """The problem `qp` on the variables `indices` of a larger one."""

    qp: BoxQP
    indices: Indices


def _has_padded_start(qp: BoxQP) -> bool:
    """Return whether `qp` starts away from 0 with several variables per data point, as ν-SVR does.

    SMO then spends most of its steps on moving the start's mass, which even a rough warm start saves.
    """
    return bool(qp.start.any() and qp.hessian.has_repeated_rows)


def subsample_problem(qp: BoxQP) -> Subsample | None:
    """Keep one in `SUBSAMPLING_FACTOR` data points of `qp`, with bounds multiplied by that factor.

    Returns None if `qp` is too small to gain from it, or the subsample cannot meet the equalities.
    """
    min_size = MIN_PADDED_VARIABLE_COUNT if _has_padded_start(qp) else MIN_VARIABLE_COUNT
    min_size *= EXPENSIVE_SIZE_FACTOR if has_expensive_entries(qp.hessian) else 1
    if qp.size < min_size or qp.node_count > MAX_NODE_COUNT:
        return None
    labels = qp.hessian.row_labels
    distinct_labels = np.flatnonzero(np.bincount(labels))
    positions = make_low_discrepancy_permutation(len(distinct_labels))[: len(distinct_labels) // SUBSAMPLING_FACTOR]
    indices = np.flatnonzero(np.isin(labels, distinct_labels[positions], kind="table"))
    lower = SUBSAMPLING_FACTOR * qp.lower[indices]
    upper = SUBSAMPLING_FACTOR * qp.upper[indices]
    if (lower > 0).any() or (upper < 0).any():
        return None
    start = np.zeros(len(indices))
    group_sums = qp.sum_by_group(qp.start)
    for g in np.flatnonzero(group_sums * qp.incidence.any(axis=1)):
        is_member = qp.group[indices] == g
        capacities = upper[is_member] if group_sums[g] > 0 else -lower[is_member]
        if capacities.sum() <= abs(group_sums[g]):
            return None
        start[is_member] = np.sign(group_sums[g]) * fill_to_sum(capacities, abs(group_sums[g]))
    fields = {"lower": lower, "upper": upper, "start": start}
    if qp.penalty_power:
        fields["penalty_scale"] = SUBSAMPLING_FACTOR * qp.penalty_scale[indices]
    return Subsample(qp.select_variables(indices, **fields), indices)


def is_warm_start_useful(subsample: Subsample, state: KKTState) -> bool:
    """Return whether `state`, at the solution of `subsample`, predicts a small enough active set."""
    return (
        _has_padded_start(subsample.qp)
        or ACTIVE_SET_FACTOR * state.free_count <= MAX_ACTIVE_FRACTION * subsample.qp.size
    )


def apply_warm_start(gradient: GradientState, subsample: Subsample, sample_u: Vector, state: KKTState) -> None:
    """Set the iterate and the active set of `gradient` from the solution `sample_u` of `subsample` and its `state`.

    The caller must then recompute the gradient of the active variables.
    """
    qp = gradient.qp
    embedded_u = np.zeros(qp.size)
    embedded_u[subsample.indices] = sample_u
    support = np.flatnonzero(embedded_u)
    outputs = qp.hessian.multiply_block(gradient.active, support, embedded_u[support], np.float32)
    reduced_gradient = qp.linear - outputs - (qp.incidence @ state.multipliers[1:])[qp.group]
    gradient.u[:], candidates = extrapolate_warm_start(qp, reduced_gradient, state.free_count, len(support))
    gradient.values[:] = qp.linear - outputs - qp.compute_penalty_slope(embedded_u)
    shrunk = np.delete(gradient.active, candidates)
    gradient.record_shrunk_batch(shrunk, -np.abs(reduced_gradient[shrunk]), embedded_u)
    gradient.set_active_variables(candidates)


def extrapolate_warm_start(
    qp: BoxQP, reduced_gradient: Vector, free_count: int, support_count: int
) -> tuple[Vector, Indices]:
    """Return a feasible point of `qp` and its initial active set, from `reduced_gradient` at a subsample's solution.

    `free_count` and `support_count` are the subsample's numbers of free and of non-zero variables.
    """
    predicted_bound = np.where(reduced_gradient > 0, qp.upper, qp.lower)
    is_inactive = predicted_bound == 0
    margins = np.where(is_inactive, np.abs(reduced_gradient), 0)
    rank = int(ACTIVE_SET_FACTOR * SUBSAMPLING_FACTOR * free_count) + int(np.count_nonzero(~is_inactive))
    rank = min(qp.size - 1, rank + EXTRA_ACTIVE_COUNT)
    candidate_mask = margins <= np.partition(margins, rank)[rank]
    u = np.zeros(qp.size)
    if support_count > 2 * free_count:
        # Most of the support is bounded, so initialise variables with a large reduced gradient at their bound.
        is_bounded = np.isfinite(predicted_bound) & (np.abs(reduced_gradient) > margins[candidate_mask].max() / 2)
        u[is_bounded] = predicted_bound[is_bounded]
    # Restore each group's sum with as few variables as possible, in the order of their reduced gradients.
    for g, residual in enumerate(qp.sum_by_group(qp.start - u) * qp.incidence.any(axis=1)):
        members = np.flatnonzero(qp.group == g)
        members = members[np.argsort(-np.sign(residual) * reduced_gradient[members])]
        bound_distances = np.abs((qp.upper if residual > 0 else qp.lower)[members] - u[members])
        u[members] += np.sign(residual) * fill_to_sum(bound_distances, abs(residual), in_order=True)
    u = np.clip(u, qp.lower, qp.upper)
    return u, np.flatnonzero(candidate_mask | (u != 0))
