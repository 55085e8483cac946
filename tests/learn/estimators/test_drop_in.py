"""What scripts written for `sklearn.svm` rely on: probabilities, sparse attributes, kernels on objects, and more."""

import pickle

import numpy as np
import pytest
import svmatlas as sa
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score

DROP_IN_NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
WORDS = ["xxy", "xxx", "xyx", "yyz", "yzz", "zyz"]
WORD_LABELS = [0, 0, 0, 1, 1, 1]


def make_classes(class_count=3, row_count=90):
    X, y = make_blobs(row_count, 4, centers=class_count, cluster_std=5.0, random_state=0)
    return X / 5, y


def count_letters(words):
    return np.array([[list(word).count(letter) for letter in "xyz"] for word in words], float)


def compute_letter_kernel(A, B):
    return count_letters(A) @ count_letters(B).T


def compute_outputs(estimator, rows):
    return getattr(estimator, "decision_function", estimator.predict)(rows)


@pytest.mark.parametrize("class_count", [2, 4])
def test_probabilities_are_as_accurate_as_scikit_learns_calibration(class_count):
    X, y = make_classes(class_count, 1000)
    model = sa.SVC(probability=True, tol=1e-9).fit(X[:500], y[:500])
    reference = CalibratedClassifierCV(svm.SVC(tol=1e-9), ensemble=False).fit(X[:500], y[:500])
    probabilities = model.predict_proba(X[500:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(probabilities, reference.predict_proba(X[500:]), atol=0.05)
    assert_allclose(np.exp(model.predict_log_proba(X[500:])), probabilities)
    assert_array_equal(model.decision_function(X), sa.SVC(tol=1e-9).fit(X[:500], y[:500]).decision_function(X))


def test_the_calibration_uses_out_of_fold_scores():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    y = rng.integers(2, size=200)
    model = sa.SVC(C=100, probability=True).fit(np.vstack([X, X]), np.tile(y, 2))
    assert model.score(X, y) == 1
    assert log_loss(y, model.predict_proba(X)) > 0.5  # in-sample scores of random labels would give nearly 0


def test_random_state_selects_the_folds():
    X, y = make_classes()
    results = [sa.NuSVC(probability=True, random_state=seed).fit(X, y).predict_proba(X) for seed in (None, 0, 1)]
    assert_array_equal(results[0], results[1])
    assert not np.allclose(results[0], results[2])


def test_probabilities_with_one_row_in_a_class():
    model = sa.SVC(probability=True).fit([[0], [4], [5], [6], [9]], [0, 1, 1, 1, 2])
    assert_allclose(model.predict_proba([[5]]).sum(), 1)


def test_a_fold_without_a_model_warns():
    X = np.arange(12.0)[:, None]
    with pytest.warns(UserWarning, match="Calibration fold .* nu_max"):
        sa.NuSVC(probability=True).fit(X, X[:, 0] < 3)


def test_probabilities_need_a_fit_with_probability():
    X, y = make_classes()
    model = sa.SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
    with pytest.raises(sa.Unsupported, match="probability=False"):
        sa.SavedModel.from_fitted(sa.solve(sa.SoftMargin(X, y == 0))).predict_proba(X)


@pytest.mark.parametrize("class_count", [2, 3])
def test_probabilities_survive_storage(class_count, tmp_path):
    X, y = make_classes(class_count)
    estimator = sa.SVC(probability=True).fit(X, y)
    fit = sa.learn.fit_multiclass(sa.SoftMargin, X, y, kernel=sa.RBF(0.5), probability=True)
    for fitted in (estimator, fit):
        sa.save(fitted, tmp_path / "model.svm")
        assert sa.SavedModel.from_fitted(fitted).has_probabilities
        for restored in (sa.load(tmp_path / "model.svm"), pickle.loads(pickle.dumps(fitted))):
            assert_array_equal(restored.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("name", DROP_IN_NAMES)
def test_sparse_input_gives_sparse_coefficients(name, interface, tmp_path):
    X, y = make_classes()
    X = X + 3
    dense = getattr(sa, name)(kernel="linear", tol=1e-10).fit(X, y)
    with config_context(sparse_interface=interface):
        model = getattr(sa, name)(kernel="linear", tol=1e-10).fit(sparse.csr_array(X), y)
    sa.save(model, tmp_path / "model.svm")
    for attribute in ("coef_", "dual_coef_", "support_vectors_"):
        assert sparse.isspmatrix(getattr(model, attribute)) == (interface == "spmatrix")
        for fitted in (model, sa.load(tmp_path / "model.svm")):
            assert_allclose(getattr(fitted, attribute).toarray(), getattr(dense, attribute), atol=1e-6)
    sa.save_libsvm(model, tmp_path / "model.libsvm")
    assert_array_equal(
        sa.load_libsvm(tmp_path / "model.libsvm").predict(X + 0.1).round(4), dense.predict(X + 0.1).round(4)
    )


def test_coef_is_read_only():
    model = sa.SVC(kernel="linear").fit(*make_classes())
    with pytest.raises(AttributeError):
        model.coef_ = np.zeros((3, 4))
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 1


@pytest.mark.parametrize("convert", [list, np.array, lambda words: [set(word) for word in words]])
@pytest.mark.parametrize("name", [*DROP_IN_NAMES, "MSVC", "LPSVC"])
def test_a_kernel_on_objects_matches_its_gram_matrix(name, convert):
    objects = convert(WORDS)
    test_objects = convert(["xxxy", "zzy"])
    model = getattr(sa, name)(kernel=compute_letter_kernel).fit(objects, WORD_LABELS)
    expected = getattr(sa, name)(kernel="precomputed").fit(compute_letter_kernel(objects, objects), WORD_LABELS)
    expected_outputs = compute_outputs(expected, compute_letter_kernel(test_objects, objects))
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(compute_outputs(fitted, test_objects), expected_outputs)


def test_a_string_kernel_predicts_cross_validates_and_saves(tmp_path):
    model = sa.SVC(kernel=compute_letter_kernel).fit(WORDS, WORD_LABELS)
    sa.save(model, tmp_path / "model.svm")
    assert sa.load(tmp_path / "model.svm", compute_letter_kernel).predict(["xxxy", "zzy"]).tolist() == [0, 1]
    assert cross_val_score(model, WORDS, WORD_LABELS, cv=3).mean() == 1
    with pytest.raises(sa.InvalidInput, match="one object per row"):
        model.predict("xxxy")
    assert model.set_params(kernel="linear").fit(count_letters(WORDS), WORD_LABELS).predict([[0, 1, 2]]) == 1


def test_chi2_kernel_gets_writable_rows():
    X = np.array([[0.9, 0.1], [0.8, 0.2], [0.2, 0.8], [0.1, 0.9]])
    X_test = np.array([[0.7, 0.3], [0.4, 0.6]])
    model = sa.SVC(kernel=chi2_kernel, tol=1e-9).fit(X, [0, 0, 1, 1])
    solution = sa.solve(sa.SoftMargin(X, [0, 0, 1, 1], kernel=chi2_kernel), tol=1e-9)
    for fitted in (model, solution):
        assert_allclose(fitted.decision_function(X_test), [-0.60316, 0.31154], atol=1e-5)


@pytest.mark.parametrize("class_count", [3, 4])
@pytest.mark.parametrize("removed_class", [0, 2])
@pytest.mark.parametrize(
    "estimator", [sa.SVC(probability=True), sa.SVC(multiclass="ovr"), sa.L1SVC(), sa.MSVC()], ids=repr
)
def test_a_class_of_weight_zero_stays_in_classes_and_is_never_predicted(estimator, removed_class, class_count):
    X, y = make_classes(class_count)
    is_kept = y != removed_class
    expected = estimator.fit(X[is_kept], y[is_kept]).predict(X)
    model = estimator.fit(X, y, sample_weight=is_kept)
    assert model.classes_.tolist() == list(range(class_count))
    assert model.class_weight_.tolist() == (model.classes_ != removed_class).tolist()
    assert_array_equal(model.predict(X), expected)
    scores = model.decision_function(X)
    assert scores.shape == (90, class_count) and np.isfinite(scores).all()
    assert_array_equal(scores.argmax(axis=1), expected)
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X).any(axis=0).tolist() == (model.classes_ != removed_class).tolist()


def test_pair_outputs_of_a_class_of_weight_zero_are_constant():
    X, y = make_classes()
    outputs = sa.SVC(decision_function_shape="ovo", class_weight={1: 0}).fit(X, y).decision_function(X)
    binary = sa.SVC().fit(X[y != 1], y[y != 1]).decision_function(X)
    assert_array_equal(outputs, np.column_stack([np.ones(90), -binary, -np.ones(90)]))


def test_bagging_with_a_rare_class():
    X = np.arange(21.0)[:, None]
    bagging = BaggingClassifier(sa.SVC(kernel="linear"), random_state=0).fit(X, [0] * 10 + [1] * 10 + [2])
    assert any(len(member.model_.classes) == 2 for member in bagging.estimators_)
    assert bagging.decision_function(X).shape == (21, 3)


@pytest.mark.parametrize("name", DROP_IN_NAMES)
def test_an_indefinite_named_kernel_is_stationary_and_warns(name):
    X, y = make_classes()
    with pytest.warns(sa.NotCertifiedWarning, match="sigmoid.*stationary point") as caught:
        model = getattr(sa, name)(kernel="sigmoid").fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.status_ == "stationary"
    assert model.set_params(allow_indefinite=True).fit(X, y).status_ == "stationary"
    with pytest.raises(sa.IndefiniteKernel):
        model.set_params(allow_indefinite=False).fit(X, y)


def test_a_grid_over_kernels_scores_the_sigmoid():
    search = GridSearchCV(sa.SVC(), {"kernel": ["rbf", "sigmoid"]}, cv=2, error_score="raise")
    with pytest.warns(sa.NotCertifiedWarning, match="stationary"):
        search.fit(*make_classes())
    assert search.cv_results_["mean_test_score"].min() > 0.4


@pytest.mark.parametrize("keywords", [{"cache_size": 1000}, {"shrinking": False}, {"max_iter": 5}], ids=str)
@pytest.mark.parametrize("name", DROP_IN_NAMES)
def test_an_ignored_keyword_warns(name, keywords):
    with pytest.warns(UserWarning, match=f"{next(iter(keywords))}=.* is ignored"):
        getattr(sa, name)(**keywords).fit(*make_classes())
