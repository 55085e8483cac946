"""The command that certifies another solver's solution."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from ..options import groups
from ..options.groups import Options, ProblemOptions
from ..options.solver import SOLVER_HELP, NamedSolver, SolverType
from ..terminal import ExitCode, Record, announce_compilation, print_result_and_exit

if TYPE_CHECKING:
    from ...formulations import Formulation

OWN_PARAMETERS = ("data", "solution", "solver", "tol", "time_limit", "json")  # the others describe a data file
SOLVER_TOL_FACTOR = 0.5  # a built-in solver's tolerance, relative to --tol

HELP = f"""Certify a SOLUTION file, or the solution that --solver returns.

DATA is a problem file (.json), or a data file with the options that state the problem. SOLUTION is a JSON object of
variables, such as {{"alpha": [...], "b": 0.5}}. Exits with 1 unless the solution is certified.

\b
  svmatlas certify problem.json solution.json
  svmatlas certify sklearn:breast_cancer --standardize -k rbf --solver libsvm:svm-train

{SOLVER_HELP}"""


@click.command(cls=groups.ProblemCommand, help=HELP)
@groups.data_argument
@click.argument("solution", required=False)
@click.option("--solver", type=SolverType(), metavar="SOLVER", help="Run this solver in place of reading SOLUTION.")
@click.option("--time-limit", default=600.0, show_default=True, metavar="SECONDS", help="For --solver.")
@groups.tol_option
@groups.json_option
@groups.add_problem_options
@groups.add_read_options
def certify(
    data: str,
    solution: str | None,
    solver: NamedSolver | None,
    time_limit: float,
    tol: float,
    problem_options: ProblemOptions,
    read_options: Options,
    **formulation_options: object,
) -> None:
    from contextlib import closing

    from ...core.errors import Unsupported
    from ...core.validation import validate_number
    from ...verify.conformance import judge_answer
    from ...verify.conformance.runner import SolverRunner
    from ...verify.programs.command import decode_solution, read_json
    from ..job import Job
    from ..training import build_certificate_record

    if (solution is None) == (solver is None):
        raise click.UsageError("Pass either a SOLUTION file or --solver.")
    tol = validate_number(tol, "--tol")
    time_limit = validate_number(time_limit, "--time-limit", allow_infinite=True)
    if Path(data).suffix.lower() == ".json":
        problem = _read_problem_file(data)
    else:
        problem = Job.from_options(data, read_options, problem_options, formulation_options).build_problem()
    if solver is None:
        assert solution is not None
        outcome = judge_answer(problem, decode_solution(problem, read_json(solution)), tol)
    else:
        function = solver.create_function(SOLVER_TOL_FACTOR * tol)
        with closing(SolverRunner(function, time_limit, isolate=False)) as runner:
            outcome = judge_answer(problem, runner(problem), tol)
    if outcome.kind == "unsupported":
        raise Unsupported(outcome.reason)

    is_certified = outcome.kind == "passed"
    status = "certified" if is_certified else outcome.kind
    record: Record = {"ok": is_certified, "status": status, "reason": outcome.reason, "faults": []}
    lines = [repr(problem), f"{status}: {outcome.reason}"]
    if outcome.diagnosis is not None:
        certificate = outcome.diagnosis.certificate
        faults = outcome.diagnosis.list_failure_messages()
        record |= {"faults": faults, "certificate": build_certificate_record(certificate)}
        lines.append(f"{certificate.lower:.10g} ≤ optimum ≤ {certificate.upper:.10g}")
        lines += [f"- {fault}" for fault in faults]
    print_result_and_exit(record, "\n".join(lines), ExitCode.OK if is_certified else ExitCode.NOT_CERTIFIED)


def _read_problem_file(path: str) -> Formulation:
    """Return the problem in `path`. An option that would change it is a usage error."""
    from ...verify.problem_file import decode_problem
    from ...verify.programs.command import read_json

    ctx = click.get_current_context()
    for param in ctx.command.params:
        is_set = ctx.get_parameter_source(str(param.name)) is ParameterSource.COMMANDLINE
        if is_set and param.name not in OWN_PARAMETERS:
            raise click.UsageError(f"{path} states the whole problem, so {param.opts[0]} does not apply.")
    announce_compilation()
    return decode_problem(read_json(path))
