"""Results are equal from threads, after fork, inside joblib, and on a Dask cluster that loses a worker."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import svmatlas as sa
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, cross_val_score
from svmatlas.core.runtime.threads import get_thread_count
from svmatlas.learn import fit_multiclass, grid
from svmatlas.learn.parallel import distribute

X, y = make_blobs(800, 4, centers=5, cluster_std=4.0, random_state=0)
X = X / 5


def compute_outputs(**keywords):
    return sa.SVC(decision_function_shape="ovo", **keywords).fit(X, y).decision_function(X)


@pytest.fixture(scope="module")
def serial_outputs():
    return compute_outputs(n_jobs=1)


def test_subproblems_run_in_parallel_with_one_thread_each(serial_outputs):
    assert_array_equal(compute_outputs(n_jobs=3), serial_outputs)
    barrier = threading.Barrier(2, timeout=60)
    counts = []

    def kernel(A, B):
        counts.append(get_thread_count())
        barrier.wait()  # passes only if two problems run concurrently
        return A @ B.T

    fit_multiclass(sa.SoftMargin, X[y < 4], y[y < 4], kernel=kernel, n_jobs=2, C=0.01)
    assert counts == [1] * 6


def test_fits_and_predictions_from_several_threads(serial_outputs):
    shared = sa.SVC().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda _: compute_outputs(), range(4))
        predictions = pool.map(shared.predict, [X] * 4)
        for actual, predicted in zip(fits, predictions, strict=True):
            assert_array_equal(actual, serial_outputs)
            assert_array_equal(predicted, shared.predict(X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_fork(serial_outputs):
    compute_outputs(n_jobs=2)  # the parent's pool now has threads, which the child lacks

    def check_outputs():
        assert_array_equal(compute_outputs(n_jobs=2), serial_outputs)

    child = multiprocessing.get_context("fork").Process(target=check_outputs, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_joblib_workers_share_the_cores(serial_outputs):
    def fit_in_worker():
        return distribute(lambda _: get_thread_count(), [0])[0], sa.SVC(decision_function_shape="ovo").fit(X, y)

    with joblib.parallel_config("loky", n_jobs=2):
        for threads, model in joblib.Parallel()(joblib.delayed(fit_in_worker)() for _ in range(2)):
            assert threads <= max(1, joblib.cpu_count() // 2)
            assert_array_equal(model.decision_function(X), serial_outputs)
        assert os.getpid() not in distribute(lambda _: os.getpid(), range(4))
        assert_array_equal(compute_outputs(), serial_outputs)


def test_a_joblib_back_end_that_cannot_stream_its_results(serial_outputs):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert_array_equal(compute_outputs(), serial_outputs)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for address in (cluster.scheduler_address, *client.scheduler_info()["workers"]):
            assert address.startswith("tcp://127.0.0.1:")
        yield client


def run_on_cluster(client, call):
    """The result of `call` under the Dask back end, which must have done some of the work."""
    from distributed import get_task_stream

    with get_task_stream(client) as stream, joblib.parallel_config("dask", n_jobs=-1):
        result = call()
    assert stream.data
    return result


def test_class_pairs_on_dask(client, serial_outputs):
    assert_array_equal(run_on_cluster(client, compute_outputs), serial_outputs)


def test_folds_and_grids_on_dask(client):
    problem = sa.SoftMargin(X[:150], y[:150] % 2, kernel=sa.RBF(1.0))
    for call in (
        lambda: cross_val_score(sa.SVC(), X[:150], y[:150], cv=3),
        lambda: GridSearchCV(sa.SVC(), {"C": [0.1, 9]}, cv=2).fit(X[:150], y[:150] % 2).cv_results_["mean_test_score"],
        lambda: grid(problem, cv=3, C=[0.1, 9], gamma=[0.1, 1]).fold_error_rates,
    ):
        assert_array_equal(run_on_cluster(client, call), call())


def test_a_sweep_of_cross_checks_on_dask(client):
    problems = [sa.SoftMargin(X[:20], y[:20] % 2, C=C) for C in (0.1, 1, 10)]
    actual = run_on_cluster(client, lambda: distribute(sa.crosscheck, problems))
    for remote_check, local_check in zip(actual, map(sa.crosscheck, problems), strict=True):
        assert remote_check.ok
        assert remote_check.rows[0].objective == local_check.rows[0].objective
        # OSQP is not reproducible to the last digit.
        for remote, local in zip(remote_check.rows, local_check.rows, strict=True):
            assert (remote.solver, remote.form) == (local.solver, local.form)
            assert remote.status == local.status == "optimal"
            assert remote.objective == pytest.approx(local.objective, rel=2e-6)


def test_a_worker_killed_in_the_middle_of_a_fit(client, tmp_path):
    workers = set(client.run(os.getpid).values())
    marker_path = tmp_path / "killed"

    def kernel(A, B):
        if os.getpid() == min(workers) and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return (1 + A @ B.T) ** 2

    def fit():
        return fit_multiclass(sa.SoftMargin, X[:300], y[:300], kernel=kernel).classifier.compute_outputs(X)

    assert_array_equal(run_on_cluster(client, fit), fit())
    assert marker_path.exists()
