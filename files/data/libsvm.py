"""Read LIBSVM's text format: `label index:value index:value ... # comment`."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Vector
from ...core.conversion_checks import MAX_CONSECUTIVE_INTEGER, is_rounded_integer
from ...core.errors import InvalidInput, TooLarge
from ..remedies import DROP_UNSEEN, SET_INDEX_BASE
from .dataset import MAX_FEATURE_COUNT, Dataset, Layout
from .labels import finalize_labels
from .libsvm_gram import find_gram_row_order
from .options import ReadOptions
from .table.number_parser import MAX_QUOTED_LENGTH, format_rounding_error
from .text import TextFile

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_PAIR = rf"[0-9]++:{_NUMBER}"
_SEPARATOR = r"(?:\s++|$)"
# Matches the longest valid prefix of a line, so the match ends at the first syntax error.
_LINE = re.compile(
    rf"(?:(?P<label>{_NUMBER}){_SEPARATOR})?+(?:qid:[0-9]++{_SEPARATOR})?+(?P<pairs>(?:{_PAIR}{_SEPARATOR})*+)"
)
_SIGNATURE = re.compile(r"\s*([^\s;:]+\s+)?(qid:\d+\s+)?\d+:[^\s:;,]*(,\d+)?(\s|$)")
_SNIFFED_LINE_COUNT = 200  # an all-zero row is only a label, and a sorted file can start with many of them
_PRECOMPUTED_NOTE = "Read as LIBSVM's precomputed format: a Gram matrix, in the order of the serial numbers 0:i."


class _ParsedRows(NamedTuple):
    """Each row's line number and label (NaN if absent), and CSR arrays with the file's own indices."""

    line_numbers: NDArray[np.int64]
    labels: Vector
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: Vector

    def describe_row(self, row: int) -> str:
        """Return the location of a row, for an error message."""
        return f"Line {self.line_numbers[row]}"

    def describe_entry(self, entry: int) -> str:
        """Return the location of `values[entry]`, for an error message."""
        return self.describe_row(int(np.searchsorted(self.indptr, entry, side="right")) - 1)


def looks_like_libsvm(text: TextFile) -> bool:
    """Return whether one of the first lines starts like a LIBSVM row."""
    return any(map(_SIGNATURE.match, text.read_first_lines(_SNIFFED_LINE_COUNT)))


def read_libsvm(text: TextFile, options: ReadOptions) -> Dataset:
    """Return the dataset in a LIBSVM file, with `X` as a CSR matrix."""
    options.reject_column_options("A LIBSVM file")
    parsed = _parse_rows(text)
    _require_representable_numbers(parsed, text)
    X = _build_matrix(parsed)
    row_count = X.shape[0]
    y, unlabeled = finalize_labels(parsed.labels, row_count, parsed.describe_row, options)

    may_be_gram_matrix = options.like is None and options.index_base != 0
    if may_be_gram_matrix and (row_order := find_gram_row_order(X)) is not None:
        return Dataset(
            X[row_order][:, 1:],
            None if y is None else y[row_order],
            unlabeled[row_order],
            Layout(row_count, index_base=1),
            is_precomputed=True,
            notes=(_PRECOMPUTED_NOTE,),
        )

    has_serial_numbers = _has_serial_numbers(X.indices, options)
    index_base = 1 if has_serial_numbers else _infer_index_base(X.indices, options)
    feature_count = options.like.width if options.like else max(X.shape[1] - index_base, 1)
    if not options.drop_unseen:
        feature_indices = np.maximum(X.indices, 1) if has_serial_numbers else X.indices
        _reject_unseen_indices(feature_indices, index_base, feature_count, parsed)
    X.resize(row_count, index_base + feature_count)
    layout = options.like or Layout(feature_count, index_base=index_base)
    return Dataset(X[:, index_base:], y, unlabeled, layout, is_precomputed=has_serial_numbers)


def _iterate_data_lines(text: TextFile) -> Iterator[tuple[int, str]]:
    """Yield the number and the content, without its comment, of each line that has any."""
    for line_number, line in enumerate(text, text.first_line_number):
        if content := line.partition("#")[0].strip():
            yield line_number, content


def _parse_rows(text: TextFile) -> _ParsedRows:
    """Parse every line, or raise at the first syntax error."""
    line_numbers = array("q")
    labels = array("d")
    indptr = array("q", [0])
    indices = array("i")
    values = array("d")
    for line_number, line in _iterate_data_lines(text):
        match = _LINE.match(line)
        assert match  # every part of the pattern is optional
        if match.end() < len(line):
            expected = "index:value, as in 3:0.5" if match.end() else "a numeric label, as in +1"
            token = line[match.end() :].split()[0][:MAX_QUOTED_LENGTH]
            raise InvalidInput(f"Line {line_number}: expected {expected}, but found {token!r}. Correct it.")
        fields = match["pairs"].replace(":", " ").split()
        indices.fromlist(_parse_indices(fields[::2], line_number))
        values.fromlist(list(map(float, fields[1::2])))
        line_numbers.append(line_number)
        labels.append(float(match["label"] or "nan"))
        indptr.append(len(indices))
    return _ParsedRows(*map(np.asarray, (line_numbers, labels, indptr, indices, values)))


def _parse_indices(fields: list[str], line_number: int) -> list[int]:
    """Return one line's feature indices, or raise if one exceeds the limit."""
    try:
        indices = list(map(int, fields))
    except ValueError:  # more digits than Python converts
        raise _build_index_error(line_number, max(fields, key=len)) from None
    if indices and max(indices) >= MAX_FEATURE_COUNT:
        raise _build_index_error(line_number, str(max(indices)))
    return indices


def _build_index_error(line_number: int, index: str) -> TooLarge:
    """Return the error for a feature index that exceeds the limit."""
    return TooLarge(
        f"Line {line_number}: feature index {index[:MAX_QUOTED_LENGTH]} exceeds the limit of "
        f"{MAX_FEATURE_COUNT - 1:,}. "
        "Renumber the features that occur as 1, 2, 3, ..., or hash them into fewer columns."
    )


def _require_representable_numbers(parsed: _ParsedRows, text: TextFile) -> None:
    """Raise if a value or a label overflows float64, or is an integer that float64 rounds."""
    is_infinite_value = np.isinf(parsed.values)
    if is_infinite_value.any():
        entry = int(is_infinite_value.argmax())
        location = parsed.describe_entry(entry)
        raise InvalidInput(f"{location}: the value at index {parsed.indices[entry]} overflows float64. Rescale it.")
    is_infinite_label = np.isinf(parsed.labels)
    if is_infinite_label.any():
        location = parsed.describe_row(int(is_infinite_label.argmax()))
        raise InvalidInput(f"{location}: the label overflows float64. Use a small number.")
    max_value = np.abs(parsed.values).max(initial=0)
    max_label = np.nanmax(np.abs(parsed.labels), initial=0)
    if max(max_value, max_label) >= MAX_CONSECUTIVE_INTEGER:
        _reject_rounded_integers(text)


def _reject_rounded_integers(text: TextFile) -> None:
    """Raise at the first label or value that is an integer and that float64 rounds."""
    for line_number, line in _iterate_data_lines(text):
        for field in line.split():
            index, _, value = field.rpartition(":")
            if index != "qid" and is_rounded_integer(value):
                raise InvalidInput(f"Line {line_number}: {format_rounding_error(value)}")


def _build_matrix(parsed: _ParsedRows) -> csr_matrix:
    """Return the CSR matrix whose column j holds the file's index j, or raise if a row repeats an index."""
    from scipy.sparse import csr_matrix

    shape = (len(parsed.line_numbers), int(parsed.indices.max(initial=0)) + 1)
    X = csr_matrix((parsed.values, parsed.indices, parsed.indptr), shape=shape)
    X.sort_indices()
    if not X.has_canonical_format:
        repeated_entries = np.flatnonzero(np.diff(X.indices) == 0) + 1
        entry = np.setdiff1d(repeated_entries, parsed.indptr)[0]  # a row's first entry repeats nothing
        raise InvalidInput(f"{parsed.describe_entry(entry)}: index {X.indices[entry]} appears twice. Keep one.")
    return X


def _has_serial_numbers(indices: NDArray[np.int32], options: ReadOptions) -> bool:
    """Return whether index 0 of a file for prediction is the precomputed format's serial number."""
    if not options.precomputed or options.like is None:
        return False
    index_base = options.like.index_base if options.index_base is None else options.index_base
    return index_base == 1 or (index_base is None and indices.max(initial=0) == options.like.width)


def _infer_index_base(indices: NDArray[np.int32], options: ReadOptions) -> int:
    """Return the first feature index: from `options`, else from the training layout, else from `indices`."""
    if options.index_base is not None:
        return options.index_base
    if options.like is not None and options.like.index_base is not None:
        return options.like.index_base
    if indices.min(initial=1) == 0:
        return 0
    if options.like is not None and indices.max(initial=0) < options.like.width:
        raise InvalidInput(
            t"The model was not trained on a LIBSVM file, and these indices could be zero-based or one-based. "
            t"Set {SET_INDEX_BASE} to 0 or 1."
        )
    return 1


def _reject_unseen_indices(
    indices: NDArray[np.int32], index_base: int, feature_count: int, parsed: _ParsedRows
) -> None:
    """Raise if an index is outside the `feature_count` features that start at `index_base`."""
    last_index = index_base + feature_count - 1
    is_unseen = (indices < index_base) | (indices > last_index)
    if is_unseen.any():
        entry = int(is_unseen.argmax())
        raise InvalidInput(
            t"{parsed.describe_entry(entry)}: index {indices[entry]} is outside the feature range, {index_base} to "
            t"{last_index}. If this file has another first index, pass {SET_INDEX_BASE}; to omit features that "
            t"are absent from the training data, pass {DROP_UNSEEN}."
        )
