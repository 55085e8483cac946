"""LIBSVM's layout of the dual coefficients of a one-vs-one classifier, which scikit-learn uses too.

The support vectors are grouped by class. With k classes each has k − 1 coefficients, one against each other class in
order. The pairs are numbered (0, 1), (0, 2), …, (k − 2, k − 1), and a pair's function is positive for its first class.
"""

from itertools import combinations

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Matrix


def list_class_pairs(class_count: int) -> Indices:
    """Return the two class indices of each pair, with shape (pair_count, 2)."""
    return np.array(list(combinations(range(class_count), 2)), dtype=np.intp).reshape(-1, 2)


def build_pair_index(class_count: int) -> Indices:
    """Return a matrix whose entry [r, c] is the pair that column c of class r's coefficients belongs to."""
    pair_index = np.zeros((class_count, class_count), np.intp)
    pair_index[np.triu_indices(class_count, 1)] = np.arange(class_count * (class_count - 1) // 2)
    is_off_diagonal = ~np.eye(class_count, dtype=bool)
    return np.asarray((pair_index + pair_index.T)[is_off_diagonal].reshape(class_count, -1))


def unpack_coefficients(coef: Array, class_sizes: Indices) -> Matrix:
    """Return a sparse matrix with a column per pair, from `coef` in LIBSVM's layout with `class_sizes` rows a class."""
    class_count = len(class_sizes)
    rows, columns = np.nonzero(coef)
    vector_classes = np.repeat(np.arange(class_count), class_sizes)
    pairs = build_pair_index(class_count)[vector_classes[rows], columns]
    pair_count = class_count * (class_count - 1) // 2
    return sparse.csr_array((coef[rows, columns], (rows, pairs)), (len(coef), pair_count))


def pack_coefficients(pair_coef: Matrix, class_count: int) -> tuple[Array, Indices, Indices]:
    """Convert `pair_coef`, which has a column per pair, to LIBSVM's layout.

    A coefficient's sign determines its class, so a row of `pair_coef` may be a support vector of several classes.

    Returns
    -------
    coef : ndarray of shape (vector_count, class_count − 1)
    class_sizes : ndarray of shape (class_count,)
    source_rows : ndarray of shape (vector_count,)
        The row of `pair_coef` that each support vector comes from.
    """
    entries = sparse.coo_array(pair_coef)
    entries.eliminate_zeros()
    first_class, second_class = list_class_pairs(class_count)[entries.col].T
    is_positive = entries.data > 0
    entry_classes = np.where(is_positive, first_class, second_class)
    entry_columns = np.where(is_positive, second_class - 1, first_class)  # the vector's own class has no column
    keys, entry_rows = np.unique(np.column_stack([entry_classes, entries.row]), axis=0, return_inverse=True)
    coef = np.zeros((len(keys), class_count - 1))
    coef[entry_rows.ravel(), entry_columns] = entries.data
    vector_classes, source_rows = keys.T
    return coef, np.bincount(vector_classes, minlength=class_count), source_rows
