"""Parse dates as days since 1970-01-01."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import Series

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"\d\d(?:\d\d)?"
_DATE = re.compile(
    rf"^(?:(?P<first>\d\d?)(?P<separator>[-/.]) ?(?P<second>\d\d?)(?P=separator) ?(?P<year>{_YEAR})"
    rf"|\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?|-(?:0[1-9]|1[0-2]))"
    rf"|(?:[a-z]{{3,9}}, )?(?:{_DAY}\.?[- ]{_MONTH},?[- ]{_YEAR}|{_MONTH} {_DAY},? {_YEAR})|{_MONTH}[- ]\d{{4}})"
    r"(?P<time>(?:T|,? )\d\d?:\d\d.*|)$",
    re.IGNORECASE | re.ASCII,
)
_MONTH_COUNT = 12


def looks_like_date(cell: str) -> bool:
    """Return whether a cell has the form of a date with a year, and optionally a time."""
    return _DATE.fullmatch(cell) is not None


def infer_day_first(cells: Series) -> Series:
    """Return whether each date such as 13/02/2024 starts with the day, with NA for one that does not determine it."""
    parts = cells.str.extract(_DATE)
    is_month_first = parts["second"].astype(float) > _MONTH_COUNT
    is_day_first = (parts["first"].astype(float) > _MONTH_COUNT) | ((parts.separator == ".") & ~is_month_first)
    return is_day_first.astype("boolean").where(is_day_first | is_month_first)


def parse_dates(cells: Series, day_first: Series) -> Series:
    """Return the days since 1970-01-01 UTC, with NaN for a cell that is invalid, or ambiguous with `day_first` NA."""
    import pandas as pd

    parts = cells.str.extract(_DATE).astype("str")
    is_day_first = day_first.fillna(False)
    day = parts["first"].where(is_day_first, parts["second"]).str.zfill(2)
    month = parts["second"].where(is_day_first, parts["first"]).str.zfill(2)
    year = parts.year.replace({r"^(69|[7-9]\d)$": r"19\1", r"^([0-5]\d|6[0-8])$": r"20\1"}, regex=True)  # POSIX's rule
    is_valid = month.astype(float).between(1, _MONTH_COUNT) & (day_first.notna() | (day == month))
    year_first = year.str.cat([month, day + parts.time], sep="-").where(is_valid)  # pandas would exchange day and month
    text = cells.where(parts.year.isna(), year_first).where(parts.time.notna())
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)
