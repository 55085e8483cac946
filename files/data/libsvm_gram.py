"""LIBSVM's format for a precomputed kernel: `label 0:i 1:K(x, x1) ... n:K(x, xn)`, where i is a serial number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Indices
from ...core.errors import InvalidInput
from ..remedies import USE_ZERO_INDEX_BASE
from .table.feature_checks import MIN_COUNTER_ROWS

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_SYMMETRY_TOLERANCE = 1e-3  # relative; only identifies the format, and the kernel applies its own tolerance
_FEATURE_ADVICE = t"If index 0 is an ordinary feature, pass {USE_ZERO_INDEX_BASE}."


def find_gram_row_order(X: csr_matrix) -> Indices | None:
    """Return the permutation that sorts a training file's rows by serial number, or None if it holds features.

    Column j of `X` holds the file's index j.
    """
    row_count = X.shape[0]
    serial_numbers = X[:, 0].toarray().ravel()
    are_positive_integers = (serial_numbers >= 1).all() and not (serial_numbers % 1).any()
    if row_count < 2 or not are_positive_integers or len(np.unique(serial_numbers)) < row_count:
        return None
    is_complete = serial_numbers.max() == row_count
    last_index = X.shape[1] - 1
    if serial_numbers.max() <= last_index and _is_symmetric(X[:, serial_numbers.astype(np.intp)]):
        if last_index == row_count:
            return np.argsort(serial_numbers)
        raise InvalidInput(
            t"This is LIBSVM's precomputed format with {row_count} rows, but {last_index} kernel values per row. "
            t"Keep only these rows' columns, and number both from 1 to {row_count}. {_FEATURE_ADVICE}"
        )
    if is_complete and (last_index == row_count or row_count >= MIN_COUNTER_ROWS):
        raise InvalidInput(
            t"Index 0 numbers the rows, as in LIBSVM's precomputed format, but the other indices do not form a "
            t"symmetric {row_count} × {row_count} Gram matrix. Correct the matrix, or remove index 0. {_FEATURE_ADVICE}"
        )
    return None


def _is_symmetric(matrix: csr_matrix) -> bool:
    """Return whether `matrix` is symmetric within `_SYMMETRY_TOLERANCE`."""
    return bool(abs(matrix - matrix.T).max() < _SYMMETRY_TOLERANCE * abs(matrix).max())
