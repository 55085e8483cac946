"""Leave-one-out predictions of a regression."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain

import numpy as np

from ...core.arrays import Variables, Vector
from ...core.errors import InvalidInput
from ...core.formatting import PrintableResult
from ...core.persistence.pickling import persistent
from ...core.solution import Solution
from ...formulations import Formulation
from ..metrics import METRICS, select_metric
from ..parallel import distribute
from ..problem_transforms import get_problem
from .refits import ROWS_PER_JOB, has_converged, has_model, solve_without_row


@persistent
@dataclass(frozen=True, eq=False, repr=False)
class RegressionLeaveOneOut(PrintableResult):
    """The prediction for each row by a regression trained without it.

    Attributes
    ----------
    solution : Solution
        The solution on all the rows.
    decision_values : ndarray
        f⁻ⁱ(xᵢ) for each original row; NaN where the refit has no model.
    error : float
        The metric of those predictions, weighted by `sample_weight`.
    metric : {"rmse", "pinball"}
        The name of the metric: the pinball loss for a quantile.
    certified : bool
        Whether every solve was certified.
    """

    solution: Solution
    decision_values: Vector
    error: float
    metric: str
    certified: bool

    @property
    def residuals(self) -> Vector:
        """yᵢ − f⁻ⁱ(xᵢ) for each original row."""
        return np.asarray(get_problem(self.solution).get_targets() - self.decision_values)

    def __str__(self) -> str:
        metric = METRICS[self.metric]
        row_count = len(get_problem(self.solution).rows)
        warning = "" if self.certified else ", NOT all certified"
        return f"Leave-one-out {metric.label} {metric.format_error(self.error)} in {row_count} rows{warning}"


def refit_regression(solution: Solution, tol: float, n_jobs: int | None) -> RegressionLeaveOneOut:
    """Refit the problem of `solution` without each active row, warm-started from `solution`."""
    problem = get_problem(solution)
    rows = problem.rows
    if len(rows) < 2:
        raise InvalidInput("Leave-one-out needs at least two rows of positive weight.")
    values = solution.decision_function(problem.X)  # rows of weight 0 are already left out
    jobs = list(batched(rows.tolist(), ROWS_PER_JOB, strict=False))
    outputs = distribute(partial(_predict_left_out, problem, solution.variables, tol), jobs, n_jobs)
    predictions, certified = zip(*chain.from_iterable(outputs), strict=True)
    values[rows] = predictions
    metric = select_metric(None, problem.task, problem.target_quantile)
    error = metric.compute_error(problem.get_targets()[rows], values[rows], problem.weights)
    return RegressionLeaveOneOut(solution, values, error, metric.name, has_converged(solution) and all(certified))


def _predict_left_out(
    problem: Formulation, warm_start: Variables, tol: float, rows: tuple[int, ...]
) -> list[tuple[float, bool]]:
    """Return the left-out prediction for each of `rows`, and whether its solve was certified."""
    results = []
    for row in rows:
        refit = solve_without_row(problem, row, warm_start, tol)
        prediction = float(refit.predict(problem.X[[row]])[0]) if has_model(refit) else math.nan
        results.append((prediction, has_converged(refit)))
    return results
