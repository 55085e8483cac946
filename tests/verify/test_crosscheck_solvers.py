"""The cross-check's `solvers`, its worker processes and its output."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import svmatlas as sa
from svmatlas.verify.crosscheck import scheduler, workers

Y = np.arange(30) % 2
X = np.random.default_rng(0).normal(size=(30, 2)) + Y[:, None]
PROBLEM = sa.SoftMargin(X, Y)


def list_routes(check):
    return [(row.solver, row.form, row.status) for row in check.rows]


def test_solvers_may_be_a_list_or_a_mapping():
    check = sa.crosscheck(PROBLEM, tol=1e-3, solvers=["SCS", "smo"])
    assert list_routes(check) == [("scs", "primal", "optimal"), ("scs", "dual", "optimal"), ("smo", "dual", "optimal")]
    check = sa.crosscheck(PROBLEM, solvers={"interior point": "clarabel"})
    assert check
    assert {row.solver for row in check.rows} == {"interior point"}


@pytest.mark.parametrize(
    ("solvers", "message"),
    [(["clarabell"], "Unknown solver"), ([], "empty"), ([3], "name or a function"), (3, "must be a list")],
)
def test_invalid_solvers_are_rejected(solvers, message):
    with pytest.raises(sa.InvalidInput, match=message):
        sa.crosscheck(PROBLEM, solvers=solvers)


def test_each_outcome_of_a_solver_function_has_a_row():
    solution = sa.solve(PROBLEM, tol=1e-9)
    answer = {"alpha": solution.alpha, "b": solution.b}

    def decline_problem(problem):
        raise NotImplementedError("only <b>Gaussian</b> kernels")

    solvers = {
        "right": lambda problem: print("noise") or answer,
        "primal only": lambda problem: {"w": solution.w, "b": solution.b},
        "raises": lambda problem: 1 / 0,
        "declines": decline_problem,
        "exits": lambda problem: os._exit(7),
    }
    check = sa.crosscheck(PROBLEM, solvers=solvers, n_jobs=1)
    assert [row.status for row in check.rows] == ["optimal", "optimal", "error", "unsupported", "crashed"]
    for text in ("ZeroDivisionError", "only <b>Gaussian</b> kernels", "exit code 7", "raises is not certified"):
        assert text in str(check)
    assert "<b>" not in check._repr_markdown_()


@pytest.mark.parametrize("answer", [{"alpha": np.ones(30), "b": 0}, {"alpha": [1]}, {"status": "infeasible"}])
def test_a_wrong_answer_fails_the_check_even_from_a_function_that_cannot_be_pickled(answer):
    lock = threading.Lock()
    check = sa.crosscheck(PROBLEM, solvers={"smo": "smo", "clarabel": "clarabel", "mine": lambda _: lock and answer})
    assert check.outcome == "failed"
    assert "the result of mine is wrong" in check.verdict


def test_a_function_that_hangs_is_killed_and_the_check_is_inconclusive():
    children = psutil.Process().children()
    check = sa.crosscheck(PROBLEM, time_limit=0.1, solvers={"mine": lambda _: sum(range(10**15))})
    assert list_routes(check) == [("smo", "dual", "optimal"), ("mine", "function", "limit")]
    assert check.outcome == "inconclusive"
    assert check.verdict.startswith("could not check")
    assert set(psutil.Process().children()) <= set(children)


def test_quick_routes_start_no_process_and_slow_ones_move_to_workers(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "Worker", None)
        patch.setattr(scheduler, "MAX_IN_PROCESS_SECONDS", 10.0)
        assert sa.crosscheck(PROBLEM)
    monkeypatch.setattr(scheduler, "MAX_IN_PROCESS_SECONDS", 0.0)
    check = sa.crosscheck(sa.SoftMargin(X, Y, kernel=sa.RBF(1.0)), solvers=["clarabel"])
    assert list_routes(check) == [("clarabel", "primal", "optimal"), ("clarabel", "dual", "optimal")]


def test_a_call_that_waits_too_long_for_a_worker_is_not_started():
    with workers.WorkerPool(1) as pool, pytest.raises(workers.QueueTimeout):
        pool.submit(os.getpid, timeout=60, queue_timeout=-1).result()


def test_an_unsupported_route_prints_its_reason_and_progress_is_opt_in(capsys):
    check = sa.crosscheck(sa.EnclosingSphere(X), solvers=["osqp", "smo"])
    assert "osqp cannot take this form" in str(check)
    assert capsys.readouterr() == ("", "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORCE_COLOR", "1")
        patch.setenv("TERM", "xterm")
        sa.crosscheck(PROBLEM, progress=True)
    assert "routes done" in capsys.readouterr().err


SCRIPT = """
import os, signal, subprocess, sys, time
import svmatlas as sa

class UserMargin(sa.SoftMargin):
    pass

def hang(problem):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    with open("pids.tmp", "w") as file:
        print(os.getpid(), child.pid, file=file)
    os.rename("pids.tmp", "pids")
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
sa.crosscheck(UserMargin([[0], [1]], [0, 1]), time_limit=600, solvers=[hang])
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_a_script_that_is_stopped_leaves_no_process(signal_name, tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    script = subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
    try:
        wait_until((tmp_path / "pids").exists)
        pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
        assert script.pid not in pids
        script.send_signal(getattr(signal, signal_name))
        script.wait(120)
        wait_until(lambda: all(map(has_exited, pids)))
    finally:
        script.kill()
        script.wait()
