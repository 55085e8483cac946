"""Read Weka's ARFF format, dense or sparse, as rows of text cells."""

import re
from collections.abc import Iterator

from ....core.errors import InvalidInput
from ..options import ReadOptions
from ..text import TextFile
from .rows import TableRow, TextTable, format_cell

# liac-arff has no date type, truncates the values of integer attributes, and converts large integers to float.
_SCALAR_ATTRIBUTE = re.compile(r"""(@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(?:date|integer|real|numeric)\b.*""", re.I)


def looks_like_arff(text: TextFile) -> bool:
    """Return whether the first line that is not a comment declares a relation."""
    lines = (line for line in map(str.strip, text) if line and not line.startswith("%"))
    return next(lines, "").lower().startswith("@relation")


def read_arff_rows(text: TextFile, options: ReadOptions) -> TextTable:
    """Return the rows of an ARFF file. Its nominal attributes are categories, unless they hold only 0 and 1."""
    import arff

    line_number = 0

    def iterate_lines() -> Iterator[str]:
        nonlocal line_number
        for line_number, line in enumerate(map(str.strip, text), text.first_line_number):  # noqa: B007
            yield _SCALAR_ATTRIBUTE.sub(r"\1string", " ".join(line.split(maxsplit=1))) if line[:1] == "@" else line

    try:
        relation = arff.load(iterate_lines(), return_type=arff.DENSE_GEN)
        header = TableRow(line_number, [name for name, _ in relation["attributes"]])
        rows = [TableRow(line_number, [format_cell(cell, options) for cell in cells]) for cells in relation["data"]]
    except InvalidInput:
        raise
    except (arff.ArffException, ValueError, IndexError) as error:
        raise InvalidInput(f"Line {line_number} is not valid ARFF ({type(error).__name__}). Correct it.") from error
    nominal_columns = frozenset(
        column
        for column, (_, values) in enumerate(relation["attributes"])
        if isinstance(values, list) and not set(values) <= {"0", "1"}
    )
    return TextTable(iter(rows), header=header, nominal_columns=nominal_columns)
