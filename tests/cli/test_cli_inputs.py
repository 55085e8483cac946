"""The command line solves the problem that a file states, or rejects the file and names the option to pass."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import svmatlas as sa
from command_line import get_json, run_command, write_columns
from samples import blobs

X, Y = blobs(spread=1.5)


def write_gram_matrix(name, gram_matrix, labels):
    with open(name, "w") as file:
        for serial, (label, row) in enumerate(zip(labels, gram_matrix.tolist(), strict=True), 1):
            print(label, *(f"{index}:{value}" for index, value in enumerate([serial, *row])), file=file)


def approximate_objective(features, labels):
    return pytest.approx(sa.solve(sa.SoftMargin(features, labels)).objective, rel=2e-6)


def test_identifier_is_ignored_or_kept_on_request():
    identifiers = np.arange(len(Y))
    write_columns("data.csv", id=identifiers, u=X[:, 0], v=X[:, 1], kind=Y)
    assert "('id')" in run_command("solve data.csv", 2).stderr
    assert get_json("solve data.csv --ignore id")["objective"] == approximate_objective(X, Y)
    assert get_json("solve data.csv --keep id")["objective"] == approximate_objective(np.c_[identifiers, X], Y)


def test_rows_with_a_missing_label_are_dropped_on_request():
    write_columns("data.csv", u=X[:, 0], v=X[:, 1], kind=["?", "?", *np.array(["no", "yes"])[Y[2:]]])
    assert "missing label" in run_command("solve data.csv", 2).stderr
    result = run_command("solve data.csv --drop-missing --save model --json")
    assert json.loads(result.stdout)["objective"] == approximate_objective(X[2:], Y[2:])
    assert "Dropped 2 of" in result.stderr
    result = run_command("predict data.csv model")
    assert f"of {len(Y) - 2} correct" in result.stderr
    assert len(result.stdout.splitlines()) == 1 + len(Y)


@pytest.mark.parametrize("targets", [[19.4, 20.2, 20.9] * 10, [*range(5, 12)] * 4 + [15, 18, 23, 29]])
def test_regression_targets_require_exact_labels(targets):
    write_columns("data.csv", u=np.sqrt(np.arange(len(targets))), value=targets)
    message = run_command("solve data.csv", 2).stderr
    assert "epsilon_svr, nu_svr, quantile_svr" in message
    assert "--target" in message
    assert get_json("solve data.csv --exact-labels")["data"]["classes"] == sorted(set(targets))


def test_integer_measurement_in_the_last_column_requires_target():
    ages = np.repeat(np.arange(20, 44), [2, 3, 9] * 8)
    write_columns("data.csv", u=np.sqrt(np.arange(len(ages))), age=ages)
    assert "--target" in run_command("solve data.csv", 2).stderr
    assert len(get_json("solve data.csv --target age")["data"]["classes"]) == 24


def test_many_integer_classes_are_accepted():
    write_columns("data.csv", u=np.arange(78) / 2, kind=np.arange(78) // 3)
    assert len(get_json("solve data.csv")["data"]["classes"]) == 26


@pytest.mark.parametrize("option", ["", "-k precomputed"])
def test_precomputed_format_trains_and_predicts_as_the_linear_kernel(option):
    write_gram_matrix("train", X @ X.T, Y)
    write_gram_matrix("test", X[::-3] @ X.T, Y[::-3])
    assert get_json(f"solve train {option} --save model")["objective"] == approximate_objective(X, Y)
    expected = sa.solve(sa.SoftMargin(X, Y)).decision_function(X[::-3])
    assert get_json("predict test model --scores")["scores"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("option", ["-k rbf", "--standardize"])
def test_precomputed_format_rejects_options_for_features(option):
    write_gram_matrix("train", X @ X.T, Y)
    assert "precomputed" in run_command(f"solve train {option}", 2).stderr


def test_predictions_stay_aligned_with_skipped_rows():
    write_columns("data.csv", u=[-2, -1, 1, 2], v=[0, 1, 0, 1], kind=["a", "a", "b", "b"])
    run_command("solve data.csv --save model")
    Path("new.csv").write_text("u,v\n,\n-3,0\n?,1\n# 1,1\n\n# a comment\n3,0\n,\n")
    expected = [None, "a", None, None, "b"]
    assert get_json("predict new.csv model --drop-missing")["predictions"] == expected
    rows = list(csv.reader(run_command("predict new.csv model --drop-missing --scores").stdout.splitlines()))
    assert [label or None for label, _ in rows[1:]] == expected
    assert [bool(score) for _, score in rows[1:]] == [False, True, False, False, True]
