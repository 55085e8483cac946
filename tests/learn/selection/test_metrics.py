"""Grid metrics against scikit-learn, and the extension of a grid."""

import pickle

import numpy as np
import pytest
import svmatlas as sa
from sklearn import metrics
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.svm import SVC
from svmatlas.core.tasks import REGRESSION
from svmatlas.learn import grid, path
from svmatlas.learn.metrics import select_metric
from svmatlas.learn.selection.grid_extension import find_extension
from svmatlas.learn.selection.grid_search import search_grid
from svmatlas.learn.selection.learners import MulticlassLearner

X, Y = make_moons((60, 20), noise=0.3, random_state=0)
PROBLEM = sa.SoftMargin(X, Y, kernel=sa.RBF(1))
CV = KFold(4)


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "f1"])
def test_pooled_metrics_match_scikit_learn(name):
    result = grid(PROBLEM, cv=CV, metric=name, C=[0.5, 10])
    score = getattr(metrics, f"{name}_score")
    expected = [score(Y, cross_val_predict(SVC(C=C, gamma=1, tol=1e-8), X, Y, cv=CV)) for C in (0.5, 10)]
    assert result.metric_values == pytest.approx(expected)
    assert result.best_metric_value == pytest.approx(max(expected))
    assert pickle.loads(pickle.dumps(result)).metric == name


def test_roc_auc_is_the_mean_over_folds():
    result = path(PROBLEM, cv=CV, metric="roc_auc", C=[0.5, 10])
    expected = [cross_val_score(SVC(C=C, gamma=1, tol=1e-8), X, Y, cv=CV, scoring="roc_auc").mean() for C in (0.5, 10)]
    assert result.scores.metric_values == pytest.approx(expected)
    assert "ROC AUC" in str(result)


def test_multiclass_f1_and_roc_auc_are_macro_averages():
    points, labels = make_blobs(60, centers=3, cluster_std=2, random_state=0)
    learner = MulticlassLearner(sa.SoftMargin, points, labels, {})
    training, test = np.arange(30), np.arange(30, 60)
    reference = SVC(kernel="linear", tol=1e-8, break_ties=True).fit(points[training], labels[training])
    expected = {
        "f1": metrics.f1_score(labels[test], reference.predict(points[test]), average="macro"),
        "roc_auc": metrics.roc_auc_score(np.eye(3)[labels[test]], reference.decision_function(points[test])),
    }
    for name, value in expected.items():
        result, _ = search_grid(learner, {"C": [1]}, cv=[(training, test)], seed=0, tol=1e-8, n_jobs=None, metric=name)
        assert result.best_metric_value == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
        ("pinball", lambda *arrays, **keywords: metrics.mean_pinball_loss(*arrays, alpha=0.8, **keywords)),
    ],
)
def test_regression_metrics_match_scikit_learn(name, reference):
    targets, predictions, weights = np.random.default_rng(0).random((3, 20))
    metric = select_metric(name, REGRESSION, quantile=0.8)
    value = metric.convert_errors(metric.compute_error(targets, predictions, weights))
    assert value == pytest.approx(reference(targets, predictions, sample_weight=weights))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grid(PROBLEM, C=[1], metric="rmse"), "one of error_rate.* for classification"),
        (lambda: grid(PROBLEM, C=[1], metric="roc_auc", cv="loo"), "two classes"),
        (lambda: grid(PROBLEM, C=[1], max_extensions=-1), "max_extensions"),
        (lambda: path(PROBLEM, C=[1], metric="f1"), "needs cv"),
    ],
)
def test_invalid_metric_arguments_are_rejected(call, message):
    with pytest.raises(sa.InvalidInput, match=message):
        call()


def test_an_extended_grid_equals_a_direct_search():
    extended = grid(PROBLEM, cv=CV, C=[1, 0.1], gamma=[0.1, 0.3], max_extensions=2)
    assert extended.parameters["C"][-3:] == (10, 1, 0.1)
    assert extended.parameters["gamma"][2] == 0.9
    assert max(extended.error_rates.shape) <= 4
    direct = grid(PROBLEM, cv=CV, **extended.parameters)
    assert np.array_equal(extended.fold_error_rates, direct.fold_error_rates)


@pytest.mark.parametrize(
    ("name", "values", "errors", "expected"),
    [
        ("C", (1, 10, 100), [3, 2, 1], ("C", 3, 1000)),
        ("C", (0.1, 1, 10), [1, 2, np.nan], ("C", 0, 0.01)),
        ("nu", (0.4, 0.2), [2, 1], ("nu", 2, 0.1)),
        ("C", (1, 10, 100), [3, 1, 1], None),
        ("C", (1, 10, 100), [3, 1, 2], None),
        ("C", (1, 10), [1, 0], None),
        ("C", (1, 10), [np.nan, np.nan], None),
        ("C", (1, np.inf), [2, 1], None),
        ("C", (1, np.inf), [1, 2], None),
        ("nu", (0.4, 0.8), [2, 1], None),
        ("epsilon", (0, 0.1), [2, 1], None),
        ("degree", (2, 3), [2, 1], None),
    ],
)
def test_only_a_strict_minimum_on_an_edge_is_extended(name, values, errors, expected):
    assert find_extension({name: values}, np.array(errors, dtype=float), name) == expected
