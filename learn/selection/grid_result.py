"""The results of a cross-validated grid search."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ...core.arrays import Array, Vector
from ...core.errors import NoClassifier, Unsupported
from ...core.formatting import PrintableResult, format_cell, format_table
from ...core.persistence.pickling import persistent
from ...formulations import Formulation
from ..metrics import METRICS, TIE_TOLERANCE, ClassificationSummary, summarize_classification
from ..problem_transforms import ParameterSetting, replace_parameters

type GridAxes = dict[str, tuple[Any, ...]]


def list_settings(axes: GridAxes) -> list[ParameterSetting]:
    """Return every combination of the values in `axes`, in row-major order."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def is_minimal(errors: Array) -> Array:
    """Return the mask of the entries of `errors` that equal their minimum, up to rounding."""
    minimum = np.nanmin(errors)
    return np.asarray(errors <= minimum + TIE_TOLERANCE * abs(minimum))


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The test rows of all the folds, concatenated."""

    targets: Array
    weights: Vector
    predictions: list[Array | None]  # by the cell's flat index; None if a fold has no model

    def summarize_cell(self, index: int) -> ClassificationSummary:
        """Return a cell's cross-validated accuracy and recalls, and the majority-class baseline."""
        predictions = self.predictions[index]
        if predictions is None:
            raise NoClassifier(f"Cell {index} has a fold without a classifier.")
        return summarize_classification(self.targets, predictions, self.weights)


@persistent
@dataclass(frozen=True, eq=False, repr=False)
class Grid(PrintableResult):
    """The cross-validated error of each combination of parameter values. Arrays have an axis per parameter.

    Attributes
    ----------
    problem : Formulation or None
        The problem that was varied; None for a multiclass scheme.
    parameters : dict
        The values along each axis, including those added by `max_extensions`.
    error_rates : ndarray
        The error that is minimised: the metric's value, or 1 minus it where higher is better.
        NaN where a fold has no model.
    fold_error_rates : ndarray
        The same with one more axis: the folds, or for "loo" the rows. Also NaN where the metric is undefined.
    certified : ndarray of bool
        Whether every solve of the cell was certified.
    metric : str
        The name of the metric.
    """

    problem: Formulation | None
    parameters: GridAxes
    error_rates: Array
    fold_error_rates: Array
    certified: Array
    metric: str = "error_rate"

    @property
    def metric_values(self) -> Array:
        """The metric's value for each cell."""
        return METRICS[self.metric].convert_errors(self.error_rates)

    @property
    def best_index(self) -> int:
        """The flat index of the first cell with the lowest error."""
        if np.isnan(self.error_rates).all():
            raise NoClassifier("No cell has a model on every fold: each is infeasible, unbounded or degenerate.")
        return int(np.argmax(is_minimal(self.error_rates)))

    @property
    def best_error_rate(self) -> float:
        """The lowest of `error_rates`."""
        return float(self.error_rates.flat[self.best_index])

    @property
    def best_metric_value(self) -> float:
        """The metric's value at `best`."""
        return float(self.metric_values.flat[self.best_index])

    @property
    def best(self) -> ParameterSetting:
        """The parameter values of the first cell with the lowest error."""
        return list_settings(self.parameters)[self.best_index]

    @property
    def best_problem(self) -> Formulation:
        """`problem` with the values of `best`."""
        if self.problem is None:
            raise Unsupported("A multiclass scheme has no single problem. Pass `best` to fit_multiclass.")
        return replace_parameters(self.problem, self.best)

    def _format_title(self) -> str:
        metric = METRICS[self.metric]
        if np.isnan(self.error_rates).all():
            return f"Cross-validated {metric.label}: no cell has a model"
        setting = ", ".join(f"{name} = {format_cell(value)}" for name, value in self.best.items())
        return f"Cross-validated {metric.label}: the best is {metric.format_error(self.best_error_rate)}, at {setting}"

    def __str__(self) -> str:
        metric = METRICS[self.metric]
        cells = [
            metric.format_error(error) + ("" if is_certified else "?")
            for error, is_certified in zip(self.error_rates.flat, self.certified.flat, strict=True)
        ]
        names = list(self.parameters)
        axes = list(self.parameters.values())
        if len(axes) == 1:
            header = [*names, metric.label]
            row_labels = list(product(*axes))
        else:  # the last parameter runs across the columns
            header = [*names[:-2], f"{names[-2]} \\ {names[-1]}", *axes[-1]]
            row_labels = list(product(*axes[:-1]))
        cell_rows = np.reshape(cells, (len(row_labels), -1)).tolist()
        rows = [[*labels, *row] for labels, row in zip(row_labels, cell_rows, strict=True)]
        return format_table(self._format_title(), [header, *rows])
