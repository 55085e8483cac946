"""Fits a `Calibration` to cross-validated decision values. Importing this module imports scikit-learn."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils import check_random_state

from ...core.arrays import Array, Indices, Vector
from ...core.errors import InvalidInput, NoClassifier
from ...core.runtime.threads import use_threads
from ..canonical_rows import TrainingData
from ..fit_warnings import warn_caller
from .calibration import Calibration
from .voting import Classifier

NO_FOLD = -1


class _ScoreClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose input is its decision values, so that scikit-learn calibrates precomputed scores."""

    def fit(self, scores: Array, codes: Indices, sample_weight: Vector | None = None) -> Self:
        self.classes_ = np.unique(codes)
        return self

    def decision_function(self, scores: Array) -> Array:
        return scores

    predict = decision_function  # required by scikit-learn's parameter validation, and never called


def fit_calibration(
    classifier: Classifier,
    train_classifier: Callable[[TrainingData], Classifier],
    data: TrainingData,
    fold_count: int,
    random_state: int | np.random.RandomState | None,
) -> Calibration:
    """Calibrate `classifier` on out-of-fold decision values.

    Parameters
    ----------
    classifier : Classifier
        The result of `train_classifier(data)`. It scores the rows that no fold can hold out.
    train_classifier : callable
        Trains on the rows of positive weight.
    data : TrainingData
        The training rows. The calibration counts their sample weights, and not their class weights.
    fold_count : int
        The number of stratified folds.
    random_state : int, RandomState or None
        The seed of the folds. None is the seed 0.
    """
    folds = _assign_folds(data, fold_count, random_state)
    active_rows = np.flatnonzero(data.weights > 0)
    class_count = len(data.classes)
    scores = np.zeros(len(folds) if class_count == 2 else (len(folds), class_count))
    for fold in np.unique(folds[active_rows]).tolist():
        fold_classifier = classifier
        if fold != NO_FOLD:
            try:
                fold_classifier = train_classifier(replace(data, weights=data.weights * (folds != fold)))
            except NoClassifier as error:
                warn_caller(f"Calibration fold {fold} uses training scores, which may be overconfident. {error}")
        test_rows = active_rows[folds[active_rows] == fold]
        scores[test_rows] = fold_classifier.decision_function(data.X[test_rows])
    all_rows = np.arange(len(active_rows))
    calibrated = CalibratedClassifierCV(_ScoreClassifier(), method="sigmoid", cv=[(all_rows, all_rows)], ensemble=True)
    # L-BFGS has two variables here, so BLAS threads would only wait for each other.
    with config_context(enable_metadata_routing=False), use_threads():
        calibrated.fit(scores[active_rows], data.codes[active_rows], sample_weight=data.weights[active_rows])
    sigmoids = calibrated.calibrated_classifiers_[0].calibrators
    return Calibration(np.array([sigmoid.a_ for sigmoid in sigmoids]), np.array([sigmoid.b_ for sigmoid in sigmoids]))


def _assign_folds(data: TrainingData, fold_count: int, random_state: int | np.random.RandomState | None) -> Indices:
    """Return the fold of each row. The only row of a class gets `NO_FOLD`, so every fold trains on every class."""
    try:
        rng = check_random_state(0 if random_state is None else random_state)
    except ValueError as error:
        raise InvalidInput(f"random_state is invalid: {error}") from error
    folds = np.full(len(data.codes), NO_FOLD)
    assigned_count = 0
    for rows in data.rows_by_class:
        if len(rows) > 1:
            folds[rng.permutation(rows)] = (assigned_count + np.arange(len(rows))) % fold_count
            assigned_count += len(rows)
    return folds
