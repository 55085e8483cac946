"""A record of when this process compiled or loaded machine code, so that time limits can exclude it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core.compiler_lock import global_compiler_lock

# Disjoint (start, end) pairs of `time.perf_counter`, in order. The end is infinite during a compilation.
_intervals: list[tuple[float, float]] = []


@contextmanager
def record_compilation() -> Iterator[None]:
    """Record the block as compile time. Nested blocks count once, and numba's lock serialises threads.

    numba's own lock events are unsuitable: Ctrl-C during the wait for the lock emits a start without an end.
    """
    with global_compiler_lock:
        if _intervals and _intervals[-1][1] == math.inf:
            yield
            return
        start = time.perf_counter()
        index = len(_intervals)
        try:
            _intervals.append((start, math.inf))
            yield
        finally:
            _intervals[index:] = [(start, time.perf_counter())]


def subtract_compile_time(elapsed_seconds: float) -> float:
    """How much of the last `elapsed_seconds` this process spent outside compilation."""
    now = time.perf_counter()
    window_start = now - elapsed_seconds
    for start, end in reversed(_intervals):
        if end <= window_start:
            break
        elapsed_seconds -= max(min(end, now) - max(start, window_start), 0.0)
    return max(elapsed_seconds, 0.0)
