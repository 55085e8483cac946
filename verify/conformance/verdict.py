"""`judge_answer`: classify what a solver returned for one problem."""

from functools import partial

import numpy as np

from ...core.errors import InvalidInput
from ...core.validation import validate_number
from ...formulations import Formulation
from ...formulations.base.candidates import validate_candidate
from ...solvers.solve import solve_without_warning
from ..diagnosis import GROSS_GAP, SMALL_GAP, Diagnosis
from .report import Outcome, format_abbreviated
from .runner import SolverFailure, normalize_solver_result

INACCURATE_TOL_FACTOR = 100  # a gap up to this multiple of `tol` is "inaccurate", within SMALL_GAP and GROSS_GAP
MAX_TOL = 0.5  # a relative gap of 1 is no bound at all, so a larger `tol` would pass anything
ZERO_ANSWER_TOL = 1e-6  # all zeros is a solver's initial point, which no stopping tolerance explains
STATUS_TIME_LIMIT = 60.0  # seconds, to check a claim that there is no optimum


def judge_answer(problem: Formulation, answer: object, tol: float = 1e-6, solver_name: str = "solver") -> Outcome:
    """Return the verdict on what a solver returned.

    Parameters
    ----------
    problem : Formulation
        The problem that the solver was given.
    answer : mapping or Solution
        Its result. Entries that are not variables of `problem` are ignored, except for `status`.
    tol : float
        The largest relative gap that passes.
    solver_name : str
        The solver's name in `Outcome.code`.

    Returns
    -------
    Outcome
    """
    result = normalize_solver_result(answer)
    if isinstance(result, SolverFailure):
        return Outcome(result.kind, problem, result.reason, solver_name=solver_name)
    create_outcome = partial(Outcome, problem=problem, answer=result, solver_name=solver_name)
    if (claimed_status := str(result.get("status"))) in ("infeasible", "unbounded"):
        reference = solve_without_warning(problem, time_limit=STATUS_TIME_LIMIT)
        kind = "passed" if reference.status == claimed_status else "wrong"
        return create_outcome(kind, reason=f"It returned status {claimed_status}; the problem is {reference.status}.")

    variables = {name: result[name] for name in problem.get_variable_shapes() if result.get(name) is not None}
    try:
        candidate = validate_candidate(problem, variables)
        is_zero = not any(np.any(value) for name, value in candidate.items() if name not in problem.label_variables)
        tol = min(validate_number(tol, "tol"), ZERO_ANSWER_TOL if is_zero else MAX_TOL)
        diagnosis = Diagnosis(problem, variables, tol)
    except InvalidInput as error:
        returned = ", ".join(f"{name}={format_abbreviated(value):.200}" for name, value in result.items())
        return create_outcome("wrong", reason=f"{error} It returned {returned or 'nothing'}.")

    certificate = diagnosis.certificate
    inaccurate_limit = ZERO_ANSWER_TOL if is_zero else np.clip(INACCURATE_TOL_FACTOR * tol, SMALL_GAP, GROSS_GAP)
    failure_kind = "inaccurate" if certificate.achieved_tolerance <= inaccurate_limit else "wrong"
    reason = f"gap {certificate.gap:.2g}"
    if certificate.repair > tol:
        reason += f", infeasible by {certificate.repair:.2g}"
    return create_outcome("passed" if certificate.ok else failure_kind, reason=reason, diagnosis=diagnosis)
