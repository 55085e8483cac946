"""The Hessian of a dual that has several variables for each row, as support vector regression does."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Indices, Matrix, Precision, Vector, sum_by_index
from ..reductions.box_qp import Hessian
from ..runtime.jit import jit_fma


@jit_fma
def _expand_block(block: Array, positions: Indices, expanded: Array) -> None:
    """Set `expanded` to block[positions][:, positions]."""
    for j in range(len(positions)):
        source_row = block[positions[j]]
        target_row = expanded[j]
        for i in range(len(positions)):
            target_row[i] = source_row[np.uintp(positions[i])]


class RepeatedRowsHessian(Hessian):
    """`gram` tiled `repeat_count` times in both directions. Each operation computes an entry of `gram` once."""

    def __init__(self, gram: Hessian, repeat_count: int) -> None:
        self.gram = gram
        self.repeat_count = repeat_count
        self.size = gram.size * repeat_count
        self.convex = gram.convex
        self.seconds_per_entry = gram.seconds_per_entry
        self._gram_rows = np.tile(np.arange(gram.size), repeat_count)

    @cached_property
    def diagonal(self) -> Vector:
        return self.gram.diagonal[self._gram_rows]

    @cached_property
    def first_duplicate_index(self) -> Indices:
        return self.gram.first_duplicate_index[self._gram_rows]

    @cached_property
    def factor(self) -> Matrix | None:
        return None if self.gram.factor is None else self.gram.factor[self._gram_rows]

    @property
    def factor_column_count(self) -> float:
        return self.gram.factor_column_count

    @property
    def row_labels(self) -> Indices:
        return self._gram_rows

    def _find_distinct_rows(self, variables: Indices) -> tuple[Indices, Indices]:
        """Return the distinct rows of `gram` for `variables`, and each variable's index among them.

        The order of `variables` is kept, since float32 sums rely on it.
        """
        rows = self._gram_rows[variables]
        indices = np.arange(len(rows))
        representatives = np.empty(self.gram.size, np.intp)
        representatives[rows] = indices
        is_representative = representatives[rows] == indices
        return rows[is_representative], (is_representative.cumsum() - 1)[representatives[rows]]

    def compute_block(self, rows: Indices, precision: Precision = np.float64) -> Array:
        distinct_rows, positions = self._find_distinct_rows(rows)
        block = self.gram.compute_block(distinct_rows, precision)
        if len(distinct_rows) == len(rows):
            return block
        expanded = np.empty((len(rows), len(rows)), block.dtype)
        _expand_block(np.ascontiguousarray(block), positions, expanded)
        return expanded

    def multiply_block(
        self, rows: Indices, columns: Indices, coef: Vector, precision: Precision = np.float64
    ) -> Vector:
        targets, target_positions = self._find_distinct_rows(rows)
        sources, source_positions = self._find_distinct_rows(columns)
        sums = sum_by_index(source_positions, coef, len(sources))
        nonzero = np.flatnonzero(sums)
        return self.gram.multiply_block(targets, sources[nonzero], sums[nonzero], precision)[target_positions]

    def multiply_vector(self, u: Vector, precise: bool = False) -> Vector:
        return self.gram.multiply_vector(u.reshape(self.repeat_count, -1).sum(axis=0), precise)[self._gram_rows]

    def create_row_cache(self) -> Hessian:
        return RepeatedRowsHessian(self.gram.create_row_cache(), self.repeat_count)

    def set_active_rows(self, rows: Indices) -> None:
        self.gram.set_active_rows(self._find_distinct_rows(rows)[0])


class IndexedHessian(RepeatedRowsHessian):
    """gram[gram_rows][:, gram_rows], for any indices `gram_rows`."""

    def __init__(self, gram: Hessian, gram_rows: Indices) -> None:
        super().__init__(gram, 1)
        self.size = len(gram_rows)
        self._gram_rows = gram_rows

    @cached_property
    def first_duplicate_index(self) -> Indices:
        keys = self.gram.first_duplicate_index[self._gram_rows]
        _, first_variables, groups = np.unique(keys, return_index=True, return_inverse=True)
        return first_variables[groups]

    def multiply_vector(self, u: Vector, precise: bool = False) -> Vector:
        return self.gram.multiply_vector(sum_by_index(self._gram_rows, u, self.gram.size), precise)[self._gram_rows]

    def create_row_cache(self) -> Hessian:
        return IndexedHessian(self.gram.create_row_cache(), self._gram_rows)
