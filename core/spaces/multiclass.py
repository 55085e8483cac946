"""The Hessian of the multiclass dual of Weston and Watkins (1999).

Each variable belongs to one row and compares that row's output for two classes.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Matrix, Precision, Vector
from ..cost_model import CLASS_OUTPUT_SECONDS
from ..reductions.box_qp import Hessian
from .base import Space

MAX_FACTOR_ENTRIES = 2e7
MAX_DENSE_FACTOR_ENTRIES = 200_000


class MulticlassHessian(Hessian):
    """H[a, b] = scale · K[rows[a], rows[b]] · (e_heads[a] − e_tails[a]) · (e_heads[b] − e_tails[b]).

    A product costs one pass over the kernel, whatever the number of classes.
    """

    def __init__(self, space: Space, rows: Indices, heads: Indices, tails: Indices, scale: float) -> None:
        self.space = space
        self.rows = rows
        self.heads = heads
        self.tails = tails
        self.scale = scale
        self.kernel: Hessian = space
        self.classes = int(heads.max()) + 1
        self.size = len(rows)
        self.convex = space.convex
        self.seconds_per_entry = (space.seconds_per_entry + CLASS_OUTPUT_SECONDS * self.classes) / (self.classes - 1)

    @cached_property
    def diagonal(self) -> Vector:
        return 2 * self.scale * self.space.diagonal[self.rows]

    def compute_block(self, rows: Indices, precision: Precision = np.float64) -> Array:
        block = self.kernel.compute_block(self.rows[rows], precision)
        identity = np.eye(self.classes, dtype=block.dtype)
        directions = identity[self.heads[rows]] - identity[self.tails[rows]]
        block *= directions @ (self.scale * directions).T
        return block

    def _sum_by_class(self, columns: Indices, coef: Vector, positions: Indices, row_count: int) -> Array:
        """Sum `coef` of the variables `columns` into a `row_count` × classes matrix, at the rows `positions`."""
        flat_offsets = positions * self.classes
        entry_count = row_count * self.classes
        class_coef = np.bincount(flat_offsets + self.heads[columns], coef, entry_count)
        class_coef = class_coef - np.bincount(flat_offsets + self.tails[columns], coef, entry_count)
        return self.scale * class_coef.reshape(row_count, self.classes)

    def _find_distinct_rows(self, variables: Indices) -> tuple[Indices, Indices]:
        """Return the distinct rows of `variables`, and each variable's index among those rows."""
        rows = self.rows[variables]
        is_used = np.zeros(self.space.size, dtype=bool)
        is_used[rows] = True
        return np.flatnonzero(is_used), (is_used.cumsum() - 1)[rows]

    def multiply_block(
        self, rows: Indices, columns: Indices, coef: Vector, precision: Precision = np.float64
    ) -> Vector:
        targets, target_positions = self._find_distinct_rows(rows)
        sources, positions = self._find_distinct_rows(columns)
        class_coef = self._sum_by_class(columns, coef, positions, len(sources))
        outputs = self.kernel.multiply_block(targets, sources, class_coef, precision).reshape(-1)
        flat_offsets = target_positions * self.classes
        return np.asarray(outputs[flat_offsets + self.heads[rows]] - outputs[flat_offsets + self.tails[rows]])

    def multiply_vector(self, u: Vector, precise: bool = False) -> Vector:
        if not precise:
            return super().multiply_vector(u)
        outputs = self.space.multiply_vector(
            self._sum_by_class(np.arange(self.size), u, self.rows, self.space.size), True
        )
        return outputs[self.rows, self.heads] - outputs[self.rows, self.tails]

    @cached_property
    def factor(self) -> Matrix | None:
        """A Z with H = ZZᵀ, with one block of columns per class, or None if it is unavailable or too large."""
        points = self.space.factor
        if points is None or points.size * (self.classes - 1) > MAX_FACTOR_ENTRIES:
            return None
        entries = sparse.coo_array(sparse.csr_array(points)[self.rows])
        feature_count = points.shape[1]
        columns = [
            entries.col + feature_count * class_indices[entries.row] for class_indices in (self.heads, self.tails)
        ]
        values = np.sqrt(self.scale) * np.concatenate([entries.data, -entries.data])
        shape = self.size, self.classes * feature_count
        factor = sparse.csr_array((values, (np.tile(entries.row, 2), np.concatenate(columns))), shape)
        return factor.toarray() if shape[0] * shape[1] < MAX_DENSE_FACTOR_ENTRIES else factor

    def set_active_rows(self, rows: Indices) -> None:
        self.kernel.set_active_rows(self._find_distinct_rows(rows)[0])

    def create_row_cache(self) -> Hessian:
        cached = MulticlassHessian(self.space, self.rows, self.heads, self.tails, self.scale)
        cached.kernel = self.space.create_row_cache()
        return cached
