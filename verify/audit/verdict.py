"""Certify the subproblems of a model, and explain the result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ...core.certification.batch import combine_certificates
from ...core.certification.certificate import Certificate, Residual
from ...formulations import Formulation
from ..diagnosis import SMALL_GAP, Diagnosis
from .external_model import SolverRecord
from .reconstruction import Subproblem
from .stopping_rules import StoppingCheck

LIBSVM_DEFAULT_TOL = 1e-3  # assumed for a model file, which does not record -e
REFIT_TOL_FACTOR = 0.01  # a solver tolerance of this fraction of `tol` usually closes the gap
MIN_FLOAT32_FRACTION = 0.01  # of a wrong model's gap; a smaller float32 error is not reported as its cause

AuditStatus = Literal["certified", "within_tolerance", "inaccurate", "wrong"]
_STATUS_DESCRIPTIONS: Mapping[AuditStatus, str] = {  # in order of severity
    "certified": "",
    "within_tolerance": " (within its own tolerance)",
    "inaccurate": " (inaccurate)",
    "wrong": " (wrong)",
}


@dataclass(frozen=True, repr=False)
class Audit(Certificate):
    """A certificate for the sum of a model's subproblems, with their worst gap.

    Attributes
    ----------
    machines : mapping of str to Certificate
        The certificate of each subproblem, by title.
    faults : tuple of str
        A message for each failed check.
    notes : tuple of str
        What was assumed, and the likely cause of a failure.
    problem : Formulation or None
        The subproblem with the worst gap. None if the model holds no solution.
    status : {"certified", "within_tolerance", "inaccurate", "wrong"}
        "within_tolerance" means that the model meets the stopping rule of its own solver.
    """

    machines: Mapping[str, Certificate] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    problem: Formulation | None = None
    status: AuditStatus = "wrong"

    @property
    def ok(self) -> bool:
        """Whether the certificate holds and no other check failed."""
        return super().ok and not self.faults

    def __str__(self) -> str:
        subject = "a model" if self.problem is None else self.problem.name
        if len(self.machines) > 1:
            subject = f"{len(self.machines)} machines"
        verdict = f"{'certified' if self.ok else 'NOT certified'} at tol {self.tol:g}"
        heading = f"{verdict}{_STATUS_DESCRIPTIONS[self.status]}: {subject}, gap {self.gap:.1e}"
        if math.isfinite(self.gap):
            heading += f", {self.lower:.10g} ≤ optimum ≤ {self.upper:.10g}"
        fault_lines = [f"- {fault}" for fault in self.faults]
        note_lines = [f"Note: {note}" for note in self.notes]
        return "\n".join([heading, *fault_lines, *note_lines])

    __repr__ = __str__


def certify_subproblems(subproblems: Iterable[Subproblem], solver: SolverRecord, tol: float, notes: list[str]) -> Audit:
    """Return the audit of `subproblems` at `tol`. `notes` is read after they are consumed."""
    certificates: dict[str, Certificate] = {}
    statuses: list[AuditStatus] = ["certified"]
    float32_gap = 0.0
    worst: Diagnosis | None = None
    worst_title = ""
    for subproblem in subproblems:
        diagnosis = Diagnosis(subproblem.problem, subproblem.variables, tol)
        certificate = _renumber_rows(diagnosis.certificate, subproblem)
        diagnosis.certificate = certificate
        certificates[subproblem.title] = certificate
        if not certificate.ok:
            check = subproblem.stopping_rule.check_tolerance(solver.tol or LIBSVM_DEFAULT_TOL, certificate)
            statuses.append(_classify_failure(diagnosis, check, solver))
            float32_gap = max(float32_gap, check.float32_gap)
        if worst is None or certificate.achieved_tolerance > worst.certificate.achieved_tolerance:
            worst = diagnosis
            worst_title = subproblem.title
    assert worst is not None

    faults = worst.list_failure_messages()
    failure_count = sum(not certificate.ok for certificate in certificates.values())
    if failure_count and len(certificates) > 1:
        faults.insert(0, f"{failure_count} of {len(certificates)} machines fail. The worst is that of {worst_title}:")
    status = max(statuses, key=list(_STATUS_DESCRIPTIONS).index)
    if status == "wrong" and float32_gap < MIN_FLOAT32_FRACTION * worst.certificate.achieved_tolerance:
        float32_gap = 0.0
    if failure_count and worst.problem.is_convex:
        notes = notes + _explain_failure(status, solver, tol, float32_gap)
    return Audit(
        **vars(combine_certificates(list(certificates.values()))),
        machines=certificates,
        faults=tuple(faults),
        notes=tuple(notes),
        problem=worst.problem,
        status=status,
    )


def _renumber_rows(certificate: Certificate, subproblem: Subproblem) -> Certificate:
    """Return `certificate` with the rows of its residuals indexing the training data."""
    residuals = {
        name: Residual(value, None if row is None else int(subproblem.rows[row]))
        for name, (value, row) in certificate.residuals.items()
    }
    return replace(certificate, residuals=residuals)


def _classify_failure(diagnosis: Diagnosis, check: StoppingCheck, solver: SolverRecord) -> AuditStatus:
    """Return the status of a subproblem that is not certified."""
    if not diagnosis.problem.is_convex:
        return "inaccurate"
    if check.is_met and not solver.reached_max_iter:
        return "within_tolerance"
    if solver.reached_max_iter and diagnosis.certificate.achieved_tolerance <= SMALL_GAP:
        return "inaccurate"
    # A model without alpha relies on the reference solution's lower bound, which may be what leaves the gap.
    if "alpha" not in diagnosis.variables and diagnosis.certificate.objective <= diagnosis.optimum.certificate.upper:
        return "inaccurate"
    return "wrong"


def _explain_failure(status: AuditStatus, solver: SolverRecord, tol: float, float32_gap: float) -> list[str]:
    """Return notes on the cause of a failure, where there is evidence for one."""
    if solver.reached_max_iter:
        return [f"It stopped at max_iter = {solver.reached_max_iter}."]
    if status == "wrong" and solver.has_ignored_class_weight:
        return ["It was audited with its class_weight, which scikit-learn's NuSVC accepts and then ignores."]
    notes = []
    solver_tol = solver.tol or LIBSVM_DEFAULT_TOL
    if status == "within_tolerance" and solver.tol is None:
        notes.append(f"The model does not record -e, so LIBSVM's default, {solver_tol:g}, is assumed.")
    refit_tol = REFIT_TOL_FACTOR * tol
    is_converged = solver_tol <= refit_tol
    if solver.has_float32_cache and float32_gap > (refit_tol if is_converged else tol):
        notes.append(
            f"LIBSVM caches kernel values in float32, which alone leaves a gap of about {float32_gap:.0e} here. "
            "Refitting with a smaller tolerance cannot go below that. Centre and scale the features, regularise more, "
            "or solve the report's problem with svmatlas.solve."
        )
    elif status == "within_tolerance":
        notes.append(
            f"Its own tolerance, {solver_tol:g}, bounds a gradient, not the gap. "
            f"Refit with {min(refit_tol, REFIT_TOL_FACTOR * solver_tol):g}, or raise tol here."
        )
    return notes
