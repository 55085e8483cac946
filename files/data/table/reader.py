"""Convert a table's rows to a dataset."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ....core.arrays import Array, Vector
from ....core.errors import InvalidInput, TooLarge
from ..dataset import Dataset
from ..labels import finalize_labels, find_missing_labels, has_text_labels, parse_labels
from ..options import ReadOptions
from ..preprocessing import preprocess_dataset, reject_missing_values
from .columns import ColumnSelection
from .feature_checks import check_column_roles
from .features import TableParser
from .header import has_row_names, is_comment, split_header
from .number_parser import MAX_QUOTED_LENGTH
from .rows import TableRow, TextTable

MAX_PADDING_COUNT = 2**24  # the cells that short rows omit
_MIN_FIRST_BLOCK_CELLS = 100_000  # the header and the columns are inferred from this block
_MIN_BLOCK_CELLS = 10_000  # fits in the CPU cache
_MIN_BLOCK_ROWS = 20


def read_table(table: TextTable, options: ReadOptions) -> Dataset:
    """Return the dataset in a table."""
    skipped_cell_counts: dict[int, int] = {}
    blocks = _iterate_blocks(table.rows, skipped_cell_counts)
    header, first_block = (table.header, next(blocks)) if table.header else split_header(next(blocks), options)
    first_block = [row for row in first_block if not is_comment(row)]
    if not first_block:
        raise InvalidInput("There are no rows of data. Export the table again.")
    notes = []
    if header is None and options.header is None:
        notes.append(
            f"No header detected: line {first_block[0].line} is data. If it names columns, pass header=True (--header)."
        )
    if header and has_row_names(header, first_block, table.has_quoted_text):
        header = TableRow(header.line, ["", *header.cells]) if header.cells[0] else header
        options = replace(options, ignore=(*options.ignore, 1))
        notes.append("Column 1 holds row names, as R writes them, and is not a feature.")
    columns = ColumnSelection(header, first_block, options, table.nominal_columns)
    cells, lines, copied_columns = _collect_cells(chain([first_block], blocks), columns)

    parser = TableParser(cells, lines, columns, table.delimiter, options)
    values, encodings = parser.parse_features()
    check_column_roles(values, encodings, cells, columns, options)
    _reject_missing_cells(values, cells, columns, parser, options)
    labels = None
    if columns.label is not None and options.labeled and options.numeric_target:
        labels = parser.parse_target(columns.label)
    elif columns.label is not None and options.labeled:
        labels = parse_labels(cells[:, columns.label].tolist(), lines, parser.decimal_mark, options)
    y, unlabeled = finalize_labels(labels, len(lines), lambda row: f"Line {lines[row]}", options)

    body_lines = range(header.line + 1 if header else lines[0], lines[-1])
    skipped_lines = [
        line for line, cell_count in skipped_cell_counts.items() if cell_count >= cells.shape[1] and line in body_lines
    ]
    if skipped_lines:
        notes.append(f"Skipped {len(skipped_lines)} empty or comment rows, the first on line {skipped_lines[0]}.")
    skipped_rows = np.searchsorted(lines, skipped_lines) + np.arange(len(skipped_lines))
    layout = options.like or columns.build_layout(has_text_labels(y))
    if options.like is None and table.delimiter and parser.decimal_mark:
        layout = replace(layout, read_options={"decimal": parser.decimal_mark})
    dataset = Dataset(values, y, unlabeled, layout, False, tuple(skipped_rows.tolist()), (*notes, *parser.notes))
    copied_columns = {name: dataset.align_with_file(copied) for name, copied in copied_columns.items()}
    return preprocess_dataset(replace(dataset, copied_columns=copied_columns), encodings, options)


def _iterate_blocks(rows: Iterator[TableRow], skipped_cell_counts: dict[int, int]) -> Iterator[list[TableRow]]:
    """Yield the rows that are not blank, in at least one block, so that few are in memory as Python strings.

    `skipped_cell_counts` receives the cell count of each blank or comment row, by line number.
    """
    block = []
    remaining_cell_count = _MIN_FIRST_BLOCK_CELLS
    for row in rows:
        is_blank = not any(map(str.strip, row.cells))
        if is_blank or is_comment(row):
            skipped_cell_counts[row.line] = len(row.cells)
        if not is_blank:
            block.append(row)
            remaining_cell_count -= len(row.cells)
            if remaining_cell_count <= 0 and len(block) >= _MIN_BLOCK_ROWS:
                yield block
                block = []
                remaining_cell_count = _MIN_BLOCK_CELLS
    yield block


def _collect_cells(
    blocks: Iterator[list[TableRow]], columns: ColumnSelection
) -> tuple[Array, list[int], dict[str, list[object]]]:
    """Return the matrix of cells, each row's line number, and the original cells of the copied columns."""
    column_count = max(columns.known_columns) + 1
    unused_columns = [column for column in range(column_count) if column not in columns.known_columns]
    cell_blocks = []
    lines: list[int] = []
    copied_columns: dict[str, list[object]] = {name: [] for name in columns.copied}
    padding_count = 0
    for block in blocks:
        rows = [row for row in block if not is_comment(row)]
        lines += [row.line for row in rows]
        padding_count += sum(max(column_count - len(row.cells), 0) for row in rows)
        if padding_count > MAX_PADDING_COUNT:
            raise TooLarge(f"The rows lack over {MAX_PADDING_COUNT:,} cells of the {column_count:,} columns.")
        for row in rows:
            if unused_columns or len(row.cells) != column_count:
                _pad_row(row, column_count, unused_columns)
        for name, column in columns.copied.items():
            copied_columns[name] += [row.get_original_cell(column) for row in rows]
        cells = np.array([row.cells for row in rows], dtype=np.dtypes.StringDType())
        cell_blocks.append(cells.reshape(len(rows), column_count))
    return np.concatenate(cell_blocks), lines, copied_columns


def _pad_row(row: TableRow, column_count: int, unused_columns: list[int]) -> None:
    """Give a row `column_count` cells in place, and raise if a value is outside the known columns."""
    cells = row.cells
    cells += [""] * (column_count - len(cells))
    for column in chain(unused_columns, range(column_count, len(cells))):
        if cells[column].strip():
            raise InvalidInput(
                f"Line {row.line}, column {column + 1}: {cells[column][:MAX_QUOTED_LENGTH]!r} is outside the table. "
                "Remove it, name its column in a header, or quote a value that holds the delimiter."
            )
    del cells[column_count:]


def _reject_missing_cells(
    values: Vector, cells: Array, columns: ColumnSelection, parser: TableParser, options: ReadOptions
) -> None:
    """Raise if features are missing, with an error that also counts the missing labels."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return
    checked_columns = columns.features
    if columns.label is not None and options.labeled and options.like is None and not options.allow_unlabeled:
        checked_columns = [*checked_columns, columns.label]
        label_cells = np.strings.strip(cells[:, columns.label]).tolist()
        is_missing = np.column_stack([is_missing, find_missing_labels(label_cells, options)])

    def describe_cell(row: int, index: int) -> str:
        cell = cells[row, checked_columns[index]].strip()
        cause = f"{cell!r} marks a missing value" if cell else "the value is missing"
        return f"{parser.describe_cell(row, checked_columns[index])}: {cause}"

    reject_missing_values(is_missing, describe_cell, options)
