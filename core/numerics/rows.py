"""Operations on the rows of a dense or CSR matrix."""

import numpy as np
from scipy import sparse

from ..arrays import Array, Indices, Matrix, Vector
from ..runtime.jit import jit_reassociate, jit_strict
from .double_double import get_csr_arrays, make_read_only_view

# Multipliers from SplitMix64 (Steele, Lea and Flood 2014).
HASH_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
HASH_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


def compute_column_range(X: Matrix) -> tuple[Vector, Vector]:
    """Return the minimum and maximum of each column of `X`."""
    return summarize_columns(X)[:2]


def summarize_columns(X: Matrix) -> tuple[Vector, Vector, Vector, int]:
    """Return the minimum, maximum and mean of each column of `X`, and the total number of non-zeros."""
    return _summarize_csr_columns(*get_csr_arrays(X), X.shape[1])


@jit_strict
def _summarize_csr_columns(
    values: Vector, starts: Array, columns: Array, column_count: int
) -> tuple[Vector, Vector, Vector, int]:
    minima = np.empty(column_count)
    maxima = np.empty(column_count)
    mean = np.zeros(column_count)
    nonzero_counts = np.zeros(column_count)
    minima[:] = np.inf
    maxima[:] = -np.inf
    row_count = len(starts) - 1
    nonzero_count = 0.0
    if len(values) == row_count * column_count:
        for row in range(row_count):
            row_values = values[row * column_count :]
            for column in range(column_count):
                minima[column] = min(minima[column], row_values[column])
                maxima[column] = max(maxima[column], row_values[column])
                mean[column] = mean[column] + row_values[column]
                nonzero_counts[column] = nonzero_counts[column] + (row_values[column] != 0)
    else:
        for k in range(len(values)):
            column = columns[k]
            value = values[k]
            minima[column] = min(minima[column], value)
            maxima[column] = max(maxima[column], value)
            mean[column] = mean[column] + value
            nonzero_counts[column] = nonzero_counts[column] + (value != 0)
    for column in range(column_count):
        if nonzero_counts[column] < row_count:
            minima[column] = min(minima[column], 0.0)
            maxima[column] = max(maxima[column], 0.0)
        mean[column] = min(max(mean[column] / row_count, minima[column]), maxima[column])
        nonzero_count = nonzero_count + nonzero_counts[column]
    return minima, maxima, mean, int(nonzero_count)


def choose_exact_origin(minima: Vector, maxima: Vector) -> Vector:
    """Return the midpoint of each column whose range is small relative to its offset, and 0 for the others.

    By Sterbenz's lemma, floats within a factor of 2 of each other subtract exactly, so the translation has no
    rounding error. A column that contains 0 is not translated, which preserves sparsity.
    """
    midpoints = (minima + maxima) / 2
    return np.where(maxima - minima <= np.abs(midpoints) / 2, midpoints, 0.0)


def translate_rows(X: Matrix, origin: Vector) -> Matrix:
    """Return X − origin, in the storage format of `X`."""
    if not np.count_nonzero(origin):
        return X
    if sparse.issparse(X):
        return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    return X - origin


def scale_dense_rows(X: Array, centre: Vector, factors: Vector) -> Vector:
    """Return (X − centre)·factors as a flat array."""
    return _scale_dense_values(make_read_only_view(X), centre, factors)


@jit_strict
def _scale_dense_values(values: Vector, centre: Vector, factors: Vector) -> Vector:
    scaled = np.empty(len(values))
    for start in range(0, len(values), len(centre)):
        row_values = values[start:]
        out = scaled[start:]
        for column in range(len(centre)):
            out[column] = (row_values[column] - centre[column]) * factors[column]
    return scaled


def scale_sparse_rows(X: Matrix, factors: Vector) -> tuple[Vector, Indices, Indices]:
    """Return the CSR arrays (values, row starts, columns) of the non-zeros of X·factors."""
    return _scale_csr_values(*get_csr_arrays(X), factors)


@jit_strict
def _scale_csr_values(
    values: Vector, starts: Array, columns: Array, factors: Vector
) -> tuple[Vector, Indices, Indices]:
    scaled = np.empty(len(values))  # pages are committed on first write
    scaled_columns = np.empty(len(values), np.intp)
    scaled_starts = np.zeros(len(starts), np.intp)
    nonzero_count = 0
    for row in range(len(starts) - 1):
        row_values = values[starts[row] : starts[row + 1]]
        row_columns = columns[starts[row] * (len(columns) == len(values)) :]
        for k in range(len(row_values)):
            scaled[np.uintp(nonzero_count)] = row_values[k]
            scaled_columns[np.uintp(nonzero_count)] = row_columns[k]
            nonzero_count += row_values[k] != 0
        scaled_starts[row + 1] = nonzero_count
    for k in range(nonzero_count):
        scaled[k] *= factors[np.uintp(scaled_columns[k])]
    return scaled[:nonzero_count], scaled_starts, scaled_columns[:nonzero_count]


def compute_squared_norms(X: Matrix) -> Vector:
    """Return the squared Euclidean norm of each row of `X`."""
    return sum_squares_by_row(*get_csr_arrays(X)[:2])


@jit_reassociate
def sum_squares_by_row(values: Vector, starts: Array) -> Vector:
    """Return the sum of squares of each segment starts[i]:starts[i + 1] of `values`."""
    sums = np.empty(len(starts) - 1)
    for row in range(len(sums)):
        row_values = values[starts[row] : starts[row + 1]]
        total = 0.0
        for k in range(len(row_values)):
            total += row_values[k] * row_values[k]
        sums[row] = total
    return sums


def count_max_row_terms(X: Matrix) -> int:
    """Return the maximum number of stored entries in a row of `X`."""
    return int(np.diff(X.indptr).max(initial=0) if sparse.issparse(X) else X.shape[1])


def find_first_duplicates(X: Matrix) -> Indices:
    """Return, for each row of `X`, the index of the first row equal to it."""
    return find_duplicates_and_hashes(X)[0]


def find_duplicates_and_hashes(X: Matrix) -> tuple[Indices, Array]:
    """Return `find_first_duplicates` and a hash of each row of `X`.

    The hash is the same for dense and sparse storage.
    """
    return _hash_csr_rows(*get_csr_arrays(X))


@jit_strict
def _hash_csr_rows(values: Vector, starts: Array, columns: Array) -> tuple[Indices, Array]:
    """Find duplicate rows with an open-addressing hash table and linear probing."""
    row_count = len(starts) - 1
    has_column_per_entry = len(columns) == len(values)
    hash_bits = 1
    while 1 << hash_bits < 2 * row_count:
        hash_bits += 1
    hash_table = np.zeros(1 << hash_bits, np.intp)
    first_duplicates = np.empty(row_count, np.intp)
    hashes = np.empty(row_count, np.uint64)
    for row in range(row_count):
        row_values = values[starts[row] : starts[row + 1]]
        row_columns = columns[starts[row] * has_column_per_entry :]
        row_hash = np.uint64(0)
        for k in range(len(row_values)):
            term = np.float64(row_values[k] + 0.0).view(np.uint64)
            term = (term ^ (term >> np.uint64(31))) * (HASH_GOLDEN_RATIO + np.uint64(2 * row_columns[k]))
            row_hash += (term ^ (term >> np.uint64(29))) * HASH_MULTIPLIER
        hashes[row] = row_hash
        slot = np.intp(row_hash >> np.uint64(64 - hash_bits))
        while hash_table[slot]:  # a slot holds a row index plus 1, or 0 if it is empty
            other_row = hash_table[slot] - 1
            other_start = starts[other_row]
            is_equal = hashes[other_row] == row_hash and starts[other_row + 1] - other_start == len(row_values)
            for k in range(len(row_values) if is_equal else 0):
                is_equal &= row_values[k] == values[other_start + k]
                is_equal &= row_columns[k] == columns[other_start * has_column_per_entry + k]
            if is_equal:
                break
            slot = (slot + 1) & (len(hash_table) - 1)
        hash_table[slot] = hash_table[slot] or row + 1
        first_duplicates[row] = hash_table[slot] - 1
    return first_duplicates, hashes
