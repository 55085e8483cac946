"""The cross-check of a convex problem that is too large to give to every back end."""

import math
from dataclasses import dataclass, replace
from functools import partial

from ...core.arrays import Variables
from ...core.certification.certificate import Certificate
from ...core.errors import InconsistentBounds, KernelMismatch, SvmAtlasError
from ...formulations import Formulation
from ...solvers.dispatch import has_native_solver
from .comparison import Comparison, compare_rows
from .results import INCONSISTENT, UNSUPPORTED, CrossCheckRow, Scope, get_runs
from .routes import SMO_ROUTE, Route, describe_crossed_bounds
from .scheduler import BACKEND_GRACE_SECONDS, RowTransform, Scheduler, TimeLimits
from .statements import FORMS, Disagreement, StatementFindings, check_statements
from .subproblems import MAX_WORKING_SET_ROWS, WorkingSet, build_working_set, draw_sample
from .workers import TransferError, WorkerCrash, WorkerTimeout

AUTO_ROUTE = Route("auto", "auto")
SAMPLE_ROWS = 100
WEIGHTED_SAMPLE_ROWS = 300
MAX_WHOLE_ENTRIES = 1_200_000  # in the features or the Gram matrix; a worker needs about 500 bytes for each
MAX_COMPENSATED_ROWS = 5000  # above this, a compensated kernel product takes longer than a back end
MAX_ENCLOSURE_COUNT = 3  # `check_statements` solves each form and the reduction at most once
# What a formulation raises for rows that do not suit its other arguments.
CONSTRUCTION_ERRORS = (SvmAtlasError, ValueError, TypeError, IndexError)


@dataclass
class LargeCheck:
    """The stages of one cross-check of `problem` by `routes`."""

    problem: Formulation
    routes: list[Route]
    scheduler: Scheduler
    limits: TimeLimits

    @property
    def backends(self) -> list[Route]:
        return [route for route in self.routes if route.is_backend]

    def run_stages(self) -> Comparison:
        """Compare the statements on a sample, and unless they disagree there, the routes on the whole problem."""
        self.scheduler.pool.start_workers()
        sample = self._check_sample(SAMPLE_ROWS, reweight=False)
        if sample.has_failed:
            return sample
        rows = self._run_built_in_solvers()
        reference = next((row for row in rows if row.is_conclusive), rows[0])
        backends = self._check_backends(reference)
        functions = [route for route in self.routes if callable(route.solver)]
        rows += [row for row in backends.rows if row.scope != "sample"]
        rows += self.scheduler.run_in_workers(self.problem, functions, self.limits.function)
        whole = compare_rows(rows, StatementFindings(), compare_weights=self.problem.is_linear_kernel)
        return Comparison(
            rows + [row for row in backends.rows if row.scope == "sample"] + sample.rows,
            backends.disagreements or whole.disagreements,
            backends.conflicts or whole.conflicts,
            [form for form in sample.unconfirmed if form in backends.unconfirmed],
        )

    def _run_built_in_solvers(self) -> list[CrossCheckRow]:
        """Run SMO on all rows. With explicit features "auto" has other methods, and takes over if SMO is slow."""
        routes = [route for route in self.routes if route.is_built_in] or [SMO_ROUTE]
        has_other_method = self.problem.space.factor is not None and has_native_solver(self.problem)
        needs_fallback = has_other_method and all(route.solver != "auto" for route in routes)
        time_limit = self.limits.backend if needs_fallback else self.limits.native
        rows = [self.scheduler.run_in_process(self.problem, route, time_limit) for route in routes]
        if needs_fallback and not any(row.is_conclusive for row in rows):
            rows.append(self.scheduler.run_in_process(self.problem, AUTO_ROUTE, self.limits.native))
        return rows

    def _run_backends(self, problem: Formulation, transform: RowTransform | None = None) -> list[CrossCheckRow]:
        return self.scheduler.run_in_workers(problem, self.backends, self.limits.backend, self.limits.queue, transform)

    def _check_backends(self, reference: CrossCheckRow) -> Comparison:
        """Run the back ends on the working set, else on all rows, else on a weighted sample."""
        if not self.backends:
            return Comparison([])
        for merge_support in (True, False):
            if (comparison := self._check_working_set(reference, merge_support)) is not None:
                return comparison
        if _count_form_entries(self.problem) > MAX_WHOLE_ENTRIES:
            return self._check_sample(WEIGHTED_SAMPLE_ROWS, reweight=True, reference=reference)
        rows = self._run_backends(self.problem)
        comparison = self._compare_in_worker(self.problem, [reference, *rows])
        return replace(comparison, rows=rows)

    def _check_sample(self, size: int, *, reweight: bool, reference: CrossCheckRow | None = None) -> Comparison:
        """Cross-check a sample as a problem of its own. It includes the rows of the witness in `reference`."""
        witness = None if reference is None or reference.solution is None else reference.solution.witness
        witness_rows = None if witness is None else witness.rows
        if witness_rows is not None and len(witness_rows) > MAX_WORKING_SET_ROWS:
            witness_rows = None
        try:
            sample = draw_sample(self.problem, size, reweight=reweight, required_rows=witness_rows)
        except CONSTRUCTION_ERRORS as error:
            row = SMO_ROUTE.build_empty_row(self.problem, UNSUPPORTED, f"the sample is not a valid problem: {error}")
            row = replace(row, is_global=False, scope="sample", row_count=size)
            return Comparison([row], unconfirmed=[form for form in FORMS if form in self.problem.forms])
        rows = [self.scheduler.run_in_process(sample, SMO_ROUTE, self.limits.backend)]
        if reweight:
            rows += self._run_backends(sample)
            comparison = self._compare_in_worker(sample, rows)
        else:
            rows += self.scheduler.run_backends(sample, self.backends, self.limits.sample)
            time_limit = self.limits.sample if self.backends else 0.0
            comparison = compare_rows(rows, check_statements(sample, get_runs(rows), time_limit))
        rows = [replace(row, is_global=False, scope="sample") for row in rows]
        return _add_scope(replace(comparison, rows=rows), "sample", sample)

    def _check_working_set(self, reference: CrossCheckRow, merge_support: bool) -> Comparison | None:
        """Run the back ends on the working set. Return None if its optimum does not solve the whole problem."""
        if reference.solution is None or reference.status != "optimal":
            return None
        self.scheduler.report_activity("building the working set")
        try:
            working_set = build_working_set(self.problem, reference.solution, merge_support=merge_support)
        except KernelMismatch:
            raise
        except CONSTRUCTION_ERRORS:
            return None
        if working_set is None:
            return None
        native_row = self.scheduler.run_in_process(working_set.problem, AUTO_ROUTE, self.limits.backend)
        if self._certify_on_all_rows(working_set, native_row).status != "optimal":
            return None

        working_set_rows = [native_row]

        def record_and_certify(row: CrossCheckRow) -> CrossCheckRow:
            working_set_rows.append(row)
            return self._certify_on_all_rows(working_set, row)

        rows = self._run_backends(working_set.problem, record_and_certify)
        comparison = self._compare_in_worker(working_set.problem, working_set_rows)
        return _add_scope(replace(comparison, rows=rows), "working_set", working_set.problem)

    def _certify_on_all_rows(self, working_set: WorkingSet, row: CrossCheckRow) -> CrossCheckRow:
        """Return `row`, a result on the working set, with the certificate of the whole problem."""
        uncertified = replace(row, scope="working_set", solution=None, objective=math.nan, gap=math.nan)
        if row.solution is None or row.status != "optimal":
            return uncertified
        candidate = working_set.expand_variables(row.solution.variables)
        try:
            certificate, variables = self._compute_certificate(candidate)
        except InconsistentBounds as error:
            return replace(uncertified, status=INCONSISTENT, note=describe_crossed_bounds(error))
        solution = replace(
            row.solution,
            problem=self.problem,
            status="optimal" if certificate.ok else "inaccurate",
            variables=self.problem.expand_to_original_rows(variables),
            certificate=certificate,
        )
        note = row.note if certificate.ok else f"certified on the working set only; repair {certificate.repair:.1e}"
        return replace(
            uncertified,
            solution=solution,
            status=solution.status,
            objective=solution.objective,
            gap=certificate.gap,
            note=note,
        )

    def _compute_certificate(self, candidate: Variables) -> tuple[Certificate, Variables]:
        tol = self.scheduler.tol
        if self.problem.is_linear_kernel or len(self.problem.rows) <= MAX_COMPENSATED_ROWS:
            return self.problem.compute_certificate(candidate, tol)
        # An infinite tolerance passes in float64, which avoids a second evaluation in compensated arithmetic.
        certificate, variables = self.problem.compute_certificate(candidate, math.inf)
        return replace(certificate, tol=tol), variables

    def _compare_in_worker(self, problem: Formulation, rows: list[CrossCheckRow]) -> Comparison:
        """Compare `rows`, the results on `problem`. Clarabel may have to bound a form's optimum, so use a worker."""
        self.scheduler.report_activity("comparing the statements")
        timed_out = [row.form for row in rows if row.solver == "clarabel" and row.status == "limit"]
        time_limit = self.limits.backend
        compare = partial(check_statements, problem, get_runs(rows), time_limit, timed_out)
        timeout = MAX_ENCLOSURE_COUNT * time_limit + BACKEND_GRACE_SECONDS
        try:
            findings = self.scheduler.pool.submit(compare, timeout).result()
        except TransferError:
            findings = compare()
        except WorkerTimeout, WorkerCrash:
            findings = StatementFindings(unconfirmed=[form for form in FORMS if form in problem.forms])
        return compare_rows(rows, findings)


def _count_form_entries(problem: Formulation) -> int:
    """Estimate the number of coefficients in a cvxpy form of `problem`."""
    space = problem.space
    uses_factor = problem.needs_mercer or problem.is_linear_kernel
    entry_count = space.factor.size if uses_factor and space.factor is not None else space.size**2
    return int(entry_count) * math.prod(problem.get_variable_shapes().get("b", ()))


def _add_scope(comparison: Comparison, scope: Scope, subproblem: Formulation) -> Comparison:
    """Return `comparison` with each message naming `subproblem`, to which its numbers refer."""
    prefix = f"on a {scope.replace('_', ' ')} of {len(subproblem.rows):,} rows, "
    disagreements = [Disagreement(statement, prefix + reason) for statement, reason in comparison.disagreements]
    return replace(comparison, disagreements=disagreements, conflicts=[prefix + text for text in comparison.conflicts])
