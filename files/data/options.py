"""The options that `read_data` passes to the reader of each format."""

from dataclasses import dataclass

from ...core.errors import InvalidInput
from ...core.messages import Parameter
from .dataset import Layout

_STORED_OPTIONS = (
    *("ignore", "keep", "categorical", "header", "skip_rows", "delimiter", "decimal", "encoding", "sheet"),
    *("exact_labels", "drop_missing", "impute", "day_first", "numeric_target"),
)


@dataclass(frozen=True)
class ReadOptions:
    """The validated keywords of `read_data`, which documents them."""

    target: str | int | None = None
    labeled: bool = True
    like: Layout | None = None
    allow_unlabeled: bool = False
    ignore: tuple[str | int, ...] = ()
    header: bool | None = None
    skip_rows: int = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    exact_labels: bool = False
    index_base: int | None = None
    drop_unseen: bool = False
    keep: tuple[str | int, ...] = ()
    drop_missing: bool = False
    precomputed: bool = False
    impute: bool = False
    categorical: tuple[str | int, ...] = ()
    day_first: bool | None = None
    numeric_target: bool = False
    copy_columns: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(t"{Parameter('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '\r\n"'):
            raise InvalidInput(t"{Parameter('delimiter')} must be one character, such as ';', not {self.delimiter!r}.")
        if self.index_base not in (None, 0, 1):
            raise InvalidInput(t"{Parameter('index_base')} must be 0 or 1, not {self.index_base!r}.")
        if self.skip_rows < 0:
            raise InvalidInput(t"{Parameter('skip_rows')} must be 0 or more, not {self.skip_rows}.")

    @property
    def is_imputing(self) -> bool:
        """Whether missing features are imputed: as `impute` says in training, and as in training with `like`."""
        if self.like is None:
            return self.impute
        return self.like.columns is not None and self.like.columns[0].fill_value is not None

    def get_stored_options(self) -> dict[str, object]:
        """Return the options that a layout records: those among `_STORED_OPTIONS` that are not at their default."""
        options = {name: getattr(self, name) for name in _STORED_OPTIONS}
        return {name: value for name, value in options.items() if value != getattr(ReadOptions, name)}

    def reject_column_options(self, format_name: str) -> None:
        """Raise if an option refers to a table's columns, for a format that has none."""
        if self.target is not None or self.ignore or self.keep or self.categorical or self.copy_columns:
            raise InvalidInput(f"{format_name} has no columns to choose from. Omit the options that name columns.")
        if self.like and any(column.categories for column in self.like.columns or ()):
            raise InvalidInput(f"{format_name} has no categories, which the model was trained on. Pass a table.")
