"""Checks for input that NumPy or SciPy would convert to other values, or index out of bounds, without an error."""

import re
from collections.abc import Callable
from string.templatelib import Template

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix
from .errors import InvalidInput
from .messages import Location, Parameter

MAX_CONSECUTIVE_INTEGER = 2.0**53  # float64 represents every integer up to this magnitude
_INTEGER = re.compile(r"\s*[-+]?\d+\s*")

type Position = tuple[int | np.integer, ...]


def format_position(position: Position) -> Template:
    """Return " at row i, column j" for a message, with as many axes as `position` has."""
    return t" at {Location(*map(int, position[:2]))}" if position else t""


def locate_entry(values: Matrix, flat_index: int) -> Position:
    """Return the position of an entry of a dense array, or of a CSR matrix's `data`."""
    if sparse.issparse(values):
        return np.searchsorted(values.indptr, flat_index, side="right") - 1, values.indices[flat_index]
    return np.unravel_index(flat_index, values.shape)


def require_unmasked(values: object, name: str) -> None:
    """Reject a masked array with a masked entry, or a list of such rows: `np.asarray` discards the mask."""
    if type(values) is np.ndarray:
        return
    is_list = isinstance(values, list | tuple)
    for row, part in enumerate(values if isinstance(values, list | tuple) else [values]):
        if isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part):
            position = locate_entry(part, int(np.ma.getmaskarray(part).argmax()))
            location = format_position((row, *position) if is_list else position)
            raise InvalidInput(
                t"{Parameter(name)} has a masked value{location}; remove or fill in that value.", kind="masked"
            )


def is_rounded_integer(value: object) -> bool:
    """Return whether `value` is an integer, or the text of one, that float64 does not represent."""
    text = str(value)
    return _INTEGER.fullmatch(text) is not None and int(text) != float(text)


def find_rounded_integer(converted: Array, get_originals: Callable[[], Array]) -> tuple[int, object] | None:
    """Return the flat index and value of the first integer that changed in `converted`, its float64 copy."""
    is_large = np.abs(converted) >= MAX_CONSECUTIVE_INTEGER
    if not np.count_nonzero(is_large):
        return None
    originals = get_originals()
    candidates = np.flatnonzero(is_large & np.isfinite(converted)).tolist()
    return next(((i, originals.flat[i]) for i in candidates if is_rounded_integer(originals.flat[i])), None)


def require_exact_integers(values: object, converted: Matrix, name: str) -> None:
    """Reject an integer of `values` that differs from its entry in `converted` (in `data`, for a CSR matrix)."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fb":
        return
    stored = converted.data if sparse.issparse(converted) else converted
    if rounded := find_rounded_integer(stored, lambda: as_objects(values)):
        flat_index, value = rounded
        location = format_position(locate_entry(converted, flat_index))
        raise InvalidInput(
            t"{Parameter(name)} has the integer {value}{location}, which float64 rounds to "
            t"{stored.flat[flat_index]:.0f}. Subtract an offset, or convert to float to accept the rounding.",
            kind="rounded_integer",
        )


def as_objects(values: object) -> Array:
    """Return the entries as an array, without promoting a list's or a data frame's entries to a common type."""
    if isinstance(values, np.ndarray):
        return values
    return np.asarray(values.astype(object) if hasattr(values, "astype") else values, dtype=object)


def require_valid_indices(X: Matrix, name: str) -> None:
    """Reject a sparse matrix whose index arrays point outside it, before compiled code follows them.

    SciPy's `check_format` modifies its matrix, skips `indptr` if that ends in 0, and does not exist for COO.
    """
    if X.format == "coo":
        for axis, (indices, size) in enumerate(zip(X.coords, X.shape, strict=True)):
            _require_in_range(indices, len(X.data), size, f"{name}.coords[{axis}]")
    elif X.format in ("csr", "csc", "bsr"):
        block_height, block_width = X.blocksize if X.format == "bsr" else (1, 1)
        shape = (X.shape[0] // block_height if X.ndim == 2 else 1, X.shape[-1] // block_width)
        major_size, minor_size = shape[::-1] if X.format == "csc" else shape
        indptr = X.indptr
        if (
            indptr.shape != (major_size + 1,)
            or indptr[0] != 0
            or indptr[-1] > len(X.data)
            or np.count_nonzero(indptr[1:] < indptr[:-1])
        ):
            raise InvalidInput(
                f"{name}.indptr is malformed: expected {major_size + 1} non-decreasing offsets, "
                f"from 0 to at most len({name}.data) = {len(X.data)}."
            )
        _require_in_range(X.indices[: indptr[-1]], indptr[-1], minor_size, f"{name}.indices")


def _require_in_range(indices: Array, count: int, size: int, name: str) -> None:
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        raise InvalidInput(f"{name} is malformed: expected {count} integers, not {indices.shape} of {indices.dtype}.")
    if count and (indices.min() < 0 or indices.max() >= size):
        entry = int(np.argmax((indices < 0) | (indices >= size)))
        raise InvalidInput(f"{name}[{entry}] is {indices[entry]}, outside the valid range 0 to {size - 1}.")
