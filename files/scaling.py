"""Feature standardisation that can be stored in a model file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import Matrix, Vector
from ..core.errors import InvalidInput
from ..core.persistence.pickling import persistent
from ..core.validation import as_matrix, to_dense


@persistent
@dataclass(frozen=True, eq=False)
class Scaling:
    """The feature transformation x ↦ (x − mean) / scale.

    Parameters
    ----------
    mean : ndarray
        The value to subtract from each column.
    scale : ndarray
        The divisor of each column.
    """

    mean: Vector
    scale: Vector

    @classmethod
    def standardizing(cls, X: ArrayLike | Matrix, weights: Vector | None = None, *, center: bool = True) -> Scaling:
        """Fit the scaling that gives each column mean 0 and variance 1. A constant column keeps its scale.

        Parameters
        ----------
        X : array-like or sparse matrix
            The training rows.
        weights : ndarray, optional
            How often each row counts; a row of weight 0 has no influence.
        center : bool
            Whether to subtract the mean, which makes a sparse matrix dense.

        Returns
        -------
        Scaling
            The fitted transformation.
        """
        X = as_matrix(X, copy=False)
        if weights is not None:
            X = X[np.flatnonzero(weights)]
            weights = weights[weights > 0]
        probabilities = np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
        mean = X.T @ probabilities
        variance = _compute_variance(X, probabilities, mean)
        is_nonconstant = to_dense(X.max(axis=0) - X.min(axis=0)).ravel() > 0
        scale = np.sqrt(np.where(is_nonconstant & (variance > 0), variance, 1.0))
        return cls(mean if center else np.zeros_like(mean), scale)

    def __call__(self, X: ArrayLike | Matrix) -> Matrix:
        """Apply the transformation.

        Parameters
        ----------
        X : array-like or sparse matrix
            The rows to transform.

        Returns
        -------
        ndarray or csr_array
            Sparse if `X` is sparse and `mean` is 0.
        """
        X = as_matrix(X, copy=False, allow_empty=True)
        if X.shape[1] != len(self.scale):
            raise InvalidInput(f"X has {X.shape[1]} columns, but the model needs {len(self.scale)} features.")
        if sparse.issparse(X) and not self.mean.any():
            return sparse.csr_array((X.data / self.scale[X.indices], X.indices, X.indptr), X.shape)
        return (to_dense(X) - self.mean) / self.scale


def _compute_variance(X: Matrix, probabilities: Vector, mean: Vector) -> Vector:
    """Return each column's variance, with the rows weighted by `probabilities`. A sparse `X` stays sparse."""
    if not sparse.issparse(X):
        return np.asarray(probabilities @ (X - mean) ** 2)
    row_count, feature_count = X.shape
    entry_probabilities = np.repeat(probabilities, np.diff(X.indptr))
    squared_deviations = (X.data - mean[X.indices]) ** 2
    stored_variance = np.bincount(X.indices, entry_probabilities * squared_deviations, feature_count)
    zero_probability = 1 - np.bincount(X.indices, entry_probabilities, feature_count)
    has_zeros = np.bincount(X.indices, minlength=feature_count) < row_count
    return np.asarray(stored_variance + np.where(has_zeros, zero_probability, 0) * mean**2)
