"""The verdict on one solver's answer to one instance."""

import math
from dataclasses import dataclass
from functools import partial

from ...core.certification.certificate import Certificate, compute_relative_gap
from ...core.persistence.pickling import persistent
from ..conformance import judge_answer
from ..conformance.runner import SolverFailure
from ..instances.catalogue import Instance
from .timing import Measurement

TOLERANCES = (1e-3, 1e-6, 1e-9)
RANKING_TOL = 1e-6
FALSE_CLAIM_ERROR = 1e-2  # the relative distance from the proved bounds beyond which "optimal" is false


@persistent
@dataclass(frozen=True)
class BenchmarkRow:
    """One solver's result on one instance.

    Attributes
    ----------
    solver, instance, formulation : str
        Their names.
    version : int
        The instance's version.
    outcome : {"certified", "inaccurate", "wrong", "crashed", "timeout", "unsupported"}
        "certified" is at 1e-3 or better. "wrong" is a false claim: of optimality, or that there is no optimum.
    error : float
        The smallest tolerance at which the answer is certified: 0 for a true claim that there is no optimum, and
        inf without a valid answer.
    seconds : float
        The time of the solve, or NaN without an answer.
    claim : str or None
        The solver's own status. An answer without one claims "optimal".
    message : str
        The gap, or the cause of the failure.
    """

    solver: str
    instance: str
    formulation: str
    version: int
    outcome: str
    error: float = math.inf
    seconds: float = math.nan
    claim: str | None = None
    message: str = ""


def judge_measurement(solver_name: str, instance: Instance, measurement: Measurement) -> BenchmarkRow:
    """Return the row for `measurement`, from its certificate and from what is proved about `instance`."""
    create_row = partial(BenchmarkRow, solver_name, instance.name, instance.problem.name, instance.version)
    answer = measurement.result
    if isinstance(answer, SolverFailure):
        return create_row(answer.kind, message=answer.reason)
    claim = "optimal" if answer.get("status") is None else str(answer["status"]).lower()
    create_row = partial(create_row, seconds=measurement.seconds, claim=claim)
    if instance.status != "optimal" or claim in ("infeasible", "unbounded"):
        message = f"It claims {claim}; the problem is {instance.status}."
        if claim == instance.status:
            return create_row("certified", 0.0, message=message)
        is_conclusive = claim in ("optimal", "infeasible", "unbounded")
        return create_row("wrong" if is_conclusive else "inaccurate", message=message)

    error = math.inf
    for tol in sorted(TOLERANCES):  # the tolerance selects the certificate's precision
        if error <= tol:
            break
        outcome = judge_answer(instance.problem, answer, tol)
        if (certificate := outcome.certificate) is None:
            return create_row("wrong" if claim == "optimal" else "inaccurate", message=outcome.reason)
        error = min(error, _compute_error(certificate, instance))
    if error <= max(TOLERANCES):
        return create_row("certified", error, message=outcome.reason)
    assert certificate is not None
    is_false_claim = claim == "optimal" and _compute_proved_distance(certificate, instance) > FALSE_CLAIM_ERROR
    message = (
        f"It claims {claim}, with {outcome.reason}: its bounds are [{certificate.lower:.9g}, {certificate.upper:.9g}], "
        f"and the optimum is in [{instance.lower:.9g}, {instance.upper:.9g}]."
    )
    return create_row("wrong" if is_false_claim else "inaccurate", error, message=message)


def _compute_error(certificate: Certificate, instance: Instance) -> float:
    """Return the certificate's tolerance, or how far its bounds lie outside the proved ones if that is larger."""
    return max(
        certificate.achieved_tolerance,
        compute_relative_gap(certificate.upper, instance.lower),
        compute_relative_gap(instance.upper, certificate.lower),
    )


def _compute_proved_distance(certificate: Certificate, instance: Instance) -> float:
    """Return how far the candidate is from feasibility, or its objectives from the proved bounds beyond rounding.

    The distance is relative to the optimum. At an optimum of 0, where any noise is a relative error of 1, it is the
    absolute excess of the primal objective.
    """
    primal_distance = max(certificate.objective - instance.upper, instance.lower - certificate.objective)
    if math.isnan(primal_distance):
        return math.inf
    if instance.lower <= 0 <= instance.upper:
        return primal_distance - certificate.allowance
    distance = max(primal_distance, instance.lower - certificate.lower) - 2 * certificate.allowance
    return max(distance / abs(instance.upper), certificate.repair)
