"""The command that writes a problem for other solvers."""

import click

from ..options import groups
from ..options.groups import Options, ProblemOptions
from ..terminal import print_result_and_exit, show_progress


@click.command(cls=groups.ProblemCommand)
@groups.data_argument
@click.option("--output", "-o", metavar="FILE", required=True, help="Its suffix selects the format: .mps, .lp or .npz.")
@click.option("--form", type=click.Choice(["primal", "dual"]), default="primal", show_default=True)
@groups.json_option
@groups.add_problem_options
@groups.add_read_options
def export(
    data: str,
    output: str,
    form: str,
    problem_options: ProblemOptions,
    read_options: Options,
    **formulation_options: object,
) -> None:
    """Write the primal or the dual for another LP or QP solver.

    \b
      svmatlas export heart_scale --kernel rbf --form dual -o heart.mps
    """
    from ...files.export import export
    from ..data_sources import check_output_paths
    from ..job import Job

    check_output_paths([output], data)
    job = Job.from_options(data, read_options, problem_options, formulation_options)
    with show_progress("Exporting"):
        program = export(job.build_problem(), output, form)
    constraint_count, variable_count = program.A.shape
    kind = "QP" if program.P.count_nonzero() else "LP"
    if program.integer.any():
        kind = f"MI{kind}"
    record = {
        "output": output,
        "form": form,
        "kind": kind,
        "sense": program.sense,
        "rows": constraint_count,
        "columns": variable_count,
    }
    details = f"{kind}, {program.sense}, variables: {variable_count}, constraints: {constraint_count}"
    text = f"{job.format_heading()}\nWrote {output}: the {form} of {job.formulation_class.name} ({details})"
    print_result_and_exit(record | job.build_record(), text)
