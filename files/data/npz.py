"""Read NumPy archives: labels `y`, and a dense `X` or a CSR matrix as `data`, `indices`, `indptr` and `shape`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Array
from ...core.conversion_checks import require_exact_integers
from ...core.errors import InvalidInput, TooLarge
from ..remedies import USE_NO_LABELS
from .dataset import MAX_FEATURE_COUNT, Dataset, Layout
from .labels import clear_missing_marks, finalize_labels, has_text_labels
from .options import ReadOptions
from .preprocessing import preprocess_dataset, reject_missing_values

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_ARRAY_NAMES = ("X", "y", "format", *_CSR_PARTS)


def read_npz(content: bytes, options: ReadOptions) -> Dataset:
    """Return the dataset in an npz archive."""
    options.reject_column_options("An npz file")
    return read_arrays(_load_arrays(content), options)


def read_arrays(arrays: dict[str, Array], options: ReadOptions, notes: tuple[str, ...] = ()) -> Dataset:
    """Return the dataset in the arrays `y`, and `X` or the CSR parts."""
    X = _convert_dense_features(arrays["X"], options) if "X" in arrays else _build_sparse_features(arrays)
    row_count, feature_count = X.shape
    if not row_count or not feature_count:
        raise InvalidInput(f"The features have shape {X.shape}, so there is no data. Save them again.")
    if feature_count > MAX_FEATURE_COUNT:
        raise TooLarge(
            f"{feature_count:,} features exceed the limit of {MAX_FEATURE_COUNT:,}. Drop the unused columns."
        )
    if options.like and feature_count != options.like.width:
        raise InvalidInput(
            f"The file has {feature_count} features and the model has {options.like.width}. Save the same columns."
        )
    labels = _convert_labels(arrays["y"], row_count) if "y" in arrays and options.labeled else None
    if labels is None and options.labeled and not options.like:
        raise InvalidInput(t"There is no array 'y'. Save the labels under that name, or pass {USE_NO_LABELS}.")
    if labels is not None and has_text_labels(labels):
        labels = clear_missing_marks(labels, options)
    y, unlabeled = finalize_labels(labels, row_count, lambda row: f"y[{row}]", options)
    layout = options.like or Layout(feature_count, text_labels=has_text_labels(y))
    return preprocess_dataset(Dataset(X, y, unlabeled, layout, notes=notes), None, options)


def _load_arrays(content: bytes) -> dict[str, Array]:
    """Return the feature and label arrays by name, without unpickling."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            names = archive.files
            arrays = {name: np.asarray(archive[name]) for name in names if name in _ARRAY_NAMES}
    except MemoryError as error:
        raise TooLarge(f"The arrays do not fit in memory ({error}). Save a subset, or a CSR matrix.") from error
    except Exception as error:  # zipfile, zlib and NumPy's header parser share no narrower base
        raise InvalidInput(
            f"Cannot load the arrays ({error}). Save them again as numbers or text, not as Python objects."
        ) from error
    if "X" not in arrays and not all(part in arrays for part in _CSR_PARTS):
        raise InvalidInput(f"The arrays are {names}. Save the features as 'X', or as CSR parts {_CSR_PARTS}.")
    return arrays


def _convert_to_finite_floats(name: str, values: Array, allow_nan: bool = False) -> NDArray[np.float64]:
    """Return the array `name` as float64, or raise if a value is not finite or would be rounded."""
    if values.dtype.kind not in "biuf":
        raise InvalidInput(f"{name!r} holds {values.dtype}. Save it as real numbers.")
    numbers = values.astype(np.float64, copy=False)
    is_invalid = np.isinf(numbers) if allow_nan else ~np.isfinite(numbers)
    if is_invalid.any():
        index = np.argwhere(is_invalid)[0].tolist()
        raise InvalidInput(f"{name}{index} is {numbers[tuple(index)]}. Fill in a value, or remove the row.")
    require_exact_integers(values, numbers, name)
    return numbers


def _convert_dense_features(X: Array, options: ReadOptions) -> NDArray[np.float64]:
    """Return `X` as a float64 matrix."""
    if X.ndim != 2:
        raise InvalidInput(f"'X' has shape {X.shape}. Save it with a row per sample and a column per feature.")
    X = _convert_to_finite_floats("X", X, allow_nan=True)
    reject_missing_values(np.isnan(X), lambda row, column: f"X[{row}, {column}] is nan", options)
    return X


def _build_sparse_features(arrays: dict[str, Array]) -> csr_matrix:
    """Return the canonical float64 CSR matrix that `arrays` describes, after validating its indices."""
    from scipy.sparse import csr_matrix

    # scipy.sparse.save_npz uses the same names for CSC, which would read as the transpose.
    if "format" in arrays and arrays["format"].tolist() not in ("csr", b"csr"):
        raise InvalidInput(f"The matrix has format {arrays['format'].tolist()!r}. Save X.tocsr() instead.")
    data = _convert_to_finite_floats("data", arrays["data"])
    indices = arrays["indices"]
    indptr = arrays["indptr"]
    shape = arrays["shape"]
    if any(part.dtype.kind not in "iu" or part.ndim != 1 for part in (indices, indptr, shape)):
        raise InvalidInput("'indices', 'indptr' and 'shape' must be vectors of integers. Save them again.")
    if (indptr[1:] < indptr[:-1]).any():
        raise InvalidInput("'indptr' decreases, so the CSR matrix is damaged. Save it again.")
    try:
        X = csr_matrix((data, indices, indptr), shape=tuple(shape.tolist()))
        X.check_format(full_check=True)
    except (ValueError, OverflowError) as error:
        raise InvalidInput(f"The CSR matrix is damaged ({error}). Save it again.") from error
    if not X.has_canonical_format and arrays["data"].dtype.kind != "f":
        X.data = arrays["data"][: X.nnz]  # sum repeated indices in the saved dtype, as toarray() does
    X.sum_duplicates()
    X.data = _convert_to_finite_floats("data", X.data)
    return X


def _convert_labels(y: Array, row_count: int) -> Array:
    """Return `y` as a vector of `row_count` numbers or strings."""
    if y.shape not in ((row_count,), (row_count, 1)):
        raise InvalidInput(f"'y' has shape {y.shape}, but there are {row_count} rows. Save one label for each.")
    if y.dtype.kind == "S":
        y = np.strings.decode(y, "utf-8", "backslashreplace")
    if y.dtype.kind not in "biufU" or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise InvalidInput(f"'y' ({y.dtype}) must hold finite numbers or text. Save it again.")
    return y.ravel().astype(np.float64) if y.dtype.kind == "f" else y.ravel()
