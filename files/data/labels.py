"""Parse and validate a column of labels: numbers if all are in decimal notation, and text otherwise."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Array
from ...core.conversion_checks import MAX_CONSECUTIVE_INTEGER
from ...core.errors import InvalidInput
from ..remedies import DROP_MISSING_ADVICE, EXACT_LABELS_ADVICE
from .options import ReadOptions
from .table.number_parser import DescribeLocation, is_missing, looks_numeric

# No leading zeros and no more digits than float64 keeps: "01" and long codes must not merge with others.
_NUMERIC_LABEL = re.compile(r"[-+]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_MISSING_CODES = (-999, -9999)
_ANNOTATION_MARKS = "*?!†'\" "


def normalize_text(cell: str) -> str:
    """Return `cell` without surrounding whitespace, in Unicode normal form C."""
    return unicodedata.normalize("NFC", cell.strip())


def parse_labels(cells: Sequence[str], line_numbers: Sequence[int], decimal: str | None, options: ReadOptions) -> Array:
    """Return the labels in `cells`: float64 with NaN for a missing label, or text with ""."""
    normalized_cells = {cell: normalize_text(cell) for cell in dict.fromkeys(cells)}
    labels = [normalized_cells[cell] for cell in cells]
    if options.like is not None and options.like.text_labels:
        return np.array(labels, dtype=np.str_)

    def describe_label(label: str) -> str:
        return f"{label!r} on line {line_numbers[labels.index(label)]}"

    classes = [label for label in dict.fromkeys(normalized_cells.values()) if label]
    missing_marks = _check_missing_marks(classes, describe_label, options)
    numerals = {
        label: label.replace(decimal or ".", ".").replace("−", "-") for label in classes if label not in missing_marks
    }
    if all(map(_NUMERIC_LABEL.fullmatch, numerals.values())):
        values = {label: float(numeral) for label, numeral in numerals.items()}
        return np.array([values.get(label, np.nan) for label in labels])
    if not options.exact_labels:
        _reject_similar_labels(numerals, describe_label)
    return np.array(["" if label in missing_marks else label for label in labels], dtype=np.str_)


def clear_missing_marks(labels: NDArray[np.str_], options: ReadOptions) -> NDArray[np.str_]:
    """Return an array of text labels with "" in place of each missing-value mark."""
    if options.like is not None:
        return labels
    classes = np.unique(labels[labels != ""]).tolist()

    def describe_label(label: str) -> str:
        return f"{label!r} in y[{(labels == label).argmax()}]"

    missing_marks = _check_missing_marks(classes, describe_label, options)
    return np.where(np.isin(labels, missing_marks), "", labels)


def find_missing_marks(classes: Collection[str]) -> list[str]:
    """Return the distinct labels that denote a missing value."""
    missing_marks = [label for label in classes if is_missing(label)]
    other_labels = [label for label in classes if label not in missing_marks]
    if other_labels and all(map(looks_numeric, other_labels)):
        return missing_marks
    class_names = {"none", "inf"}  # marks that are also common as text labels
    if "+" in classes:
        class_names |= {"-", "--"}
    return [label for label in missing_marks if label.casefold() not in class_names]


def find_missing_labels(cells: Sequence[str], options: ReadOptions) -> list[bool]:
    """Return whether each stripped cell of a label column is empty or a missing-value mark."""
    missing_marks = {"", *([] if options.exact_labels else find_missing_marks(set(cells)))}
    return [cell in missing_marks for cell in cells]


def _check_missing_marks(classes: list[str], describe_label: Callable[[str], str], options: ReadOptions) -> list[str]:
    """Return the labels to read as missing, or raise if `options` does not accept missing labels."""
    missing_marks = [] if options.exact_labels else find_missing_marks(classes)
    if missing_marks and not (options.allow_unlabeled or options.drop_missing):
        raise InvalidInput(
            t"The label {describe_label(missing_marks[0])} marks a missing label. "
            t"{DROP_MISSING_ADVICE} {EXACT_LABELS_ADVICE}"
        )
    return missing_marks


def _reject_similar_labels(numerals: dict[str, str], describe_label: Callable[[str], str]) -> None:
    """Raise if two labels differ only in case, annotation or number format. `numerals` has "." for decimals."""
    labels_by_key: dict[str | float, str] = {}
    for label, numeral in numerals.items():
        folded = unicodedata.normalize("NFKC", numeral).casefold()
        stem = folded.strip(_ANNOTATION_MARKS).rstrip(".") or numeral
        key = float(stem) if _NUMERIC_LABEL.fullmatch(stem) else stem
        similar_label = labels_by_key.setdefault(key, label)
        if similar_label != label:
            raise InvalidInput(
                t"The label {describe_label(label)} resembles {describe_label(similar_label)}. "
                t"Use one spelling. {EXACT_LABELS_ADVICE}"
            )


def finalize_labels(
    labels: Array | None, row_count: int, describe_location: DescribeLocation, options: ReadOptions
) -> tuple[Array | None, NDArray[np.bool_]]:
    """Return a dataset's `y` and `unlabeled`, from `labels` in which NaN or "" denotes a missing label."""
    if labels is None or not options.labeled:
        return None, np.zeros(row_count, dtype=bool)
    if options.numeric_target:
        if has_text_labels(labels):
            raise InvalidInput("The targets are text, and regression needs numbers. Save them as numbers.")
        labels = labels.astype(np.float64)
    if labels.dtype.kind in "if" and not options.exact_labels and options.like is None:
        labels = _clear_missing_codes(labels, describe_location, options)
    is_unlabeled = labels == "" if labels.dtype.kind == "U" else np.isnan(labels)
    if is_unlabeled.all() and options.like is not None:
        return None, np.zeros(row_count, dtype=bool)
    if is_unlabeled.any() and not (options.allow_unlabeled or options.drop_missing):
        raise InvalidInput(
            t"{describe_location(int(is_unlabeled.argmax()))}: the label is missing. {DROP_MISSING_ADVICE} "
            t"Unlabelled rows are for the s3vm formulation (allow_unlabeled=True)."
        )
    return labels if options.numeric_target else convert_integral_labels(labels), is_unlabeled


def _clear_missing_codes(labels: Array, describe_location: DescribeLocation, options: ReadOptions) -> Array:
    """Return numeric labels with NaN in place of each missing-value code, or raise unless `drop_missing` is set."""
    is_missing_code = np.isin(labels, _MISSING_CODES)
    if not is_missing_code.any():
        return labels
    if not options.drop_missing:
        row = int(is_missing_code.argmax())
        raise InvalidInput(
            t"{describe_location(row)}: the label {labels[row]:g} is a common code for a missing value. "
            t"{DROP_MISSING_ADVICE} {EXACT_LABELS_ADVICE}"
        )
    return np.where(is_missing_code, np.nan, labels)


def convert_integral_labels(labels: Array) -> Array:
    """Return float labels as int64 if all are integers, and any others unchanged."""
    if labels.dtype.kind != "f":
        return labels
    is_integer = (labels == np.rint(labels)) & (np.abs(labels) <= MAX_CONSECUTIVE_INTEGER)
    return labels.astype(np.int64) if is_integer.all() else labels


def has_text_labels(labels: Array | None) -> bool:
    """Return whether `labels` is an array of strings."""
    return labels is not None and labels.dtype.kind == "U"
