"""Evaluates all one-versus-one classifiers in one pass over their shared support vectors.

A support vector belongs to only k − 1 of the k(k − 1)/2 class pairs, so it has k − 1 coefficients.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.arrays import EPS, Array, Indices, Matrix, Vector
from ...core.evaluation import KernelExpansion, find_sensitive_rows, get_margin
from ...core.libsvm.layout import build_pair_index
from ...core.model import Model
from ...core.runtime.jit import jit_fma
from ...core.spaces import GaussianSpace, is_compiled_kernel

MAX_DENSE_COEFFICIENT_CLASSES = 12  # up to this, a column per class pair is faster than a model per class
MAX_FLOAT32_ERROR = 0.3  # relative to a margin of 1; above it, too many rows would need float64 as well
FLOAT32_UNDERFLOW_ERROR = 1e-30


class PairwisePredictor:
    """Computes the output of each class pair from a model in LIBSVM's layout.

    Parameters
    ----------
    model : Model
        The support vectors, sorted by class, with k − 1 coefficients each and no intercept.
    support_counts : ndarray of int
        The number of support vectors of each class.
    b : ndarray
        The intercept of each class pair.
    """

    def __init__(self, model: Model, support_counts: Indices, b: Vector) -> None:
        assert model.coef is not None
        self.model = model
        self.coef = model.coef
        self.b = np.array(b)
        self.class_count = len(support_counts)
        self.class_starts = np.concatenate([[0], np.cumsum(support_counts)])
        self.pair_index = build_pair_index(self.class_count)
        self.space = model.support_space if is_compiled_kernel(model.kernel) and len(self.coef) else None

    def compute_outputs(self, X: Matrix) -> Array:
        """Return the outputs at the validated rows `X`, in shape (pair_count, row_count)."""
        if self.space is not None:
            return self._expansion.compute_outputs(X, self.b).T
        if self.class_count <= MAX_DENSE_COEFFICIENT_CLASSES:
            return np.ascontiguousarray(self._dense_model.decision_function(X).T)
        outputs = np.repeat(self.b[:, None], X.shape[0], axis=1)
        magnitudes = np.zeros(outputs.shape)
        for pairs, class_model in zip(self.pair_index, self._class_models, strict=True):
            class_sums = class_model.decision_function(X).T
            outputs[pairs] += class_sums
            magnitudes[pairs] += np.abs(class_sums)
        # The sums of a pair's two classes can cancel. Where that loses accuracy, evaluate the pair as one sum.
        is_sensitive = find_sensitive_rows(outputs.reshape(-1, 1), EPS * magnitudes.reshape(-1, 1))
        is_sensitive = is_sensitive.reshape(outputs.shape)
        for pair in np.flatnonzero(is_sensitive.any(axis=1)).tolist():
            rows = np.flatnonzero(is_sensitive[pair])
            outputs[pair, rows] = self._build_pair_model(pair).decision_function(X[rows])
        return outputs

    @property
    def supports_float32_filter(self) -> bool:
        """Whether `predict_if_certain` is available."""
        return self.float32_error_bound is not None

    def predict_if_certain(self, X: Matrix) -> Indices:
        """Return for each row of `X` the class that wins all its pairs by more than the float32 error, or −1."""
        assert self.float32_error_bound is not None
        with np.errstate(over="ignore"):
            outputs, row_offsets = self.compute_float32_outputs(X)
        return _find_certain_winners(outputs, *self.float32_error_bound, row_offsets, self.class_count)

    def compute_float32_outputs(self, X: Matrix) -> tuple[Array, Array]:
        """Return `compute_outputs` in float32, at half the cost, and the row offsets on which its error depends."""
        assert self.space is not None
        rows = self.space.prepare_rows(X).to_float32()
        outputs = self.space.evaluate_expansion(rows, self.coef, (self.class_starts[1:], self.pair_index))
        outputs += self.b[:, None]
        return outputs, rows.row_offsets

    @cached_property
    def float32_error_bound(self) -> tuple[Array, Array] | None:
        """(p, q) such that each pair's float32 error is below p + q·|row_offset|, or None if that is too large."""
        space = self.space
        if not isinstance(space, GaussianSpace) or space.float32_errors is None:
            return None
        error_slope, error_constant = space.float32_errors
        pair_count = len(self.b)
        pairs = self._get_coefficient_pairs().ravel()
        magnitudes = np.abs(self.coef)
        l1_norms = np.bincount(pairs, magnitudes.ravel(), pair_count)
        vector_errors = error_slope * space.half_squared_norms + error_constant
        constants = np.bincount(pairs, (magnitudes * vector_errors[:, None]).ravel(), pair_count)
        slopes = error_slope * l1_norms
        if not np.max(constants + slopes * np.median(space.half_squared_norms)) < MAX_FLOAT32_ERROR:
            return None
        return constants + FLOAT32_UNDERFLOW_ERROR, slopes

    def _get_coefficient_pairs(self) -> Array:
        """Return the class pair of each entry of `coef`."""
        return np.repeat(self.pair_index, np.diff(self.class_starts), axis=0)

    def _build_pair_model(self, pair: int) -> Model:
        classes, columns = np.nonzero(self.pair_index == pair)
        class_rows = [np.arange(self.class_starts[index], self.class_starts[index + 1]) for index in classes]
        rows = np.concatenate(class_rows)
        coef = self.coef[rows, columns.repeat(list(map(len, class_rows)))]
        return replace(self._select_vectors(rows), coef=coef, b=self.b[pair])

    def _select_vectors(self, rows: Indices | slice) -> Model:
        model = self.model
        support = None if model.support is None else model.support[rows]
        vectors = None if model.vectors is None else model.vectors[rows]
        return replace(model, support=support, vectors=vectors, coef=self.coef[rows])

    @cached_property
    def _expansion(self) -> KernelExpansion:
        assert self.space is not None
        return KernelExpansion(self.space, self.coef, get_margin(self.coef), (self.class_starts[1:], self.pair_index))

    @cached_property
    def _dense_model(self) -> Model:
        """The model with a column per class pair."""
        coef = np.zeros((len(self.coef), len(self.b)))
        np.put_along_axis(coef, self._get_coefficient_pairs(), self.coef, axis=1)
        return replace(self.model, coef=coef, b=self.b)

    @cached_property
    def _class_models(self) -> list[Model]:
        """A model of each class's support vectors."""
        class_slices = map(slice, self.class_starts[:-1], self.class_starts[1:], strict=True)
        return list(map(self._select_vectors, class_slices))


@jit_fma
def _find_certain_winners(
    outputs: Array, error_constants: Vector, error_slopes: Vector, row_offsets: Array, class_count: int
) -> Indices:
    row_count = len(row_offsets)
    win_counts = np.zeros((class_count, row_count), np.intp)
    pair = 0
    for r in range(class_count):
        for s in range(r + 1, class_count):
            for row in range(row_count):
                error = error_constants[pair] - error_slopes[pair] * row_offsets[row]  # offsets are at most 0
                win_counts[r, row] += outputs[pair, row] > error
                win_counts[s, row] += outputs[pair, row] < -error
            pair += 1
    winners = np.full(row_count, -1)
    for r in range(class_count):
        for row in range(row_count):
            if win_counts[r, row] == class_count - 1:
                winners[row] = r
    return winners
