"""Read MAT-files up to version 7: one matrix of features and one vector of labels, under any names."""

import io
import math
from collections.abc import Mapping

import numpy as np

from ...core.arrays import Array
from ...core.errors import InvalidInput, TooLarge
from ..decompression import check_expanded_size
from .dataset import Dataset
from .npz import read_arrays
from .options import ReadOptions

type Shapes = Mapping[str, tuple[int, ...]]

_FEATURE_NAMES = ("x", "data", "fea", "features")
_LABEL_NAMES = ("y", "label", "labels", "gnd", "target")
_BYTES_PER_ENTRY = 8


def is_mat_file(content: bytes) -> bool:
    """Return whether `content` starts with the header of a MAT-file of version 5 or later."""
    return content.startswith(b"MATLAB ") and content[126:128] in (b"IM", b"MI")


def read_mat_file(content: bytes, options: ReadOptions) -> Dataset:
    """Return the dataset in a MAT-file."""
    from scipy import sparse
    from scipy.io import loadmat, whosmat

    options.reject_column_options("A MAT-file")
    try:
        variables = whosmat(io.BytesIO(content), chars_as_strings=True)
        names = _select_variables({name: shape for name, shape, _ in variables}, options)
        entry_counts = [math.prod(shape) for name, shape, kind in variables if name in names and kind != "sparse"]
        check_expanded_size(_BYTES_PER_ENTRY * sum(entry_counts), len(content))
        loaded = loadmat(io.BytesIO(content), variable_names=names, spmatrix=False)
        X, *labels = (loaded[name] for name in names)
        arrays = (
            {"y": _convert_label_vector(labels[0].toarray() if sparse.issparse(labels[0]) else labels[0])}
            if labels
            else {}
        )
        if sparse.issparse(X):
            X.check_format(full_check=True)
    except InvalidInput, TooLarge, MemoryError:
        raise
    except NotImplementedError as error:
        raise InvalidInput("MAT-files of version 7.3 are not supported. Save it with save(..., '-v7').") from error
    except Exception as error:  # SciPy's reader raises several unrelated types
        raise InvalidInput(f"The MAT-file is damaged or truncated ({error}). Save it again.") from error

    note = f"Read the features from {names[0]!r}" + (f" and the labels from {names[1]!r}" if labels else "")
    if labels and X.shape[0] != len(arrays["y"]) == X.shape[1]:
        X = X.T
        note += ", with one sample in each column"
    if sparse.issparse(X):
        X = X.tocsr()
        arrays |= {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": np.array(X.shape)}
    else:
        arrays["X"] = X
    return read_arrays(arrays, options, notes=(f"{note}.",))


def _select_variables(shapes: Shapes, options: ReadOptions) -> list[str]:
    """Return the name of the features, followed by that of the labels if they are needed and present."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    vectors = [name for name, shape in shapes.items() if math.prod(shape) == max(shape, default=0) > 1]
    feature_names = [name for name in shapes if name.casefold() in _FEATURE_NAMES] or matrices
    label_names = [name for name in shapes if name.casefold() in _LABEL_NAMES] or vectors
    label_names = [name for name in label_names if options.labeled and name not in feature_names]
    lacks_labels = options.labeled and options.like is None and not label_names
    if len(feature_names) != 1 or len(label_names) > 1 or lacks_labels:
        raise InvalidInput(f"The variables are {dict(shapes)!r:.300}. Save the features as X and the labels as y.")
    return feature_names + label_names


def _convert_label_vector(y: Array) -> Array:
    """Return a row vector, a column vector, a character matrix or a cell array of labels as a vector."""
    if y.dtype.kind == "O":
        y = np.array([cell.item() if cell.size else "" for cell in y.flat])
    if y.dtype.kind == "U":
        y = np.strings.rstrip(y)  # MATLAB pads the rows of a character matrix
    return y.ravel() if 1 in y.shape else y
