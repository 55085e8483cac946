"""The support vector regressors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from ...core.arrays import Matrix, Vector
from ...core.errors import InvalidInput
from ...core.tasks import REGRESSION
from ...formulations import (
    EpsilonRegression,
    Formulation,
    LossTerm,
    NuRegression,
    PiecewiseRegression,
    QuantileRegression,
)
from ..reindexing import reindex_error_rows
from .compatibility import ConstraintsMixin, SingleOutputEstimator
from .docstrings import inherit_docstring

DEFAULT_EPSILON = 0.1
EPSILON_INSENSITIVE = "epsilon_insensitive"


@dataclass(eq=False, repr=False, kw_only=True)
class KernelRegressor(RegressorMixin, ConstraintsMixin, SingleOutputEstimator):  # type: ignore[misc]
    """A regressor with a kernel and a certificate.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of loss.
    """

    C: float = 1.0

    def _build_problem(self, X: Matrix, y: Vector, **keywords: Any) -> Formulation:
        """Build the formulation, given the `keywords` that all the regressions take."""
        raise NotImplementedError

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify the regression.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows; with a precomputed kernel, their Gram matrix.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 0 removes a row, and a weight of 2 repeats it.
        """
        X = self._validate_training_rows(X)
        targets = REGRESSION.validate_targets(self._require_targets(y), X.shape[0])
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)  # scikit-learn's warning about a column vector
        target_codes = np.unique(targets, return_inverse=True)[1]
        points, distinct = self._merge_duplicate_rows(X, target_codes, sample_weight)
        kernel = self._create_kernel(points, distinct.weights)
        with reindex_error_rows(distinct.rows):
            problem = self._build_problem(
                points,
                targets[distinct.rows],
                C=self.C,
                constraints=self.constraints,
                kernel=kernel,
                sample_weight=distinct.weights,
                allow_indefinite=self._allows_indefinite,
            )
        self._fit_problem(problem, X, distinct)
        return self

    def predict(self, X: Matrix) -> Vector:
        """Return the predicted target of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        rows = self._validate_prediction_rows(X)
        return self.model_.decision_function(rows)


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class SVR(KernelRegressor):
    """ε-support vector regression, with a certificate. It is a drop-in replacement for scikit-learn's `SVR`.

    Parameters
    ----------
    epsilon : float, default 0.1
        The half-width of the tube in which a residual has no loss.
    loss : "epsilon_insensitive" or sequence of LossTerm, default "epsilon_insensitive"
        The loss of the residual y − f. Terms state the whole loss, so they take no `epsilon`.

    Examples
    --------
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 5])
    >>> model.coef_, model.intercept_, model.certificate_.ok
    (array([[2.]]), array([0.5]), True)
    """

    epsilon: float = DEFAULT_EPSILON
    loss: str | Sequence[LossTerm] = EPSILON_INSENSITIVE

    def _build_problem(self, X: Matrix, y: Vector, **keywords: Any) -> Formulation:
        if not isinstance(self.loss, str):
            if self.epsilon != DEFAULT_EPSILON:
                raise InvalidInput(f"epsilon={self.epsilon!r} has no effect on a list of LossTerm; use their offsets.")
            return PiecewiseRegression(X, y, loss=self.loss, **keywords)
        if self.loss != EPSILON_INSENSITIVE:
            raise InvalidInput(f'loss must be "{EPSILON_INSENSITIVE}" or a list of LossTerm, not {self.loss!r}.')
        return EpsilonRegression(X, y, epsilon=self.epsilon, **keywords)


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(KernelRegressor):
    """ν-support vector regression, with a certificate. It is a drop-in replacement for scikit-learn's `NuSVR`.

    Parameters
    ----------
    nu : float, default 0.5
        An upper bound on the fraction of rows outside the tube, whose width is optimised.
    """

    nu: float = 0.5

    def _build_problem(self, X: Matrix, y: Vector, **keywords: Any) -> Formulation:
        return NuRegression(X, y, nu=self.nu, **keywords)


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class QuantileSVR(KernelRegressor):
    """Kernel quantile regression with the pinball loss (Takeuchi, Le, Sears and Smola, 2006), with a certificate.

    Parameters
    ----------
    quantile : float, default 0.5
        The conditional quantile to estimate, strictly between 0 and 1.
    """

    quantile: float = 0.5

    def _build_problem(self, X: Matrix, y: Vector, **keywords: Any) -> Formulation:
        return QuantileRegression(X, y, quantile=self.quantile, **keywords)
