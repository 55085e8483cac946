"""The base class of the classifiers: class labels and class weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ...core.arrays import Array, Matrix
from ...core.errors import InvalidInput
from ...core.tasks import best_class
from ...core.validation import as_labels, encode_labels
from ..canonical_rows import ClassWeight, DistinctRows, TrainingData
from ..multiclass.voting import clipped
from .base import KernelEstimator
from .untrained_classes import expand_class_scores


@dataclass(eq=False, repr=False, kw_only=True)
class KernelClassifier(ClassifierMixin, KernelEstimator):  # type: ignore[misc]
    """A classifier with a kernel and a certificate.

    Parameters
    ----------
    class_weight : mapping or "balanced", optional
        A factor on the cost of each class's rows. "balanced" counts `sample_weight`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of y. A class without a row of positive weight is never predicted, and has no entry in
        `n_support_`, `dual_coef_`, `intercept_` or `coef_`. `model_.classes` lists the others.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on the cost of each class, or 0 if it has no row of positive weight.
    intercept_ : ndarray of shape (n_outputs,)
        The constant term of each decision function.
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights of each decision function. It exists only for the linear kernel.
    """

    class_weight: ClassWeight = None

    def predict(self, X: Matrix) -> Array:
        """Return the class with the first largest score. Of two classes, return the larger where f ≥ 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        scores = self.decision_function(X)
        return best_class(self.classes_, scores)

    def clipped_decision_function(self, X: Matrix) -> Array:
        """Return the outputs clipped to [−1, 1], as in Erästö (2001), section 7.1. They are not probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        return clipped(self._compute_outputs(X))

    def _compute_outputs(self, X: Matrix) -> Array:
        return np.asarray(self.decision_function(X))

    def _has_untrained_classes(self) -> bool:
        """Return whether the estimator is fitted, and a class in `classes_` had no row of positive weight."""
        return "model_" in vars(self) and len(self.classes_) > len(self.model_.classes)

    def _get_trained_mask(self) -> Array:
        return np.isin(self.classes_, self.model_.classes)

    def _expand_scores(self, scores: Array) -> Array:
        """Return the model's `scores`, with a column for each class in `classes_` if some are untrained."""
        return expand_class_scores(scores, self._get_trained_mask()) if self._has_untrained_classes() else scores

    def _validate_labels(self, y: ArrayLike | None) -> Array:
        """Validate `y` by scikit-learn's rules. A vector of integers or strings skips them, for speed."""
        y = self._require_targets(y)
        if type(y) is np.ndarray and y.ndim == 1:
            kind = y.dtype.kind
            if kind in "iubU" or (kind == "f" and np.isfinite(y).all() and (y == np.rint(y)).all()):
                return y
        try:
            row_count = len(column_or_1d(y, warn=True))
            labels = as_labels(y, row_count)  # `column_or_1d` would drop a mask, and convert NaN among text to "nan"
            check_classification_targets(labels)
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"y cannot be read as class labels: {error}") from error
        return labels

    def _prepare_distinct_rows(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[TrainingData, TrainingData, DistinctRows]:
        """Return the original rows, the distinct rows to train on, and the mapping between them."""
        X = self._validate_training_rows(X)
        labels = self._validate_labels(y)
        class_weight = self.class_weight
        if isinstance(class_weight, Mapping) and (label_set := set(labels.tolist())) <= class_weight.keys():
            class_weight = {label: class_weight[label] for label in label_set}  # a fold may lack a rare class
        original = TrainingData.from_arrays(X, labels, sample_weight, class_weight)
        self.classes_ = original.classes
        self.class_weight_ = original.class_factors
        if np.count_nonzero(original.weights) < len(labels):
            self.classes_ = encode_labels(as_labels(labels, len(labels)))[0]
            self.class_weight_ = np.zeros(len(self.classes_))
            self.class_weight_[np.isin(self.classes_, original.classes)] = original.class_factors
        if self._has_constraints:
            return original, original, DistinctRows.create_identity(original.weights)
        return original, *original.merge_duplicates(self._is_precomputed)
