"""Reading past the columns that the reader rejects, to exclude identifiers or to report every error at once."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string.templatelib import Template

from ..core.errors import InvalidInput
from ..files import Dataset, read_data
from ..files.data.encoding import format_names
from ..files.data.table.feature_checks import is_identifier_name
from ..files.remedies import DROP_MISSING
from .options.groups import Options

_CODE = re.compile(r"\S*\d\S*")  # one word with a digit, such as A-017


def list_rejected_columns(error: InvalidInput) -> list[int]:
    """Return the one-based numbers of the columns that `error` recommends ignoring."""
    values = [remedy.value for remedy in error.remedies if remedy.name == "ignore" and remedy.value is not None]
    return [int(number) for value in values for number in str(value).split(",")]


def resolve_column_errors(
    first_error: InvalidInput, source: str, keywords: Options, ignore_identifiers: bool
) -> Dataset:
    """Return the data without its identifier columns, or raise an error that joins all of the reader's errors.

    Parameters
    ----------
    first_error : InvalidInput
        The result of `read_data(source, **keywords)`, which rejects some columns.
    source : str
        The file.
    keywords : dict
        The keywords of `read_data`.
    ignore_identifiers : bool
        Whether to accept a file in which only identifier columns are rejected.
    """
    errors, data = _read_past_errors(first_error, source, keywords)
    if ignore_identifiers and data is not None:
        rejected_columns = [column for error in errors for column in list_rejected_columns(error)]
        is_identifier = [_is_identifier(name, cells) for name, cells in data.copied_columns.items()]
        identifiers = {column for column, flag in zip(rejected_columns, is_identifier, strict=False) if flag}
        errors = [error for error in errors if not _rejects_only(error, identifiers)]
        if not errors:
            note = f"Ignored {format_names(list(data.copied_columns))}: row identifiers are not features."
            return replace(data, copied_columns={}, notes=(note, *data.notes))
    message = Template()
    for error in errors:
        for part in error.parts or (str(error),):
            message += t"{part}"
        message += t"" if error is errors[-1] else t"\n"
    raise InvalidInput(message)


def _read_past_errors(error: InvalidInput, source: str, keywords: Options) -> tuple[list[InvalidInput], Dataset | None]:
    """Apply each error's remedy and read again. Return the errors, and the data with the ignored columns copied."""
    errors = []
    rejected_columns: list[int] = []
    while True:
        errors.append(error)
        if new_columns := [column for column in list_rejected_columns(error) if column not in rejected_columns]:
            rejected_columns += new_columns
            ignored_columns = [*keywords.get("ignore", ()), *new_columns]
            keywords = keywords | {"ignore": ignored_columns, "copy_columns": rejected_columns}
        elif DROP_MISSING in error.remedies and not (keywords.get("drop_missing") and keywords.get("impute")):
            keywords = keywords | {"drop_missing": True, "impute": True}
        else:
            return errors, None
        try:
            return errors, read_data(source, **keywords)
        except InvalidInput as next_error:
            error = next_error


def _is_identifier(name: str, cells: Sequence[object]) -> bool:
    """Return whether a rejected column has an identifier's name, or holds a different code in each row."""
    texts = [str(cell).strip() for cell in cells if cell not in (None, "")]
    return is_identifier_name(name) or (len(set(texts)) == len(texts) and all(map(_CODE.fullmatch, texts)))


def _rejects_only(error: InvalidInput, columns: set[int]) -> bool:
    rejected_columns = list_rejected_columns(error)
    return bool(rejected_columns) and columns.issuperset(rejected_columns)
