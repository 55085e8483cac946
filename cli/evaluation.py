"""Scoring predictions against their targets, and against the best constant prediction."""

from dataclasses import dataclass
from itertools import batched

import numpy as np

from ..core.arrays import Array, Vector
from ..core.tasks import REGRESSION, Task
from ..learn.metrics import METRICS, TIE_TOLERANCE, select_metric, summarize_classification
from .terminal import Record, TableRow, format_columns

RECALLS_PER_LINE = 6
MAX_CONFUSION_CLASSES = 26  # a larger matrix appears only in JSON
REGRESSION_METRIC_NAMES = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Evaluation:
    """The scores of predictions.

    Attributes
    ----------
    record : dict
        The scores, for JSON.
    summary : str
        The main scores, on one line.
    rows : list of tuple
        The baseline, and any scores by class.
    baseline_comparison : str or None
        The comparison with the baseline, if the model does not beat it.
    """

    record: Record
    summary: str
    rows: list[TableRow]
    baseline_comparison: str | None

    def build_warnings(self, scope: str, advice: str) -> list[str]:
        """Return a warning if the model does not beat the baseline on the rows that `scope` names."""
        if self.baseline_comparison is None:
            return []
        return [
            f"Warning: {scope}, the model is no better than always predicting {self.baseline_comparison}.\n{advice}"
        ]


def evaluate_predictions(
    task: Task, targets: Array, predictions: Array, weights: Vector, quantile: float | None = None
) -> Evaluation:
    """Score `predictions`. A regression that estimates a `quantile` is compared by the pinball loss."""
    if task is REGRESSION:
        return _evaluate_regression(targets, predictions, weights, quantile)
    return _evaluate_classification(targets, predictions, weights)


def _evaluate_classification(targets: Array, predictions: Array, weights: Vector) -> Evaluation:
    scores = summarize_classification(targets, predictions, weights)
    record: Record = {
        "weighted_accuracy": scores.accuracy,
        "baseline_accuracy": scores.baseline_accuracy,
        "majority_class": scores.majority_class,
        "recall": scores.recalls,
        "better_than_baseline": scores.is_better_than_baseline,
    }
    is_correct = predictions == targets
    summary = f"{is_correct.sum()} of {len(is_correct)} correct ({is_correct.mean():.2%})"
    if np.ptp(weights):
        summary += f"; {scores.accuracy:.2%} by weight"
    rows = [("baseline", f"{scores.baseline_accuracy:.2%} correct by always predicting {scores.majority_class}")]
    recalls = [f"{label}: {recall:.2%}" for label, recall in scores.recalls.items()]
    for index, line in enumerate(batched(recalls, RECALLS_PER_LINE, strict=False)):
        rows.append(("" if index else "recall", ", ".join(line)))
    comparison = f"{scores.majority_class} ({scores.accuracy:.2%} correct against {scores.baseline_accuracy:.2%})"
    return Evaluation(record, summary, rows, None if scores.is_better_than_baseline else comparison)


def _evaluate_regression(targets: Array, predictions: Array, weights: Vector, quantile: float | None) -> Evaluation:
    main_metric = select_metric(None, REGRESSION, quantile)
    metrics = {name: METRICS[name] for name in REGRESSION_METRIC_NAMES} | {main_metric.name: main_metric}
    errors = {name: metric.compute_error(targets, predictions, weights) for name, metric in metrics.items()}
    if quantile is None:
        constant = float(np.average(targets, weights=weights))
    else:
        constant = float(np.quantile(targets, quantile, weights=weights, method="inverted_cdf"))
    error = errors[main_metric.name]
    baseline_error = main_metric.compute_error(targets, np.full(len(targets), constant), weights)
    is_better = error < baseline_error * (1 - TIE_TOLERANCE)

    record: Record = {name: metric.convert_errors(np.asarray(errors[name])) for name, metric in metrics.items()}
    record["baseline_prediction"] = constant
    record[f"baseline_{main_metric.name}"] = baseline_error
    record["better_than_baseline"] = is_better
    summary = ", ".join(f"{metric.label} {metric.format_error(errors[name])}" for name, metric in metrics.items())
    baseline_text = main_metric.format_error(baseline_error)
    rows = [("baseline", f"{main_metric.label} {baseline_text} by always predicting {constant:.6g}")]
    comparison = f"{constant:.6g} ({main_metric.label} {main_metric.format_error(error)} against {baseline_text})"
    return Evaluation(record, summary, rows, None if is_better else comparison)


@dataclass(frozen=True)
class ConfusionMatrix:
    """`counts[i, j]` rows have the label `labels[i]` and the prediction `labels[j]`."""

    labels: list[object]
    counts: Array

    @classmethod
    def from_predictions(cls, targets: Array, predictions: Array) -> ConfusionMatrix:
        labels, codes = np.unique(np.concatenate([targets, predictions]), return_inverse=True)
        counts = np.zeros((len(labels), len(labels)), np.intp)
        np.add.at(counts, tuple(np.split(codes, 2)), 1)
        return cls(labels.tolist(), counts)

    def __str__(self) -> str:
        if len(self.labels) > MAX_CONFUSION_CLASSES:
            return f"The confusion matrix has {len(self.labels)} classes. Pass --json to get it."
        rows = [[label, *counts] for label, counts in zip(self.labels, self.counts.tolist(), strict=True)]
        return format_columns([["label \\ prediction", *self.labels], *rows], "<" + ">" * len(self.labels))
