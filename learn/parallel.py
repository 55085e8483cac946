"""Runs independent tasks on the library's threads, or on the back end that `joblib.parallel_config` selects."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from ..core.runtime.threads import run_in_parallel, use_threads


def uses_worker_processes() -> bool:
    """Return whether the active joblib back end has worker processes, as loky and Dask do."""
    backend, _ = get_active_backend(prefer="threads")
    return not getattr(backend, "supports_sharedmem", False)


def distribute[R, T](
    task: Callable[[Any], R],
    items: Iterable[T],
    n_jobs: int | None = None,
    on_result: Callable[[R], object] | None = None,
    prepare_item: Callable[[T], object] = lambda item: item,
    parallel: bool = True,
) -> list[R]:
    """Compute `task(prepare_item(item))` for each item.

    Parameters
    ----------
    task : callable
        Runs on a thread or in a worker process.
    items : iterable
        The inputs.
    n_jobs : int, optional
        The number of threads or processes. The default is that of `joblib.parallel_config`, or all available cores.
    on_result : callable, optional
        Called in this process with each result as it arrives.
    prepare_item : callable, optional
        Called in this process just before an item is dispatched, so that few prepared items exist at a time.
    parallel : bool, default True
        If False, the items run sequentially in this process, each with all the threads.

    Returns
    -------
    list
        The results, in the order of `items`.
    """
    inputs = list(items)
    results: dict[int, R] = {}

    def store_result(index: int, result: R) -> None:
        results[index] = result
        if on_result is not None:
            on_result(result)

    def run_task(index: int) -> None:
        store_result(index, task(prepare_item(inputs[index])))

    indices = range(len(inputs))
    if parallel and inputs and uses_worker_processes():
        backend, configured_job_count = get_active_backend()
        supports_generator = getattr(backend, "supports_return_generator", False)  # "multiprocessing" does not
        executor = Parallel(
            n_jobs or configured_job_count or -1, return_as="generator" if supports_generator else "list"
        )
        # Dask would scatter a large argument to one worker, and lose it if that worker died. `partial` prevents that.
        calls = (delayed(partial(task, prepare_item(item)))() for item in inputs)
        for index, result in enumerate(executor(calls)):
            store_result(index, result)
    else:
        with use_threads(n_jobs):  # joblib's own threads poll every 10 ms, which is longer than a small fit
            for group in [indices] if parallel else [[index] for index in indices]:
                run_in_parallel(run_task, group)
    return [results[index] for index in indices]
