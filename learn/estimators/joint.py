"""The classifier that solves one joint problem over all classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Matrix
from ...formulations import MSVM
from ..reindexing import reindex_error_rows, reindex_model
from .classifier import KernelClassifier
from .docstrings import inherit_docstring


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class MSVC(KernelClassifier):
    """The multiclass support vector classifier: one problem with a decision function per class.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of loss.
    regularizer : {"full", "pairwise"}, default "full"
        The regulariser of `MSVM`.
    allow_indefinite : bool, default False
        Accept a kernel that is not positive semidefinite, and find a stationary point.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_classes, n_SV)
        The coefficients of the support vectors. For two classes it has one row, the difference of the two, and so
        do `intercept_` and `coef_`.
    """

    C: float = 1.0
    regularizer: str = "full"
    allow_indefinite: bool = False

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify the joint problem.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows; with a precomputed kernel, their Gram matrix.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a row, and a weight of 2 repeats it.
        """
        original, data, distinct = self._prepare_distinct_rows(X, y, sample_weight)
        with reindex_error_rows(distinct.rows):
            problem = MSVM(
                data.X,
                data.classes[data.codes],
                kernel=self._create_kernel(data.X, data.weights),
                C=self.C,
                regularizer=self.regularizer,
                sample_weight=data.costs,
                allow_indefinite=self.allow_indefinite,
            )
        solution, model = self._solve_problem(problem, distinct.rows)
        if model.coef is None or model.support is None:
            support = solution.support
            coef = problem.compute_dual_coefficients(solution.alpha)[support]
        else:
            support = model.support
            coef = model.coef
        self._store_support(original.X, distinct, support, coef, original.codes)
        self._store_hyperplane(model, model.b)
        if len(data.classes) == 2:
            attributes = self.__dict__
            for name in attributes.keys() & {"dual_coef_", "intercept_", "coef_"}:
                attributes[name] = np.diff(attributes[name], axis=0)
        self.model_ = reindex_model(model, distinct.rows, original.X.shape[1])
        return self

    def decision_function(self, X: Matrix) -> Array:
        """Return f of each class. For two classes, return that of the larger minus that of the smaller.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        rows = self._validate_prediction_rows(X)
        scores = self.model_.decision_function(rows)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else self._expand_scores(scores)
