"""Constraints stay in force in every fold."""

import numpy as np
import pytest
import svmatlas as sa
from sklearn.model_selection import KFold, LeaveOneOut
from svmatlas.learn import grid, leave_one_out_bounds, path, select_kernel

X = np.random.default_rng(0).normal(size=(24, 2))
SCORES = X[:, 0] - X[:, 1]
LABELS = SCORES > 0
NONNEGATIVE = [sa.WeightConstraint(np.eye(2), lb=0)]
NEGATIVE_OUTPUTS = [sa.DecisionConstraint(X[LABELS][:3] + 0.01, ub=-0.5)]
PROBLEMS = [
    sa.SoftMargin(X, LABELS, constraints=NONNEGATIVE),
    sa.SquaredHinge(X, LABELS, kernel=sa.RBF(0.5), constraints=NEGATIVE_OUTPUTS),
    sa.HardMargin(
        X, LABELS, kernel=sa.RBF(2), constraints=[sa.DecisionConstraint([[1, -1], [1.5, 0.5], [-0.5, -1.5]], ub=-30)]
    ),
    sa.PiecewiseRegression(X, SCORES, constraints=NONNEGATIVE),
    sa.NuRegression(X, SCORES, nu=0.37, constraints=NONNEGATIVE),
]


def compute_error_by_cold_solves(problem, splitter):
    predictions = np.empty_like(problem.y)
    for training, test in splitter.split(X):
        predictions[test] = sa.solve(problem.replace(X=X[training], y=problem.y[training])).predict(X[test])
    error = problem.task.compute_error(problem.y, predictions)
    return np.sqrt(error) if problem.task.name == "regression" else error


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_folds_equal_cold_constrained_solves(problem):
    expected = compute_error_by_cold_solves(problem, KFold(3))
    assert expected != pytest.approx(compute_error_by_cold_solves(problem.replace(constraints=()), KFold(3)))
    result = grid(problem, cv=KFold(3), kernel=[problem.kernel])
    assert result.best_error_rate == pytest.approx(expected, rel=1e-3)
    assert result.best_problem.constraints == problem.constraints

    left_out = sa.leave_one_out(problem)
    error = left_out.error if problem.task.name == "regression" else left_out.error_rate
    assert error == pytest.approx(compute_error_by_cold_solves(problem, LeaveOneOut()), rel=1e-3)


def test_a_path_keeps_the_constraints():
    result = path(PROBLEMS[0], C=[10, 0.1, 1], cv="loo")
    assert result.objectives == pytest.approx([sa.solve(PROBLEMS[0].replace(C=C)).objective for C in (10, 0.1, 1)])
    assert min(solution.w.min() for solution in result.solutions) > -1e-9


def test_constraints_hold_at_a_size_that_shares_a_gram_matrix():
    points = np.random.default_rng(0).normal(size=(520, 2))
    negative_outputs = sa.DecisionConstraint(points[:40], ub=-1)
    problem = sa.SoftMargin(points, points[:, 0] > 0, kernel=sa.RBF(0.5), constraints=[negative_outputs])
    assert grid(problem, cv=2, C=[0.1, 1]).best_error_rate > 0.25


def test_infeasible_constraints_give_no_score():
    contradictory = [*NONNEGATIVE, sa.WeightConstraint(np.eye(2), ub=-1)]
    assert np.isnan(grid(PROBLEMS[0].replace(constraints=contradictory), C=[1]).error_rates).all()


@pytest.mark.parametrize("function", [leave_one_out_bounds, select_kernel])
def test_the_lemmas_are_not_applied(function):
    with pytest.raises(sa.Unsupported, match="unmodified"):
        function(PROBLEMS[1])
