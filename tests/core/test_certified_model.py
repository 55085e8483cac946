"""The model that predicts is the one certified, and one rule decides f = 0."""

from fractions import Fraction

import numpy as np
import pytest
import svmatlas as sa
from scipy import sparse
from svmatlas.core import evaluation
from svmatlas.core.model import Model
from svmatlas.learn.multiclass.voting import Classifier

CUBIC = sa.Polynomial(3)


def make_conflicting_rows(class_count=2):
    """Rows 0 and 1 are equal with different labels, so their coefficients are ±C and cancel."""
    X = 10 * np.random.default_rng(0).normal(size=(40, 25))
    y = np.argsort(np.argsort(X[:, 0])) * class_count // len(X)
    X[1] = X[0]
    y[1] = (y[0] + 1) % class_count
    return X, y


def compute_hinge_loss(values, is_positive):
    return np.maximum(0, 1 - np.where(is_positive, values, -values)).sum()


def compute_exact_cubic_sums(X, vectors, coef):
    exact = np.vectorize(Fraction, otypes=[object])
    return ((exact(X) @ exact(vectors).T + 1) ** 3 @ exact(coef)).astype(float)


def assert_within_bounds(loss, certificate):
    """The regulariser is below 1e-6 of the objective in these problems, so the loss alone meets both bounds."""
    assert certificate.ok
    assert certificate.lower * (1 - 1e-6) <= loss <= certificate.upper


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_loss_is_within_bounds_for_solution_estimator_and_file(container, tmp_path):
    X, y = make_conflicting_rows()
    X = container(X)
    solution = sa.solve(sa.SoftMargin(X, y, C=1e3, kernel=CUBIC))
    estimator = sa.SVC(C=1e3, kernel=CUBIC).fit(X, y)
    sa.save(solution, tmp_path / "solution.svm")
    sa.save(estimator, tmp_path / "estimator.svm")
    for model in (solution, sa.load(tmp_path / "solution.svm")):
        assert_within_bounds(1e3 * compute_hinge_loss(model.decision_function(X), y == 1), solution.certificate)
    for model in (estimator, sa.load(tmp_path / "estimator.svm")):
        assert_within_bounds(1e3 * compute_hinge_loss(model.decision_function(X), y == 1), estimator.certificate_)


def test_float64_alone_exceeds_the_upper_bound(monkeypatch):
    X, y = make_conflicting_rows()
    solution = sa.solve(sa.SoftMargin(X, y, C=1e3, kernel=CUBIC))
    monkeypatch.setattr(evaluation, "find_sensitive_rows", lambda values, *_: np.zeros(len(values), bool))
    assert 1e3 * compute_hinge_loss(solution.decision_function(X), y == 1) > solution.certificate.upper


def test_msvm_loss_is_within_bounds():
    X, y = make_conflicting_rows(3)
    solution = sa.solve(sa.MSVM(X, y, C=10, kernel=CUBIC))
    values = solution.decision_function(X)
    slacks = np.maximum(0, 1 - (values[np.arange(len(y)), y][:, None] - values))
    assert_within_bounds(10 * slacks[np.arange(3) != y[:, None]].sum(), solution.certificate)


@pytest.mark.parametrize("class_count", [3, 13])
@pytest.mark.parametrize("kernel", [CUBIC, lambda A, B: (A @ B.T + 1) ** 3], ids=["fused", "callable"])
def test_pairwise_outputs_match_rational_arithmetic(class_count, kernel):
    rng = np.random.default_rng(0)
    vectors = rng.integers(-99, 99, size=(2 * class_count, 5)).astype(float)  # so that kernel values are exact
    coef = rng.normal(size=(len(vectors), class_count - 1)) * 1e-12
    vectors[2] = vectors[0]
    coef[0, 0] = 1e3 / 3
    coef[2, 0] = -1e3 / 3
    model = Model(kernel, 5, np.arange(class_count), 0.0, support=np.arange(len(coef)), vectors=vectors, coef=coef)
    classifier = Classifier(model, np.zeros(class_count * (class_count - 1) // 2), counts=np.full(class_count, 2))
    expected = compute_exact_cubic_sums(vectors, vectors[:4], coef[:4, 0])
    assert classifier.compute_outputs(vectors)[:, 0] == pytest.approx(expected, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("gamma", [1e-3, 0.5, 1e7])
def test_cancelling_gaussian_terms_leave_no_error(gamma, offset):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 3)) + offset
    vectors[-1] = vectors[0]
    coef = rng.normal(size=30)
    coef[[0, -1]] = 1e14, -1e14
    model = Model(sa.RBF(gamma), 3, np.arange(2), 0.5, vectors=vectors, coef=coef)
    kernel_values = np.exp(-gamma * np.square(vectors[:, None] - vectors[1:-1]).sum(axis=2))
    assert model.decision_function(vectors) == pytest.approx(kernel_values @ coef[1:-1] + 0.5, abs=1e-7)


def test_cancelling_linear_terms_leave_no_error():
    model = Model(sa.Linear(), 3, np.arange(2), 0.0, w=np.array([0.1, 0.3, -0.1]), origin=np.zeros(3))
    assert model.decision_function([[1e15, 1, 1e15]]) == pytest.approx([0.3], rel=1e-12)


@pytest.mark.parametrize("kernel", [sa.RBF(0.1), sa.RBF(1e4), sa.Polynomial(3, 0.05)])
def test_ordinary_prediction_stays_in_float64(kernel, monkeypatch):
    X = np.random.default_rng(0).normal(size=(800, 20))
    y = X[:, 0] * X[:, 1] > 0
    solution = sa.solve(sa.SoftMargin(X[:400], y[:400], C=10, kernel=kernel))
    monkeypatch.delattr(evaluation, "compute_double_double_sums_at")
    assert np.isfinite(solution.decision_function(X[400:])).all()


@pytest.mark.parametrize("row_count", [100, 700])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_hard_margin_model_is_feasible_and_attains_the_objective(row_count, tol):
    X = np.random.default_rng(0).normal(size=(row_count, 6))
    signs = np.sign(X[:, 0] * X[:, 1])
    kernel = sa.RBF(0.3)
    solution = sa.solve(sa.HardMargin(X, signs, kernel=kernel), tol=tol)
    coef = signs * solution.alpha
    assert (signs * solution.decision_function(X)).min() == pytest.approx(1, abs=1e-11)
    assert coef @ kernel(X, X) @ coef / 2 == pytest.approx(solution.objective, rel=1e-11)


def test_zero_decision_value_gives_the_larger_label(tmp_path):
    X, y = [[-1.0], [1.0]], ["a", "b"]
    models = [sa.solve(sa.SoftMargin(X, y)), sa.SVC(kernel="linear").fit(X, y), sa.NuSVC(kernel="linear").fit(X, y)]
    models.append(sa.MSVC(kernel="linear").fit(X, y))
    for index, model in enumerate(models):
        path = tmp_path / f"{index}.svm"
        sa.save(model, path)
        for predictor in (model, sa.load(path)):
            assert predictor.decision_function([[0.0]]).tolist() == [0]
            assert predictor.predict([[0.0]]).tolist() == ["b"]
