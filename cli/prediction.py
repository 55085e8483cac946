"""The output table of `predict`, and the scores of its predictions."""

from dataclasses import asdict, dataclass
from datetime import datetime, time

import numpy as np

from ..core.arrays import Array
from ..core.errors import InvalidInput
from ..core.tasks import CLASSIFICATION, NOVELTY_DETECTION
from ..files import Dataset
from ..files.data.labels import find_missing_marks, has_text_labels
from ..learn.persistence.native import SavedModel
from .evaluation import ConfusionMatrix, evaluate_predictions
from .model_sources import Predictor, get_target_quantile
from .terminal import Record, format_columns, print_notice


@dataclass
class PredictionReport:
    """The result of `predict`: a JSON object, the output table's columns, and a summary."""

    record: Record
    columns: dict[str, list[object]]
    summary: str

    def add_column(self, name: str, cells: list[object]) -> None:
        """Append a column. Its name gets a number if a kept input column has the same one."""
        unique_name = name
        number = 1
        while unique_name.casefold() in map(str.casefold, self.columns):
            number += 1
            unique_name = f"{name} {number}"
        self.columns[unique_name] = cells


def build_prediction_report(
    source: str, predictor: Predictor, data: Dataset, include_scores: bool, probability: bool | None
) -> PredictionReport:
    """Predict each row of `data`, and score the predictions if it has targets.

    If `probability` is None, the class probabilities are included wherever the model has them.
    """
    predictions = predictor.predict(data.X)
    aligned_predictions = data.align_with_file(predictions.tolist())
    record: Record = {"rows": len(predictions), "predictions": aligned_predictions}
    kept_columns = {name: _drop_zero_times(cells) for name, cells in data.copied_columns.items()}
    if kept_columns:
        record["kept"] = kept_columns
    report = PredictionReport(record, dict(kept_columns), f"{source}: {len(predictions)} rows")
    report.add_column("prediction", aligned_predictions)
    if isinstance(predictor, SavedModel) and predictor.has_probabilities and probability is not False:
        probabilities = predictor.predict_proba(data.X)
        _add_class_columns(report, data, "probabilities", "probability", probabilities, predictor.classes)
        record["classes"] = predictor.classes
    elif probability:
        raise InvalidInput("This model has no calibrated probabilities. Train it with --probability and --save.")
    if include_scores:
        _add_class_columns(report, data, "scores", "score", predictor.decision_function(data.X), predictor.classes)
    if predictor.task is NOVELTY_DETECTION:
        record["inside"] = inlier_count = int((predictions == 1).sum())
        report.summary += f", {inlier_count} inside (1) and {len(predictions) - inlier_count} outside (-1)"
    else:
        _add_evaluation(report, predictor, data, predictions)
    return report


def _drop_zero_times(cells: list[object]) -> list[object]:
    """Return a worksheet's datetimes as dates, if the time of each is midnight."""
    if any(isinstance(cell, datetime) and cell.time() != time() for cell in cells):
        return cells
    return [cell.date() if isinstance(cell, datetime) else cell for cell in cells]


def _add_class_columns(
    report: PredictionReport, data: Dataset, key: str, title: str, values: Array, classes: Array
) -> None:
    """Add `values`, which are a vector or have a column for each class, to the table and as `key` to the record."""
    report.record[key] = data.align_with_file(values.tolist())
    if values.ndim == 1:
        report.add_column(title, data.align_with_file(values.tolist()))
        return
    for label, column in zip(classes.tolist(), values.T, strict=True):
        report.add_column(f"{title} {label}", data.align_with_file(column.tolist()))


def _add_evaluation(report: PredictionReport, predictor: Predictor, data: Dataset, predictions: Array) -> None:
    if data.y is None:
        return
    classes = set(predictor.classes.tolist())
    is_labeled = ~data.unlabeled
    if has_text_labels(data.y):
        is_labeled &= ~np.isin(data.y, find_missing_marks(set(data.y.tolist()) - classes))
    if not is_labeled.any():
        return
    targets = data.y[is_labeled]
    predictions = predictions[is_labeled]
    if has_text_labels(targets) != has_text_labels(predictions):
        print_notice("Warning: the predictions are not scored, as the labels are not of the model's type.")
        return
    evaluation = evaluate_predictions(
        predictor.task, targets, predictions, np.ones(len(targets)), get_target_quantile(predictor)
    )
    report.record |= evaluation.record
    report.summary += f", {evaluation.summary}\n{format_columns(evaluation.rows)}"
    if predictor.task is not CLASSIFICATION:
        return
    if unknown_labels := set(targets.tolist()) - classes:
        print_notice(
            f"Warning: the model has no class {min(unknown_labels)!r}, so rows with that label count as wrong."
        )
    confusion_matrix = ConfusionMatrix.from_predictions(targets, predictions)
    report.record["accuracy"] = (targets == predictions).mean()
    report.record["confusion_matrix"] = asdict(confusion_matrix)
    report.summary += f"\n\n{confusion_matrix}"
