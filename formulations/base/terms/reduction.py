"""The dual of a sum of loss terms as a box QP. Variable k·row_count + i is −pᵢₖαᵢₖ."""

import numpy as np

from ....core.arrays import Array, Vector
from ....core.reductions.box_qp import BoxQP, Hessian, make_independent_group_edges
from ....core.spaces.repeated_rows import RepeatedRowsHessian
from .table import TermTable


def build_box_qp(hessian: Hessian, table: TermTable) -> BoxQP:
    """Return the dual of `table` on the Gram matrix `hessian`."""
    term_count = len(table.terms)
    first_bounds = convert_to_flows(table, table.lower_limits)
    second_bounds = convert_to_flows(table, table.upper_limits)
    has_penalty = any(np.isfinite(term.curvature) for term in table.terms)
    return BoxQP(
        hessian if term_count == 1 else RepeatedRowsHessian(hessian, term_count),
        linear=(-table.q / table.p).ravel("F"),
        lower=np.minimum(first_bounds, second_bounds),
        upper=np.maximum(first_bounds, second_bounds),
        start=np.zeros(table.p.size),
        group=np.zeros(table.p.size, np.intp),
        edges=make_independent_group_edges(int(table.has_intercept)),
        penalty_scale=(table.curvatures * table.p**2).ravel("F") if has_penalty else np.empty(0),
        penalty_power=float(has_penalty),
    )


def convert_to_flows(table: TermTable, alpha: Array) -> Vector:
    """Return the box QP's variables for the multipliers `alpha` of `table`."""
    return np.asarray(0.0 - table.p * alpha.reshape(table.p.shape)).ravel("F")


def convert_to_multipliers(table: TermTable, flows: Vector) -> Array:
    """Return the multipliers of `table` for the box QP's variables `flows`."""
    return np.ascontiguousarray(0.0 - flows.reshape(table.p.shape, order="F") / table.p)
