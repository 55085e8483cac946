"""Comparison of the variables of several certified solutions of one convex problem."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from ...core.arrays import EPS, Vector
from ...core.certification.certificate import compute_relative_gap
from ...core.errors import SvmAtlasError
from ...core.reductions.box_qp import BoxQP
from ...core.solution import Solution
from ...formulations import Formulation
from ...formulations.base.protocols import ReducesToBoxQP
from ..uniqueness.report import analyze_uniqueness

MAX_ROWS = 500  # beyond this, the uniqueness analysis could take longer than the solves
DISTANCE_SAFETY_FACTOR = 2
EXPECTED_DIFFERENCE_FACTOR = 100  # times √gap; a larger difference in a unique variable is marked as ill-conditioned
UNCOMPARED_VARIABLES = ("xi", "expansion", "dual_coef", "degenerate")  # the other variables determine them


def find_inconsistencies(solutions: Sequence[Solution]) -> Iterator[str]:
    """Yield a message for each w = Σ uᵢφ(xᵢ) that is farther from the most accurate one than their gaps allow.

    The dual is strongly concave in w, so a solution with absolute gap g is within √(2g) of the unique optimal w.
    No other variable has such a bound: the objective's curvature in a unique b or α can be arbitrarily small.
    """
    problem = _get_problem(solutions[0]) if solutions else None
    if not isinstance(problem, ReducesToBoxQP):
        return
    qp = problem.box_qp()
    reference, *others = sorted(solutions, key=_get_achieved_tolerance)
    reference_u = problem.to_box_qp(problem.restrict_to_active_rows(reference.variables))
    objective_magnitude = abs(qp.compute_objective(reference_u, qp.compute_gradient(reference_u, precise=True)))
    for other in others:
        u = problem.to_box_qp(problem.restrict_to_active_rows(other.variables))
        difference = u - reference_u
        distance = np.sqrt(max(difference @ qp.hessian.multiply_vector(difference), 0.0))
        max_distance = _bound_distance_to_optimum(qp, reference, reference_u, objective_magnitude)
        max_distance += _bound_distance_to_optimum(qp, other, u, objective_magnitude)
        if distance > max_distance:
            yield (
                f"the w of {reference.solver} ({reference.form}) and of {other.solver} ({other.form}) are "
                f"{distance:.1e} apart, but their gaps allow {max_distance:.1e}"
            )


def _get_problem(solution: Solution) -> Formulation:
    return cast(Formulation, solution.problem)


def _get_achieved_tolerance(solution: Solution) -> float:
    """Return the larger of the solution's relative gap and its relative repair distance."""
    return solution.certificate.achieved_tolerance


def _bound_distance_to_optimum(qp: BoxQP, solution: Solution, u: Vector, objective_magnitude: float) -> float:
    """Bound ‖w − w*‖ from the solution's duality gap, its repair distance and the rounding error."""
    certificate = solution.certificate
    gap_term = np.sqrt(2 * compute_relative_gap(certificate.lower, certificate.upper) * objective_magnitude)
    max_feature_norm = np.sqrt(2 * np.abs(qp.hessian.diagonal).max() + 2 * _get_problem(solution).space.largest_entry)
    relative_error = certificate.repair + np.sqrt(qp.size * EPS)
    error_term = relative_error * qp.size * np.abs(u).max() * max_feature_norm
    return float(DISTANCE_SAFETY_FACTOR * gap_term + error_term)


def compute_variable_differences(solutions: Sequence[Solution]) -> str:
    """Describe the maximum difference in each unique variable, relative to the larger of its magnitude and 1."""
    if len(solutions) < 2 or _get_problem(solutions[0]).space.size > MAX_ROWS:
        return ""
    problem = _get_problem(solutions[0])
    try:
        optimal_set = analyze_uniqueness(problem, min(solutions, key=_get_achieved_tolerance))
        if not optimal_set.reliable:
            return "the variables are not compared, as rounding hides which of them are unique"
        is_dual_unique = optimal_set.dual_unique
        is_primal_unique = optimal_set.primal_unique
    except SvmAtlasError:  # the problem exceeds the limits of the analysis
        return ""

    worst_tolerance = max(map(_get_achieved_tolerance, solutions))
    expected_difference = EXPECTED_DIFFERENCE_FACTOR * np.sqrt(max(worst_tolerance, EPS))
    comparisons = []
    non_unique_names = []
    for name in problem.get_variable_shapes():
        if name in UNCOMPARED_VARIABLES or any(name not in solution.variables for solution in solutions):
            continue
        is_always_unique = name in ("w", "center") and problem.has_unique_w
        is_side_unique = is_dual_unique if name == "alpha" else is_primal_unique
        if not (is_always_unique or is_side_unique):
            non_unique_names.append(name)
            continue
        values = np.array([solution.variables[name] for solution in solutions])
        difference = np.ptp(values, axis=0).max() / max(np.abs(values).max(), 1.0)
        remark = " (ill-conditioned at gaps of this size)" if difference > expected_difference else ""
        comparisons.append(f"{name} to {difference:.0e}{remark}")

    clauses = []
    if comparisons:
        clauses.append(f"the certified solutions agree in {', '.join(comparisons)}")
    if non_unique_names:
        clauses.append(f"not compared, as the optimum is not unique: {', '.join(non_unique_names)}")
    return "; ".join(clauses)
