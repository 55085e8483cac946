"""The fitted models that can be plotted: solutions, saved models and estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Indices, Matrix
from ..core.errors import InvalidInput
from ..core.model import Model
from ..core.solution import Solution
from ..core.tasks import CLASSIFICATION, NOVELTY_DETECTION, REGRESSION, Task
from ..core.validation import as_matrix
from ..formulations import Formulation
from .style import escape_text

type FeatureNames = Sequence[str] | None
ESTIMATOR_TASKS = {"regressor": REGRESSION, "outlier_detector": NOVELTY_DETECTION}  # by scikit-learn's estimator_type


@runtime_checkable
class Predictor(Protocol):
    """Any fitted model."""

    def predict(self, X: Matrix, /) -> Array: ...


@runtime_checkable
class DecisionPredictor(Protocol):
    """A fitted model that has decision values."""

    def decision_function(self, X: Matrix, /) -> Array: ...


@runtime_checkable
class SavedPredictor(Protocol):
    """What plots use of a `SavedModel`."""

    @property
    def task(self) -> Task: ...
    @property
    def formulation(self) -> str | None: ...
    @property
    def parameters(self) -> Mapping[str, float]: ...
    @property
    def feature_names(self) -> FeatureNames: ...
    def encode_features(self, X: ArrayLike | Matrix, /) -> Matrix: ...


def get_problem(solution: Solution) -> Formulation:
    """Return the problem of `solution`, or raise `InvalidInput` if that is not a solution."""
    if not isinstance(solution, Solution):
        raise InvalidInput(f"This plot needs what solve returns, not {type(solution)}; picture takes any fitted model.")
    return cast(Formulation, solution.problem)


def format_title(solution: Solution) -> str:
    """Return the formulation, the status and the objective of `solution`."""
    return f"{escape_text(solution.problem.name)}: {solution.status}, objective {solution.objective:.6g}"


@dataclass(frozen=True, eq=False)
class ModelWithData:
    """A fitted model and the rows to draw.

    Attributes
    ----------
    model : Predictor
        The model.
    task : Task
        Its task.
    X : ndarray or sparse matrix
        The numeric rows.
    y : ndarray or None
        Their targets, if known.
    names : sequence of str or None
        The names of the features.
    training : Solution or None
        The solution, if `X` is its training data.
    """

    model: Predictor
    task: Task
    X: Matrix
    y: Array | None
    names: FeatureNames
    training: Solution | None = None

    @classmethod
    def from_arguments(
        cls, model: Predictor, X: ArrayLike | Matrix | None, y: ArrayLike | None, names: FeatureNames
    ) -> ModelWithData:
        """Validate the arguments of a plot function. A solution defaults to its training data."""
        if isinstance(model, Solution) and X is None:
            problem = get_problem(model)
            targets = problem.get_targets() if problem.task.requires_targets else None
            return cls(model, model.model.task, problem.X, targets, names, model)
        if not isinstance(model, Predictor):
            raise InvalidInput(f"A plot needs what solve returns, or another fitted model, not {type(model)}.")
        if X is None:
            raise InvalidInput(f"A {type(model).__name__} has no training data. Pass the rows to draw as X and y.")
        default_names = getattr(X, "columns", None)
        if isinstance(model, SavedPredictor):
            default_names = model.feature_names or default_names
            X = model.encode_features(X)
        elif default_names is not None:
            model.predict(X)  # an estimator checks the column names, which the matrix below does not have
        matrix = as_matrix(X, copy=False)
        task = _get_task(model)
        targets = None if y is None else task.validate_targets(y, matrix.shape[0])
        return cls(model, task, matrix, targets, default_names if names is None else names)

    @property
    def rows(self) -> Indices:
        """The rows to draw: all but a solution's rows of weight 0."""
        return np.arange(self.X.shape[0]) if self.training is None else get_problem(self.training).rows

    @property
    def title(self) -> str:
        """The title of the plot."""
        if isinstance(self.model, Solution):
            return format_title(self.model)
        formulation = self.model.formulation if isinstance(self.model, SavedPredictor) else None
        return escape_text(formulation or type(self.model).__name__)

    def predict(self, points: Matrix) -> Array:
        """Return the model's predictions at `points`."""
        return np.asarray(self.model.predict(self._add_column_names(points)))

    def compute_decision_values(self, points: Matrix) -> Array:
        """Return f at `points`."""
        if not isinstance(self.model, DecisionPredictor):
            raise InvalidInput(f"This plot needs decision_function, which {type(self.model).__name__} does not have.")
        return np.asarray(self.model.decision_function(self._add_column_names(points)))

    def _add_column_names(self, points: Matrix) -> Matrix:
        """An estimator that was fitted to a data frame warns about an array without column names."""
        columns = getattr(self.model, "feature_names_in_", None)
        if columns is None:
            return points
        from pandas import DataFrame

        return DataFrame(points, columns=columns)


def _get_task(model: Predictor) -> Task:
    if isinstance(model, Solution):
        return model.model.task
    if isinstance(model, Model | SavedPredictor):
        return model.task
    get_tags = getattr(model, "__sklearn_tags__", None)
    return CLASSIFICATION if get_tags is None else ESTIMATOR_TASKS.get(get_tags().estimator_type, CLASSIFICATION)
