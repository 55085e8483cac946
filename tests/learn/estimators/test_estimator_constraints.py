"""An estimator with constraints has the solution of its formulation on the original rows."""

import pickle

import numpy as np
import pytest
import svmatlas as sa
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

rng = np.random.default_rng(0)
X = np.tile(rng.normal(size=(30, 3)), (2, 1))  # every row has a duplicate
X_test = rng.normal(size=(8, 3))
y = X @ [1, -1, 0.5] + 0.3 * rng.normal(size=60)
labels = np.where(y > 0, "yes", "no")
weights = np.arange(60) % 4
is_in_group = X[:, 0] > 0
MEAN_DIFFERENCE = is_in_group / is_in_group.sum() - ~is_in_group / np.sum(~is_in_group)
FAIRNESS = sa.DecisionConstraint(X, A=MEAN_DIFFERENCE, lb=-0.1, ub=0.1)
LOWER_BOUND = sa.DecisionConstraint(X_test[:3], lb=1.5)
NONNEGATIVE = sa.WeightConstraint(np.eye(3), lb=0)
HUBER_HINGE = [sa.LossTerm(-1, 1, curvature=2)]
HUBER = [sa.LossTerm(1, 0, curvature=2), sa.LossTerm(-1, 0, curvature=2)]
CASES = [
    (sa.SVC(), sa.SoftMargin, {}),
    (sa.SVC(loss="squared_hinge"), sa.SquaredHinge, {}),
    (sa.SVC(loss=HUBER_HINGE), sa.PiecewiseMargin, {"loss": HUBER_HINGE}),
    (sa.SVC(loss="squared_error"), sa.LeastSquaresSVM, {}),
    (sa.SVR(loss=HUBER), sa.PiecewiseRegression, {"loss": HUBER}),
    (sa.SVR(), sa.EpsilonRegression, {}),
    (sa.NuSVR(), sa.NuRegression, {}),
    (sa.QuantileSVR(), sa.QuantileRegression, {}),
]


def get_targets(estimator):
    return labels if isinstance(estimator, sa.SVC) else y


def compute_outputs(estimator, rows):
    return getattr(estimator, "decision_function", estimator.predict)(rows)


@pytest.mark.parametrize(
    ("kernel", "constraints"), [(sa.RBF(0.5), [FAIRNESS, LOWER_BOUND]), (sa.Linear(), [FAIRNESS, NONNEGATIVE])]
)
@pytest.mark.parametrize(("estimator", "formulation", "keywords"), CASES)
def test_fit_matches_solve_and_survives_storage(estimator, formulation, keywords, kernel, constraints, tmp_path):
    targets = get_targets(estimator)
    model = clone(estimator).set_params(kernel=kernel, constraints=constraints).fit(X, targets, weights)
    expected = sa.solve(
        formulation(X, targets, kernel=kernel, sample_weight=weights, constraints=constraints, **keywords)
    )
    assert model.status_ == "optimal"
    assert abs(MEAN_DIFFERENCE @ compute_outputs(model, X)) == pytest.approx(0.1, abs=1e-5)
    assert weights[model.support_].all()
    sa.save(model, tmp_path / "model.svm")
    for restored in (model, sa.load(tmp_path / "model.svm"), pickle.loads(pickle.dumps(model))):
        assert_allclose(compute_outputs(restored, X_test), expected.decision_function(X_test), atol=1e-6)
        assert_allclose(*map(np.concatenate, (restored.constraint_multipliers_, expected.constraint_multipliers)))
        assert_array_equal(restored.constraints[0].A, FAIRNESS.A)
    assert clone(restored).fit(X, targets, weights).certificate_ == model.certificate_


@pytest.mark.parametrize("estimator", [sa.SVC(), sa.SVR()], ids=repr)
def test_dual_coef_and_the_multipliers_sum_to_the_weights(estimator):
    model = clone(estimator).set_params(kernel="linear", constraints=[FAIRNESS], tol=1e-9)
    model.fit(X, get_targets(estimator), weights)
    w = model.dual_coef_ @ model.support_vectors_ + model.constraint_multipliers_[0] * (MEAN_DIFFERENCE @ X)
    assert_allclose(model.coef_, w, atol=1e-6)
    assert not hasattr(model.set_params(constraints=None).fit(X, get_targets(estimator)), "constraint_multipliers_")


@pytest.mark.parametrize("estimator", [sa.SVC(), sa.SVR()], ids=repr)
def test_a_precomputed_constraint_may_name_rows_of_weight_zero(estimator):
    kernel = sa.RBF(0.5)
    gram = kernel(X, X)
    targets = get_targets(estimator)
    expected = clone(estimator).set_params(kernel=kernel, constraints=[FAIRNESS], tol=1e-9).fit(X, targets, weights)
    constraint = sa.DecisionConstraint(gram, A=MEAN_DIFFERENCE, lb=-0.1, ub=0.1)
    model = clone(expected).set_params(kernel="precomputed", constraints=[constraint]).fit(gram, targets, weights)
    assert_allclose(compute_outputs(model, kernel(X_test, X)), compute_outputs(expected, X_test), atol=1e-4)


def test_more_than_two_classes_are_rejected_with_a_working_alternative():
    classes = np.digitize(y, [-1, 1])
    model = sa.SVC(kernel="linear", constraints=[NONNEGATIVE])
    with pytest.raises(sa.Unsupported, match=r"3 classes.*OneVsRestClassifier"):
        model.fit(X, classes)
    with pytest.raises(sa.Unsupported, match="3 classes"):
        sa.learn.fit_multiclass(sa.SoftMargin, X, classes, constraints=NONNEGATIVE)
    assert all(binary.coef_.min() >= 0 for binary in OneVsRestClassifier(model).fit(X, classes).estimators_)


def test_cross_validation_keeps_the_constraint_points():
    assert cross_val_score(sa.SVC(constraints=[FAIRNESS]), X, labels, cv=3, error_score="raise").min() > 0.5


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"constraints": [LOWER_BOUND, sa.DecisionConstraint(X_test, ub=1)]}, sa.NoClassifier, r"constraints\[1\]"),
        ({"constraints": [NONNEGATIVE]}, sa.SvmAtlasError, "Linear"),
        ({"constraints": ["w >= 0"]}, sa.InvalidInput, r"constraints\[0\]"),
        ({"constraints": [FAIRNESS], "loss": "power_hinge", "p": 3}, sa.SvmAtlasError, "takes no constraints"),
    ],
)
def test_invalid_constraints_name_the_cause(keywords, error, message):
    with pytest.raises(error, match=message):
        sa.SVC(**keywords).fit(X, labels)
