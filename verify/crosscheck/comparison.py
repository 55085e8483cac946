"""Comparing the rows of one problem, and attributing each contradiction to a statement."""

from dataclasses import dataclass, field
from itertools import combinations

from .agreement import find_inconsistencies
from .results import ERROR, INCONSISTENT, WRONG, CrossCheckRow, get_certified_solutions
from .statements import FORMS, Disagreement, Statement, StatementFindings


@dataclass
class Comparison:
    """The rows of a cross-check, with the `disagreements` and the `conflicts`, which no statement explains."""

    rows: list[CrossCheckRow]
    disagreements: list[Disagreement] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unconfirmed: list[Statement] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return bool(self.disagreements or self.conflicts)


def compare_rows(
    rows: list[CrossCheckRow], findings: StatementFindings, *, is_search: bool = False, compare_weights: bool = True
) -> Comparison:
    """Combine the `findings` on a problem's statements with the contradictions between its `rows`.

    Parameters
    ----------
    rows : list of CrossCheckRow
        The rows, whose certificates all refer to one problem.
    findings : StatementFindings
        The comparison of the forms' own optimal values with the certificates.
    is_search : bool
        The problem is a search over labellings, whose lower bound comes from its reduction.
    compare_weights : bool
        Also compare the w of the certified solutions, at the cost of a kernel product each.
    """
    conflicts = list(filter(None, (_describe_disjoint_bounds(*pair) for pair in combinations(rows, 2))))
    disagreements = findings.disagreements
    if not (is_search and disagreements):  # every other finding rests on the certificate
        certificate_faults = _find_crossed_bounds(rows, is_search)[:1]
        if not is_search:
            certificate_faults += [Disagreement("certificate", reason) for reason in conflicts]
        disagreements = certificate_faults or disagreements
    disagreements = disagreements or _find_unusable_forms(rows)
    if compare_weights and not disagreements:
        conflicts += find_inconsistencies(get_certified_solutions(rows))
    conflicts += [f"the result of {row.solver} is wrong: {row.note}" for row in rows if row.status == WRONG]
    return Comparison(rows, disagreements, conflicts, findings.unconfirmed)


def _find_crossed_bounds(rows: list[CrossCheckRow], is_search: bool) -> list[Disagreement]:
    """The rows whose lower bound exceeds their upper one. SCIP's lower bound comes from the search's reduction."""
    return [
        Disagreement(
            "reduction" if is_search and row.solver == "scip" else "certificate",
            f"at the point of {row.solver} ({row.form}), {row.note}",
        )
        for row in rows
        if row.status == INCONSISTENT
    ]


def _find_unusable_forms(rows: list[CrossCheckRow]) -> list[Disagreement]:
    """The forms on which a back end's route raised an exception, and none certified."""
    disagreements = []
    for form in FORMS:
        form_rows = [row for row in rows if row.form == form and not row.is_native]
        failed = next((row for row in form_rows if row.status == ERROR), None)
        if failed is not None and not any(row.is_conclusive for row in form_rows):
            disagreements.append(Disagreement(form, f"solving it or reading its solution raises {failed.note}"))
    return disagreements


def _describe_disjoint_bounds(a: CrossCheckRow, b: CrossCheckRow) -> str | None:
    """Describe two rows whose objective bounds are disjoint. Bounds hold whether or not they certify."""
    if a.solution is None or b.solution is None:
        return None
    first = a.solution.certificate
    second = b.solution.certificate
    if first.lower > second.upper or second.lower > first.upper:
        return (
            f"{a.solver} ({a.form}) puts the optimum in [{first.lower:.12g}, {first.upper:.12g}] but "
            f"{b.solver} ({b.form}) in [{second.lower:.12g}, {second.upper:.12g}]"
        )
    return None
