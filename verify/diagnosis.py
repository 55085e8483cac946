"""The certificate of an external candidate, and messages that explain its failure."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Variables
from ..core.certification.certificate import Certificate, compute_relative_gap
from ..core.persistence.pickling import persistent
from ..core.solution import Solution
from ..core.tasks import REGRESSION
from ..formulations import Formulation
from ..formulations.base.candidates import validate_candidate
from ..solvers.solve import solve_without_warning
from .certify import REFERENCE_TOL_FACTOR, certify_candidate, certify_with_reference

SMALL_GAP = 0.01  # up to this, stopping early explains a failure at any `tol`
GROSS_GAP = 0.1  # above this, it explains none
OPTIMALITY_KINDS = ("stationarity", "complementarity")  # the conditions other than feasibility
REFERENCE_TIME_LIMIT = 60.0  # seconds
MAX_REFERENCE_TOL = 1e-9


@persistent
class Diagnosis:
    """The `certificate` of a candidate. A solver runs only to explain a failure or to supply a missing lower bound.

    Parameters
    ----------
    problem : Formulation
        The problem that the candidate claims to solve.
    variables : dict
        The candidate, over the original rows.
    tol : float
        The largest relative gap that passes.
    time_limit : float
        The limit of the reference solve, in seconds.
    """

    def __init__(
        self, problem: Formulation, variables: Variables, tol: float, time_limit: float = REFERENCE_TIME_LIMIT
    ) -> None:
        self.problem = problem
        self.variables = variables
        self.tol = tol
        self.time_limit = time_limit
        self.certificate = self._certify_variables(variables)

    @cached_property
    def optimum(self) -> Solution:
        """The reference solution."""
        tol = min(REFERENCE_TOL_FACTOR * self.tol, MAX_REFERENCE_TOL)
        return solve_without_warning(self.problem, tol=tol, time_limit=self.time_limit)

    def _certify_variables(self, variables: Variables) -> Certificate:
        candidate = validate_candidate(self.problem, variables)
        certificate = certify_candidate(self.problem, candidate, self.tol)
        # Without α, or without a dual, the candidate proves no lower bound of its own.
        if "alpha" in candidate and self.problem.has_dual:
            return certificate
        return certify_with_reference(self.problem, candidate, self.tol, self.optimum)

    def list_failure_messages(self) -> list[str]:
        """Return a message for each failed check; none if the certificate holds."""
        if self.certificate.ok:
            return []
        if not self.problem.space.convex:
            return ["The kernel matrix is indefinite, so the problem is not convex and no optimum can be certified."]
        if self.optimum.witness is not None:
            return [f"There is no optimum: the problem is {self.optimum.status}. {self.optimum.witness.reason}"]
        if self.optimum.degenerate and not self.certificate.objective <= 0:
            nu_min = getattr(self.optimum, "nu_min", None)  # not every formulation reports it
            cause = "" if nu_min is None else f", as nu is at most nu_min = {nu_min:.6g}"
            return [f"The optimum is w = 0{cause}; any other w is noise."]
        messages = [
            self._describe_objective(),
            self._describe_constraint(),
            self._describe_offset(),
            self._describe_predictions(),
        ]
        return [message for message in messages if message]

    def _describe_objective(self) -> str:
        external = self.certificate
        reference = self.optimum.certificate
        if not reference.ok:
            bounds = format_numbers([reference.lower, reference.upper])
            return f"Its objective is {external.objective:.9g}; the optimum lies in {bounds}."
        if external.upper == math.inf:
            return "It does not separate the classes."
        excess = compute_relative_gap(reference.objective, external.objective)
        if excess > self.tol / 2:
            distance = f"{external.objective - reference.objective:.2g} above"
            return f"Its objective, {external.objective:.9g}, is {distance} the optimum {reference.objective:.9g}."
        if external.gap > self.tol:
            return f"It reaches the optimum {reference.objective:.9g}, but its α proves only {external.lower:.9g}."
        return ""

    def _describe_constraint(self) -> str:
        """Describe the largest residual. If the candidate is infeasible, consider only the feasibility residuals."""
        residuals = self.certificate.residuals
        if self.certificate.repair > self.tol:
            kinds = self.certificate.residual_kinds
            residuals = {
                name: residual for name, residual in residuals.items() if kinds.get(name) not in OPTIMALITY_KINDS
            } or residuals
        if "alpha" not in self.variables or not residuals:
            return ""
        name, (value, row) = max(residuals.items(), key=lambda item: item[1].value)
        location = "" if row is None else f" at row {row}"
        return f"The condition {name} fails by {value:.2g}{location}." if value else ""

    def _describe_offset(self) -> str:
        """Describe a bias or another scalar variable whose optimal value alone makes the candidate pass."""
        for name, value in self.variables.items():
            reference = self.optimum.variables.get(name)
            is_offset = name == "b" or isinstance(reference, float)
            if is_offset and reference is not None and self._certify_variables(self.variables | {name: reference}).ok:
                return f"Only {name} is off: it is {format_numbers(value)}, and {format_numbers(reference)} would pass."
        return ""

    def _describe_predictions(self) -> str:
        problem = self.problem
        if problem.task is REGRESSION:
            return ""
        if not (self.optimum.status == "optimal" and problem.has_unique_w):
            return ""  # optima that are not unique may predict differently
        candidate = problem.restrict_to_active_rows(validate_candidate(problem, self.variables))
        if "b" not in candidate:
            return ""
        if "expansion" in candidate:
            candidate.setdefault("alpha", np.zeros(problem.get_variable_shapes()["alpha"]))
        labels = problem.build_model(problem.expand_to_original_rows(candidate)).predict(problem.X)
        mismatch_count = int((labels != self.optimum.predict(problem.X)).sum())
        if not mismatch_count:
            return ""
        return f"It labels {mismatch_count} of {len(labels)} training rows differently from an optimum."


def format_numbers(value: ArrayLike) -> str:
    """Return a scalar or an array on one line, with floats to nine digits."""
    if np.ndim(value):
        return f"[{', '.join(map(format_numbers, np.asarray(value).tolist()))}]"
    return f"{value + 0.0:.9g}" if isinstance(value, float) else str(value)
