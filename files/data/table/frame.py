"""Encode a data frame as the training table was encoded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....core.arrays import Matrix
from ..dataset import Layout
from ..options import ReadOptions
from .reader import read_table
from .rows import TableRow, TextTable, format_cell

if TYPE_CHECKING:
    from pandas import DataFrame


def encode_frame(frame: DataFrame, layout: Layout) -> Matrix:
    """Return the features of `frame`, whose columns are matched by name. An error counts lines as in its CSV file."""
    options = ReadOptions(like=layout, labeled=False, decimal=".")
    # The row number comes first, so that no row is skipped as blank or as a comment.
    rows = (
        TableRow(line, [str(line), *(format_cell(value, options) for value in values)])
        for line, values in enumerate(frame.to_numpy(dtype=object, na_value=None).tolist(), 2)
    )
    header = TableRow(1, ["(line)", *map(str, frame.columns)])
    return read_table(TextTable(rows, header=header), options).X
