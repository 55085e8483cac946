"""The base class of the classification formulations."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ...core.arrays import Array, Indices, Vector
from ...core.errors import InvalidInput
from ...core.tasks import CLASSIFICATION, Task
from ...core.validation import compute_class_factors, encode_labels, make_read_only
from .formulation import Formulation


@dataclass(frozen=True, eq=False, repr=False)
class Labeled(Formulation):
    """A formulation with a class label per row.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (row_count, feature_count)
        The training rows; with `Precomputed()`, their Gram matrix.
    y : array-like of shape (row_count,)
        The labels, of two or more classes.
    kernel : Kernel or callable, default Linear()
        The kernel k(A, B).
    allow_indefinite : bool, default False
        Accept an indefinite kernel, for which SMO finds a stationary point.

    Attributes
    ----------
    classes : ndarray
        The sorted labels of the active rows.
    codes : ndarray of int
        Each active row's index in `classes`.
    """

    task: ClassVar[Task] = CLASSIFICATION

    y: Any
    classes: Array = field(init=False)
    codes: Indices = field(init=False)

    def _compute_row_weights(self) -> Vector:
        self._set_fields(y=self.task.validate_targets(self.y, self.X.shape[0]))
        weights = super()._compute_row_weights()
        class_weight = getattr(self, "class_weight", None)
        if class_weight is not None:
            weights = weights * compute_class_factors(class_weight, self.y, weights)
            self._set_fields(class_weight=class_weight if isinstance(class_weight, str) else dict(class_weight))
        return weights

    def _check_rows(self) -> None:
        classes, codes = encode_labels(self.y[self.rows])
        if len(classes) < 2:
            scope = "" if len(self.rows) == len(self.y) else " among the rows of positive weight"
            raise InvalidInput(f"y has only one class{scope}, {classes.tolist()}; at least two are needed.")
        self._set_fields(classes=make_read_only(classes), codes=make_read_only(codes))

    def find_conflicting_duplicates(self) -> tuple[int, int] | None:
        """Return two identical active rows with different labels, if there are any."""
        first_duplicates = self.space.first_duplicate_index
        conflicts = np.flatnonzero(self.codes != self.codes[first_duplicates])
        return (int(first_duplicates[conflicts[0]]), int(conflicts[0])) if len(conflicts) else None
