"""Farkas certificates: the checked reason why no classifier meets every margin constraint."""

from fractions import Fraction

import numpy as np

from ...core.arrays import Array, Indices, Variables, Vector
from ...core.nullspace import NullCombination, NullSystem, prove_null_combination
from ...core.solution import Witness, WitnessKind, describe_infeasibility
from ...core.spaces import Space


def prove_dual_ray(
    space: Space,
    rows: Indices,
    directions: Array,
    ray: Vector,
    total: int,
    has_intercept: bool = True,
    kernel_rows: Indices | None = None,
) -> NullCombination | None:
    """Prove that multipliers near `ray`, scaled to sum to `total`, make the margin constraints contradict each other.

    The other parameters are those of `NullSystem`.
    """
    weights = np.abs(ray)
    if not 0 < weights.sum() < np.inf:
        return None
    limits = np.full(len(weights), np.inf)
    system = NullSystem(space, rows, directions, limits, Fraction(total), Fraction(total), has_intercept, kernel_rows)
    return prove_null_combination(system, weights * (total / weights.sum()), allow_rounded_kernel=kernel_rows is None)


def build_infeasibility_witness(kind: WitnessKind, combination: NullCombination, variables: Variables) -> Witness:
    """Return the witness of this `kind` for `variables["weights"]`: `combination` over the original rows."""
    weights = variables["weights"]
    rows = np.flatnonzero(weights.reshape(len(weights), -1).any(axis=1))
    reason = describe_infeasibility(kind, rows, combination.is_exact)
    return Witness("infeasible", reason, variables | {"is_exact": combination.is_exact}, kind, rows)
