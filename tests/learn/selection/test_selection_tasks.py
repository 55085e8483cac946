"""Grids, paths and leave-one-out for regression, novelty detection and losses without leave-one-out lemmas."""

import pickle

import numpy as np
import pytest
import svmatlas as sa
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.svm import SVR, NuSVR
from svmatlas.learn import grid, path, risk_bounds
from svmatlas.learn.bounds.geometry import compute_squared_norm

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (31, 2))
Y = np.sin(X[:, 0]) + 0.3 * RNG.normal(size=31)
KERNEL = sa.RBF(0.5)
REGRESSIONS = [name for name, formulation in sa.catalogue.items() if formulation.task.name == "regression"]


def predict_by_cold_solves(problem, splitter):
    predictions = np.empty(len(problem.y))
    for training, test in splitter.split(problem.X):
        solution = sa.solve(problem.replace(X=problem.X[training], y=problem.y[training]), tol=1e-9)
        predictions[test] = solution.predict(problem.X[test])
    return predictions


@pytest.mark.parametrize("row_count", [31, 520])  # the larger shares a Gram matrix
@pytest.mark.parametrize(
    ("formulation", "reference", "name"), [(sa.EpsilonRegression, SVR, "epsilon"), (sa.NuRegression, NuSVR, "nu")]
)
def test_regression_grid_matches_scikit_learn(formulation, reference, name, row_count):
    points = np.random.default_rng(1).uniform(-2, 2, (row_count, 2))
    targets = np.sin(points[:, 0]) + 0.3 * np.cos(50 * points[:, 1])
    result = grid(formulation(points, targets, kernel=KERNEL), cv=KFold(3), tol=1e-8, C=[3, 1], **{name: [0.33, 0.13]})
    for (i, j), error in np.ndenumerate(result.error_rates):
        estimator = reference(gamma=0.5, tol=1e-7, C=result.parameters["C"][i], **{name: result.parameters[name][j]})
        predictions = cross_val_predict(estimator, points, targets, cv=KFold(3))
        assert error == pytest.approx(root_mean_squared_error(targets, predictions), rel=1e-3)
    assert "RMSE" in str(result)


def test_quantile_regression_is_scored_by_its_pinball_loss():
    problem = sa.QuantileRegression(X, Y, quantile=0.83, kernel=KERNEL)
    expected = mean_pinball_loss(Y, predict_by_cold_solves(problem, KFold(3)), alpha=0.83)
    assert grid(problem, cv=KFold(3), C=[1]).best_error_rate == pytest.approx(expected, rel=1e-3)
    expected = mean_pinball_loss(Y, predict_by_cold_solves(problem, LeaveOneOut()), alpha=0.83)
    assert sa.leave_one_out(problem).error == pytest.approx(expected, rel=1e-3)
    with pytest.raises(sa.InvalidInput, match="cannot be compared"):
        grid(problem, quantile=[0.2, 0.8])
    assert len(path(problem, quantile=[0.2, 0.8]).solutions) == 2


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_leave_one_out_equals_cold_solves(name):
    problem = sa.catalogue[name](X, Y, C=3, kernel=KERNEL)
    result = sa.leave_one_out(problem, tol=1e-9)
    assert result.residuals == pytest.approx(Y - predict_by_cold_solves(problem, LeaveOneOut()), abs=1e-3)
    assert grid(problem, cv="loo", tol=1e-9, C=[3]).best_error_rate == pytest.approx(result.error, rel=1e-3)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_regression_rows_of_weight_zero_are_not_scored():
    weights = np.arange(31) % 3
    problem = sa.EpsilonRegression(X, np.where(weights, Y, 100), kernel=KERNEL, sample_weight=weights)
    active = problem.replace(X=X[weights > 0], y=Y[weights > 0], sample_weight=weights[weights > 0])
    assert sa.leave_one_out(problem).error == pytest.approx(sa.leave_one_out(active).error)
    assert grid(problem, C=[1]).error_rates == pytest.approx(grid(active, C=[1]).error_rates)


def test_r2_of_constant_targets_is_rejected():
    with pytest.raises(sa.InvalidInput, match="undefined"):
        grid(sa.EpsilonRegression(X, np.ones(31)), metric="r2", C=[1])


@pytest.mark.parametrize("name", ["ls_svm", "piecewise_margin"])
def test_other_margin_losses_refit_every_row(name):
    problem = sa.catalogue[name](X, Y > 0, kernel=KERNEL)
    expected = np.flatnonzero(predict_by_cold_solves(problem, LeaveOneOut()) != (Y > 0))
    result = sa.leave_one_out(problem)
    assert result.error_rows.tolist() == expected.tolist() != []
    assert result.refitted == 31
    assert "vc" in risk_bounds(problem.replace(kernel=sa.Linear()))
    coef = result.solution.dual_coef
    assert compute_squared_norm(result.solution) == pytest.approx(coef @ KERNEL(X, X) @ coef)


def test_one_class_has_a_path_but_no_score():
    problem = sa.OneClass(X, kernel=KERNEL)
    expected = [sa.solve(problem.replace(nu=nu)).objective for nu in (0.1, 0.5)]
    assert path(problem, nu=[0.1, 0.5]).objectives == pytest.approx(expected, rel=2e-6)
    for call in (
        lambda: grid(problem, nu=[0.1]),
        lambda: path(problem, nu=[0.1], cv=3),
        lambda: sa.leave_one_out(problem),
    ):
        with pytest.raises(sa.Unsupported, match="needs labels or targets"):
            call()
