"""`audit` on one-class and regression models: converged fits pass, and planted faults fail."""

import json

import numpy as np
import pytest
import svmatlas as sa
from click.testing import CliRunner
from libsvm import svmutil
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from svmatlas.cli import main

ROW_COUNT = 50
TOL = 1e-5
WEIGHTS = np.resize([1, 2, 0.5, 0, 1, 3, 1], ROW_COUNT)
ESTIMATORS = [
    svm.SVR(C=2, epsilon=0.2),
    svm.SVR(kernel="linear", C=0.3, epsilon=0),
    svm.NuSVR(kernel="poly", degree=2, coef0=1, nu=0.4),
    svm.NuSVR(C=20, gamma=3, nu=1),  # ε = 0, and Σ(α + α*) is below its bound
    svm.OneClassSVM(gamma=2, nu=0.2),
]


def make_data():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(ROW_COUNT, 3)) + np.array([3, 0, 0])).round(3)
    X[40:] = X[:10]  # duplicate rows with different targets
    return X, 5 + X[:, 0] * np.sin(X[:, 1]) + rng.normal(size=ROW_COUNT)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    ("weights", "convert_matrix"), [(None, np.array), (WEIGHTS, np.array), (WEIGHTS + 1, sparse.csr_array)]
)
def test_estimator_statuses(estimator, weights, convert_matrix):
    X, y = make_data()
    X = convert_matrix(X)
    estimator = clone(estimator).set_params(tol=1e-10).fit(X, y, sample_weight=weights)
    assert sa.audit(estimator, X, y, weights, TOL).status == "certified"
    assert sa.audit(estimator, X[::-1], y[::-1], None if weights is None else weights[::-1], TOL).ok
    estimator.set_params(tol=1e-2).fit(X, y, sample_weight=weights)
    assert sa.audit(estimator, X, y, weights, tol=1e-13).status == "within_tolerance"
    estimator.intercept_ = estimator.intercept_ + 0.3
    estimator._intercept_ = estimator.intercept_
    assert sa.audit(estimator, X, y, weights).status == "wrong"


@pytest.mark.parametrize(
    ("estimator", "changes"),
    [
        (svm.SVR(), {"C": 1.2}),
        (svm.SVR(), {"epsilon": 0.2}),
        (svm.NuSVR(), {"nu": 0.4}),
        (svm.NuSVR(), {"nu": 0.6}),
        (svm.NuSVR(), {"C": 0.9}),
        (svm.OneClassSVM(), {"nu": 0.6}),
        (svm.SVR(), {"_intercept_": np.zeros(1)}),
    ],
)
def test_changed_parameter_is_wrong(estimator, changes):
    X, y = make_data()
    estimator.fit(X, y)
    assert sa.audit(estimator, X, y).status in ("certified", "within_tolerance")
    vars(estimator).update(changes)
    assert sa.audit(estimator, X, y).status == "wrong"


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_one_class_models_that_are_not_spheres(kernel):
    X, _ = make_data()
    estimator = svm.OneClassSVM(kernel=kernel, degree=2, nu=0.3, tol=1e-10).fit(X, sample_weight=WEIGHTS)
    assert sa.audit(estimator, X, sample_weight=WEIGHTS).ok
    assert sa.audit(estimator, X).status == "wrong"


def test_one_class_model_with_zero_optimal_w_is_reported():
    X, _ = make_data()
    X = X - X.mean(axis=0)
    report = sa.audit(svm.OneClassSVM(kernel="linear").fit(X), X)
    assert not report.ok
    assert "The optimum is w = 0" in report.faults[0]
    assert "float32" not in str(report)


def test_precomputed_kernel_and_no_support_vectors():
    X, y = make_data()
    K = sa.RBF(0.5)(X, X)
    for estimator in (svm.SVR(), svm.NuSVR(), svm.OneClassSVM()):
        assert sa.audit(estimator.set_params(kernel="precomputed", tol=1e-10).fit(K, y), K, y).ok
    estimator = svm.SVR(epsilon=50).fit(X, y)
    assert not len(estimator.support_)
    assert sa.audit(estimator, X, y).ok
    assert sa.audit(estimator, X, 100 * y).status == "wrong"


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("-s 2 -t 0 -n 0.3", {"nu": 0.3}),
        ("-s 2 -n 0.01", {"nu": 0.01}),
        ("-s 3 -c 2 -p 0.3", {"C": 2, "epsilon": 0.3}),
        ("-s 3 -t 0 -c 0.1 -p 0.5", {"C": 0.1, "epsilon": 0.5}),
        ("-s 4 -c 2 -n 0.4", {"C": 2, "nu": 0.4}),
    ],
)
def test_libsvm_models(options, parameters, tmp_path):
    X, y = make_data()
    path = tmp_path / "model"
    model = svmutil.svm_train(y.tolist(), [dict(enumerate(row, 1)) for row in X.tolist()], f"-q -e 1e-10 {options}")
    svmutil.svm_save_model(str(path), model)
    for source in (model, path):
        assert sa.audit(source, X, y, tol=TOL, **parameters).ok
        assert sa.audit(source, X, y, tol=TOL).ok
    for name, value in parameters.items():
        report = sa.audit(path, X, y, tol=TOL, **{name: value})
        assert report.ok
        assert report.problem.parameters == pytest.approx(parameters, rel=1e-5)
        assert sa.audit(path, X, y, **parameters | {name: 1.2 * value}).status == "wrong"

    dump_svmlight_file(X, y, str(tmp_path / "data.libsvm"), zero_based=False)
    arguments = ["audit", str(tmp_path / "data.libsvm"), str(path), "--json", f"--tol={TOL}"]
    result = CliRunner().invoke(main, arguments + [f"--{name}={value}" for name, value in parameters.items()])
    assert (result.exit_code, json.loads(result.stdout)["notes"]) == (0, [])

    model.sv_coef[0][0] *= -1
    svmutil.svm_save_model(str(path), model)
    assert sa.audit(path, X, y).status == "wrong"


def test_intelex_regressions():
    accelerated = pytest.importorskip("sklearnex.svm")
    X, y = make_data()
    for estimator in (accelerated.SVR(), accelerated.NuSVR()):
        estimator.set_params(tol=1e-10, max_iter=10**4).fit(X, y)
        assert sa.audit(estimator, X, y, tol=TOL).ok
        assert not sa.audit(estimator, X, y, WEIGHTS + 1, TOL).ok
