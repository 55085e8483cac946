"""Separate a table's title lines, comments and header from its data rows."""

from collections import Counter
from itertools import dropwhile, takewhile

from ....core.errors import InvalidInput
from ...remedies import USE_HEADER, USE_NO_HEADER
from ..labels import normalize_text
from ..options import ReadOptions
from .dates import looks_like_date
from .number_parser import MAX_QUOTED_LENGTH, is_missing, looks_numeric
from .rows import TableRow

_SAMPLED_ROW_COUNT = 60
_SAMPLED_COLUMN_COUNT = 2000
_MAX_TITLE_CELLS = 2
_MIN_COUNTER_CELLS = 3  # a shorter row 0, 1 is common in data


def is_comment(row: TableRow) -> bool:
    """Return whether a row is a comment. `#1` and `#N/A` are values, and `#` beside other cells is a column name."""
    return row.cells[0].startswith("# ") or row.cells == ["#"]


def is_quantity(cell: str) -> bool:
    """Return whether a cell is a number or a date."""
    return looks_numeric(cell) or looks_like_date(cell.strip())


def is_word(cell: str) -> bool:
    """Return whether a cell is text: neither a quantity nor a missing value."""
    return not (is_quantity(cell) or is_missing(cell))


def has_row_names(header: TableRow, rows: list[TableRow], has_quoted_text: bool) -> bool:
    """Return whether the first column holds R's row names: distinct, under no name, and quoted or counting from 1."""
    names = [row.cells[0] for row in rows]
    if not header.cells[0]:
        return has_quoted_text and len(set(names)) == len(names)
    name_count = len(_get_nonempty_cells(header))
    is_header_short = max(len(_get_nonempty_cells(row)) for row in rows) == name_count + 1 and all(
        header.cells[:name_count]
    )
    is_counter = names == [str(number + 1) for number in range(len(names))]
    return is_header_short and len(set(names)) == len(names) and (has_quoted_text or is_counter)


def split_header(rows: list[TableRow], options: ReadOptions) -> tuple[TableRow | None, list[TableRow]]:
    """Return the header (None if absent) and the data rows among a table's first `rows`."""
    classifier = _RowClassifier(rows)
    header = None if options.header is False else _find_training_header(rows, options) or classifier.find_header(rows)
    if header is not None and (
        options.header or classifier.numeric_columns or not _has_categories(header, rows, options)
    ):
        names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
        return TableRow(header.line, names), rows[rows.index(header) + 1 :]

    # Without a header, a short row may be an incomplete data row, so only comments and one-cell titles are skipped.
    def is_skipped(row: TableRow) -> bool:
        return is_comment(row) or (classifier.is_title(row) and len(_get_nonempty_cells(row)) == 1)

    body = list(dropwhile(is_skipped, rows))
    if not body or options.header is False:
        return None, body
    first_row = body[0]
    if options.header or _has_training_names(first_row, options):
        return first_row, body[1:]
    if _may_be_header(body, classifier.numeric_columns):
        preview = ", ".join(_get_nonempty_cells(first_row))[:MAX_QUOTED_LENGTH]
        raise InvalidInput(
            t"Line {first_row.line} could be column names or data: {preview}. Pass {USE_HEADER} or {USE_NO_HEADER}."
        )
    return None, body


class _RowClassifier:
    """Classifies rows by comparison with the second half of a sample, which is assumed to be data."""

    def __init__(self, rows: list[TableRow]) -> None:
        sample = [row for row in rows[:_SAMPLED_ROW_COUNT] if not is_comment(row)]
        data_rows = sample[len(sample) // 2 :]
        frequencies = Counter(len(_get_nonempty_cells(row)) for row in data_rows)
        self.typical_cell_count = max(frequencies, key=lambda count: (frequencies[count], count), default=0)
        self.numeric_columns = _find_numeric_columns(data_rows)

    def find_header(self, rows: list[TableRow]) -> TableRow | None:
        """Return the row with the most names above the first numeric row, if there is one."""
        preamble = list(takewhile(lambda row: self.is_title(row) or not self._has_numbers(row), rows))
        candidates = [row for row in preamble if self._has_names(row) and not is_comment(row)]
        if not candidates and preamble:
            last_row = preamble[-1]  # numpy.savetxt writes its header as a comment
            if self._has_names(last_row) and len(_get_nonempty_cells(last_row)) == self.typical_cell_count:
                return last_row
        return max(candidates, key=lambda row: len(_get_nonempty_cells(row)), default=None)

    def is_title(self, row: TableRow) -> bool:
        """Return whether a row is a comment, or starts with text and is shorter than a data row."""
        cells = _get_nonempty_cells(row)
        is_short = len(cells) < self.typical_cell_count and len(cells) <= _MAX_TITLE_CELLS
        return is_comment(row) or (is_short and is_word(cells[0]))

    def _has_numbers(self, row: TableRow) -> bool:
        """Return whether a row has a number in a numeric column."""
        return any(is_quantity(cell) for column, cell in enumerate(row.cells) if column in self.numeric_columns)

    def _has_names(self, row: TableRow) -> bool:
        """Return whether a row fills most columns, with text and no number in the numeric ones."""
        if 2 * len(_get_nonempty_cells(row)) <= self.typical_cell_count or self._has_numbers(row):
            return False
        columns = self.numeric_columns or range(len(row.cells))
        return any(is_word(cell) for column, cell in enumerate(row.cells) if column in columns)


def _get_nonempty_cells(row: TableRow) -> list[str]:
    """Return the row's non-empty cells, stripped."""
    return [cell for cell in map(str.strip, row.cells) if cell]


def _find_numeric_columns(rows: list[TableRow]) -> set[int]:
    """Return the columns in which at least half of the non-empty cells are numbers."""
    votes: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row.cells[:_SAMPLED_COLUMN_COUNT]):
            if not is_missing(cell):
                votes[column] += 1 if is_quantity(cell) else -1
    return {column for column, vote in votes.items() if vote >= 0}


def _has_training_names(row: TableRow, options: ReadOptions) -> bool:
    """Return whether a row contains every feature name of the training data."""
    names = options.like.column_names if options.like else None
    return names is not None and set(names) <= set(map(normalize_text, row.cells))


def _find_training_header(rows: list[TableRow], options: ReadOptions) -> TableRow | None:
    """Return the first row with every feature name of the training data, unless those names could be data."""
    if options.like is None or not any(map(is_word, options.like.column_names or ())):
        return None
    return next((row for row in rows[:_SAMPLED_ROW_COUNT] if _has_training_names(row, options)), None)


def _has_categories(first_row: TableRow, rows: list[TableRow], options: ReadOptions) -> bool:
    """Return whether a cell of `first_row` recurs in its column or is a training category, which a name is not."""
    if _has_training_names(first_row, options):
        return False
    training_columns = (options.like and options.like.columns) or ()
    if any(cell in column.categories for column in training_columns for cell in first_row.cells):
        return True
    other_cells = {pair for row in rows if row.cells != first_row.cells for pair in enumerate(row.cells)}
    return any(pair in other_cells and pair[1].strip() for pair in enumerate(first_row.cells))


def _may_be_header(body: list[TableRow], numeric_columns: set[int]) -> bool:
    """Return whether `body[0]` could be a header with numeric names: years, wavelengths, or a data frame's 0, 1, 2."""
    cells = _get_nonempty_cells(body[0])
    if len(cells) >= _MIN_COUNTER_CELLS and cells == [str(number) for number in range(len(cells))]:
        return True
    for column, cell in enumerate(body[0].cells[:_SAMPLED_COLUMN_COUNT]):
        if not is_word(cell):
            continue
        if column in numeric_columns:
            return True
        frequencies = Counter(row.cells[column].strip() for row in body[1:] if column < len(row.cells))
        is_categorical = 0 < 2 * len(frequencies) <= frequencies.total()
        if is_categorical and cell.strip() not in frequencies:
            return True
    return False
