"""What a model is for. A task validates the targets, turns decision values into predictions, and scores them."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Vector
from .errors import InvalidInput
from .validation import as_labels, as_numbers, as_weights, make_read_only, require_finite

type TaskName = Literal["classification", "regression", "novelty_detection"]


def best_class(classes: Array, scores: Array) -> Array:
    """The class with the first largest score; given f alone, the larger class where f ≥ 0."""
    return np.asarray(classes[(scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)])


def _require_targets(y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise InvalidInput("y is None, but this task needs one target for each row.")
    return y


class Task(ABC):
    """Classification, regression or novelty detection."""

    name: ClassVar[TaskName]
    error_name: ClassVar[str]  # what `compute_error` measures
    requires_targets: ClassVar[bool] = True

    @abstractmethod
    def validate_targets(self, y: ArrayLike | None, row_count: int) -> Array:
        """Return `y` as a read-only vector of `row_count` targets, or raise `InvalidInput`."""

    def predict(self, decision_values: Array, classes: Array) -> Array:
        """Return the predictions for `decision_values` of a model with these `classes`."""
        return best_class(classes, decision_values)

    def compute_losses(self, targets: Array, predictions: Array) -> Vector:
        """Return each row's loss, for validated `targets` and their `predictions`."""
        return np.asarray(predictions != targets, dtype=np.float64)

    def compute_error(self, y: ArrayLike | None, predictions: Array, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean loss. Lower is better.

        Parameters
        ----------
        y : array-like or None
            The true targets.
        predictions : ndarray
            The result of `predict`.
        sample_weight : array-like, optional
            The weight of each row.
        """
        losses = self.compute_losses(self.validate_targets(y, len(predictions)), predictions)
        return float(np.average(losses, weights=as_weights(sample_weight, len(predictions))))

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


class Classification(Task):
    """Predict a class label."""

    name = "classification"
    error_name = "error rate"

    def validate_targets(self, y: ArrayLike | None, row_count: int) -> Array:
        """Return `y` as `row_count` class labels."""
        return as_labels(_require_targets(y), row_count)


class Regression(Task):
    """Predict a real number, which is the decision value."""

    name = "regression"
    error_name = "mean squared error"

    def validate_targets(self, y: ArrayLike | None, row_count: int) -> Array:
        """Return `y` as `row_count` finite numbers."""
        targets = as_numbers(_require_targets(y), "y")
        if targets.shape not in ((row_count,), (row_count, 1)):
            raise InvalidInput(f"y must have one number for each of {row_count} rows, not shape {targets.shape}.")
        require_finite(targets, "y")
        return make_read_only(targets.reshape(-1))

    def predict(self, decision_values: Array, classes: Array) -> Array:
        """Return `decision_values`. A regression has no `classes`."""
        return decision_values

    def compute_losses(self, targets: Array, predictions: Array) -> Vector:
        """Return the squared differences of `targets` and `predictions`."""
        return np.asarray((predictions - targets) ** 2)


class NoveltyDetection(Task):
    """Predict +1 for an inlier and −1 for an outlier."""

    name = "novelty_detection"
    error_name = "error rate"
    requires_targets = False

    def validate_targets(self, y: ArrayLike | None, row_count: int) -> Array:
        """Return `y` as `row_count` values of ±1. None means that every row is an inlier."""
        targets = as_labels(np.ones(row_count, np.intp) if y is None else y, row_count)
        if not np.isin(targets, (-1, 1)).all():
            raise InvalidInput("y must be +1 for an inlier and −1 for an outlier.")
        return targets


CLASSIFICATION = Classification()
REGRESSION = Regression()
NOVELTY_DETECTION = NoveltyDetection()
TASKS: dict[TaskName, Task] = {task.name: task for task in (CLASSIFICATION, REGRESSION, NOVELTY_DETECTION)}
