"""A route is one solver on one form. This module lists the routes of a problem, and runs one."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...core.errors import InconsistentBounds, InvalidInput, SvmAtlasError, Unsupported
from ...core.solution import Solution, Status
from ...formulations import Formulation
from ...formulations.base.candidates import validate_candidate
from ...formulations.base.protocols import ReducesToBoxLP
from ...solvers.cvxpy_backend import BACKENDS, LP_METHODS, get_cvxpy_solver_name, get_form_errors, record_observations
from ...solvers.dispatch import NATIVE_SOLVERS
from ...solvers.solve import solve_without_warning
from ..conformance import judge_answer
from ..conformance.runner import SolverFailure, SolverFunction, SolverRunner
from .results import ERROR, FUNCTION_FORM, INCONSISTENT, UNSUPPORTED, WRONG, CrossCheckRow

type Solver = str | SolverFunction
type Solvers = Solver | Iterable[Solver] | Mapping[str, Solver]

BUILT_IN_SOLVERS: tuple[str, ...] = (*NATIVE_SOLVERS, "enumerate")
FUNCTION_STATUSES = {"timeout": "limit", "crashed": ERROR, "unsupported": UNSUPPORTED, "wrong": WRONG}


class FunctionResult(NamedTuple):
    """What a solver function returned, before it is certified."""

    answer: Mapping[str, object] | SolverFailure
    seconds: float


@dataclass(frozen=True, eq=False)
class Route:
    """`solver` on `form`, reported as `name`. A built-in solver has no `form`."""

    name: str
    solver: Solver
    form: str | None = None

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.solver, str) and self.solver in BUILT_IN_SOLVERS

    @property
    def is_backend(self) -> bool:
        return isinstance(self.solver, str) and not self.is_built_in

    def build_empty_row(self, problem: Formulation, status: str, note: str, seconds: float = 0.0) -> CrossCheckRow:
        """Return the row of a run on `problem` that gave no solution."""
        form = self.form or problem.forms[-1]
        return CrossCheckRow(self.name, form, status, seconds=seconds, note=note, row_count=len(problem.rows))


SMO_ROUTE = Route("smo", "smo")


def validate_solvers(solvers: Solvers) -> dict[str, Solver]:
    """Return `solvers` as a mapping from row name to a lower-case solver name or a function."""
    if isinstance(solvers, str) or callable(solvers):
        solvers = [solvers]
    if not isinstance(solvers, Iterable):
        raise InvalidInput(f"solvers must be a list of solver names, or a mapping from row names, not {solvers!r}.")
    items = solvers.items() if isinstance(solvers, Mapping) else [(_get_default_name(s), s) for s in solvers]
    named: dict[str, Solver] = {}
    for name, solver in items:
        if isinstance(solver, str):
            solver = solver.lower()
            if solver not in BUILT_IN_SOLVERS:
                get_cvxpy_solver_name(solver)
        elif not callable(solver):
            raise InvalidInput(f"Each entry of solvers must be a solver name or a function, not {solver!r}.")
        if named.setdefault(str(name), solver) != solver:
            raise InvalidInput(f"Two entries of solvers have the name {name!r}; pass a mapping from distinct names.")
    if not named:
        raise InvalidInput("solvers is empty; name at least one solver, or pass None for the default ones.")
    return named


def _get_default_name(solver: Solver) -> str:
    return solver.lower() if isinstance(solver, str) else getattr(solver, "__name__", type(solver).__name__)


def list_routes(problem: Formulation, solvers: Mapping[str, Solver] | None) -> list[Route]:
    """Return the routes of `solvers` on `problem`, or the default routes. A single route gets SMO for comparison."""
    if solvers is None:
        lp_methods = map(str.lower, LP_METHODS if isinstance(problem, ReducesToBoxLP) else ())
        solvers = {name: name for name in ("smo", *BACKENDS, *lp_methods)}
    routes = []
    for name, solver in solvers.items():
        if callable(solver):
            routes.append(Route(name, solver, FUNCTION_FORM))
        elif solver in BUILT_IN_SOLVERS:
            routes.append(Route(name, solver))
        else:
            routes += [Route(name, solver, form) for form in problem.forms]
    return [SMO_ROUTE, *routes] if len(routes) == 1 and routes[0].solver not in NATIVE_SOLVERS else routes


def run_named_solver(
    problem: Formulation, route: Route, tol: float, time_limit: float | None, n_jobs: int | None = None
) -> CrossCheckRow:
    """Solve `problem` by `route`. The row's solution has no `problem`, so that a worker need not send it back."""
    form_errors = get_form_errors()  # this imports cvxpy, outside the time limit
    try:
        with record_observations() as observations:
            solution = solve_without_warning(problem, str(route.solver), route.form, tol, time_limit, n_jobs=n_jobs)
    except Unsupported as error:
        return route.build_empty_row(problem, UNSUPPORTED, str(error))
    except InconsistentBounds as error:
        return route.build_empty_row(problem, INCONSISTENT, describe_crossed_bounds(error))
    except form_errors as error:
        if route.is_built_in or isinstance(error, SvmAtlasError):
            raise
        first_line = str(error).partition("\n")[0]
        return route.build_empty_row(problem, ERROR, f"{type(error).__name__}: {first_line}")
    row = replace(CrossCheckRow.from_solution(solution), solver=route.name, row_count=len(problem.rows))
    return attach_problem(replace(row, observation=observations[-1] if observations else None), None)


def attach_problem(row: CrossCheckRow, problem: Formulation | None) -> CrossCheckRow:
    """Return `row` with `problem` in its solution."""
    return row if row.solution is None else replace(row, solution=replace(row.solution, problem=problem))  # type: ignore[arg-type]


def describe_crossed_bounds(error: InconsistentBounds) -> str:
    """Return the note of a row whose certificate raised `error`."""
    return f"the lower bound {error.lower:.12g} exceeds the upper bound {error.upper:.12g}"


def call_function(problem: Formulation, function: SolverFunction, time_limit: float) -> FunctionResult:
    """Call a solver `function` in this process, where `time_limit` can interrupt only Python code."""
    start_time = time.perf_counter()
    answer = SolverRunner(function, time_limit, isolate=False)(problem)
    return FunctionResult(answer, time.perf_counter() - start_time)


def certify_function_result(problem: Formulation, route: Route, result: FunctionResult, tol: float) -> CrossCheckRow:
    """Return the row for a solver function's `result`, which is classified as `conformance` does it."""
    try:
        outcome = judge_answer(problem, result.answer, tol)
    except InconsistentBounds as error:
        return route.build_empty_row(problem, INCONSISTENT, describe_crossed_bounds(error), result.seconds)
    status = "optimal" if outcome.kind == "passed" else FUNCTION_STATUSES.get(outcome.kind, outcome.kind)
    if outcome.diagnosis is not None:
        certificate = outcome.diagnosis.certificate
        variables = validate_candidate(problem, outcome.diagnosis.variables)
        solution_status: Status = "optimal" if certificate.ok else "inaccurate"
        solution = Solution(problem, solution_status, variables, certificate, route.name, FUNCTION_FORM, result.seconds)
    elif outcome.kind == "passed":  # its claim that there is no optimum is right
        solution = replace(
            solve_without_warning(problem), solver=route.name, form=FUNCTION_FORM, seconds=result.seconds
        )
        status = solution.status
    else:
        return route.build_empty_row(problem, status, outcome.reason, result.seconds)
    return replace(
        CrossCheckRow.from_solution(solution), status=status, note=outcome.reason, row_count=len(problem.rows)
    )
