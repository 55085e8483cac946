"""The witness that no model satisfies a problem's constraints."""

import numpy as np

from ....core.arrays import Indices, Vector
from ....core.constraints import ConstraintSystem
from ....core.constraints.dependencies import prove_inconsistency
from ....core.solution import Witness, format_rows
from ..formulation import Formulation


def build_constraint_witness(problem: Formulation, feasible_set: ConstraintSystem, ray: Vector) -> Witness | None:
    """Return the Farkas certificate near `ray`, or None if there is no proof.

    Parameters
    ----------
    problem : Formulation
        A problem with constraints.
    feasible_set : ConstraintSystem
        The rows of its constraints, followed by its margins if those are hard.
    ray : ndarray
        Approximate multipliers of the first rows of `feasible_set`. The others are 0.
    """
    proved = prove_inconsistency(feasible_set, np.pad(ray, (0, feasible_set.size - len(ray))))
    if proved is None:
        return None
    mu, margin_multipliers = np.split(proved, feasible_set.starts[-1:])
    multipliers = feasible_set.split_by_constraint(mu)
    weights = np.zeros(problem.X.shape[0])
    weights[problem.rows[: len(margin_multipliers)]] = np.abs(margin_multipliers)
    rows = np.flatnonzero(weights)
    names = [
        f"constraints[{index}] ({_describe_rows(np.flatnonzero(values))})"
        for index, values in enumerate(multipliers)
        if values.any()
    ]
    if len(rows):
        names.append(f"the hard margin ({_describe_rows(rows)})")
    reason = f"No model satisfies {' together with '.join(names)}. Relax a bound, or remove a constraint."
    variables = {"mu": mu, "constraint_multipliers": multipliers, "weights": weights, "is_exact": True}
    return Witness("infeasible", reason, variables, "inconsistent_constraints", rows, "constraints")


def _describe_rows(rows: Indices) -> str:
    return f"row{'s' * (len(rows) > 1)} {format_rows(rows)}"
