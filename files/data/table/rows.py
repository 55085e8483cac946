"""Read rows of text cells from a delimited file or a worksheet."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....core.errors import InvalidInput
from ...remedies import SET_DELIMITER
from ..options import ReadOptions
from ..text import TextFile
from .number_parser import MAX_QUOTED_LENGTH

_MIN_SNIFFED_LINES = 3
_MAX_SNIFFED_LINES = 30
_MAX_SNIFFED_CHARACTERS = 20_000
_MAX_SNIFFED_FIELDS = 100
_DELIMITERS = ",;\t| "
_NO_DELIMITER = "\x1f"  # csv.reader requires a delimiter even for a single column


class TableRow(NamedTuple):
    """The cells of one row, and the one-based number of its first line. A worksheet also has typed values."""

    line: int
    cells: list[str]
    values: Sequence[object] | None = None

    def get_original_cell(self, column: int) -> object:
        """Return a cell as the file stores it, or None if it is empty."""
        cells = self.cells if self.values is None else self.values
        return cells[column] if column < len(cells) and cells[column] != "" else None


@dataclass(frozen=True)
class TextTable:
    """An iterator over rows, and what the format states about them. A worksheet has no delimiter."""

    rows: Iterator[TableRow]
    delimiter: str | None = None
    has_quoted_text: bool = False
    header: TableRow | None = None
    nominal_columns: frozenset[int] = frozenset()


def read_delimited_rows(text: TextFile, options: ReadOptions) -> TextTable:
    """Return the rows of a delimited text file, parsed lazily."""
    first_lines = text.read_first_lines(2)
    training_delimiter = options.like and options.like.read_options.get("delimiter")
    if training_delimiter and all(training_delimiter in line for line in first_lines):
        options = replace(options, delimiter=options.delimiter or training_delimiter)
    delimiter, quote_character = (options.delimiter, '"') if options.delimiter else _sniff_dialect(text)

    def iterate_rows() -> Iterator[TableRow]:
        reader = csv.reader(text, delimiter=delimiter, quotechar=quote_character, skipinitialspace=True, strict=True)
        line_number = text.first_line_number
        try:
            for cells in reader:
                if delimiter == " " and cells[:1] == ["#"]:  # the space belongs to the comment mark
                    cells[:2] = [" ".join(cells[:2])]
                yield TableRow(line_number, cells)
                line_number = text.first_line_number + reader.line_num
        except csv.Error as error:
            raise InvalidInput(f"Line {line_number} is not valid CSV ({error}). Check its quotes.") from error

    return TextTable(iterate_rows(), delimiter, all(line.startswith('"') for line in first_lines))


def _sniff_dialect(text: TextFile) -> tuple[str, str]:
    """Return the delimiter and the quote character, detected from the first lines."""
    import clevercsv

    lines = text.read_first_lines(_MAX_SNIFFED_LINES)
    if not lines:
        raise InvalidInput("The file holds no data. Export it again.")
    longest_line_length = max(map(len, lines))
    line_count = max(_MIN_SNIFFED_LINES, _MAX_SNIFFED_CHARACTERS // longest_line_length)
    sample = "".join(_truncate_line(line) for line in lines[:line_count])
    dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    if dialect is None:
        preview = lines[0].strip()[:MAX_QUOTED_LENGTH]
        raise InvalidInput(t"Cannot detect the column delimiter in {preview!r}. Pass {SET_DELIMITER}.")
    return dialect.delimiter or _NO_DELIMITER, dialect.quotechar or '"'


def _truncate_line(line: str) -> str:
    """Return the first `_MAX_SNIFFED_FIELDS` fields of a very long line, by its most frequent delimiter."""
    if len(line) <= _MAX_SNIFFED_CHARACTERS:
        return line
    delimiter = max(";\t|, ", key=lambda candidate: min(line.count(candidate), _MAX_SNIFFED_FIELDS))
    return delimiter.join(line.rstrip("\n").split(delimiter, _MAX_SNIFFED_FIELDS)[:_MAX_SNIFFED_FIELDS]) + "\n"


def format_cell(value: object, options: ReadOptions) -> str:
    """Return the text of a typed cell."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
    return "" if value is None else str(value)
