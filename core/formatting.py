"""Plain-text tables and progress bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

MAX_LISTED_VALUES = 3

type ProgressCallback = Callable[[float, str], None]


def format_cell(value: object) -> str:
    """Return `value` as short text: a float to four digits, and a long tuple as its length."""
    if isinstance(value, tuple) and len(value) > MAX_LISTED_VALUES:
        return f"<{len(value)} values>"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def align_columns(rows: Sequence[Sequence[str]], alignments: str = "") -> list[str]:
    """Return a line for each row, with the cells in columns.

    Parameters
    ----------
    rows : sequence of sequences of str
        The cells. Every row has the same number.
    alignments : str
        "<" or ">" for each column. Columns beyond its length are aligned left.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = alignments.ljust(len(widths), "<")
    return ["  ".join(map("{:{}{}}".format, row, alignments, widths, strict=True)).rstrip() for row in rows]


def format_table(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Return `title` above an indented table of `rows`, whose cells go through `format_cell`."""
    lines = align_columns([[format_cell(value) for value in row] for row in rows])
    return "\n".join([title, *(f"  {line}" for line in lines)])


@contextmanager
def show_progress_bar(
    description: str, total: float | None = None, *, show_count: bool = False, transient: bool = False
) -> Iterator[ProgressCallback]:
    """Show a bar on standard error, and yield `update(completed, description)`. Descriptions are plain text.

    Parameters
    ----------
    description : str
        The text before the bar.
    total : float, optional
        The value of `completed` at which the bar is full. Without it the bar only pulses.
    show_count : bool
        Also show completed/total.
    transient : bool
        Erase the bar at the end.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    counts = [MofNCompleteColumn()] if show_count else []
    columns = TextColumn("{task.description}", markup=False), BarColumn(), *counts, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=transient) as bar:
        task = bar.add_task(description, total=total)
        yield lambda completed, description: bar.update(task, completed=completed, description=description)


class PrintableResult:
    """A result that shows its `str` at the prompt and in notebooks."""

    def __repr__(self) -> str:
        return str(self)
