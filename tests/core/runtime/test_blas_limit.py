"""BLAS runs on one thread during solves, and gets its thread count back in every order of callers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from svmatlas.core.runtime import blas_limit
from svmatlas.core.runtime.threads import use_threads
from threadpoolctl import OpenBLASController, threadpool_limits

ORIGINAL_COUNT = 3


def get_thread_counts():
    return {library.num_threads for library in blas_limit._find_libraries()}


class Caller:
    """A live thread that enters and exits context managers on request."""

    def __init__(self, executor):
        self.executor = executor
        self.contexts = []

    def run(self, function):
        return self.executor.submit(function).result()

    def enter(self, create_context=use_threads):
        self.contexts.append(self.run(create_context))
        self.run(self.contexts[-1].__enter__)

    def exit(self):
        self.run(lambda: self.contexts.pop().__exit__(None, None, None))


@pytest.fixture
def callers():
    if not get_thread_counts():
        pytest.skip("threadpoolctl controls no BLAS on this platform")
    with threadpool_limits(ORIGINAL_COUNT, "blas"), ExitStack() as stack:
        OpenBLASController.clear_controlling_thread()
        yield [Caller(stack.enter_context(ThreadPoolExecutor(1))) for _ in range(2)]


@pytest.mark.parametrize("first_to_exit", [0, 1])
def test_the_last_caller_restores_the_count(callers, first_to_exit):
    for caller in callers:
        caller.enter()
    callers.pop(first_to_exit).exit()
    assert callers[0].run(get_thread_counts) == {1}
    callers[0].exit()
    assert get_thread_counts() == {ORIGINAL_COUNT}


def test_a_finished_solve_releases_the_blas_limit(callers):
    callers[0].enter()
    callers[0].exit()
    with threadpool_limits(2, "blas"):
        assert get_thread_counts() == {2}


def test_the_limit_of_the_application_is_restored_inside_and_after_its_block(callers):
    first, second = callers
    first.enter(lambda: threadpool_limits(2, "blas"))
    first.enter()
    second.enter()
    first.exit()
    assert first.run(get_thread_counts) == {2}
    first.exit()
    second.exit()
    assert get_thread_counts() == {ORIGINAL_COUNT}


def test_a_restore_that_another_controlling_thread_blocks_is_retried(callers):
    first, second = callers
    first.enter()
    second.enter()
    first.exit()
    first.enter(lambda: threadpool_limits(1, "blas"))
    second.exit()
    first.exit()
    second.enter()
    second.exit()
    assert get_thread_counts() == {ORIGINAL_COUNT}


def test_a_thread_local_limit_is_restored_in_each_thread(callers, monkeypatch):
    class ThreadLocalLibrary(threading.local):
        internal_api = "mkl"
        num_threads = ORIGINAL_COUNT

        def set_num_threads(self, count):
            self.num_threads = count

    libraries = [ThreadLocalLibrary()]
    monkeypatch.setattr(blas_limit, "_find_libraries", lambda: libraries)
    for caller in callers:
        caller.enter()
    for caller in callers:
        assert caller.run(get_thread_counts) == {1}
        caller.exit()
        assert caller.run(get_thread_counts) == {ORIGINAL_COUNT}
