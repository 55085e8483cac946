"""Select a table's feature columns and its label column."""

from collections import Counter
from collections.abc import Iterable

from ....core.errors import InvalidInput
from ...remedies import SET_DELIMITER, SET_IGNORE, SET_TARGET, USE_NO_HEADER, USE_NO_LABELS, build_column_remedy
from ..dataset import Layout
from ..encoding import format_names
from ..labels import normalize_text
from ..options import ReadOptions
from .rows import TableRow


class ColumnSelection:
    """The role of each column of a table. Columns are zero-based indices into a row.

    Attributes
    ----------
    features : list of int
        The feature columns, in the order of the columns of `X`.
    label : int or None
        The label column.
    kept, categorical : set of int
        The columns that `keep` lists, and those that `categorical` lists or the file declares as nominal.
    copied : dict of str to int
        The columns that `copy_columns` lists, by name.
    known_columns : set of int
        The columns that may hold values, including the ignored ones.
    """

    def __init__(
        self, header: TableRow | None, rows: list[TableRow], options: ReadOptions, nominal_columns: frozenset[int]
    ) -> None:
        self._header = header
        header_names = map(normalize_text, header.cells if header else ())
        self._names = {column: name for column, name in enumerate(header_names) if name}
        self._column_count = max(len(row.cells) for row in [*rows, header or rows[0]])
        self._columns_by_folded_name: dict[str, list[int]] = {}
        for column, name in self._names.items():
            self._columns_by_folded_name.setdefault(name.casefold(), []).append(column)

        self.label = None if options.target is None else self._resolve_selector(options.target)
        ignored = set(self._resolve_selectors(options.ignore))
        if self.label in ignored:
            raise InvalidInput(f"Column {options.target!r} is both the target and ignored. Choose one.")
        self.kept = set(self._resolve_selectors(options.keep))
        self.categorical = {*self._resolve_selectors(options.categorical), *nominal_columns}
        copied_columns = self._resolve_selectors(options.copy_columns)
        self.copied = {self.get_title(column): column for column in copied_columns}
        if conflicts := self.kept & ignored:
            raise InvalidInput(f"Both keep and ignore list {self.describe_column(min(conflicts))}. Choose one.")
        allow_ragged = header is None and options.allow_unlabeled
        self.known_columns = set(self._names) | self._find_nonempty_columns(rows, allow_ragged)
        if self.label is not None:
            self.known_columns.add(self.label)
        candidates = sorted(self.known_columns - ignored)
        self.known_columns |= {*ignored, *copied_columns}

        if options.like is None:
            self._select_for_training(candidates, options.labeled)
        elif header and (names := options.like.column_names):
            self._match_names(names, options.like.target_name)
        else:
            self._match_positions(candidates, options.like)
        if header:
            self._check_names(header, candidates)

    def get_name(self, column: int) -> str:
        """Return the column's name in the header, or "" if it has none."""
        return self._names.get(column, "")

    def get_title(self, column: int) -> str:
        """Return the column's name in the header, or else "column" and its one-based number."""
        return self._names.get(column) or f"column {column + 1}"

    def describe_column(self, column: int) -> str:
        """Return the one-based number and the name of a column, for an error message."""
        if column in self._names:
            return f"column {column + 1} ({self._names[column]!r})"
        return f"column {column + 1}"

    def build_layout(self, text_labels: bool) -> Layout:
        """Return the schema of the selected columns."""
        return Layout(
            width=len(self.features),
            feature_names=tuple(self._names[column] for column in self.features) if self._header else None,
            target_name=None if self.label is None else self._names.get(self.label),
            target_position=None if self.label is None else 1 + sum(column < self.label for column in self.features),
            text_labels=text_labels,
        )

    def _find_nonempty_columns(self, rows: list[TableRow], allow_ragged: bool) -> set[int]:
        """Return the columns that have a value, within the most common row length unless `allow_ragged`."""
        row_lengths = Counter(len(row.cells) for row in rows)
        column_count = self._column_count if allow_ragged else row_lengths.most_common(1)[0][0]
        return {
            column
            for column in range(column_count)
            if any(column < len(row.cells) and row.cells[column].strip() for row in rows)
        }

    def _find_by_name(self, name: str) -> int | None:
        """Return the column called `name`, or None. An exact match takes priority over a case-insensitive one."""
        caseless_matches = self._columns_by_folded_name.get(normalize_text(name).casefold(), [])
        matches = [
            column for column in caseless_matches if self._names[column] == normalize_text(name)
        ] or caseless_matches
        if len(matches) > 1:
            raise InvalidInput(f"Columns {matches[0] + 1} and {matches[1] + 1} are both named {name!r}. Rename one.")
        return matches[0] if matches else None

    def _resolve_selectors(self, selectors: Iterable[str | int]) -> list[int]:
        """Return the selected columns. A selector is split at commas, unless it is the name of one column."""
        parts: list[str | int] = []
        for selector in selectors:
            is_list = isinstance(selector, str) and self._find_by_name(selector) is None
            parts += map(str.strip, str(selector).split(",")) if is_list else [selector]
        return list(map(self._resolve_selector, parts))

    def _resolve_selector(self, selector: str | int) -> int:
        """Return the column with this name or one-based number."""
        if isinstance(selector, str) and (column := self._find_by_name(selector)) is not None:
            return column
        if str(selector).isdecimal() and 0 < int(selector) <= self._column_count:
            return int(selector) - 1
        names = f"one of {format_names(list(self._names.values()))}, or " if self._names else ""
        raise InvalidInput(f"There is no column {selector!r}. Pass {names}a number from 1 to {self._column_count}.")

    def _select_for_training(self, candidates: list[int], labeled: bool) -> None:
        """Select the features among `candidates`. The label defaults to the last of them."""
        if self.label is None and labeled and candidates:
            self.label = candidates[-1]
        self.features = [column for column in candidates if column != self.label]
        if not self.features:
            raise InvalidInput(
                t"No column is left for features. If the columns are split incorrectly, pass {SET_DELIMITER}; "
                t"if the data has no labels, pass {USE_NO_LABELS}."
            )

    def _match_names(self, names: tuple[str, ...], target_name: str | None) -> None:
        """Select the columns that have the training data's names, in the training order."""
        columns_by_name = {name: self._find_by_name(name) for name in names}
        self.features = list(dict.fromkeys(column for column in columns_by_name.values() if column is not None))
        if len(self.features) < len(names):
            missing_names = [name for name in names if columns_by_name[name] is None] or list(names)
            raise InvalidInput(
                t"The model needs the columns {format_names(missing_names)}, but the file has "
                t"{format_names(list(self._names.values()))}. Add or rename them, or pass {SET_DELIMITER} if they are "
                t"split incorrectly."
            )
        if self.label is None and target_name is not None:
            self.label = self._find_by_name(target_name)

    def _match_positions(self, candidates: list[int], training_layout: Layout) -> None:
        """Select the features by position. One extra column is the label, at its position in the training data."""
        if self.label is None and len(candidates) == training_layout.column_count + 1:
            if training_layout.target_position is None:
                raise InvalidInput(
                    t"The file has {len(candidates)} columns and the model has {training_layout.column_count} "
                    t"features. Select the label column with {SET_TARGET}, or exclude a column with {SET_IGNORE}."
                )
            self.label = candidates[training_layout.target_position - 1]
        self.features = [column for column in candidates if column != self.label]
        if len(self.features) != training_layout.column_count:
            raise InvalidInput(
                t"The file has {len(self.features)} feature columns and the model has {training_layout.column_count}. "
                t"Add the missing ones, or exclude extra ones with {SET_IGNORE}."
            )

    def _check_names(self, header: TableRow, candidates: list[int]) -> None:
        """Raise unless every feature and label column has a unique name in `header`."""
        if candidates and candidates[-1] > max(self._names, default=-1):
            raise InvalidInput(
                t"Line {header.line}: the names end before column {candidates[-1] + 1}, which has values. "
                t"Name every column, or pass {USE_NO_HEADER} if this line is data."
            )
        used_columns = self.features if self.label is None else [*self.features, self.label]
        for column in used_columns:
            if column not in self._names:
                raise InvalidInput(
                    t"Line {header.line}: column {column + 1} has values but no name. Name it, or if it only "
                    t"numbers the rows, pass {build_column_remedy('ignore', [column])}."
                )
            self._find_by_name(self._names[column])  # raises if the name is not unique
