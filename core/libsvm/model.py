"""A model as LIBSVM stores it, which predicts as LIBSVM does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, Indices, Matrix, Vector
from ..errors import InvalidInput
from ..kernels import Kernel
from ..model import Model
from ..persistence.pickling import persistent
from ..tasks import CLASSIFICATION, NOVELTY_DETECTION, REGRESSION, Task
from ..validation import as_matrix, to_dense
from .layout import build_pair_index, list_class_pairs

type SvmType = Literal["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]

SVM_TYPE_TASKS: Mapping[SvmType, Task] = {  # in the order of the option -s
    "c_svc": CLASSIFICATION,
    "nu_svc": CLASSIFICATION,
    "one_class": NOVELTY_DETECTION,
    "epsilon_svr": REGRESSION,
    "nu_svr": REGRESSION,
}
SVM_TYPES = tuple(SVM_TYPE_TASKS)


@persistent
@dataclass(frozen=True, eq=False, repr=False)
class LibsvmModel:
    """The contents of a LIBSVM model. It has no feature count: a feature that a row lacks is 0.

    Parameters
    ----------
    svm_type : {"c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"}
        The problem that it was trained on.
    kernel : Kernel
        The kernel.
    labels : ndarray
        A classifier's labels in LIBSVM's order. Empty for the other types.
    class_sizes : ndarray of int
        The number of support vectors of each class. The other types have one entry.
    coef : ndarray of shape (vector_count, column_count)
        The dual coefficients, in the layout of `core.libsvm.layout`. The other types have one column.
    intercepts : ndarray
        −rho, for each pair of classes. The other types have one entry.
    vectors : ndarray or sparse matrix, or None
        The support vectors, with feature j in column j. None for a precomputed kernel.
    support : ndarray of int, or None
        The zero-based training row of each support vector, if it is recorded.
    index_base : {0, 1}
        The feature index of column 0 of the `X` that the methods take.
    """

    svm_type: SvmType
    kernel: Kernel
    labels: Array
    class_sizes: Indices
    coef: Array
    intercepts: Vector
    vectors: Matrix | None
    support: Indices | None = None
    index_base: int = 0

    @property
    def task(self) -> Task:
        """Classification, regression or novelty detection."""
        return SVM_TYPE_TASKS[self.svm_type]

    @property
    def classes(self) -> Array:
        """The values that `predict` can return, in ascending order. Empty for a regression."""
        return np.array([-1, 1]) if self.task is NOVELTY_DETECTION else np.sort(self.labels)

    def compute_outputs(self, X: ArrayLike | Matrix) -> Array:
        """Return LIBSVM's decision values: a column for each pair of `labels`, or one column without classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (row_count, feature_count)
            The rows; with a precomputed kernel, their kernel values against the training rows.
        """
        rows, vectors = self._align_columns(as_matrix(X, allow_empty=True, copy=False))
        outputs = np.tile(self.intercepts, (rows.shape[0], 1))
        pair_index = build_pair_index(len(self.labels)) if len(self.labels) else np.zeros((1, 1), np.intp)
        groups = np.split(np.arange(len(self.coef)), np.cumsum(self.class_sizes)[:-1])
        for pairs, group in zip(pair_index, groups, strict=True):
            if len(pairs) and len(group):
                outputs[:, pairs] += self._build_expansion(group, vectors, rows.shape[1]).decision_function(rows)
        return outputs

    def decision_function(self, X: ArrayLike | Matrix) -> Array:
        """Return f, which for two classes is positive for the larger label; for more, the votes for each of `classes`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (row_count, feature_count)
            As in `compute_outputs`.
        """
        outputs = self.compute_outputs(X)
        if outputs.shape[1] != 1:
            return self._count_votes(outputs)[:, np.argsort(self.labels)]
        is_flipped = len(self.labels) == 2 and self.labels[0] < self.labels[1]
        return -outputs[:, 0] if is_flipped else outputs[:, 0]

    def predict(self, X: ArrayLike | Matrix) -> Array:
        """Return what svm-predict does. f = 0 votes for a pair's second label, and a tie goes to the first of `labels`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (row_count, feature_count)
            As in `compute_outputs`.
        """
        outputs = self.compute_outputs(X)
        if self.task is REGRESSION:
            return outputs[:, 0]
        if self.task is NOVELTY_DETECTION:
            return np.where(outputs[:, 0] > 0, 1, -1)
        return np.asarray(self.labels[self._count_votes(outputs).argmax(axis=1)])

    def get_vectors(self, feature_count: int) -> Matrix:
        """Return the support vectors in the columns of an `X` with `feature_count` features.

        Parameters
        ----------
        feature_count : int
            The number of columns of `X`. A support vector with any other feature raises `InvalidInput`.
        """
        vectors, outside = self._split_vectors(feature_count)
        if outside.nnz:
            raise InvalidInput(
                f"Feature {outside.col[0]} is used, but with index_base={self.index_base} the columns of X are "
                f"features {self.index_base} to {feature_count - 1 + self.index_base}."
            )
        return vectors

    def _split_vectors(self, feature_count: int) -> tuple[Matrix, sparse.coo_array]:
        """Return the support vectors in the columns of X, and their non-zero entries in the other columns."""
        entries = sparse.coo_array(self.vectors)
        entries.eliminate_zeros()
        columns = entries.col.astype(np.intp) - self.index_base
        is_inside = (columns >= 0) & (columns < feature_count)
        inside = entries.data[is_inside], (entries.row[is_inside], columns[is_inside])
        outside = entries.data[~is_inside], (entries.row[~is_inside], entries.col[~is_inside])
        return sparse.csr_array(inside, (len(self.coef), feature_count)), sparse.coo_array(outside, entries.shape)

    def _align_columns(self, X: Matrix) -> tuple[Matrix, Matrix | None]:
        """Return `X` and the support vectors with the same columns and the same storage."""
        if self.vectors is None:
            assert self.support is not None
            if (last_row := self.support.max(initial=0)) >= X.shape[1]:
                raise InvalidInput(f"X has {X.shape[1]} kernel values a row, but the model uses column {last_row}.")
            return X, None
        vectors, outside = self._split_vectors(X.shape[1])
        is_sparse = sparse.issparse(X)
        if outside.nnz:  # X is 0 in those features, so they enter any kernel only through their norm
            norms = np.sqrt(np.bincount(outside.row, outside.data**2, len(self.coef)))
            vectors = sparse.hstack([vectors, sparse.csr_array(norms[:, None])], format="csr")
            zeros = np.zeros((X.shape[0], 1))
            X = sparse.hstack([X, sparse.csr_array(zeros)], format="csr") if is_sparse else np.hstack([X, zeros])
        return X, vectors if is_sparse else to_dense(vectors)

    def _build_expansion(self, group: Indices, vectors: Matrix | None, feature_count: int) -> Model:
        """Return the kernel expansion over the support vectors in `group`, without an intercept."""
        return Model(
            self.kernel,
            feature_count,
            self.classes,
            0.0,
            support=group if self.support is None else self.support[group],
            vectors=None if vectors is None else vectors[group],
            coef=self.coef[group],
        )

    def _count_votes(self, outputs: Array) -> Array:
        votes = np.zeros((len(outputs), len(self.labels)))
        for (first, second), is_positive in zip(list_class_pairs(len(self.labels)), outputs.T > 0, strict=True):
            votes[:, first] += is_positive
            votes[:, second] += ~is_positive
        return votes

    def __repr__(self) -> str:
        return f"<LibsvmModel {self.svm_type} with {self.kernel!r}, {len(self.coef)} support vectors>"
