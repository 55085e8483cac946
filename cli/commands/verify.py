"""The commands that verify solutions."""

import click

from ...core.errors import InvalidInput
from ..options.groups import (
    ClassWeightType,
    GroupedCommand,
    Options,
    ProblemCommand,
    ProblemOptions,
    add_problem_options,
    add_read_options,
    data_argument,
    json_option,
    tol_option,
)
from ..options.solver import SOLVER_HELP, NamedSolver, SolverType
from ..terminal import ExitCode, Record, announce_compilation, is_terminal, print_result_and_exit, show_progress

ROW_FIELDS = ("solver", "form", "scope", "row_count", "is_global", "status", "objective", "gap", "seconds", "note")
CROSSCHECK_EXIT_CODES = {"ok": ExitCode.OK, "failed": ExitCode.NOT_CERTIFIED, "inconclusive": ExitCode.INCONCLUSIVE}


@click.command(cls=ProblemCommand, epilog=SOLVER_HELP)
@data_argument
@click.option("--solver", "solvers", type=SolverType(), multiple=True, help="In place of the default ones. Repeatable.")
@tol_option
@click.option("--time-limit", type=float, metavar="SECONDS", help="For each back end and form.  [default: up to 10]")
@click.option("--max-rows", type=int, help="Above this, back ends get a working set or a sample.  [default: 600]")
@click.option("--jobs", type=int, help="Threads and worker processes.  [default: the available cores]")
@json_option
@add_problem_options
@add_read_options
def crosscheck(
    data: str,
    solvers: tuple[NamedSolver, ...],
    tol: float,
    time_limit: float | None,
    max_rows: int | None,
    jobs: int | None,
    problem_options: ProblemOptions,
    read_options: Options,
    **formulation_options: object,
) -> None:
    """Solve by every solver, on the primal and the dual, and compare.

    Each solution is certified from the data alone. Exits with 1 if there is a contradiction, and with 4 if too few
    runs certify to tell.

    \b
      svmatlas crosscheck sklearn:breast_cancer --standardize --kernel rbf -C 10
    """
    from ...verify.crosscheck.report import DEFAULT_MAX_ROWS, crosscheck
    from ..job import Job

    job = Job.from_options(data, read_options, problem_options, formulation_options)
    problem = job.build_problem()
    check = crosscheck(
        problem,
        tol,
        time_limit,
        solvers=dict(solvers) or None,
        max_rows=DEFAULT_MAX_ROWS if max_rows is None else max_rows,
        n_jobs=jobs,
        progress=is_terminal(),
    )
    rows = [{name: getattr(row, name) for name in ROW_FIELDS} for row in check.rows]
    record = {"ok": check.ok, "outcome": check.outcome, "verdict": check.verdict, "rows": rows} | job.build_record()
    record["disagreements"] = [disagreement._asdict() for disagreement in check.disagreements]
    record["unconfirmed"] = check.unconfirmed
    text = f"{job.format_heading()}\n{problem!r}\n\n{check}"
    print_result_and_exit(record, text, CROSSCHECK_EXIT_CODES[check.outcome])


@click.command(cls=GroupedCommand)
@data_argument
@click.argument("model")
@click.option("-C", "--C", "C", type=float, help="The cost that it was trained with.  [default: inferred]")
@click.option("--nu", type=float, help="The ν that it was trained with.  [default: inferred]")
@click.option("--epsilon", type=float, help="The ε (-p) that it was trained with.  [default: inferred]")
@click.option("--class-weight", type=ClassWeightType(), help="Its -w options, as in 1=5,-1=1.")
@tol_option
@json_option
@add_read_options
def audit(
    data: str,
    model: str,
    C: float | None,
    nu: float | None,
    epsilon: float | None,
    class_weight: dict[str, float] | str | None,
    tol: float,
    read_options: Options,
) -> None:
    """Check a LIBSVM model file against its training DATA.

    It rebuilds the problem, certifies the model there, and reports each failed check.
    Exits with 1 unless it is certified.

    \b
      svmatlas audit heart_scale heart_scale.model -C 1 --tol 1e-3
    """
    from ...files.archive import is_archive
    from ...verify.audit.report import audit
    from .. import data_sources
    from ..job import convert_class_weight_keys
    from ..training import build_certificate_record

    announce_compilation()
    if is_archive(model):
        raise InvalidInput(f"{model} is our own model file, which holds its certificate. audit takes LIBSVM's format.")
    dataset = data_sources.read_data_source(data, read_options)
    with show_progress("Auditing"):
        weight_by_class = convert_class_weight_keys(class_weight, dataset.y)
        index_base = dataset.layout.index_base
        report = audit(
            model,
            dataset.X,
            dataset.y,
            tol=tol,
            C=C,
            nu=nu,
            epsilon=epsilon,
            class_weight=weight_by_class,
            index_base=index_base,
        )
    record: Record = {"ok": report.ok, "status": report.status, "objective": report.objective, "gap": report.gap}
    record |= {"faults": report.faults, "notes": report.notes, "certificate": build_certificate_record(report)}
    print_result_and_exit(record, str(report), ExitCode.OK if report.ok else ExitCode.NOT_CERTIFIED)
