"""Write a table as CSV, TSV or xlsx. A spreadsheet evaluates none of its text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from ..core.errors import InvalidInput, TooLarge
from .atomic_write import PathLike, escape_spreadsheet_cell, write_atomically

type Columns = Mapping[str, Sequence[object]]  # the cells by column name; None is an empty cell

MAX_SHEET_ROWS = 2**20
COLUMN_PADDING = 2  # characters
MAX_COLUMN_WIDTH = 50
MAX_SHEET_COLUMNS = 2**14
MAX_CELL_LENGTH = 2**15 - 1
_MAX_SHEET_INTEGER = 10**15 - 1  # a spreadsheet keeps 15 digits
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".ods", ".json", ".npz", ".mat", ".arff", ".parquet", ".gz", ".bz2", ".xz")
_XML_ILLEGAL_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_table_suffix(path: PathLike) -> None:
    """Raise if the suffix of `path` names a format that `write_table` does not write."""
    if Path(path).suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise InvalidInput(f"Tables are written as CSV, TSV or xlsx. Name the file {Path(path).with_suffix('.csv')}.")


def write_table(path: PathLike, columns: Columns) -> None:
    """Write a table atomically: as a workbook for `.xlsx`, with tabs for `.tsv`, and otherwise as CSV.

    Parameters
    ----------
    path : str or path-like
        The output file.
    columns : mapping of str to sequence
        The cells of each column, by name: text, numbers, booleans, dates, or None for an empty cell.
    """
    check_table_suffix(path)
    suffix = Path(path).suffix.lower()
    with write_atomically(path) as temporary_path:
        if suffix == ".xlsx":
            _write_workbook(temporary_path, columns)
        else:
            text = format_csv(columns, "\t" if suffix == ".tsv" else ",")
            # Excel decodes UTF-8 only after a byte order mark.
            temporary_path.write_text(text, "ascii" if text.isascii() else "utf-8-sig", newline="")


def format_csv(columns: Columns, delimiter: str = ",") -> str:
    """Return the table as delimited text, with an apostrophe before text that a spreadsheet would evaluate."""
    texts = (cell for cell in chain(columns, *columns.values()) if isinstance(cell, str))
    # Quoted text stays in one cell, whichever delimiter the spreadsheet assumes.
    needs_quotes = any(mark in text for text in texts for mark in ",;\t\r")
    output = io.StringIO()
    writer = csv.writer(
        output,
        delimiter=delimiter,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL,
    )
    rows = chain([columns], zip(*columns.values(), strict=True))
    writer.writerows(map(escape_spreadsheet_cell, row) for row in rows)
    return output.getvalue()


def _write_workbook(path: Path, columns: Columns) -> None:
    """Write one worksheet, in which every string has the cell type and the number format of text."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if len(columns) > MAX_SHEET_COLUMNS or any(len(cells) >= MAX_SHEET_ROWS for cells in columns.values()):
        raise TooLarge(f"A worksheet holds {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} columns. Write CSV.")
    rows = [list(map(_convert_cell, row)) for row in chain([columns], zip(*columns.values(), strict=True))]
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    for number, cells in enumerate(zip(*rows, strict=True), start=1):  # a date in a narrower column shows as ####
        width = max(len(str(cell)) for cell in cells) + COLUMN_PADDING
        sheet.column_dimensions[get_column_letter(number)].width = min(width, MAX_COLUMN_WIDTH)

    def create_text_cell(text: str) -> object:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl infers a formula from "=" and an error from "#N/A"
        cell.number_format = "@"
        return cell

    for row in rows:
        sheet.append([create_text_cell(value) if isinstance(value, str) else value for value in row])
    workbook.save(path)


def _convert_cell(value: object) -> object:
    """Return `value` in a form that a worksheet stores without loss."""
    is_long_integer = isinstance(value, int) and abs(value) > _MAX_SHEET_INTEGER
    if is_long_integer or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if not isinstance(value, str):
        return value
    text = _XML_ILLEGAL_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    if len(text) > MAX_CELL_LENGTH:
        raise TooLarge(f"A worksheet cell holds {MAX_CELL_LENGTH:,} characters, not {len(text):,}. Write CSV.")
    return text
