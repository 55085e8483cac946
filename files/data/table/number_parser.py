"""Parse cells as float64, with one decimal mark for the whole table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ....core.arrays import Array, Vector

if TYPE_CHECKING:
    from pandas import Series

MISSING_VALUE_MARKS = frozenset(
    {"?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "<na>", r"\n", "nan", "null", "none", "inf", "-inf"}
)
MAX_QUOTED_LENGTH = 60  # the number of characters of a file's text that an error message quotes

_COMMON_MISSING_MARKS = ("", "?", "NA", "NaN", "nan")
_ERROR_VALUE = re.compile(r"NaT|#(N/A|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?)")
_CURRENCY = r"(?:US|[RAC])?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|JPY|CHF|CAD|AUD|kr\.?|zł"
_NUMBER = re.compile(
    rf"^(?P<parenthesis>\()?(?P<sign>[-+−]?)(?:(?P<prefix>{_CURRENCY})\s*+(?P<inner_sign>[-−]?))?"
    r"(?P<digits>[.,]?\d(?:[.,\s'’]?\d)*+[.,]?)(?:[eE](?P<exponent>[-+−]?\d{1,4}))?"
    rf"\s*+(?P<suffix>%|{_CURRENCY})?(?(parenthesis)\))$"
)
# As in 1,234, where the mark could be a decimal mark or a thousands separator.
_AMBIGUOUS_DIGITS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# As in 1,234,567.8, 1 234,5 or the Indian 12,34,567.
_GROUPED_DIGITS = re.compile(
    r"^(?:[1-9]\d{0,2}(?P<separator>[.,\s'’])\d{3}(?:(?P=separator)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})"
    r"(?P<fraction>(?!(?P=separator))[.,]\d*)?$"
)

type DescribeLocation = Callable[[int], str]  # maps an index to its location in the file, for an error message


def looks_numeric(cell: str) -> bool:
    """Return whether a cell is a number in some locale, which suffices to distinguish data from a header."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, a missing-value mark or the error value of a spreadsheet or of pandas."""
    cell = cell.strip()
    return not cell or cell.casefold() in MISSING_VALUE_MARKS or _ERROR_VALUE.fullmatch(cell) is not None


def format_rounding_error(integer: object) -> str:
    """Return the error message for the text of an integer that float64 does not represent."""
    text = str(integer).strip()
    return (
        f"float64 rounds the integer {text} to {float(text):.0f}. "
        f"Subtract an offset, or write it as {text}.0 to accept the rounding."
    )


def detect_decimal_mark(cells: Iterable[str], ambiguous_marks: str) -> str | None:
    """Return the decimal mark that the first unambiguous number implies, or None if there is none.

    `ambiguous_marks` lists the marks that may be thousands separators in a number such as 1,234.
    """
    for match in filter(None, map(_NUMBER.fullmatch, cells)):
        digits = match["digits"]
        last_mark = max(".,", key=digits.rfind)
        if last_mark not in digits:
            continue
        if digits.count(last_mark) > 1:
            if _GROUPED_DIGITS.fullmatch(digits):
                return "." if last_mark == "," else ","
        elif last_mark not in ambiguous_marks or not _AMBIGUOUS_DIGITS.fullmatch(digits):
            return last_mark
        elif last_mark == "," and match["prefix"] in ("$", "£", "¥"):
            return "."
    return None


def parse_numbers(cells: Series, decimal_mark: str | None) -> tuple[Series, Series]:
    """Return the values (NaN if invalid) and the units: "%", a currency or NaN. 50% is 0.5, and (5) is -5."""
    parts = cells.str.extract(_NUMBER).astype(object)
    units = parts.prefix.fillna(parts.suffix)
    digits = parts.digits.fillna("")
    separators = digits.str.extract(_GROUPED_DIGITS).separator.fillna(",")
    is_grouped = digits.map(_GROUPED_DIGITS.match).notna() & ~separators.isin(list(decimal_mark or ".,"))
    for separator in separators[is_grouped].unique():
        digits = digits.mask(is_grouped & (separators == separator), digits.str.replace(separator, ""))
    is_valid = digits.str.replace(decimal_mark or "", "", n=1).str.isdecimal()
    # A shift of the exponent is exact, unlike a division by 100.
    exponents = parts.exponent.fillna("0").str.replace("−", "-").map(int) - 2 * (units == "%")
    numerals = digits.str.replace(",", ".") + "e" + exponents.astype(str)
    magnitudes = numerals.where(is_valid).map(float)
    is_negative = parts.parenthesis.notna() | parts[["sign", "inner_sign"]].isin(["-", "−"]).any(axis=1)
    return magnitudes.mask(is_negative, -magnitudes), units


def parse_plain_numbers(cells: Array, decimal_mark: str | None) -> tuple[Vector, NDArray[np.bool_]]:
    """Parse the columns that hold only plain numbers and common missing marks. Also return the mask of the others."""
    values, is_text = _cast_columns(cells, decimal_mark)
    if is_text.any():
        text_cells = cells[:, is_text]
        is_mark = np.logical_or.reduce([text_cells == mark for mark in _COMMON_MISSING_MARKS])
        text_cells[is_mark] = "0"
        text_values, is_still_text = _cast_columns(text_cells, decimal_mark)
        values[:, is_text] = np.where(is_mark, np.nan, text_values)
        is_text[is_text] = is_still_text
    return values, is_text


def _cast_columns(cells: Array, decimal_mark: str | None) -> tuple[Vector, NDArray[np.bool_]]:
    """Cast with NumPy, bisecting the columns on failure. Also return the mask of those that fail or are not finite."""
    try:
        # NumPy accepts 1_000, and reads "." as a decimal mark.
        if any((np.strings.find(cells, mark) >= 0).any() for mark in ("_" if decimal_mark == "." else "_.")):
            raise ValueError
        values = (np.strings.replace(cells, ",", ".") if decimal_mark == "," else cells).astype(np.float64)
    except ValueError:
        if cells.shape[1] == 1:
            return np.full(cells.shape, np.nan), np.array([True])
        halves = [_cast_columns(half, decimal_mark) for half in np.array_split(cells, 2, axis=1)]
        return np.hstack([values for values, _ in halves]), np.concatenate([mask for _, mask in halves])
    return values, ~np.isfinite(values).all(axis=0)
