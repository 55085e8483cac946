"""The SMO core on box QPs that are not SVMs, and through `solve` at sizes that reach each of its stages."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from svmatlas.core.reductions.box_qp import BoxQP, DenseHessian
from svmatlas.core.runtime.threads import split_into_chunks, use_threads
from svmatlas.core.spaces import GaussianSpace
from svmatlas.solvers.monitor import SolveMonitor
from svmatlas.solvers.smo import Ray, driver, generate_iterates
from svmatlas.solvers.smo.optimality import compute_kkt_state
from svmatlas.solvers.smo.presolve import find_feasible_start
from svmatlas.solvers.smo.subproblem import StoppingRule, Subproblem, solve_subproblem

GRAPHS = {
    "no equality": [[0, 0]],
    "one equality": [[1, 0]],
    "two groups and unconstrained variables": [[1, 0], [2, 0], [0, 0]],
    "a network": [[1, 0], [2, 0], [2, 1], [3, 1], [3, 2]],
}


def make_random_qp(edges, size, rank, seed=0):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(size, rank))
    lower = -rng.random(size) * (rng.random(size) < 0.5)
    upper = lower + 2 * rng.random(size)
    group = rng.integers(len(edges), size=size)
    return BoxQP(
        DenseHessian(factor @ factor.T),
        rng.normal(size=size),
        lower,
        upper,
        (lower + upper) / 2,
        group,
        np.array(edges),
    )


@pytest.mark.parametrize(("size", "rank"), [(12, 12), (150, 5), (300, 40)])
@pytest.mark.parametrize("graph", GRAPHS)
def test_a_general_box_qp_matches_clarabel(graph, size, rank):
    qp = make_random_qp(GRAPHS[graph], size, rank)
    u = cp.Variable(size)
    A_eq = qp.incidence[qp.group].T
    constraints = [u >= qp.lower, u <= qp.upper] + [A_eq @ (u - qp.start) == 0] * (qp.node_count > 1)
    optimum = cp.Problem(cp.Maximize(qp.linear @ u - cp.quad_form(u, qp.hessian.matrix, True) / 2), constraints)
    point = next(generate_iterates(qp, 1e-8, SolveMonitor()))
    assert np.all((qp.lower <= point.u) & (point.u <= qp.upper))
    assert np.abs(A_eq @ (point.u - qp.start)).max(initial=0) < 1e-10
    assert qp.compute_objective(point.u, qp.compute_gradient(point.u)) == pytest.approx(
        optimum.solve("CLARABEL"), rel=1e-7
    )


@pytest.mark.parametrize("graph", GRAPHS)
def test_any_warm_start_is_made_feasible(graph):
    qp = make_random_qp(GRAPHS[graph], 40, 3)
    for seed in range(20):
        u = find_feasible_start(qp, 3 * np.random.default_rng(seed).normal(size=40))
        assert np.all((qp.lower <= u) & (u <= qp.upper))
        assert np.abs(qp.incidence.T @ qp.sum_by_group(u - qp.start)).max(initial=0) < 1e-12


@pytest.mark.parametrize("power", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("graph", GRAPHS)
def test_solve_subproblem_converges_and_modifies_only_u(graph, power):
    qp = make_random_qp(GRAPHS[graph], 40, 40)
    qp = replace(qp, group=np.sort(qp.group), penalty_scale=np.full(40, 0.1), penalty_power=power)
    hessian = qp.hessian.matrix.astype(np.float32)
    group_starts = qp.group.searchsorted(np.arange(len(qp.edges) + 1))
    subproblem = Subproblem(
        hessian, 1.0, qp.lower, qp.upper, group_starts, qp.edges, qp.node_count, qp.penalty_scale, power
    )
    u = qp.start.copy()
    state = compute_kkt_state(qp, u, qp.compute_gradient(u))
    gradient = state.reduced_gradient.copy()
    solve_subproblem(subproblem, gradient, u, StoppingRule(state.violation, 1e-4 * state.violation, 100_000))
    assert compute_kkt_state(qp, u, qp.compute_gradient(u)).violation < 2e-4 * state.violation
    np.testing.assert_array_equal(hessian, qp.hessian.matrix.astype(np.float32))
    np.testing.assert_array_equal(gradient, state.reduced_gradient)


def test_an_unbounded_qp_yields_a_ray():
    qp = sa.HardMargin([[0], [1], [2]], [1, -1, 1]).box_qp()
    ray = next(result for result in generate_iterates(qp, 1e-6, SolveMonitor()) if isinstance(result, Ray))
    np.testing.assert_allclose(ray.u / ray.u[0], [1, -2, 1])


@pytest.fixture(scope="module")
def large_data():
    X, y = make_classification(7000, 6, n_informative=4, n_classes=3, class_sep=2, random_state=0)
    X[:500] = X[500:1000]  # duplicates, some with conflicting labels
    X[-3:] *= 40  # outliers
    return X, y


@pytest.mark.parametrize("kernel", [sa.RBF(0.2), sa.Linear()])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [("soft_margin", {}), ("squared_hinge", {"C": 0.1}), ("power_hinge", {"p": 1.5}), ("nu_svm", {"nu": 0.6})],
)
def test_large_problems_certify_on_any_number_of_threads(large_data, name, keywords, kernel):
    problem = sa.catalogue[name](large_data[0], large_data[1] == 0, kernel=kernel, **keywords)
    serial, parallel = (sa.solve(problem, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert serial.status == parallel.status == "optimal"
    assert (
        serial.certificate.lower <= parallel.certificate.upper
        and parallel.certificate.lower <= serial.certificate.upper
    )


def test_large_sphere_and_multiclass_problems_are_certified(large_data):
    X, y = large_data
    sphere = sa.solve(sa.EnclosingSphere(X, C=1 / 700, kernel=sa.RBF(0.1)))
    assert np.mean(sphere.predict(X) < 0) == pytest.approx(0.1, abs=0.005)
    assert np.mean(sa.solve(sa.MSVM(X, y, kernel=sa.RBF(0.2))).predict(X) == y) > 0.85


def test_warm_start_reduces_the_iteration_count(large_data):
    problem = sa.SoftMargin(large_data[0][:3000], large_data[1][:3000] == 0, C=10, kernel=sa.RBF(0.2))
    cold = sa.solve(problem)
    warm = sa.solve(problem, warm_start=cold)
    assert warm.status == "optimal" and len(warm.history) < len(cold.history) / 2
    assert sa.solve(problem.replace(C=3), warm_start=cold).status == "optimal"


def test_zero_time_limit_returns_valid_objective_bounds(large_data):
    problem = sa.SoftMargin(large_data[0], large_data[1] == 0, kernel=sa.RBF(0.2))
    with pytest.warns(sa.NotCertifiedWarning):
        stopped = sa.solve(problem, time_limit=0)
    assert stopped.status == "limit"
    assert stopped.certificate.lower <= sa.solve(problem).objective <= stopped.certificate.upper


def make_overlapping_classes(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(120, 3))
    return X, X[:, 0] + 0.5 * rng.normal(size=120) > 0


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("C", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("units", "offset", "kernel"),
    [
        ([1, 1, 1], 1.7e9, sa.Linear()),
        ([1e6, 1, 1e-4], 0, sa.Linear()),
        ([86400, 1, 1], [1.7e9, 0, 0], sa.RBF([1e-10, 1, 1])),
        ([1, 1, 1], 0, sa.RBF(1e-9)),
        ([20, 20, 20], 0, sa.Polynomial(3)),
    ],
)
def test_badly_scaled_problems_are_certified(units, offset, kernel, C, solver):
    X, y = make_overlapping_classes()
    assert sa.solve(sa.SoftMargin(X * units + offset, y, C=C, kernel=kernel), solver).status == "optimal"


@pytest.mark.parametrize("margin", [1e-3, 1e-6, 1e-9])
def test_small_margin_is_not_reported_infeasible(margin):
    X, y = make_overlapping_classes()
    X[:, 0] = np.where(y, margin, -margin)
    assert sa.solve(sa.HardMargin(X, y)).objective == pytest.approx(0.5 / margin**2, rel=1e-6)


def test_raw_breast_cancer_is_separable():
    solution = sa.solve(sa.HardMargin(*load_breast_cancer(return_X_y=True)))
    assert solution.objective == pytest.approx(2.92126e8, rel=1e-5)


def test_gaussian_kernel_is_infeasible_only_on_conflicting_duplicates(large_data):
    X, y = large_data
    solution = sa.solve(sa.HardMargin(X, y == 0, kernel=sa.RBF(1)))
    first, second = np.flatnonzero(solution.witness.weights)
    assert np.array_equal(X[first], X[second]) and (y[first] == 0) != (y[second] == 0)


@pytest.mark.parametrize("nu", [1e-4, 0.1])
@pytest.mark.parametrize("seed", range(5))
def test_nu_below_its_range_is_degenerate(nu, seed):
    X, y = make_overlapping_classes(seed)
    solution = sa.solve(sa.NuSVM(np.round(X), y, nu=nu))
    assert (solution.status, solution.degenerate, solution.objective) == ("optimal", True, 0)
    assert nu < solution.nu_min


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("seconds", [0, 3e-4, 1e-2, 30])
@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000, 123_457])
def test_chunks_partition_the_index_range(size, seconds, threads):
    with use_threads(threads):
        chunks = split_into_chunks(size, seconds)
    assert [index for chunk in chunks for index in range(size)[chunk]] == list(range(size))
    assert all(chunk.stop - chunk.start <= max(size * 0.2 / (seconds or 1e-9), 1000) for chunk in chunks)


def test_large_c_needs_no_double_double_arithmetic(monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 30))
    y = X[:, 0] * X[:, 1] > 0
    monkeypatch.delattr(GaussianSpace, "_enclose_double_double")
    problem = sa.SoftMargin(np.vstack([X, X[:1]]), np.append(y, ~y[0]), C=1e5, kernel=sa.RBF(1 / 30))
    assert sa.solve(problem).status == "optimal"


def test_newton_on_sparse_rows_matches_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 40)) * (rng.random((2000, 40)) < 0.1)
    y = X.sum(axis=1) + rng.normal(size=2000) > 0
    first, second = (sa.solve(sa.SoftMargin(rows, y)) for rows in (X, sparse.csr_array(X)))
    assert second.w == pytest.approx(first.w, abs=1e-4)
    assert len(second.history) <= len(first.history) + 2


@pytest.mark.parametrize("gamma", [0.01, 0.1])
def test_smo_converges_near_a_vertex_without_polishing(gamma, monkeypatch):
    """1/C is an integer, so some iterates have every α at a bound, up to rounding error."""
    monkeypatch.delattr(driver, "_generate_polished_iterates")
    X = np.random.default_rng(0).normal(size=(5000, 20))
    assert sa.solve(sa.EnclosingSphere(X, C=1 / 2500, kernel=sa.RBF(gamma))).status == "optimal"
