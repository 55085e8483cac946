"""The data of the test set: stored generated arrays, and the sets that ship with scikit-learn."""

import hashlib
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Vector

GENERATED_DATA_PATH = Path(__file__).with_name("generated.npz")


class DataSet(NamedTuple):
    """Rows `X`, with targets `y` and weights `sample_weight` where the set has them."""

    X: Array
    y: Vector
    sample_weight: Vector | None = None

    def compute_checksum(self) -> str:
        """Return the SHA-256 digest of the values as little-endian float64, shortened to 16 hexadecimal digits."""
        digest = hashlib.sha256(repr(self.X.shape).encode())
        for values in self:
            digest.update(b"" if values is None else np.ascontiguousarray(values, dtype="<f8").tobytes())
        return digest.hexdigest()[:16]


@cache
def load_data_set(name: str) -> DataSet:
    """Return the data set `name`.

    A scikit-learn set is named by its loader and any of the suffixes ":standardized", ":binary" (odd classes against
    even ones) and ":N" (N evenly spaced rows), as in "digits:binary:400". Any other name is in the stored archive.
    """
    source, *options = name.split(":")
    with np.load(GENERATED_DATA_PATH) as archive:
        if f"{source}.X" in archive:
            return DataSet(archive[f"{source}.X"], archive[f"{source}.y"], archive.get(f"{source}.sample_weight"))
    from sklearn import datasets

    keywords = {"scaled": False} if source == "diabetes" else {}
    X, y = getattr(datasets, f"load_{source}")(return_X_y=True, **keywords)
    for option in options:
        if option == "standardized":
            X = np.column_stack([_standardize_column(column) for column in X.T])
        elif option == "binary":
            y = y % 2
        else:
            rows = np.arange(int(option)) * len(X) // int(option)
            X, y = X[rows], y[rows]
    return DataSet(X, y.astype(np.float64))


def _standardize_column(column: Vector) -> Vector:
    """Every operation here is correctly rounded, so the result is the same on every platform."""
    centered = column - math.fsum(column) / len(column)
    return centered / (math.sqrt(math.fsum(centered * centered) / len(column)) or 1.0)
