"""Holding BLAS to one thread during solves, and restoring its thread count whichever caller finishes last.

OpenBLAS on pthreads has one limit per process. threadpoolctl lets only the *controlling thread* change it: the
first thread that sets it, until that thread gives up control. Calls from other threads are silently ignored.
MKL and OpenBLAS on OpenMP have one limit per calling thread instead.
"""

import threading
from functools import cache
from typing import NamedTuple

from threadpoolctl import CONTROLLING_THREAD_OWNERSHIP, LibController, ThreadpoolController

type ThreadCounts = dict[LibController, int]


@cache
def _find_libraries() -> list[LibController]:
    import scipy.linalg.cython_blas  # noqa: F401  (numba's BLAS, loaded so that the controller sees it)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _has_thread_local_limit(library: LibController) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _restore_counts(counts: ThreadCounts) -> None:
    """Undo the limit of 1. An entry stays in `counts` if another controlling thread prevents that."""
    for library, count in list(counts.items()):
        if library.num_threads == 1:  # any other value was set by the application, and stands
            library.set_num_threads(count)
        if library.num_threads != 1:
            del counts[library]


class Lease(NamedTuple):
    """One caller's hold on the limit."""

    allowed_counts: list[int]  # each library's thread count without the limit
    caller_count: int  # including this caller
    own_counts: ThreadCounts  # what only this caller's thread can restore


class BlasLimit:
    """A reference-counted limit of one BLAS thread. A thread must release the leases that it acquired."""

    def __init__(self, original_counts: ThreadCounts | None = None) -> None:
        self._lock = threading.Lock()
        self._caller_count = 0
        self.original_counts = dict(original_counts or {})  # what the last caller restores

    def acquire(self) -> Lease:
        libraries = _find_libraries()
        with self._lock:
            # Inside the application's own `threadpool_limits` block, this thread keeps control after `release`.
            keeps_control = CONTROLLING_THREAD_OWNERSHIP.count > 0
            own_counts: ThreadCounts = {}
            allowed_counts = []
            for library in libraries:
                count = library.num_threads
                if count != 1:
                    library.set_num_threads(1)
                    if library.num_threads == 1:
                        is_own = keeps_control or _has_thread_local_limit(library)
                        (own_counts if is_own else self.original_counts)[library] = count
                allowed_counts.append(self.original_counts.get(library, count) if count == 1 else count)
            CONTROLLING_THREAD_OWNERSHIP.increment()
            self._caller_count += 1
            return Lease(allowed_counts, self._caller_count, own_counts)

    def release(self, lease: Lease) -> None:
        with self._lock:
            self._caller_count -= 1
            _restore_counts(lease.own_counts)
            if self._caller_count == 0:
                _restore_counts(self.original_counts)
            CONTROLLING_THREAD_OWNERSHIP.decrement()
