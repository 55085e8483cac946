"""Cross-validation folds: the training rows and the test rows of each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Indices, Matrix, Vector
from ...core.errors import InvalidInput
from ...core.messages import Parameter
from ...core.tasks import CLASSIFICATION, Task
from ...core.validation import encode_labels

_CV = Parameter("cv")

type Split = Iterable[ArrayLike]  # (training rows, test rows)
type CrossValidation = int | str | Splitter | Iterable[Split]


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, X: Matrix, y: Array, /) -> Iterable[Split]: ...


@dataclass(frozen=True, eq=False)
class Samples:
    """The original rows. `weights` is each row's sample weight times its class weight."""

    X: Matrix
    y: Array
    weights: Vector
    task: Task = CLASSIFICATION

    @cached_property
    def rows(self) -> Indices:
        """The rows of positive weight."""
        return np.flatnonzero(self.weights)

    @cached_property
    def codes(self) -> Indices:
        """The class index of each of `rows`. A regression has a single stratum."""
        if self.task is not CLASSIFICATION:
            return np.zeros(len(self.rows), np.intp)
        return encode_labels(self.y[self.rows])[1]


@dataclass(frozen=True, eq=False)
class Fold:
    """Original row indices. `training=None` means every other row, so leave-one-out needs O(n) memory."""

    test: Indices
    training: Indices | None = None

    def count_training_rows(self, row_count: int) -> Indices:
        """Return how often each row occurs in the training set."""
        if self.training is None:
            return 1 - np.bincount(self.test, minlength=row_count)
        return np.bincount(self.training, minlength=row_count)


def is_leave_one_out(cv: CrossValidation) -> bool:
    """Return whether `cv` is "loo"."""
    return isinstance(cv, str) and cv == "loo"


def make_folds(samples: Samples, cv: CrossValidation, seed: int) -> list[Fold]:
    """Return the folds that `cv` describes, without test rows of weight 0."""
    if is_leave_one_out(cv):
        folds = [Fold(test) for test in samples.rows[:, None]]
    elif isinstance(cv, Integral):
        folds = _make_stratified_folds(samples, int(cv), seed)
    elif isinstance(cv, Splitter | Iterable) and not isinstance(cv, str):
        splits = cv.split(samples.X, samples.y) if isinstance(cv, Splitter) else cv
        folds = [_parse_split(samples, split, index) for index, split in enumerate(splits)]
    else:
        raise InvalidInput(t'{_CV} must be a number of folds, "loo", a splitter or (train, test) pairs, not {cv!r}.')
    if not folds:
        raise InvalidInput(t"{_CV} contains no folds.")
    _require_trainable_folds(samples, folds)
    return folds


def _make_stratified_folds(samples: Samples, fold_count: int, seed: int) -> list[Fold]:
    """Shuffle each class and assign its rows round-robin. (scikit-learn takes a second to import.)"""
    row_count = len(samples.rows)
    if not 2 <= fold_count <= row_count:
        raise InvalidInput(t"{_CV} must be from 2 to {row_count}, the number of rows, not {fold_count}.")
    order = np.random.default_rng(seed).permutation(row_count)
    rows_by_class = samples.rows[order[np.argsort(samples.codes[order], kind="stable")]]
    return [Fold(np.sort(rows_by_class[index::fold_count])) for index in range(fold_count)]


def _is_index_array(indices: Array, row_count: int) -> bool:
    if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu":
        return False
    return bool(indices.min() >= 0 and indices.max() < row_count)


def _parse_split(samples: Samples, split: Split, index: int) -> Fold:
    row_count = len(samples.y)
    parts = [np.asarray(part) for part in split] if isinstance(split, Iterable) else []
    if len(parts) != 2 or not all(_is_index_array(part, row_count) for part in parts):
        raise InvalidInput(f"Fold {index} must be a pair (train, test) of row indices from 0 to {row_count - 1}.")
    training, test = (part[samples.weights[part] > 0].astype(np.intp) for part in parts)
    if not len(test):
        raise InvalidInput(f"Fold {index} tests only rows of weight 0.")
    return Fold(test, training)


def _require_trainable_folds(samples: Samples, folds: list[Fold]) -> None:
    class_sizes = np.bincount(samples.codes)
    for index, fold in enumerate(folds):
        rows = fold.test if fold.training is None else fold.training
        counts = np.bincount(samples.codes[np.searchsorted(samples.rows, rows)], minlength=len(class_sizes))
        class_count = np.count_nonzero(class_sizes - counts if fold.training is None else counts)
        if class_count == 0:
            raise InvalidInput(f"Fold {index} has no training row of positive weight.")
        if class_count < 2 and samples.task is CLASSIFICATION:
            raise InvalidInput(f"Fold {index} trains on fewer than two classes; each class needs at least two rows.")
