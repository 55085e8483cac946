"""Read the rows of an xlsx worksheet."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence

from ....core.errors import InvalidInput
from ...remedies import SET_SHEET
from ..options import ReadOptions
from .number_parser import looks_numeric
from .rows import TableRow, TextTable, format_cell

type Sheets = dict[str, Iterable[Sequence[object]]]  # the typed cells of each row, by sheet name

_MAX_AREA_PER_CELL = 20
_CELL_TAG = re.compile(rb'c(?<=[<:]c)(?: r="([A-Z]{1,3})(\d{1,7})"|[\s>])')
_LONG_INTEGER = re.compile(rb"v>-?\d{16,}<")


def read_sheet_rows(content: bytes, options: ReadOptions) -> TextTable:
    """Return the rows of the worksheet `options.sheet`, or else of the only visible one that has numbers."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        is_dense = all(_is_dense(archive.read(name)) for name in archive.namelist() if name.endswith(".xml"))
        with warnings.catch_warnings(action="ignore"):  # about the formatting that openpyxl does not load
            sheet_names, sheets = (_load_dense_sheets if is_dense else _load_sparse_sheets)(content, options.sheet)
            tables = [_format_rows(rows, options) for rows in sheets.values()]
    except MemoryError:
        raise
    except Exception as error:  # zipfile, the XML parser and the two readers share no narrower base
        raise InvalidInput(f"This is not a readable xlsx or npz file ({error}). Save it again.") from error
    tables = [rows for rows in tables if any(any(row.cells) for row in rows)]
    tables = [rows for rows in tables if any(looks_numeric(cell) for row in rows for cell in row.cells)] or tables
    if not tables and (sheets or options.sheet is None):
        raise InvalidInput("The workbook holds no data. Export it again.")
    if len(tables) != 1:
        raise InvalidInput(t"The sheets are {sheet_names}. Select one with {SET_SHEET}.")
    return TextTable(iter(tables[0]))


def _is_dense(xml: bytes) -> bool:
    """Return whether calamine suits a sheet: it allocates the rectangle around the cells, and rounds long integers.

    The rectangle comes from the cell references, since a sheet's stated dimension may be absent or wrong.
    """
    references = _CELL_TAG.findall(xml)
    column_names = {column_name for column_name, _ in references}
    if b"" in column_names or _LONG_INTEGER.search(xml):
        return False
    last_column_name = max(column_names, key=lambda name: (len(name), name), default=b"")
    column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(last_column_name[::-1]))
    row_count = max(map(int, {row_number for _, row_number in references}), default=0)
    return row_count * column_count <= _MAX_AREA_PER_CELL * len(references)


def _load_dense_sheets(content: bytes, sheet_name: str | None) -> tuple[list[str], Sheets]:
    """Return all sheet names, and the sheet `sheet_name` or else the visible ones, read by calamine."""
    import python_calamine as calamine

    def convert_cell(value: object) -> object:
        if isinstance(value, float):
            return int(value) if value.is_integer() and abs(value) < 2**53 else value
        if type(value) is datetime.date:
            return datetime.datetime.combine(value, datetime.time())
        return value.value if isinstance(value, calamine.CellError) else value

    workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets: Sheets = {}
    for sheet in workbook.sheets_metadata:
        if sheet.name == sheet_name or (sheet_name is None and sheet.visible == calamine.SheetVisibleEnum.Visible):
            worksheet = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[sheet.name] = (list(map(convert_cell, row)) for row in rows)
    return workbook.sheet_names, sheets


def _load_sparse_sheets(content: bytes, sheet_name: str | None) -> tuple[list[str], Sheets]:
    """Return the same as `_load_dense_sheets`, read by openpyxl, which is slower but streams the rows."""
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets: Sheets = {}
    for sheet in workbook.worksheets:
        if sheet.title == sheet_name or (sheet_name is None and sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # each row then ends at its own last cell
            sheets[sheet.title] = sheet.values
    return workbook.sheetnames, sheets


def _format_rows(rows: Iterable[Sequence[object]], options: ReadOptions) -> list[TableRow]:
    """Return the rows after `options.skip_rows` with their text."""
    return [
        TableRow(line_number, [format_cell(value, options) for value in values], values)
        for line_number, values in enumerate(rows, 1)
        if line_number > options.skip_rows and values
    ]
