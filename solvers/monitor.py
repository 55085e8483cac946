"""The deadline of a solve, and the history of its gap."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from ..core.arrays import Array
from ..core.formatting import show_progress_bar
from ..core.runtime.compile_time import subtract_compile_time
from ..core.runtime.threads import raise_if_cancelled


class SolveMonitor:
    """The deadline of one solve, and the history of its gap.

    Parameters
    ----------
    time_limit : float, optional
        Seconds. Compilation does not count against it.
    on_gap : callable, optional
        Called with each reported gap.

    Attributes
    ----------
    history : list of (seconds, gap)
        The reported gaps.
    update_count : int or ndarray
        SMO's pair updates, with an entry per problem for a batch.
    stopped : bool
        Set by a method that ends at a work limit of its own.
    """

    def __init__(self, time_limit: float | None = None, on_gap: Callable[[float], None] | None = None) -> None:
        self.limit = time_limit
        self.history: list[tuple[float, float]] = []
        self.update_count: Array | int = 0
        self.stopped = False
        self._start_time = time.perf_counter()
        self._on_gap = on_gap

    @property
    def seconds(self) -> float:
        """The elapsed time, compilation included."""
        return time.perf_counter() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        raise_if_cancelled()
        return math.inf if self.limit is None else max(self.limit - subtract_compile_time(self.seconds), 0.0)

    @property
    def is_expired(self) -> bool:
        return self.remaining_seconds == 0

    def report_gap(self, gap: float) -> None:
        self.history.append((self.seconds, float(gap)))
        if self._on_gap is not None:
            self._on_gap(gap)

    def create_child_monitor(self) -> SolveMonitor:
        """The same deadline for a sub-problem, whose gaps are not this solve's."""
        return SolveMonitor(None if self.limit is None else self.remaining_seconds)


class Deadline(float):
    """A value of `time.time`, which `get_remaining_seconds` postpones by the compile time since its creation."""

    created_at: float

    def __new__(cls, timestamp: float) -> Self:
        deadline = super().__new__(cls, timestamp)
        deadline.created_at = time.time()
        return deadline


def get_remaining_seconds(deadline: float | None) -> float | None:
    """A time limit from a deadline on the wall clock, which means the same in another process."""
    if deadline is None:
        return None
    now = time.time()
    start = deadline.created_at if isinstance(deadline, Deadline) else now
    return max(deadline - start - subtract_compile_time(now - start), 0.0)


@contextmanager
def monitor_solve(time_limit: float | None, progress: bool, tol: float) -> Iterator[SolveMonitor]:
    """A `SolveMonitor`, with a bar on standard error that fills as the gap falls from 1 to `tol`."""
    if not progress:
        yield SolveMonitor(time_limit)
        return
    with show_progress_bar("gap", total=1.0) as update_bar:

        def show_gap(gap: float) -> None:
            completed = math.log(max(gap, tol)) / math.log(tol) if gap < 1 and tol < 1 else 0.0
            update_bar(completed, f"gap {gap:.1e}")

        yield SolveMonitor(time_limit, show_gap)
