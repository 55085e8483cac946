"""Interrupts, threads, forks, read-only installs and leaks."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import svmatlas as sa
import threadpoolctl
from svmatlas.core.runtime.threads import run_in_parallel, use_threads


def solve_random_problem(seed, rows=1500):
    X = np.random.default_rng(seed).normal(size=(rows, 5))
    return sa.solve(sa.SoftMargin(X, X[:, 0] * X[:, 1] > 0, kernel=sa.RBF(0.3)), n_jobs=2).objective


@pytest.mark.parametrize("solver", ["smo", "osqp"])
def test_ctrl_c_stops_a_solve_and_leaves_the_process_usable(solver):
    before, rng = solve_random_problem(0), np.random.default_rng(0)
    rows = 60_000 if solver == "smo" else 1500
    X, y = rng.normal(size=(rows, 8)), rng.integers(2, size=rows)
    endless = sa.SoftMargin(X * [1e3, *[1] * 7], y, C=1e6, kernel=sa.RBF(1e-4) if solver == "smo" else sa.Linear())
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            sa.solve(endless, solver, form="dual", time_limit=60)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert solve_random_problem(0) == before


def test_a_worker_thread_stops_when_its_caller_is_interrupted():
    started, ended = threading.Event(), threading.Event()

    def run_chunk(_):
        if threading.get_ident() == caller:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        try:
            for seed in range(100_000):
                solve_random_problem(seed, rows=50)
        finally:
            ended.set()

    caller = threading.get_ident()
    with pytest.raises(KeyboardInterrupt), use_threads(2):
        run_in_parallel(run_chunk, range(2))
    assert ended.wait(30)


def test_solves_from_several_threads_match_serial_ones_and_restore_blas():
    serial, limits = [solve_random_problem(seed) for seed in range(6)], threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve_random_problem, range(6))) == serial
    assert threadpoolctl.threadpool_info() == limits


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_solve():
    parent = solve_random_problem(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(solve_random_problem, (0,)).get(timeout=60) == parent


def test_joblib_workers_share_the_cores():
    workers = max(joblib.cpu_count(), 2)
    program = "from svmatlas.core.runtime import threads as t\nwith t.use_threads(): n = t.get_thread_count()"
    count = joblib.delayed(lambda: exec(program, scope := {}) or scope["n"])
    assert joblib.Parallel(workers)([count()] * 2) == [1, 1]


def test_solve_works_without_a_writable_cache_directory(tmp_path):
    program = """
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import numpy as np
from svmatlas.core.numerics.double_double import sum_compensated
assert sum_compensated(np.array([1e16, 1, -1e16]))[0] == 1 and sum_compensated.stats.cache_path is None
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)


def test_repeated_fits_do_not_grow_memory():
    solve_random_problem(0, rows=50)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        for seed in range(100):
            solve_random_problem(seed, rows=50)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000
