"""Removal of the empty columns of high-dimensional sparse data, such as hashed features."""

import numpy as np
from scipy import sparse

from ..arrays import Matrix, sum_by_index
from ..kernels import Gamma, broadcast_gamma

MIN_COMPRESSED_COLUMNS = 10_000


class ColumnCompression:
    """`X` and `gamma` restricted to the non-empty columns, plus one column for the norm of the removed ones."""

    def __init__(self, X: Matrix, gamma: Gamma) -> None:
        self.X = X
        self.gamma = broadcast_gamma(gamma, X.shape[1])
        self._used_columns = None
        self._original_gamma = self.gamma
        if sparse.issparse(X) and X.nnz and X.shape[1] > max(MIN_COMPRESSED_COLUMNS, X.nnz // 4):
            self._used_columns = np.unique(X.indices)
            self.X = self.compress_rows(X)
            self.gamma = np.append(self.gamma[self._used_columns], 1.0)

    def compress_rows(self, X: Matrix) -> Matrix:
        """Compress the rows `X`, preserving their norms and their dot products with the training rows."""
        if self._used_columns is None:
            return X
        entries = sparse.coo_array(X)
        used_count = len(self._used_columns)
        positions = np.minimum(self._used_columns.searchsorted(entries.col), used_count - 1)
        is_used = self._used_columns[positions] == entries.col
        removed_squares = ~is_used * self._original_gamma[entries.col] * entries.data**2
        removed_squared_norms = sum_by_index(entries.row, removed_squares, X.shape[0])
        compressed = sparse.csr_array(
            (entries.data[is_used], (entries.row[is_used], positions[is_used])), (X.shape[0], used_count)
        )
        return sparse.csr_array(sparse.hstack([compressed, sparse.csr_array(np.sqrt(removed_squared_norms)[:, None])]))
