"""Solving a formulation's cvxpy forms. A back end's status is recorded, and decides nothing."""

from __future__ import annotations

import contextlib
import io
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Variables, Vector
from ..core.errors import InvalidInput, Unsupported
from ..core.persistence.pickling import persistent
from .monitor import SolveMonitor

if TYPE_CHECKING:
    import cvxpy as cp

BACKENDS = ("osqp", "highs", "clarabel")
DEFAULT_TIMEOUT_SECONDS = 60.0

_CLARABEL = {"tol_infeas_abs": 1e-14, "tol_infeas_rel": 1e-14}
_OSQP = {"polishing": True, "eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12, "polish_refine_iter": 10}
# Tried in turn until one certifies.
BACKEND_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "CLARABEL": [_CLARABEL, _CLARABEL | {"tol_gap_abs": 1e-20, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}, {}],
    "OSQP": [{"polishing": True}, _OSQP | {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000}],
    # HiGHS adds 1e-7 to the Hessian by default, and never takes it out; with none, it can fail on a singular one.
    "HIGHS": [
        {"qp_regularization_value": ridge, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0} for ridge in (0.0, 1e-11, 1e-7)
    ],
}
# Names of our own for a back end's second method on linear programs: the cvxpy solver, and its settings.
LP_METHODS: dict[str, tuple[str, dict[str, Any]]] = {"HIGHS-IPM": ("HIGHS", {"highs_options": {"solver": "ipm"}})}
# cvxpy's variable counter has no lock, and OSQP's signal handler does not survive overlapping solves.
_cvxpy_lock = threading.RLock()


@persistent
class Observation(NamedTuple):
    """A back end's point in the form's own terms. `complementarity` is Σ|multiplier·constraint|."""

    status: str
    objective: float
    complementarity: float
    binaries: Vector | None


class ConicPoint(NamedTuple):
    """min ½xᵀPx + qᵀx + offset with Ax + s = b, and an iterate with s in the cone and z in its dual."""

    P: sparse.csr_array
    q: Vector
    A: sparse.csr_array
    b: Vector
    offset: float
    x: Vector
    s: Vector
    z: Vector


_observations: ContextVar[list[Observation] | None] = ContextVar("observations", default=None)


@contextlib.contextmanager
def record_observations() -> Iterator[list[Observation]]:
    """Collect an `Observation` of each point that a back end returns in this context."""
    observations: list[Observation] = []
    with _observations.set(observations):
        yield observations


def _observe_point(program: cp.Problem) -> Observation:
    binaries = [np.rint(np.asarray(v.value)) for v in program.variables() if v.attributes["boolean"]]
    with np.errstate(all="ignore"):
        objective = float(np.asarray(program.objective.value))
        if binaries or any(isinstance(row.dual_value, list) for row in program.constraints):
            return Observation(str(program.status), objective, math.inf, binaries[0] if binaries else None)
        complementarity = sum(np.abs(row.dual_value * row.expr.value).sum() for row in program.constraints)
    return Observation(str(program.status), objective, float(complementarity), None)


def iterate_conic_points(program: cp.Problem, monitor: SolveMonitor) -> Iterator[ConicPoint]:
    """Clarabel's last iterate under each of its settings, whatever its status. A maximisation is negated."""
    require_form(program, "CLARABEL")
    with _cvxpy_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data, chain, inverse = program.get_problem_data("CLARABEL", solver_opts={})
    q = data["c"]
    P = sparse.csr_array(data.get("P", (len(q), len(q))))
    finite = np.isfinite(data["b"])
    A = sparse.csr_array(data["A"])[finite]
    for settings in BACKEND_SETTINGS["CLARABEL"]:
        if monitor.is_expired:
            return
        result = chain.solve_via_data(program, data, solver_opts=settings | {"time_limit": monitor.remaining_seconds})
        x, s, z = map(np.array, (result.x, result.s, result.z))
        yield ConicPoint(P, q, A, data["b"][finite], float(inverse[-1]["offset"]), x, s[finite], z[finite])


def get_form_errors() -> tuple[type[Exception], ...]:
    """The exceptions from building, compiling or reading a misstated form."""
    import cvxpy as cp

    return cp.DCPError, LookupError, TypeError, ValueError


def get_cvxpy_solver_name(solver: str) -> str:
    """Return `solver` in cvxpy's spelling, or raise an error that lists the installed solvers."""
    import cvxpy as cp

    if solver.upper() not in (available := [*cp.installed_solvers(), *LP_METHODS]):
        known = ", ".join(["auto", "smo", "enumerate", *map(str.lower, available)])
        if solver.upper() in cp.settings.SOLVERS:
            extra = " (it comes with svmatlas[mip])" if solver.upper() == "SCIP" else ""
            raise Unsupported(f"The solver {solver!r} is not installed{extra}. Available: {known}.")
        raise InvalidInput(f"Unknown solver {solver!r}. Available: {known}.")
    return solver.upper()


def _get_timeout_options(solver: str, seconds: float) -> dict[str, Any]:
    """The solver's own options for a time limit. Empty if none is known."""
    if solver in BACKEND_SETTINGS:
        return {"time_limit": seconds}
    limits: dict[str, dict[str, Any]] = {
        "SCIP": {"scip_params": {"limits/time": min(seconds, 1e20)}},
        "SCS": {"time_limit_secs": seconds},
        "SCIPY": {"scipy_options": {"method": "highs", "time_limit": seconds}},
        "GUROBI": {"TimeLimit": seconds},
        "MOSEK": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}},
    }
    return limits.get(solver, {})


def require_form(program: cp.Problem, solver: str) -> None:
    """Raise `Unsupported` if `solver` cannot take `program`, or returns too little for a certificate."""
    import cvxpy as cp

    alternative = "scip" if program.is_mixed_integer() else "clarabel"
    message = f"{solver.lower()} cannot take this form of the problem; try {alternative} or smo."
    if solver in LP_METHODS and not program.is_lp():
        raise Unsupported(f"{solver.lower()} takes only linear programs; try {alternative} or smo.")
    if solver == "SCIP" and not (program.is_mixed_integer() or program.is_lp()):
        raise Unsupported("scip returns no multipliers for a convex problem that is not linear; try clarabel or smo.")
    with _cvxpy_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program.get_problem_data(LP_METHODS.get(solver, (solver,))[0])
        except cp.SolverError as error:
            raise Unsupported(message) from error


def _run_scip(program: cp.Problem, options: dict[str, Any]) -> None:
    """`program.solve` in its steps, since cvxpy would report Ctrl-C as a failure."""
    data, chain, inverse = program.get_problem_data("SCIP")
    result = chain.solve_via_data(program, data, solver_opts=options)
    if result["scip_status"] == "userinterrupt":
        raise KeyboardInterrupt
    program.unpack_results(result, chain, inverse)


def run_backend(program: cp.Problem, solver: str, seconds: float, settings: dict[str, Any]) -> str:
    """Solve a cvxpy problem silently, and return the back end's own status."""
    import cvxpy as cp

    require_form(program, solver)
    solver, method = LP_METHODS.get(solver, (solver, {}))
    timeout_options = _get_timeout_options(solver, max(seconds, 1e-3))
    if not timeout_options and math.isfinite(seconds):
        from .cvxpy_subprocess import solve_in_subprocess

        return solve_in_subprocess(program, solver, seconds)
    printed = io.StringIO()
    options = settings | method | timeout_options
    with _cvxpy_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with contextlib.redirect_stdout(printed) if solver == "OSQP" else contextlib.nullcontext():
                _run_scip(program, options) if solver == "SCIP" else program.solve(solver, **options)
        except cp.SolverError, ValueError:  # ValueError: a status or point that cvxpy cannot unpack
            if "interrupted" in printed.getvalue().lower():  # OSQP reports Ctrl-C as a failure
                raise KeyboardInterrupt from None
            return "solver_error"
    return str(program.status)


def generate_backend_results(
    build_program: Callable[[], cp.Problem],
    read_candidates: Callable[[cp.Problem], Iterator[Variables]],
    solver: str,
    monitor: SolveMonitor,
    backend_statuses: list[str],
) -> Iterator[Variables]:
    """Yield the candidates under each of a back end's settings.

    Parameters
    ----------
    build_program : callable
        Returns a new cvxpy problem, such as `problem.dual`.
    read_candidates : callable
        Reads the solved problem, such as `problem.from_dual`.
    solver : str
        The result of `get_cvxpy_solver_name`.
    monitor : SolveMonitor
        The deadline.
    backend_statuses : list of str
        The back end's own status under each setting is appended to it.
    """
    for settings in BACKEND_SETTINGS.get(solver, [{}]):
        with _cvxpy_lock:
            program = build_program()
        status = run_backend(program, solver, monitor.remaining_seconds, settings)
        backend_statuses.append(status)
        if status.startswith(("optimal", "user_limit")) and _has_point(program):
            if (observations := _observations.get()) is not None:
                observations.append(_observe_point(program))
            yield from read_candidates(program)
        monitor.stopped = status == "user_limit"
        if monitor.is_expired or (solver == "HIGHS" and program.is_lp()):  # its other settings are for QPs
            return


def _has_point(program: cp.Problem) -> bool:
    """Return whether every variable has a value and, unless `program` is mixed-integer, every multiplier."""
    values = [variable.value for variable in program.variables()]
    if not program.is_mixed_integer():
        values += [constraint.dual_value for constraint in program.constraints]
    return all(value is not None for value in values)
