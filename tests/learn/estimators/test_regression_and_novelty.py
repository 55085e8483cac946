"""The regressors, the one-class SVM and the losses of `SVC`, against scikit-learn and against `solve`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import svmatlas as sa
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone

HUBER_HINGE = [sa.LossTerm(-1, 1, curvature=2)]
HUBER = [sa.LossTerm(1, 0, curvature=2), sa.LossTerm(-1, 0, curvature=2)]
TWO_TERM_HINGE = [sa.LossTerm(-1, 1), sa.LossTerm(-2, 0)]
ESTIMATORS = [
    sa.SVR(),
    sa.SVR(loss=HUBER),
    sa.NuSVR(),
    sa.QuantileSVR(quantile=0.8),
    sa.OneClassSVM(),
    sa.SVC(loss="squared_error"),
    sa.SVC(loss=TWO_TERM_HINGE),
]
rng = np.random.default_rng(0)
X = rng.normal(size=(70, 3)) + 1
X_test = rng.normal(size=(20, 3)) + 1
y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=70)
labels = np.digitize(y, [1, 2])


def get_targets(estimator):
    return labels if isinstance(estimator, sa.SVC) else y


def compute_outputs(estimator, rows):
    return getattr(estimator, "decision_function", estimator.predict)(rows)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("name", "keywords"), [("SVR", {"C": 2, "epsilon": 0.2}), ("NuSVR", {"nu": 0.41}), ("OneClassSVM", {"nu": 0.31})]
)
def test_attributes_match_scikit_learn(name, keywords, kernel, is_weighted):
    weights = np.random.default_rng(1).uniform(0.5, 2, 70) if is_weighted else None
    keywords = keywords | {"kernel": kernel, "gamma": 0.3, "coef0": 1.0, "tol": 1e-10}
    model = getattr(sa, name)(**keywords).fit(X, y, weights)
    reference = getattr(svm, name)(**keywords).fit(X, y, weights)
    assert model.status_ == "optimal" and model.certificate_.ok
    assert type(model.n_iter_) is int and model.fit_status_ == 0
    for attribute in ("support_", "n_support_", "support_vectors_", "shape_fit_"):
        assert_array_equal(getattr(model, attribute), getattr(reference, attribute), strict=True)
    for attribute in ("dual_coef_", "intercept_", "coef_", "offset_"):
        assert hasattr(model, attribute) == hasattr(reference, attribute)
        if hasattr(model, attribute):
            assert_allclose(getattr(model, attribute), getattr(reference, attribute), atol=2e-3, strict=True)
    assert_allclose(compute_outputs(model, X_test), compute_outputs(reference, X_test), atol=1e-3, strict=True)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_defaults_match_scikit_learn(name):
    defaults = getattr(sa, name)().get_params()
    differences = {key for key, value in getattr(svm, name)().get_params().items() if defaults[key] != value}
    assert differences <= {"tol", "break_ties", "probability"}


@pytest.mark.parametrize("kernel", [sa.RBF(0.5), sa.Linear()])
@pytest.mark.parametrize(
    ("estimator", "formulation", "keywords"),
    [
        (sa.SVR(C=3, epsilon=0.3), sa.EpsilonRegression, {"C": 3, "epsilon": 0.3}),
        (sa.SVR(loss=HUBER), sa.PiecewiseRegression, {"loss": HUBER}),
        (sa.NuSVR(nu=0.3), sa.NuRegression, {"nu": 0.3}),
        (sa.QuantileSVR(quantile=0.8), sa.QuantileRegression, {"quantile": 0.8}),
        (sa.SVC(loss="squared_error"), sa.LeastSquaresSVM, {}),
        (sa.SVC(loss=TWO_TERM_HINGE, C=2), sa.PiecewiseMargin, {"loss": TWO_TERM_HINGE, "C": 2}),
    ],
)
def test_duplicates_with_equal_and_unequal_targets_solve_the_original_problem(estimator, formulation, keywords, kernel):
    rows = np.vstack([X, X[:20]])
    targets = np.concatenate([y, y[:10], y[10:20] + 1])
    targets = targets > 1.5 if isinstance(estimator, sa.SVC) else targets
    model = clone(estimator).set_params(kernel=kernel).fit(rows, targets)
    expected = sa.solve(formulation(rows, targets, kernel=kernel, **keywords))
    assert_allclose(model.certificate_.objective, expected.objective, rtol=2e-6)
    expansion = kernel(X_test, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(compute_outputs(model, X_test), expansion, atol=1e-6)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_hinge_terms_on_three_classes_match_the_hinge_loss(kernel, multiclass):
    keywords = {"kernel": kernel, "multiclass": multiclass, "tol": 1e-10}
    model = sa.SVC(loss=[sa.LossTerm(-1, 1, max_slope=0.5)] * 2, **keywords).fit(X, labels)
    reference = sa.SVC(**keywords).fit(X, labels)
    assert_allclose(model.dual_coef_, reference.dual_coef_, atol=1e-4)
    assert_allclose(model.decision_function(X_test), reference.decision_function(X_test), atol=1e-4)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_the_quantile_splits_the_training_rows(quantile):
    residuals = y - sa.QuantileSVR(quantile=quantile, tol=1e-9).fit(X, y).predict(X)
    assert np.mean(residuals < -1e-6) <= quantile <= np.mean(residuals <= 1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_weights_equal_shuffled_duplicates(estimator):
    weights = np.arange(70) % 4
    rows = np.random.default_rng(0).permutation(np.arange(70).repeat(weights))
    targets = get_targets(estimator)
    weighted = clone(estimator).fit(X, targets, weights)
    expanded = clone(estimator).fit(X[rows], targets[rows])
    assert_array_equal(compute_outputs(weighted, X_test), compute_outputs(expanded, X_test))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_sparse_and_precomputed_input_match_dense(estimator):
    kernel = sa.RBF(0.5)
    weights = np.arange(70) % 3
    targets = get_targets(estimator)
    model = clone(estimator).set_params(kernel=kernel, tol=1e-10)
    expected = compute_outputs(model.fit(X, targets, weights), X_test)
    model.fit(sparse.csr_array(X), targets, weights)
    assert_allclose(compute_outputs(model, X_test), expected, atol=1e-4)
    model.set_params(kernel="precomputed").fit(kernel(X, X), targets, weights)
    assert_allclose(compute_outputs(model, kernel(X_test, X)), expected, atol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_warm_start_from_the_optimum_needs_no_solver_step(estimator):
    targets = get_targets(estimator)
    model = clone(estimator).set_params(warm_start=True, tol=1e-9).fit(X, targets)
    assert model.set_params(time_limit=0, tol=1e-6).fit(X, targets).status_ == "optimal"


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_model_files_and_pickles_restore_the_estimator(estimator, kernel, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = clone(estimator).set_params(kernel=kernel).fit(frame, get_targets(estimator))
    sa.save(model, tmp_path / "model.svm")
    for restored in (sa.load(tmp_path / "model.svm"), pickle.loads(pickle.dumps(model))):
        assert type(restored) is type(model)
        assert restored.get_params() == model.get_params()
        assert restored.certificate_ == model.certificate_
        assert_array_equal(restored.dual_coef_, model.dual_coef_)
        assert_array_equal(compute_outputs(restored, frame), compute_outputs(model, frame))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_targets_inside_the_tube_give_a_constant_without_support_vectors(kernel):
    model = sa.SVR(kernel=kernel, epsilon=1).fit(X, 5 + np.sin(y))
    assert model.dual_coef_.shape == (1, 0) and model.n_support_.tolist() == [0]
    assert np.ptp(model.predict(X_test)) == 0
    assert np.abs(model.intercept_ - 5 - np.sin(y)).max() <= 1


def test_one_class_warns_if_the_origin_is_inside_the_data():
    with pytest.warns(UserWarning, match="w = 0.*every row"):
        model = sa.OneClassSVM(kernel="linear").fit(X - 1)
    assert (model.predict(X_test) == 1).all()


@pytest.mark.parametrize(
    ("estimator", "targets", "message"),
    [
        (sa.SVR(epsilon=-1), y, "epsilon"),
        (sa.SVR(loss="huber"), y, "loss must"),
        (sa.SVR(loss=[]), y, "loss must"),
        (sa.SVR(loss=HUBER, epsilon=0.3), y, "epsilon=0.3"),
        (sa.NuSVR(nu=1.5), y, "nu"),
        (sa.QuantileSVR(quantile=1), y, "quantile"),
        (sa.OneClassSVM(nu=0), None, "nu"),
        (sa.SVC(loss=HUBER_HINGE, p=2), labels, "without p"),
        (sa.SVC(loss=["hinge"]), labels, "LossTerm"),
        (sa.SVR(), np.where(np.arange(70) == 13, np.nan, y), "y.*13"),
        (sa.SVR(), ["a"] * 70, "y"),
        (sa.SVR(), np.column_stack([y, y]), "y must"),
    ],
)
def test_invalid_input_names_the_argument(estimator, targets, message):
    with pytest.raises(sa.InvalidInput, match=message):
        estimator.fit(X, targets)
