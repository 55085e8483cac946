"""The choices that `tune` makes by default, its metrics, and its preprocessing inside each fold."""

from pathlib import Path

import numpy as np
import pytest
from command_line import append_labels, get_json, run_command, write_columns, write_csv
from samples import blobs
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_circles
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

X, Y = blobs(spread=1.5)


def write_circles():
    points, labels = make_circles(60, noise=0.05, factor=0.4, random_state=0)
    write_csv("circles.csv", append_labels(points * [1, 1000], labels))


def test_gaussian_kernel_wins_on_circles_with_disparate_units():
    write_circles()
    result = get_json("tune circles.csv --folds 3")
    assert result["best"]["kernel"] == "rbf"
    assert result["error_rate"] == 0
    assert result["kernels"]["linear"]["error_rate"] > 0.25
    assert get_json("tune circles.csv --folds 3 -k rbf --no-standardize")["error_rate"] > 0.1


def test_chosen_options_reproduce_the_model():
    write_circles()
    options = run_command("tune circles.csv --folds 3").stdout.partition("Chosen: ")[2].splitlines()[0]
    expected = get_json("tune circles.csv --folds 3")["objective"]
    assert get_json(f"solve circles.csv {options}")["objective"] == pytest.approx(expected)


def test_linear_kernel_wins_a_tie():
    write_csv("data.csv", append_labels(*blobs(spread=0.1)))
    result = get_json("tune data.csv --folds 3")
    assert result["kernels"]["rbf"]["error_rate"] == 0
    assert result["best"]["kernel"] == "linear"


def test_infeasible_kernel_loses_the_comparison():
    write_circles()
    result = get_json("tune circles.csv -f hard_margin --folds 3")
    assert result["best"]["kernel"] == "rbf"
    assert "best" not in result["kernels"]["linear"]


@pytest.mark.parametrize("option", ["--gamma 2", "--vary gamma=1,2"])
def test_explicit_gamma_selects_the_gaussian_kernel_on_unscaled_features(option):
    write_csv("data.csv", append_labels(X, Y))
    result = get_json(f"tune data.csv {option} --folds 2")
    assert list(result["kernels"]) == ["rbf"]
    assert not result["standardized"]


def test_save_libsvm_disables_the_default_scaling():
    write_csv("data.csv", append_labels(X, Y))
    run_command("tune data.csv --folds 2 --save m --save-libsvm libsvm.model")
    expected = get_json("predict data.csv m --scores")["scores"]
    assert get_json("predict data.csv libsvm.model --scores")["scores"] == pytest.approx(expected)


def test_grid_is_extended_past_an_edge():
    values = np.linspace(0.002, 0.08, 30)
    write_columns("data.csv", u=0.42 * values, kind=(values > 0.056).astype(int))
    command = "tune data.csv -k linear --no-standardize --folds 3"
    unextended = get_json(f"{command} --vary C=10,1000")
    assert unextended["parameters"] == {"C": [10, 1000]}
    assert "edge of the grid" in run_command(f"{command} --vary C=10,1000").stdout
    assert get_json(f"{command} --vary C=10,1000 --max-extensions 2")["best"]["C"] > 1000

    result = get_json(command)
    assert result["best"]["C"] > 1000
    assert result["error_rate"] < get_json(f"{command} --max-extensions 0")["error_rate"]


def test_folds_match_a_scikit_learn_pipeline():
    rng = np.random.default_rng(3)
    labels = np.repeat([0, 1], [20, 10])
    sizes = rng.standard_cauchy(30) + 3 * labels
    sizes[::4] = np.nan
    colors = np.where(rng.random(30) < 0.3 + 0.4 * labels, "red", "blue").astype(object)
    colors[[1, 22]] = ["green", "amber"]  # absent from the training rows of their own folds
    write_columns("data.csv", size=sizes, color=colors, kind=labels)
    result = get_json(
        "tune data.csv --impute --standardize --gamma 0.7 --vary C=1,30 --folds loo --metric balanced_accuracy"
    )
    table = np.column_stack([sizes.astype(object), colors])
    preprocessing = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [0]),
        (OneHotEncoder(handle_unknown="ignore"), [1]),
    )

    def compute_score(estimator, features):
        return balanced_accuracy_score(labels, cross_val_predict(estimator, features, labels, cv=LeaveOneOut()))

    estimators = [SVC(C=C, gamma=0.7, tol=1e-8) for C in (1, 30)]
    expected = np.array([compute_score(make_pipeline(preprocessing, estimator), table) for estimator in estimators])
    leaked = [compute_score(estimator, preprocessing.fit_transform(table)) for estimator in estimators]
    assert result["error_rates"] == pytest.approx(1 - expected)
    assert result["metric_value"] == pytest.approx(expected.max())
    assert expected != pytest.approx(leaked)


@pytest.mark.parametrize(
    "columns",
    [
        {"id": np.arange(len(Y)) * 7},
        {"Customer ID": [f"c{index}" for index in range(len(Y))]},
        {"ticket": [f"A-{index:03}" for index in range(len(Y))], "row": np.arange(len(Y))},
    ],
)
def test_identifier_columns_are_ignored(columns):
    write_columns("data.csv", **columns, u=X[:, 0], v=X[:, 1], kind=Y)
    assert get_json("tune data.csv -k linear --folds 2")["data"]["feature_names"] == ["u", "v"]
    assert f"Ignored {next(iter(columns))!r}" in run_command("tune data.csv -k linear --folds 2 --save m").stderr
    assert get_json("predict data.csv m")["rows"] == len(Y)
    assert "--ignore" in run_command("solve data.csv", 2).stderr


def test_identifier_is_a_feature_on_request():
    write_columns("data.csv", id=np.arange(len(Y)), u=X[:, 0], kind=Y)
    assert get_json("tune data.csv -k linear --folds 2 --keep id")["data"]["feature_names"] == ["id", "u"]


def test_identifier_is_ignored_in_a_file_without_a_header():
    rows = [f"{index},{u},{v},{label}" for index, (u, v, label) in enumerate(append_labels(X, Y), 1)]
    Path("data.csv").write_text("\n".join(rows))
    result = get_json("tune data.csv -k linear --folds 2 --save m")
    assert result["data"]["features"] == 2
    assert get_json("predict data.csv m")["accuracy"] == result["training_accuracy"]


def test_one_error_reports_free_text_and_missing_values():
    remarks = [f"called on day {index}" for index in range(len(Y))]
    write_columns("data.csv", id=np.arange(len(Y)), remark=remarks, u=X[:, 0], v=["", *X[1:, 1]], kind=Y)
    message = run_command("tune data.csv", 2).stderr
    assert "('remark')" in message
    assert "--impute" in message
    assert "'id'" not in message
    assert "('id')" in run_command("solve data.csv", 2).stderr
    result = get_json("tune data.csv -k linear --folds 2 --ignore remark --impute")
    assert result["data"]["feature_names"] == ["u", "v"]
    assert "--impute" in run_command("tune data.csv --ignore remark", 2).stderr
