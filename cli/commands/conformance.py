"""The command that tests a solver on generated problems."""

import json
from typing import TYPE_CHECKING

import click

from ..options import groups
from ..options.solver import SOLVER_HELP, NamedSolver, SolverType
from ..terminal import ExitCode, Record, announce_compilation, is_terminal, print_result_and_exit

if TYPE_CHECKING:
    from ...verify.conformance.report import Outcome

SOLVER_TOL_FACTOR = 0.5  # a built-in solver's tolerance, relative to --tol

HELP = f"""Test a SOLVER on generated problems, and print a small counterexample if it fails.

Each answer is certified from the data alone. Exits with 1 if any problem fails, and with 4 if SOLVER supports none.

\b
  svmatlas conformance libsvm:svm-train
  svmatlas conformance my_smo.py:solve --save counterexample.json
  svmatlas conformance './solver {{problem}} {{solution}}' -f nu_svm --linear

{SOLVER_HELP}"""


@click.command(help=HELP)
@click.argument("solver", type=SolverType())
@click.option("--formulation", "-f", metavar="NAME", help="[default: that of the first --problem, or soft_margin]")
@groups.tol_option
@click.option("--seed", default=0, show_default=True, help="Selects the generated problems.")
@click.option("--max-examples", type=click.IntRange(0), metavar="N", help="Problems to generate.  [default: 300]")
@click.option("--problem", "problem_paths", multiple=True, metavar="FILE", help="A problem file to run first.")
@click.option("--kind", "kinds", multiple=True, metavar="NAME", help="Generate only this kind, such as many_rows.")
@click.option("--linear", is_flag=True, help="Generate only the linear kernel.")
@click.option("--unweighted", is_flag=True, help="Generate no row weights.")
@click.option("--thorough", is_flag=True, help="Add class weights, no intercept, infinite C and ill-conditioning.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For each problem.  [default: 5 if small, else 60]")
@click.option("--shrink/--no-shrink", default=True, help="--no-shrink counts every failure and shrinks none.")
@click.option("--save", metavar="FILE", help="Write the first counterexample as a problem file.")
@groups.json_option
def conformance(
    solver: NamedSolver,
    formulation: str | None,
    tol: float,
    seed: int,
    max_examples: int | None,
    problem_paths: tuple[str, ...],
    kinds: tuple[str, ...],
    linear: bool,
    unweighted: bool,
    thorough: bool,
    time_limit: float | None,
    shrink: bool,
    save: str | None,
) -> None:
    from dataclasses import replace

    from ...core.kernels import Linear
    from ...files.atomic_write import resolve_writable_path, write_atomically
    from ...verify.conformance.generation import DEFAULT_EXAMPLE_COUNT
    from ...verify.conformance.suite import conformance
    from ...verify.problem_file import decode_problem, encode_problem
    from ...verify.programs.command import read_json
    from ..options.formulation import get_formulation_class

    if save is not None:
        resolve_writable_path(save)  # raises before the run, not after it
    announce_compilation()
    keywords: groups.Options = {"kernel": Linear()} if linear else {}
    keywords |= {"sample_weight": None} if unweighted else {}
    report = conformance(
        solver.create_function(SOLVER_TOL_FACTOR * tol),
        None if formulation is None else get_formulation_class(formulation),
        tol,
        seed,
        max_examples=DEFAULT_EXAMPLE_COUNT if max_examples is None else max_examples,
        problems=[decode_problem(read_json(path)) for path in problem_paths],
        kinds=kinds or None,
        thorough=thorough,
        time_limit=time_limit,
        isolate=callable(solver.solver),
        shrink=shrink,
        progress=is_terminal(),
        **keywords,
    )
    report = replace(report, solver_name=solver.name)
    sections = [report.format_summary(), *map(_format_failure, report.failures)]
    if report.failures and save is not None:
        with write_atomically(save) as temporary_path:
            temporary_path.write_text(json.dumps(encode_problem(report.failures[0].problem)), encoding="utf-8")
        sections.append(f"Saved the first counterexample as {save}. `svmatlas certify` with --solver runs it again.")
    record: Record = {
        "ok": report.ok,
        "solver": solver.name,
        "formulation": report.name,
        "tol": report.tol,
        "counts": report.counts,
        "counts_by_kind": report.counts_by_kind,
        "worst": report.worst,
        "patterns": report.patterns,
        "failures": [_build_failure_record(failure) for failure in report.failures],
    }
    failure_code = ExitCode.NOT_CERTIFIED if report.failures else ExitCode.INCONCLUSIVE
    print_result_and_exit(record, "\n\n".join(sections), ExitCode.OK if report.ok else failure_code)


def _format_failure(failure: Outcome) -> str:
    """Return the verdict, and the problem as the contents of a problem file if it is small."""
    from ...verify.problem_file import encode_problem

    if failure.is_printable:
        return f"{failure.format_summary()}\n\n    {json.dumps(encode_problem(failure.problem))}"
    return f"{failure.format_summary()}\n\n    {failure.problem!r}: --save or --json gives its data"


def _build_failure_record(failure: Outcome) -> Record:
    from ...verify.problem_file import encode_problem

    diagnosis = failure.diagnosis
    return {
        "kind": failure.kind,
        "reason": failure.reason,
        "faults": [] if diagnosis is None else diagnosis.list_failure_messages(),
        "problem": encode_problem(failure.problem),
        "solution": None if diagnosis is None else diagnosis.variables,
    }
