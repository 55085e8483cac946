from itertools import combinations

import numpy as np
import pytest
import svmatlas as sa
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs
from svmatlas.learn import Classifier, fit_multiclass


def make_classes(classes=4, rows=80, cluster_std=4.0):
    X, y = make_blobs(rows, 3, centers=classes, cluster_std=cluster_std, random_state=2)
    return X / 5, y


def build_identity_classifier(output_count, classes, **keywords):
    """Return a classifier whose binary outputs are the input row."""
    model = sa.Model(sa.Linear(), output_count, np.arange(classes), 0.0, np.eye(output_count), np.zeros(output_count))
    return Classifier(model, np.zeros(output_count), **keywords)


def compute_pair_outputs(formulation, X, y, X_test, **keywords):
    columns = []
    for r, s in combinations(np.unique(y), 2):
        rows = (y == r) | (y == s)
        solution = sa.solve(formulation(X[rows], y[rows] == r, **keywords), tol=1e-9)
        columns.append(solution.decision_function(X_test) / solution.variables.get("rho", 1))
    return np.column_stack(columns)


@pytest.mark.parametrize(
    ("formulation", "keywords"),
    [
        (sa.SoftMargin, {}),
        (sa.SoftMargin, {"kernel": sa.RBF([0.5, 0.1, 2.0])}),
        (sa.SoftMargin, {"kernel": sa.RBF(0.012), "C": 1000}),  # some pairs work with k − 1, some with k
        (sa.SoftMargin, {"kernel": sa.RBF(1e7)}),
        (sa.SoftMargin, {"kernel": sa.Polynomial(3), "C": 100}),
        (sa.SoftMargin, {"kernel": lambda A, B: (1 + A @ B.T) ** 2, "fit_intercept": False}),
        (sa.HardMargin, {"kernel": sa.RBF(3.0)}),
        (sa.NuSVM, {"kernel": sa.RBF(1.0), "nu": 0.43}),
        (sa.PowerHinge, {"p": 3}),
        (sa.L1SVM, {"kernel": sa.RBF(1.0)}),
        (sa.SVMinimizingLP, {"kernel": sa.RBF(1.0)}),
    ],
)
def test_pairwise_outputs_are_those_of_separate_solves(formulation, keywords):
    X, y = make_classes(rows=83)
    X_test = np.vstack([X, np.random.default_rng(0).normal(size=(300, 3))])
    fit = fit_multiclass(formulation, X, y, tol=1e-9, **keywords)
    expected = compute_pair_outputs(formulation, X, y, X_test, **keywords)
    assert_allclose(fit.classifier.compute_outputs(X_test), expected, atol=1e-5, rtol=1e-5)
    assert_allclose(fit.classifier.compute_outputs(X_test[:1]), expected[:1], atol=1e-5, rtol=1e-5)
    assert (fit.predict(X_test) == fit.decision_function(X_test).argmax(axis=1)).all()
    assert fit.predict(X_test[:0]).shape == (0,)


@pytest.mark.parametrize("classes", [4, 13])
def test_mostly_zero_rows_in_any_layout(classes):
    X = sparse.random_array((9 * classes, 200), density=0.02, rng=0, format="csr")
    y = np.arange(9 * classes) % classes
    kernel = sa.RBF(0.5)
    expected = compute_pair_outputs(sa.SquaredHinge, X.toarray(), y, X, kernel=kernel)
    for train, kernel_argument in [(X, kernel), (X.toarray(), kernel), (X, lambda A, B: kernel(A, B))]:
        fit = fit_multiclass(sa.SquaredHinge, train, y, kernel=kernel_argument, tol=1e-9)
        for X_test in (X, X.toarray(), X[:1], X[:3].toarray()):
            assert_allclose(fit.classifier.compute_outputs(X_test), expected[: X_test.shape[0]], atol=1e-5)
            assert (fit.predict(X_test) == fit.decision_function(X_test).argmax(axis=1)).all()


def test_classes_far_from_the_origin_and_from_each_other():
    X, y = make_classes(cluster_std=0.5)
    X = X + 1e6 + 1e6 * (y == 3)[:, None] * [1, 0, 0]
    fit = fit_multiclass(sa.SquaredHinge, X, y)
    assert_allclose(
        fit.classifier.compute_outputs(X), compute_pair_outputs(sa.SquaredHinge, X, y, X), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("outputs", "winner"),  # f01, f02, f12
    [
        ([0.1, 0.1, 99], 0),  # votes come first
        ([1, -1, 2], 1),  # a cycle: the largest sum
        ([1, -1, 1], 0),  # an exact tie: the first class
        ([0, 0, 0], 0),
        ([1e-30, -2e-30, 1e-30], 2),  # sums too small to change a score
        ([1e30, -3e30, 2e30], 1),  # and too large; 1 and 2 tie exactly
    ],
)
def test_ties(outputs, winner):
    classifier = build_identity_classifier(3, 3)
    assert classifier.predict([outputs]) == winner == classifier.decision_function([outputs]).argmax()


@pytest.mark.parametrize("break_ties", [True, False])
def test_votes_match_scikit_learn(break_ties):
    X, y = make_classes(6, 121, cluster_std=8.0)
    X_test = np.random.default_rng(0).normal(size=(3000, 3)) * 2
    model, reference = (m.SVC(C=5, tol=1e-10, break_ties=break_ties).fit(X, y) for m in (sa, svm))
    scores = model.decision_function(X_test)
    assert (np.ptp(np.sort(scores.round())[:, -2:], axis=1) == 0).sum() > 20
    assert (model.predict(X_test) == reference.predict(X_test)).all()
    assert (model.predict(X_test) == scores.argmax(axis=1)).all()
    assert_allclose(
        scores,
        reference.decision_function(X_test) if break_ties else reference.decision_function(X_test).round(),
        atol=1e-4,
    )


@pytest.mark.parametrize("zeros", [0, 50])
def test_float32_filter_does_not_change_predictions_near_a_boundary(zeros):
    X, y = make_classes()
    X = np.pad(X, [(0, 0), (0, zeros)])
    model = sa.SVC(C=10).fit(X, y)
    rng = np.random.default_rng(0)
    left, right = X[rng.integers(80, size=(2, 400))]
    for _ in range(35):  # bisect towards a boundary
        middle = (left + right) / 2
        same = (model.decision_function(middle).argmax(1) == model.decision_function(left).argmax(1))[:, None]
        left = np.where(same, middle, left)
        right = np.where(same, right, middle)
    X_test = np.vstack([left, right, X, X * 1e25, X * 1e55])
    assert model.model_._pairwise.supports_float32_filter
    assert (model.predict(left) != model.predict(right)).sum() > 200
    assert (model.predict(X_test) == model.decision_function(X_test).argmax(axis=1)).all()


@pytest.mark.parametrize(("gamma", "offset", "zeros"), [(0.5, 0, 0), (1e-4, 0, 0), (0.5, 1e6, 0), (3, 0, 50)])
def test_float32_outputs_stay_within_their_error_bound(gamma, offset, zeros):
    X, y = make_classes()
    X = np.pad(X + offset, [(0, 0), (0, zeros)])
    pairs = sa.SVC(C=10, gamma=gamma).fit(sparse.csr_array(X), y).model_._pairwise
    noise = np.random.default_rng(0).normal(size=X.shape)
    X_test = np.vstack([X + size * noise for size in (0, 1e-3, 0.3, 10)])
    outputs, row_offsets = pairs.compute_float32_outputs(X_test)
    constants, slopes = pairs.float32_error_bound
    assert (np.abs(outputs - pairs.compute_outputs(X_test)) < constants[:, None] - slopes[:, None] * row_offsets).all()


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5)])
@pytest.mark.parametrize("scaling", [None, "norm", "std", "mean", "least_squares"])
def test_scalings_and_mixture(scaling, kernel):
    X, y = make_classes(cluster_std=2.0)
    weights = np.arange(80) % 3
    mixture = np.eye(4) + np.random.default_rng(0).normal(size=(4, 4)) / 5
    rows = X.repeat(weights, axis=0)
    labels = y.repeat(weights)
    solutions = [sa.solve(sa.SquaredHinge(rows, labels == r, kernel=kernel), tol=1e-12) for r in range(4)]
    f = np.column_stack([solution.decision_function(rows) for solution in solutions])
    t = np.where(labels[:, None] == np.arange(4), 1, -1)
    u = t * np.column_stack([solution.alpha for solution in solutions])
    scales = {
        None: 1,
        "norm": np.sqrt(np.diag(u.T @ kernel(rows, rows) @ u)),
        "std": f.std(axis=0),
        "mean": (t * f).mean(axis=0),
        "least_squares": [1 / np.linalg.lstsq(f[:, [r]], t[:, r])[0][0] for r in range(4)],
    }[scaling]
    model = sa.SVC(loss="squared_hinge", kernel=kernel, multiclass="ovr", scaling=scaling, tol=1e-12)
    assert_allclose(model.fit(X, y, weights).decision_function(rows), f / scales, atol=1e-5)
    model.set_params(mixture=mixture).fit(X, y, weights)
    assert_allclose(model.decision_function(rows), (f / scales) @ mixture.T, atol=1e-5)
    assert_allclose(model.clipped_decision_function(rows), f.clip(-1, 1), atol=1e-5)
    assert (model.predict(X) == model.decision_function(X).argmax(axis=1)).all()


def test_a_scale_of_zero_is_rejected():
    with pytest.raises(sa.NoClassifier, match="divide the output of class 0 by 0"):
        sa.L1SVC(C=1e-6, multiclass="ovr", scaling="norm").fit(*make_classes())


def test_sign_voting_abstains():
    rows = [[1, -1, -1], [-1, -1, 0], [-1, -2, -3], [1, 2, -1]]
    assert build_identity_classifier(3, 3, scheme="sign").predict(rows).tolist() == [0, 2, None, None]
    assert build_identity_classifier(3, 3, scheme="sign").predict(rows, -1).tolist() == [0, 2, -1, -1]
    assert build_identity_classifier(3, 3, scheme="sign").predict(rows, "?").tolist() == [0, 2, "?", "?"]
    assert build_identity_classifier(3, 3, scheme="ovr").predict(rows).tolist() == [0, 2, 0, 1]
    X, y = make_classes()
    model = sa.SVC(multiclass="sign").fit(X, y.astype(str))
    is_nonnegative = model.decision_function(X) >= 0
    assert (
        0
        < model.score(X, y.astype(str))
        == np.mean(is_nonnegative[np.arange(80), y] & (is_nonnegative.sum(axis=1) == 1))
        < 1
    )


def test_the_combined_certificate_sums_the_bounds_and_names_original_rows():
    X, y = make_classes()
    model = sa.SVC(gamma=1).fit(X, y, sample_weight=np.arange(80) >= 40)
    assert len(model.certificates_) == 6
    assert model.certificate_.gap == max(certificate.gap for certificate in model.certificates_)
    total = 0
    for pair, certificate in zip(combinations(range(4), 2), model.certificates_, strict=True):
        rows = np.flatnonzero(np.isin(y, pair) & (np.arange(80) >= 40))
        total += sa.solve(sa.SoftMargin(X[rows], y[rows], kernel=sa.RBF(1)), tol=1e-12).objective
        assert {residual.row for residual in certificate.residuals.values()} <= {None, *rows}
    assert model.certificate_.lower - 1e-9 <= total <= model.certificate_.upper + 1e-9


def test_errors_name_the_pair_or_the_formulation():
    with pytest.raises(sa.NoClassifier, match=r"Class 'b' against 'c'.*rows 1, 2"):
        fit_multiclass(sa.HardMargin, [[0], [1], [1]], ["a", "b", "c"])
    with pytest.raises(sa.Unsupported, match="two-class"):
        fit_multiclass(sa.MSVM, *make_classes())
