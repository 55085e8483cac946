"""The result of a cross-check: a row for each route, and the outcome."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from ...core.formatting import align_columns
from ...core.persistence.pickling import persistent
from ...core.solution import Solution
from ...formulations.base.protocols import ReducesToLabelings
from ...solvers.cvxpy_backend import Observation
from ...solvers.dispatch import NATIVE_SOLVERS
from .agreement import compute_variable_differences
from .statements import Disagreement, SolverRun, Statement

type Scope = Literal["whole", "working_set", "sample"]

COLUMNS = ("solver", "form", "solved", "status", "objective", "gap", "seconds")
ALIGNMENTS = "<<<<>>>"
UNSUPPORTED = "unsupported"
INCONSISTENT = "inconsistent"  # the status of a row whose lower bound exceeds its upper bound
ERROR = "error"  # the status of a row whose form or function raised an exception
CRASHED = "crashed"  # the status of a row whose worker process died
WRONG = "wrong"  # the status of a solver function's result that is far from optimal
FUNCTION_FORM = "function"  # the form of a solver function's row


@persistent
@dataclass(frozen=True)
class CrossCheckRow:
    """The result of one route: a solver on a form.

    Attributes
    ----------
    solver : str
        The solver's name, or its key in the mapping `solvers`.
    form : str
        "primal", "dual", or "function" for a solver function.
    status : str
        A solution's status, or "unsupported", "inconsistent", "error", "crashed" or "wrong".
    objective, gap : float
        From the certificate: of the sample if `scope` is "sample", and else of the whole problem.
    seconds : float
        The time of the solve.
    note : str
        The reason for the status.
    solution : Solution or None
        The certified candidate.
    is_global : bool
        Whether the certificate covers the whole problem, and not a sample or one labelling.
    observation : Observation or None
        A back end's point in the form's own terms.
    scope : {"whole", "working_set", "sample"}
        What the solver was given.
    row_count : int
        The number of rows that the solver was given.
    """

    solver: str
    form: str
    status: str
    objective: float = math.nan
    gap: float = math.nan
    seconds: float = 0.0
    note: str = ""
    solution: Solution | None = field(default=None, repr=False, compare=False)
    is_global: bool = True
    observation: Observation | None = field(default=None, repr=False, compare=False)
    scope: Scope = "whole"
    row_count: int = 0

    @classmethod
    def from_solution(cls, solution: Solution) -> Self:
        """Return the row that reports `solution`."""
        note = "" if solution.claim in (None, solution.status) else f'it said "{solution.claim}"'
        gap = solution.certificate.gap
        return cls(
            solution.solver, solution.form, solution.status, solution.objective, gap, solution.seconds, note, solution
        )

    @property
    def is_conclusive(self) -> bool:
        """Certified, or without an optimum by the solver's own status as well as by the witness."""
        if self.solution is None or self.solution.witness is None:
            return self.status == "optimal"
        claim = self.solution.claim
        return claim is None or "infeasible" in claim or "unbounded" in claim

    @property
    def is_native(self) -> bool:
        """Whether the solution comes from the built-in solver."""
        return self.solution is not None and self.form != FUNCTION_FORM and self.solution.solver in NATIVE_SOLVERS

    def describe_scope(self) -> str:
        """Return what the route solved, in words."""
        if self.scope != "whole":
            return f"{self.scope.replace('_', ' ')} of {self.row_count:,} rows"
        return "all rows" if self.is_global else "one labelling"

    def format_cells(self) -> tuple[str, ...]:
        """Return the text of each of `COLUMNS`."""
        objective = "" if math.isnan(self.objective) else f"{self.objective:.10g}"
        gap = "" if math.isnan(self.gap) or self.status in ("infeasible", "unbounded") else f"{self.gap:.1e}"
        return self.solver, self.form, self.describe_scope(), self.status, objective, gap, f"{self.seconds:.3f}"

    def format_note(self) -> str:
        """Return `note`, unless the row is certified."""
        return "" if self.status == "optimal" else self.note


def get_runs(rows: list[CrossCheckRow]) -> list[SolverRun]:
    """Return the solution and the observation of each of `rows` that a named solver produced."""
    return [
        SolverRun(row.solution, row.observation)
        for row in rows
        if row.solution is not None and row.form != FUNCTION_FORM
    ]


def get_certified_solutions(rows: list[CrossCheckRow]) -> list[Solution]:
    """Return the certified solutions in `rows` that have multipliers. Labellings can tie, so a search's are omitted."""
    solutions = [row.solution for row in rows if row.solution is not None and row.status == "optimal"]
    return [
        solution
        for solution in solutions
        if "alpha" in solution.variables and not isinstance(solution.problem, ReducesToLabelings)
    ]


@persistent
@dataclass(frozen=True)
class CrossCheck:
    """The result of `crosscheck`. It is true if it is `ok`.

    Attributes
    ----------
    rows : tuple of CrossCheckRow
        One for each route.
    contradictions : tuple of str
        Why the check failed; empty if it did not.
    disagreements : tuple of Disagreement
        The contradictions that are attributed to one statement of the formulation.
    unconfirmed : tuple of str
        The forms whose own optimal value no back end determined accurately enough to compare.
    """

    rows: tuple[CrossCheckRow, ...]
    contradictions: tuple[str, ...]
    disagreements: tuple[Disagreement, ...] = ()
    unconfirmed: tuple[Statement, ...] = ()

    def __bool__(self) -> bool:
        return self.ok

    @property
    def ok(self) -> bool:
        """Whether two independent routes certify, one of them the whole problem, with no `contradictions`."""
        conclusive = self._conclusive_rows
        routes = {(row.solver, row.form) for row in conclusive}
        return not self.contradictions and len(routes) >= 2 and any(row.is_global for row in conclusive)

    @property
    def outcome(self) -> Literal["ok", "failed", "inconclusive"]:
        """The outcome: "failed" with `contradictions`, and "inconclusive" if too few routes certified to tell."""
        if self.contradictions:
            return "failed"
        return "ok" if self.ok else "inconclusive"

    @property
    def _conclusive_rows(self) -> list[CrossCheckRow]:
        """The built-in solver on a sample is no independent evidence for its result on the whole."""
        return [row for row in self.rows if row.is_conclusive and not (row.is_native and row.scope == "sample")]

    @cached_property
    def agreement(self) -> str:
        """How closely the certified solutions' variables agree, where they are unique. Empty if that is unknown."""
        return compute_variable_differences(get_certified_solutions([r for r in self.rows if r.scope != "sample"]))

    @property
    def verdict(self) -> str:
        """The outcome and its reason, in one line."""
        if self.contradictions:
            return "NOT ok: " + "; ".join(self.contradictions)
        verdict = f"ok: {self._describe_evidence()}" if self.ok else f"could not check: {self._describe_missing()}"
        for row in self.rows:
            if row.form == FUNCTION_FORM and not row.is_conclusive:
                verdict += f"; {row.solver} is not certified ({row.status})"
        return verdict

    def _describe_missing(self) -> str:
        conclusive = self._conclusive_rows
        if not conclusive or any(row.is_global for row in conclusive):
            return f"two routes must certify, and {min(len(conclusive), 1)} did"
        if conclusive[0].scope == "sample":
            return "a sample is confirmed, but no route certified the whole problem"
        return "the best labelling found is confirmed, but no route proved that none is better"

    def _describe_evidence(self) -> str:
        proofs = [row for row in self._conclusive_rows if row.is_global]
        partial = [row for row in self.rows if row.is_conclusive and not row.is_global]
        status = proofs[0].status
        finding = f"the optimum {proofs[0].objective:.7g}" if status == "optimal" else f"that it is {status}"
        text = f"{len(proofs)} of {len(self.rows)} routes {'certify' if proofs[1:] else 'certifies'} {finding}"
        if partial:
            part = "a sample" if partial[0].scope == "sample" else "one labelling"
            text += f", {len(partial)} more checked {part} only"
        text += ", and none contradicts another"
        if self.unconfirmed:
            text += f"; no back end solved the {' or the '.join(self.unconfirmed)} form well enough to check it"
        return text

    def __str__(self) -> str:
        header, *lines = align_columns([COLUMNS, *(row.format_cells() for row in self.rows)], ALIGNMENTS)
        lines = [f"{line}  {row.format_note()}".rstrip() for line, row in zip(lines, self.rows, strict=True)]
        return "\n".join([header, *lines, "", *filter(None, [self.agreement]), self.verdict])

    def _repr_markdown_(self) -> str:
        rule = ["--:" if alignment == ">" else "---" for alignment in ALIGNMENTS + "<"]
        body = [map(_escape_markdown, (*row.format_cells(), row.format_note())) for row in self.rows]
        lines = [f"| {' | '.join(cells)} |" for cells in [(*COLUMNS, "note"), rule, *body]]
        return "\n".join([*lines, "", f"**{_escape_markdown(self.verdict)}**"])


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with entities in place of markup. Names and notes may come from a user's solver."""
    return "".join(f"&#{ord(char)};" if char in "\\`*_[]<>|&$" else char for char in " ".join(text.split()))
