"""Cross-validating the plans of `tune`, and reporting the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import NoClassifier, Unsupported
from ..formulations.base.binary import TwoClass
from ..learn.problem_transforms import apply_setting
from ..learn.selection.grid_extension import find_extension
from ..learn.selection.grid_result import Grid, GridAxes, HeldOutPredictions, is_minimal
from ..learn.selection.grid_search import search_grid
from ..learn.selection.learners import Learner, MulticlassLearner, make_learner
from .evaluation import evaluate_predictions
from .job import Job
from .options.formulation import format_flag
from .options.groups import Options, SolverOptions
from .parameter_grid import SearchPlan
from .terminal import Record, format_columns


@dataclass(frozen=True)
class SearchResult:
    """The cross-validated errors of one kernel."""

    job: Job
    grid: Grid
    held_out: HeldOutPredictions

    @property
    def has_model(self) -> bool:
        """Whether some setting has a model on every fold."""
        return not np.isnan(self.grid.error_rates).all()

    @property
    def best_parameters(self) -> Options:
        return {name: value for name, value in self.grid.best.items() if name != "kernel"}

    def build_best_job(self) -> Job:
        """Return the job with the best setting."""
        parameters = {"kernel": self.job.kernel} | self.job.parameters
        return replace(self.job, parameters=apply_setting(parameters, self.best_parameters))

    def build_record(self) -> Record:
        """Return the grid and its best setting, for JSON."""
        grid = self.grid
        axes = {name: values for name, values in grid.parameters.items() if name != "kernel"}
        record: Record = {"parameters": axes, "error_rates": grid.error_rates, "metric": grid.metric}
        if self.has_model:
            record["best"] = self.best_parameters
            record["error_rate"] = grid.best_error_rate
            record["metric_value"] = grid.best_metric_value
        return record


def run_search(
    plan: SearchPlan,
    cv: int | str,
    solver_options: SolverOptions,
    *,
    seed: int = 0,
    metric: str | None = None,
    max_extensions: int = 0,
) -> SearchResult:
    """Cross-validate every setting of `plan`, with the preprocessing fitted inside each fold."""
    job = plan.job
    if job.y is None:
        raise Unsupported(f"Cross-validation needs labels, and {job.formulation_class.name} has none.")
    transform = job.preprocess_fold if job.has_preprocessing else None
    learner: Learner
    if job.is_pairwise:
        assert issubclass(job.formulation_class, TwoClass)
        learner = MulticlassLearner(job.formulation_class, job.X, job.y, job.keywords, transform)
    else:
        learner = make_learner(job.build_problem(), cv, transform)
    axes: GridAxes = plan.axes or {"kernel": (job.kernel,)}  # a single cell, to compare with the other kernel
    grid, held_out = search_grid(
        learner,
        axes,
        cv=cv,
        seed=seed,
        tol=solver_options["tol"],
        n_jobs=solver_options.get("n_jobs"),
        metric=metric,
        max_extensions=max_extensions,
    )
    return SearchResult(job, grid, held_out)


def select_best_result(results: Sequence[SearchResult]) -> SearchResult:
    """Return the first result with the lowest error."""
    candidates = [result for result in results if result.has_model]
    if not candidates:
        raise NoClassifier("No setting has a model on every fold: each is infeasible, unbounded or degenerate.")
    errors = np.array([result.grid.best_error_rate for result in candidates])
    return candidates[int(is_minimal(errors).argmax())]


def build_tuning_report(results: Sequence[SearchResult], best: SearchResult) -> tuple[Record, str]:
    """Return the errors as JSON and as tables, with the best setting's scores and its options."""
    job = best.job
    held_out = best.held_out
    predictions = held_out.predictions[best.grid.best_index]
    assert predictions is not None
    evaluation = evaluate_predictions(job.task, held_out.targets, predictions, held_out.weights, job.target_quantile)

    record = best.build_record()
    record["cross_validation"] = evaluation.record
    record["kernels"] = {result.job.kernel_name: result.build_record() for result in results}
    record["standardized"] = job.scaling is not None
    if len(results) > 1:
        record["best"] = {"kernel": job.kernel_name} | best.best_parameters

    paragraphs = [f"The {result.job.kernel_name} kernel. {result.grid}" for result in results]
    paragraphs.append(format_columns([("validated", evaluation.summary), *evaluation.rows]))
    paragraphs += evaluation.build_warnings("in cross-validation", job.suggest_improvements())
    paragraphs.append(f"Chosen: {_format_options(best)}{_describe_edges(best.grid)}")
    return record, "\n\n".join(paragraphs)


def _format_options(result: SearchResult) -> str:
    """Return the options with which `solve` trains the best setting."""
    options = [] if result.job.scaling is None else ["--standardize"]
    options.append(f"--kernel {result.job.kernel_name}")
    options += [f"{format_flag(name)} {value:.10g}" for name, value in result.best_parameters.items()]
    return " ".join(options)


def _describe_edges(grid: Grid) -> str:
    """Return a line that names each parameter whose lowest error occurs only at an end of its axis, or ""."""
    edge_names = [name for name in grid.parameters if find_extension(grid.parameters, grid.error_rates, name)]
    if not edge_names:
        return ""
    return (
        f"\nThe best {' and '.join(edge_names)} is at the edge of the grid; --vary or --max-extensions can extend it."
    )
