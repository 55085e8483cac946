"""The command that ranks solvers on the test set."""

from dataclasses import asdict

import click

from ..options import groups
from ..options.solver import SOLVER_HELP, NamedSolver, SolverType
from ..terminal import ExitCode, Record, is_terminal, print_notice, print_result_and_exit

REFERENCE_SOLVERS = {"svmatlas": "auto", "clarabel": "clarabel", "osqp": "osqp", "highs": "highs"}
MAX_DEFAULT_JOBS = 4  # more concurrent solves disturb each other's times

HELP = f"""Rank each SOLVER on the test set, among {", ".join(REFERENCE_SOLVERS)}.

Every answer is certified and compared with proved bounds. Ctrl-C keeps the finished solves.

\b
  svmatlas benchmark 'libsvm:svm-train' -o report.html

{SOLVER_HELP}"""


@click.command(help=HELP)
@click.argument("solvers", nargs=-1, type=SolverType(), metavar="[SOLVER]...")
@click.option("--output", "-o", metavar="FILE", help="Write the HTML report.")
@click.option("--only", is_flag=True, help="Run only the SOLVERs, without the reference solvers.")
@click.option("--formulation", "-f", "formulations", multiple=True, metavar="NAME", help="Only its instances.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only the instances with this tag.")
@click.option("--max-rows", type=click.IntRange(1), metavar="N", help="Only the instances with up to N rows.")
@click.option("--time-limit", default=5.0, show_default=True, metavar="SECONDS", help="For each solve.")
@click.option(
    "--jobs", "-j", type=int, metavar="N", help=f"Concurrent solves.  [default: the cores, up to {MAX_DEFAULT_JOBS}]"
)
@groups.json_option
def benchmark(
    solvers: tuple[NamedSolver, ...],
    output: str | None,
    only: bool,
    formulations: tuple[str, ...],
    tags: tuple[str, ...],
    max_rows: int | None,
    time_limit: float,
    jobs: int | None,
) -> None:
    import joblib

    from ...files.atomic_write import resolve_writable_path, write_atomically
    from ...verify.benchmark import run
    from ...verify.instances.catalogue import list_instances

    if only and not solvers:
        raise click.UsageError("--only needs a SOLVER.")
    if output is not None:
        resolve_writable_path(output)
    instances = list_instances(formulation=formulations or None, tags=tags, max_rows=max_rows)
    if not instances:
        raise click.UsageError("No instance passes all of --formulation, --tag and --max-rows.")
    solver_by_name = {solver.name: solver.solver for solver in solvers}
    if not only:
        solver_by_name |= {
            name: solver for name, solver in REFERENCE_SOLVERS.items() if solver not in solver_by_name.values()
        }
    if jobs is None:
        jobs = min(joblib.cpu_count(only_physical_cores=True), MAX_DEFAULT_JOBS)
    print_notice(f"Running {', '.join(solver_by_name)} on {len(instances)} instances.")
    report = run.benchmark(solver_by_name, instances, time_limit=time_limit, n_jobs=jobs, progress=is_terminal())

    text = str(report)
    if output is not None and report.rows:
        with write_atomically(output) as temporary_path:
            report.save_html(temporary_path)
        text += f"\nWrote {output}"
    record: Record = {"complete": report.is_complete, "ranks": report.ranks, "rows": [*map(asdict, report.rows)]}
    print_result_and_exit(record, text, ExitCode.OK if report.is_complete else ExitCode.INTERRUPTED)
