"""A Gram matrix with further rows and columns for combinations of its points."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Indices, Precision, Vector
from ..reductions.box_qp import Hessian


class BorderedHessian(Hessian):
    """The matrix [[gram, border], [borderᵀ, corner]], of which only `border` and `corner` are stored."""

    def __init__(self, gram: Hessian, border: Array, corner: Array) -> None:
        self.gram = gram
        self.border = border
        self.corner = corner
        self.size = gram.size + len(corner)
        self.seconds_per_entry = gram.seconds_per_entry

    @cached_property
    def _last_columns(self) -> Array:
        return np.vstack([self.border, self.corner])

    @cached_property
    def diagonal(self) -> Vector:
        return np.append(self.gram.diagonal, np.diagonal(self.corner))

    @cached_property
    def first_duplicate_index(self) -> Indices:
        return np.append(self.gram.first_duplicate_index, np.arange(self.gram.size, self.size))

    def compute_block(self, rows: Indices, precision: Precision = np.float64) -> Array:
        is_added = rows >= self.gram.size
        # One of the other rows is a placeholder for the added ones, so that the block needs no copy.
        placeholder = min(int(rows.min(initial=self.size)), self.gram.size - 1)
        block = self.gram.compute_block(np.where(is_added, placeholder, rows), precision)
        added_columns = self._last_columns[np.ix_(rows, rows[is_added] - self.gram.size)]
        block[:, is_added] = added_columns
        block[is_added] = added_columns.T
        return block

    def multiply_block(
        self, rows: Indices, columns: Indices, coef: Vector, precision: Precision = np.float64
    ) -> Vector:
        size = self.gram.size
        is_added_row = rows >= size
        is_added_column = columns >= size
        gram_columns = columns[~is_added_column]
        gram_coef = coef[~is_added_column]
        added_coef = np.bincount(columns[is_added_column] - size, coef[is_added_column], len(self.corner))
        products = (self._last_columns @ added_coef)[rows]
        if len(gram_columns):
            products[is_added_row] += (gram_coef @ self.border[gram_columns])[rows[is_added_row] - size]
        if len(gram_columns) and not is_added_row.all():
            products[~is_added_row] += self.gram.multiply_block(rows[~is_added_row], gram_columns, gram_coef, precision)
        return np.asarray(products)

    def multiply_vector(self, u: Vector, precise: bool = False) -> Vector:
        gram_coef, added_coef = np.split(u, [self.gram.size])
        products = np.append(self.gram.multiply_vector(gram_coef, precise), gram_coef @ self.border)
        return np.asarray(products + self._last_columns @ added_coef)

    def create_row_cache(self) -> Hessian:
        return BorderedHessian(self.gram.create_row_cache(), self.border, self.corner)

    def set_active_rows(self, rows: Indices) -> None:
        if len(gram_rows := rows[rows < self.gram.size]):
            self.gram.set_active_rows(gram_rows)
