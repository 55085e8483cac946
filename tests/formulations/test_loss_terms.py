"""Losses from terms, the regressions, the least-squares SVM and the one-class SVM."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from svmatlas import LossTerm
from svmatlas.core.spaces import create_space
from svmatlas.core.spaces.repeated_rows import RepeatedRowsHessian
from svmatlas.verify.strategies import WELL_CONDITIONED, problems

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * RNG.normal(size=60)
WEIGHTS = RNG.uniform(0.5, 3, size=60)
REGRESSIONS = ["epsilon_svr", "nu_svr", "quantile_svr", "piecewise_regression"]
KERNELS = [sa.Linear(), sa.RBF(0.5)]
EQUIVALENT_LOSSES = {
    "soft_margin": lambda problem: [LossTerm(-1, 1)],
    "squared_hinge": lambda problem: [LossTerm(-1, 1, np.inf, 2)],
    "ls_svm": lambda problem: [LossTerm(-1, 1, np.inf, 2), LossTerm(1, -1, np.inf, 2)],
    "epsilon_svr": lambda problem: [LossTerm(1, -problem.epsilon), LossTerm(-1, -problem.epsilon)],
    "quantile_svr": lambda problem: [LossTerm(problem.quantile, 0), LossTerm(problem.quantile - 1, 0)],
}


def solve_certified(problem, **options):
    solution = sa.solve(problem, **options)
    assert solution.status == "optimal"
    return solution


@pytest.mark.parametrize("name", EQUIVALENT_LOSSES)
@given(data=st.data(), form=st.sampled_from(["primal", "dual"]))
def test_hand_written_forms_match_the_derived_ones(name, data, form):
    problem = data.draw(problems(name, WELL_CONDITIONED, C=st.sampled_from([1.0, 0.1, 5.0])))
    derived_class = sa.PiecewiseRegression if name in REGRESSIONS else sa.PiecewiseMargin
    keywords = {key: value for key, value in problem.keywords.items() if key not in ("epsilon", "quantile")}
    derived = derived_class(problem.X, problem.y, loss=EQUIVALENT_LOSSES[name](problem), **keywords)
    expected = pytest.approx(getattr(problem, form)().solve(cp.CLARABEL), rel=1e-5, abs=1e-5)
    assert getattr(derived, form)().solve(cp.CLARABEL) == expected
    assert solve_certified(derived).objective == expected


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_nu_svr_is_epsilon_svr_at_its_own_epsilon(kernel):
    solution = solve_certified(sa.NuRegression(X, Y, kernel=kernel, nu=0.4), tol=1e-9)
    fixed_tube = solve_certified(sa.EpsilonRegression(X, Y, kernel=kernel, epsilon=solution.epsilon), tol=1e-9)
    assert solution.objective == pytest.approx(fixed_tube.objective + 0.4 * len(Y) * solution.epsilon)
    assert np.count_nonzero(solution.xi > 1e-6) <= 0.4 * len(Y) <= len(solution.support)
    assert sa.certify(solution.problem, alpha=solution.alpha, b=solution.b).ok


@pytest.mark.parametrize(
    ("name", "peer_class", "keywords"),
    [
        ("epsilon_svr", svm.SVR, {"C": 2, "epsilon": 0.2}),
        ("nu_svr", svm.NuSVR, {"C": 2, "nu": 0.3}),
        ("one_class", svm.OneClassSVM, {"nu": 0.3}),
    ],
)
def test_weighted_solution_matches_libsvm(name, peer_class, keywords):
    data = (X,) if name == "one_class" else (X, Y)
    problem = sa.catalogue[name](*data, kernel=sa.RBF(0.5), sample_weight=WEIGHTS, **keywords)
    solution = solve_certified(problem, tol=1e-10)
    peer = peer_class(gamma=0.5, tol=1e-9, **keywords).fit(*data, sample_weight=WEIGHTS)
    if name == "one_class":
        assert 0.3 * WEIGHTS.sum() * solution.decision_function(X + 0.1) == pytest.approx(
            peer.decision_function(X + 0.1), abs=1e-4
        )
    else:
        assert solution.predict(X + 0.1) == pytest.approx(peer.predict(X + 0.1), abs=1e-4)
        assert solution.dual_coef[peer.support_] == pytest.approx(peer.dual_coef_[0], abs=1e-3)
    assert solution.support.tolist() == peer.support_.tolist()


def assert_bounds_hold_beyond_float64(problem):
    """C/scale = 1e9 magnifies the rounding of an interpolation's residuals beyond the default tol, a stated limit."""
    with pytest.warns(sa.NotCertifiedWarning):
        solution = sa.solve(problem)
    proof = sa.prove(problem, solution)
    assert solution.status == "inaccurate" and solution.certificate.gap < 1e-5
    assert solution.certificate.lower <= proof.upper and proof.lower <= solution.certificate.upper


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-6, 0), (1e-9, 0), (1e12, 0), (0, 0), (0, 0.1), (0, -1e15)])
def test_targets_of_any_scale_and_offset_certify(name, kernel, scale, offset):
    keywords = {"epsilon": 0.1 * scale} if name == "epsilon_svr" else {}
    problem = sa.catalogue[name](X, scale * Y + offset, kernel=kernel, **keywords)
    if (name, scale) == ("nu_svr", 1e-9) and isinstance(kernel, sa.RBF):
        assert_bounds_hold_beyond_float64(problem)
        return
    solution = solve_certified(problem)
    if scale == 0:
        assert solution.objective == 0
        assert solution.predict(X[:1]) == offset
    if scale == 1:
        expected = solve_certified(solution.problem.replace(y=Y)).objective
        assert solution.objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("solver", ["smo", "clarabel"])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("y", "epsilon"), [(Y, 10), (np.sign(Y), 1), (0.2 * (Y > 0), 0.1)])
def test_rows_inside_the_tube_give_an_optimum_of_zero(y, epsilon, kernel, solver):
    solution = solve_certified(sa.EpsilonRegression(X, y, epsilon=epsilon, kernel=kernel), solver=solver)
    assert solution.objective == pytest.approx(0, abs=1e-15)
    assert 0 in sa.prove(solution.problem, solution)


def test_a_tube_just_too_narrow_is_not_certified_at_zero():
    problem = sa.EpsilonRegression([[0], [0]], [-1, 1], epsilon=1 - 2**-53)
    assert not sa.certify(problem, alpha=np.zeros((2, 2)), b=0).ok


def test_quantile_proof_uses_the_exact_complement():
    proof = sa.prove(sa.QuantileRegression([[0]], [-1], quantile=0.1, fit_intercept=False))
    assert proof.upper == 1 - Fraction(0.1)


def test_one_class_proves_that_the_hull_holds_the_origin():
    assert solve_certified(sa.OneClass(X, nu=0.2)).degenerate
    assert not solve_certified(sa.OneClass(X + 5, nu=0.2)).degenerate
    assert not sa.certify(sa.OneClass([[1e-20], [1]], nu=0.5), alpha=[1, 0], w=[0], rho=0).ok


def test_uniqueness_with_mixed_curvatures_and_signed_multipliers():
    rows = [[-1], [1], [1]]
    smooth = LossTerm(-1, 1, np.inf, 2)
    assert sa.uniqueness(sa.PiecewiseMargin(rows, [-1, 1, 1], loss=[smooth, LossTerm(1, -5)])).dual_unique
    result = sa.uniqueness(sa.PiecewiseMargin(rows, [-1, 1, 1], loss=[LossTerm(-1, 2, np.inf, 0.01), LossTerm(-1, 1)]))
    assert (np.ptp(result.alpha_ranges, axis=-1)[1] > 1e-6).tolist() == [False, True]
    median = sa.uniqueness(sa.QuantileRegression([[0], [0]], [1, 3]))
    assert median.b_interval == pytest.approx((1, 3))
    assert median.essential.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["epsilon_svr", "nu_svr"])
def test_decomposition_with_a_subsample_start_certifies(name):
    rows = np.random.default_rng(1).normal(size=(3100, 2))
    solve_certified(sa.catalogue[name](rows, np.sin(rows[:, 0]) + 0.1 * np.cos(99 * rows[:, 1]), kernel=sa.RBF(1)))


def test_repeated_rows_hessian_is_the_tiled_gram_matrix():
    hessian = RepeatedRowsHessian(create_space(sa.RBF(0.5), X, False), 3)
    expected = np.tile(sa.RBF(0.5)(X, X), (3, 3))
    rows = np.array([125, 5, 7, 65, 179])
    columns = np.array([3, 63, 100])
    assert hessian.compute_block(rows) == pytest.approx(expected[np.ix_(rows, rows)])
    assert hessian.multiply_block(rows, columns, Y[:3]) == pytest.approx(expected[np.ix_(rows, columns)] @ Y[:3])


@pytest.mark.parametrize(
    ("build", "argument"),
    [
        (lambda: LossTerm(-1, 1, curvature=-1), "curvature"),
        (lambda: LossTerm(-1, 1, max_slope=-1), "max_slope"),
        (lambda: LossTerm(-1, 1, max_slope=np.inf), "max_slope and curvature"),
        (lambda: LossTerm(0, 1), "slope"),
        (lambda: LossTerm("1", 1), "slope"),
        (lambda: LossTerm(1, np.nan), "offset"),
        (lambda: sa.PiecewiseMargin(X, Y > 0, loss=[]), "loss"),
        (lambda: sa.PiecewiseRegression(X, Y, loss="huber"), "loss"),
        (lambda: sa.EpsilonRegression(X, np.append(Y[1:], np.nan)), "y"),
        (lambda: sa.EpsilonRegression(X, ["high"] * len(X)), "y"),
        (lambda: sa.EpsilonRegression(X, Y[1:]), "y"),
        (lambda: sa.EpsilonRegression(X, Y, epsilon=-1), "epsilon"),
        (lambda: sa.EpsilonRegression(X, Y, C=np.inf), "C"),
        (lambda: sa.NuRegression(X, Y, nu=1.5), "nu"),
        (lambda: sa.OneClass(X, nu=0), "nu"),
        (lambda: sa.QuantileRegression(X, Y, quantile=1), "quantile"),
    ],
)
def test_bad_input_names_the_argument(build, argument):
    with pytest.raises(sa.InvalidInput, match=rf"\b{argument}\b"):
        build()


def test_multipliers_that_cancel_certify_an_optimum_of_zero():
    problem = sa.PiecewiseMargin([[0.1], [0.1], [0.3], [0.3]], [-1, 1, -1, 1], loss=[LossTerm(-1, 0)])
    assert sa.certify(problem, alpha=[0.1, 0.1, 0.7, 0.7], w=[0.0], b=0.0)
    assert not sa.certify(problem, alpha=[0.1, 0.1, 0.7, 0.7], w=[0.0], b=1e-3)
