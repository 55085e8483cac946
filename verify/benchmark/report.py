"""`Benchmark`: the rows of a benchmark, and their text and HTML forms."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

from ...core.formatting import PrintableResult, align_columns
from ...core.persistence.pickling import persistent
from .page import render_page
from .statistics import group_supported_rows, rank_solvers
from .tables import Table, build_ranking_table
from .verdict import BenchmarkRow

TABLE_LEGEND = (
    "At: the share certified at that tolerance. Time: the shifted geometric mean, with failures at the limit.\n"
    "Each row covers the instances that its solver supports; the rank compares pairs on those that both support."
)


@persistent
@dataclass(frozen=True, repr=False)
class Benchmark(PrintableResult):
    """The result of `benchmark`. It prints as the ranking.

    Attributes
    ----------
    rows : tuple of BenchmarkRow
        One for each solver and instance, in the order given. `pandas.DataFrame(rows)` is their table.
    settings : dict
        A description of each solver, by name.
    instance_count : int
        The number of instances requested.
    time_limit : float
        The seconds allowed for one solve.
    environment : str
        The versions and the platform of the calling process.
    """

    rows: tuple[BenchmarkRow, ...]
    settings: dict[str, str]
    instance_count: int
    time_limit: float
    environment: str

    @property
    def is_complete(self) -> bool:
        """False if Ctrl-C ended the run early."""
        return len(self.rows) == len(self.settings) * self.instance_count

    @cached_property
    def ranks(self) -> dict[str, int | None]:
        """Each solver's rank, best first. None if it supports too few instances."""
        return rank_solvers(group_supported_rows(self.settings, self.rows), self.time_limit)

    def build_table(self) -> Table:
        """Return the ranking as rows of text, after a header row."""
        return build_ranking_table(group_supported_rows(self.settings, self.rows), self.ranks, self.time_limit)

    def format_heading(self) -> str:
        """Return the size of the run, and whether it was interrupted."""
        plural = "s" * (self.instance_count != 1)
        heading = f"{self.instance_count} instance{plural}, with a limit of {self.time_limit:g} s for each solve."
        if self.is_complete:
            return heading
        return f"{heading} INTERRUPTED after {len(self.rows)} of {len(self.settings) * self.instance_count} solves."

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write the report as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            The output file, which is replaced if it exists.
        """
        Path(path).write_bytes(render_page(self).encode(errors="backslashreplace"))

    def __str__(self) -> str:
        table = self.build_table()
        lines = align_columns(table, "><".ljust(len(table[0]), ">"))
        return "\n".join([self.format_heading(), *lines, TABLE_LEGEND])
