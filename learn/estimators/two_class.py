"""The classifiers whose formulations have two classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from ...core.arrays import Array, Matrix
from ...core.errors import InvalidInput
from ...core.kernels import Kernel
from ...formulations import (
    L1SVM,
    RLP,
    LeastSquaresSVM,
    LossTerm,
    NuSVM,
    PiecewiseMargin,
    PowerHinge,
    SoftMargin,
    SquaredHinge,
    SVMinimizingLP,
)
from ...formulations.base.binary import TwoClass
from ..multiclass.voting import NO_PROBABILITIES
from .compatibility import ConstraintsMixin, SklearnCompatibleEstimator
from .docstrings import inherit_docstring
from .scheme import FormulationChoice, SchemeClassifier

FORMULATIONS_BY_LOSS: dict[str, type[TwoClass]] = {
    "hinge": SoftMargin,
    "squared_hinge": SquaredHinge,
    "squared_error": LeastSquaresSVM,
}


@dataclass(eq=False, repr=False, kw_only=True)
class SklearnCompatibleClassifier(SklearnCompatibleEstimator, SchemeClassifier):
    """A classifier that accepts the keywords of `sklearn.svm.SVC`.

    Parameters
    ----------
    probability : bool, default False
        Enable `predict_proba`, by scikit-learn's sigmoid calibration of decision values from 5 further fits.
    random_state : int or RandomState, optional
        The seed of the calibration's folds. The default is the seed 0. Nothing else is random.
    """

    probability: bool = False
    random_state: int | np.random.RandomState | None = None

    def _has_probabilities(self) -> bool:
        return bool(self.probability) and str(self.probability) != "deprecated"  # scikit-learn's default means False

    def _get_calibration_options(self) -> dict[str, Any]:
        return {"probability": self._has_probabilities(), "random_state": self.random_state}

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix) -> Array:
        """Return the probability of each class in `classes_`. The most probable class may differ from `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        rows = self._validate_prediction_rows(X)
        if self.model_.calibration is None:
            raise NotFittedError(NO_PROBABILITIES)
        probabilities = np.zeros((rows.shape[0], len(self.classes_)))
        probabilities[:, self._get_trained_mask()] = self.model_.predict_proba(rows)
        return probabilities

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Matrix) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        """
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class SVC(ConstraintsMixin, SklearnCompatibleClassifier):
    """The C-support vector classifier, with a certificate. It is a drop-in replacement for scikit-learn's `SVC`.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of loss. With a hinge loss, `inf` is the hard margin.
    loss : {"hinge", "squared_hinge", "power_hinge", "squared_error"} or sequence of LossTerm, default "hinge"
        The loss of the margin y·f. "squared_error" is (1 − y·f)², the least-squares SVM.
    p : float, optional
        The exponent of "power_hinge".
    fit_intercept : bool, default True
        Whether the decision function has a constant term.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=10).fit([[-1], [1]], ["no", "yes"])
    >>> model.coef_, model.predict([[3]]).tolist(), model.certificate_.ok
    (array([[1.]]), ['yes'], True)
    """

    C: float = 1.0
    loss: str | Sequence[LossTerm] = "hinge"
    p: float | None = None
    fit_intercept: bool = True

    def _select_formulation(self) -> FormulationChoice:
        keywords: dict[str, Any] = {
            "C": self.C,
            "fit_intercept": self.fit_intercept,
            "allow_indefinite": self._allows_indefinite,
        }
        if self._has_constraints:
            keywords["constraints"] = self.constraints
        if self.p is None:
            if not isinstance(self.loss, str):
                return PiecewiseMargin, keywords | {"loss": self.loss}
            if self.loss in FORMULATIONS_BY_LOSS:
                return FORMULATIONS_BY_LOSS[self.loss], keywords
        elif self.loss == "power_hinge":
            return PowerHinge, keywords | {"p": self.p}
        raise InvalidInput(
            'loss must be "hinge", "squared_hinge", "squared_error" or a list of LossTerm without p, or "power_hinge" '
            f"with an exponent p; got loss={self.loss!r} and p={self.p!r}."
        )


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class NuSVC(SklearnCompatibleClassifier):
    """The ν-support vector classifier, with a certificate. As in scikit-learn's `NuSVC`, f is divided by ρ.

    Parameters
    ----------
    nu : float, default 0.5
        An upper bound on the fraction of margin errors, and a lower bound on the fraction of support vectors.
    """

    nu: float = 0.5

    def _select_formulation(self) -> FormulationChoice:
        return NuSVM, {"nu": self.nu, "allow_indefinite": self._allows_indefinite}


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class L1SVC(SchemeClassifier):
    """The hinge loss with an ℓ₁ penalty, which makes the weights sparse, or with a kernel, the coefficients.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of loss.
    kernel : str, Kernel or callable, default "linear"
        As for `SVC`.
    """

    kernel: str | Kernel = "linear"
    C: float = 1.0

    def _select_formulation(self) -> FormulationChoice:
        return L1SVM, {"C": self.C}


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class RLPClassifier(SchemeClassifier):
    """The robust linear program of Bennett and Mangasarian (1992): the minimum hinge loss, with no regulariser.

    Parameters
    ----------
    class_averaged : bool, default False
        Minimise the sum of the two classes' mean losses instead of the total loss.
    kernel : str, Kernel or callable, default "linear"
        As for `SVC`.
    """

    kernel: str | Kernel = "linear"
    class_averaged: bool = False

    def _select_formulation(self) -> FormulationChoice:
        return RLP, {"class_averaged": self.class_averaged}


@inherit_docstring
@dataclass(eq=False, repr=False, kw_only=True)
class LPSVC(SchemeClassifier):
    """The linear program that minimises the sum of the coefficients, which gives few support vectors.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of loss.
    """

    C: float = 1.0

    def _select_formulation(self) -> FormulationChoice:
        return SVMinimizingLP, {"C": self.C}
