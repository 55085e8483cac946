"""Weighted metrics of predictions, and the majority-class baseline."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.arrays import Array, Vector
from ..core.errors import InvalidInput
from ..core.messages import Parameter
from ..core.tasks import CLASSIFICATION, REGRESSION, Task
from ..core.validation import encode_labels

TIE_TOLERANCE = 1e-12  # relative; errors that differ by less are equal
MEDIAN = 0.5
_METRIC = Parameter("metric")


@dataclass(frozen=True)
class Metric:
    """A measure of predictions.

    Attributes
    ----------
    name : str
        The key in `METRICS`.
    label : str
        The name in printed output.
    task : Task
        The task whose predictions it measures.
    compute_error : callable
        Maps (targets, predictions, weights) to a number, of which lower is better. NaN where it is undefined.
    is_score : bool
        Whether the reported value is 1 − error, of which higher is better.
    is_percentage : bool
        Whether the value is printed as a percentage.
    uses_decision_values : bool
        Whether `compute_error` takes a class indicator matrix and decision values, each with a column per class.
        Different models' decision values have different scales, so the folds are averaged and not pooled.
    """

    name: str
    label: str
    task: Task
    compute_error: Callable[[Array, Array, Vector], float]
    is_score: bool = False
    is_percentage: bool = False
    uses_decision_values: bool = False

    @property
    def error_label(self) -> str:
        """The name of the result of `compute_error` in a legend."""
        if self.compute_error is compute_error_rate:
            return "error"
        return f"1 − {self.label}" if self.is_score else self.label

    def convert_errors(self, errors: Array) -> Array:
        """Return the reported values for `errors`, which are results of `compute_error`."""
        return 1 - errors if self.is_score else errors

    def format_error(self, error: float) -> str:
        """Return the reported value for `error` as text."""
        if math.isnan(error):
            return "-"
        value = 1 - error if self.is_score else error
        return f"{value:.2%}" if self.is_percentage else f"{value:.4g}"


def compute_error_rate(targets: Array, predictions: Array, weights: Vector) -> float:
    """Return the fraction of the total weight that is misclassified."""
    return float(weights @ (predictions != targets) / weights.sum())


def _compute_balanced_error_rate(targets: Array, predictions: Array, weights: Vector) -> float:
    recalls = summarize_classification(targets, predictions, weights).recalls
    return 1 - sum(recalls.values()) / len(recalls)


def _compute_f1_error(targets: Array, predictions: Array, weights: Vector) -> float:
    """Return 1 − F1 of the larger of two classes, or 1 − the mean F1 of more."""
    if (targets == targets[0]).all():
        return math.nan
    from sklearn.metrics import f1_score

    classes, codes = encode_labels(np.concatenate([targets, predictions]))
    target_codes, predicted_codes = np.split(codes, 2)
    average = "binary" if len(classes) == 2 else "macro"
    return 1 - float(f1_score(target_codes, predicted_codes, average=average, sample_weight=weights, zero_division=0))


def _compute_roc_auc_error(is_member: Array, decision_values: Array, weights: Vector) -> float:
    """Return 1 − the mean one-vs-rest AUC of the classes that have both members and non-members."""
    columns = np.flatnonzero(is_member.any(axis=0) & ~is_member.all(axis=0))
    if not len(columns):
        return math.nan
    from sklearn.metrics import roc_auc_score

    areas = [roc_auc_score(is_member[:, k], decision_values[:, k], sample_weight=weights) for k in columns]
    return 1 - float(np.mean(areas))


# The regression errors are evaluated for every leave-one-out fold, where scikit-learn's validation would dominate.


def _compute_rmse(targets: Array, predictions: Array, weights: Vector) -> float:
    return math.sqrt(weights @ (targets - predictions) ** 2 / weights.sum())


def _compute_mae(targets: Array, predictions: Array, weights: Vector) -> float:
    return float(weights @ np.abs(targets - predictions) / weights.sum())


def _compute_unexplained_variance(targets: Array, predictions: Array, weights: Vector) -> float:
    """Return 1 − R²."""
    if not np.ptp(targets):
        return math.nan
    deviations = targets - np.average(targets, weights=weights)
    return float(weights @ (targets - predictions) ** 2 / (weights @ deviations**2))


def _compute_pinball_loss(targets: Array, predictions: Array, weights: Vector, quantile: float = MEDIAN) -> float:
    residuals = targets - predictions
    return float(weights @ np.maximum(quantile * residuals, (quantile - 1) * residuals) / weights.sum())


METRICS = {
    metric.name: metric
    for metric in (
        Metric("error_rate", "error rate", CLASSIFICATION, compute_error_rate, is_percentage=True),
        Metric("accuracy", "accuracy", CLASSIFICATION, compute_error_rate, is_score=True, is_percentage=True),
        Metric(
            "balanced_accuracy",
            "balanced accuracy",
            CLASSIFICATION,
            _compute_balanced_error_rate,
            is_score=True,
            is_percentage=True,
        ),
        Metric("f1", "F1", CLASSIFICATION, _compute_f1_error, is_score=True),
        Metric("roc_auc", "ROC AUC", CLASSIFICATION, _compute_roc_auc_error, is_score=True, uses_decision_values=True),
        Metric("rmse", "RMSE", REGRESSION, _compute_rmse),
        Metric("mae", "MAE", REGRESSION, _compute_mae),
        Metric("r2", "R²", REGRESSION, _compute_unexplained_variance, is_score=True),
        Metric("pinball", "pinball loss", REGRESSION, _compute_pinball_loss),
    )
}


def select_metric(name: str | None, task: Task, quantile: float | None = None) -> Metric:
    """Return the metric with this name, or the default for the task.

    Parameters
    ----------
    name : str or None
        A key of `METRICS`. The default is "error_rate" for classification, "pinball" given a `quantile`, else "rmse".
    task : Task
        The task of the model.
    quantile : float, optional
        The quantile that the model estimates, for the pinball loss. The default is the median.
    """
    if name is None:
        name = "error_rate" if task is CLASSIFICATION else "rmse" if quantile is None else "pinball"
    choices = [metric.name for metric in METRICS.values() if metric.task is task]
    if name not in choices:
        raise InvalidInput(t"{_METRIC} must be one of {', '.join(choices)} for {task.name}, not {name!r}.")
    if name == "pinball" and quantile is not None:
        return replace(METRICS[name], compute_error=partial(_compute_pinball_loss, quantile=quantile))
    return METRICS[name]


@dataclass(frozen=True)
class ClassificationSummary:
    """A classifier's weighted accuracy beside that of always predicting the class of the largest total weight.

    Attributes
    ----------
    accuracy, baseline_accuracy : float
        The fraction of the total weight that the classifier, and the constant prediction, classify correctly.
    majority_class : label
        The constant prediction.
    recalls : dict
        For each class, the fraction of its weight that the classifier assigns to it.
    """

    accuracy: float
    baseline_accuracy: float
    majority_class: Hashable
    recalls: dict[Hashable, float]

    @property
    def is_better_than_baseline(self) -> bool:
        return self.accuracy > self.baseline_accuracy + TIE_TOLERANCE


def summarize_classification(targets: Array, predictions: Array, weights: Vector) -> ClassificationSummary:
    """Compare `predictions` with `targets` on the rows of positive weight."""
    rows = np.flatnonzero(weights)
    classes, codes = encode_labels(targets[rows])
    labels = classes.tolist()
    class_totals = np.bincount(codes, weights[rows])
    correct_totals = np.bincount(codes, (weights * (predictions == targets))[rows])
    majority_index = int(np.argmax(class_totals >= class_totals.max() * (1 - TIE_TOLERANCE)))
    return ClassificationSummary(
        accuracy=float(correct_totals.sum() / class_totals.sum()),
        baseline_accuracy=float(class_totals.max() / class_totals.sum()),
        majority_class=labels[majority_index],
        recalls=dict(zip(labels, (correct_totals / class_totals).tolist(), strict=True)),
    )
