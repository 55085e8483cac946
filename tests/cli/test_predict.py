"""The output of `predict`, for spreadsheets and for LIBSVM's models."""

import csv
import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import svmatlas as sa
from command_line import append_labels, get_json, run_command, write_columns, write_csv
from libsvm import svmutil
from samples import blobs
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import confusion_matrix
from svmatlas.learn.multiclass.fit import fit_multiclass


def write_customers(path, row_count, seed):
    """Write a sheet whose label is a non-linear function of columns of five types, and return the labels."""
    rng = np.random.default_rng(seed)
    workbook = openpyxl.Workbook()
    workbook.active.append(["Customer survey"])
    workbook.active.append([])
    workbook.active.append(["id", "joined", "region", "member", "income", "kind", "age"])
    labels = []
    for index in range(row_count):
        day, income, age = rng.uniform(-1, 1, 3)
        region = str(rng.choice(["North", "South", "East"]))
        is_member = rng.random() < 0.5
        labels.append("gold" if day + income + 3 * age**2 + (region == "North") - is_member > 0.8 else "=basic")
        joined = datetime.date(2024, 1, 1) + datetime.timedelta(int(400 * day))
        member = "yes" if is_member else "no"
        amount = f"${50_000 + 30_000 * income:,.0f}"
        workbook.active.append([f"{seed:02}{index:03}", joined, region, member, amount, labels[-1], int(50 + 30 * age)])
        workbook.active.cell(workbook.active.max_row, 6).data_type = "s"
    workbook.save(path)
    return labels


def test_spreadsheet_is_tuned_and_predicted_with_default_settings():
    write_customers("messy.xlsx", 200, seed=0)
    labels = write_customers("new.xlsx", 100, seed=1)
    assert "Encoded 'region'" in run_command("tune messy.xlsx --target kind --save m.svm").stderr
    run_command("predict new.xlsx m.svm --keep id -o out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    assert [cell.value for cell in header] == ["id", "prediction"]
    assert [identifier.value for identifier, _ in rows] == [f"01{index:03}" for index in range(100)]
    assert {cell.data_type for row in rows for cell in row} == {"s"}
    assert np.mean([prediction.value == label for (_, prediction), label in zip(rows, labels, strict=True)]) >= 0.9
    kept = get_json("predict new.xlsx m.svm --keep joined,id")["kept"]
    assert list(kept) == ["joined", "id"]
    assert datetime.date.fromisoformat(kept["joined"][0]).year in (2022, 2023, 2024, 2025)


def test_model_file_stores_the_encoding_the_imputation_and_the_reading_options():
    Path("train.csv").write_text("color;size;kind\nred;1,5;a\nred;;a\nblue;3;b\nblue;1.200;b\nred;2;a\nblue;4;b\n")
    result = get_json("solve train.csv --impute --standardize --save m")
    assert "2 categories" in result["data"]["encodings"]["color"]
    Path("new.csv").write_text("size;color\n?;blue\n3;blue\n1.200;red\n1200;red\n3;pink\n")
    scores = get_json("predict new.csv m --scores")["scores"]
    assert scores[0] == scores[1]
    assert scores[2] == scores[3]
    assert "'pink'" in run_command("predict new.csv m").stderr


def test_weights_are_a_column_of_an_encoded_table():
    write_columns("weighted.csv", color=list("rrbbrb"), n=[1, 2, 0, 1, 1, 1], u=[0, 1, 2, 3, 4, 5], kind=list("aababb"))
    write_columns("repeated.csv", color=list("rrrbrb"), u=[0, 1, 1, 3, 4, 5], kind=list("aaaabb"))
    expected = get_json("solve repeated.csv --standardize")["objective"]
    assert get_json("solve weighted.csv --weights n --standardize")["objective"] == pytest.approx(expected)


def test_kept_column_named_prediction_is_not_overwritten():
    write_columns("train.csv", u=[-2, -1, 1, 2], kind=list("aabb"))
    run_command("solve train.csv --save m")
    write_columns("new.csv", Prediction=["old", "older"], u=[-3, 3])
    rows = list(csv.reader(run_command("predict new.csv m --keep Prediction").stdout.splitlines()))
    assert rows == [["Prediction", "prediction 2"], ["old", "a"], ["older", "b"]]


def test_confusion_matrix_matches_scikit_learn():
    points, labels = blobs(3, spread=2)
    write_csv("data.csv", append_labels(points, labels))
    run_command("solve data.csv --save m")
    result = get_json("predict data.csv m")
    expected = confusion_matrix(labels, result["predictions"])
    assert (expected != expected.T).any()
    assert result["confusion_matrix"] == {"labels": [0, 1, 2], "counts": expected.tolist()}
    assert "label \\ prediction" in run_command("predict data.csv m -o out.csv").stdout


@pytest.mark.parametrize("class_count", [2, 3])
def test_probabilities_are_saved_and_written(class_count):
    points, labels = blobs(class_count, spread=1.5)
    write_csv("data.csv", append_labels(points * [1, 100], labels))
    run_command("solve data.csv --standardize --probability --save m")
    scaled = (points - points.mean(axis=0)) / points.std(axis=0)
    expected = fit_multiclass(sa.SoftMargin, scaled, labels, probability=True).predict_proba(scaled)
    assert get_json("predict data.csv m")["probabilities"] == pytest.approx(expected, abs=1e-3)
    header = run_command("predict data.csv m").stdout.splitlines()[0]
    assert header.split(",") == ["prediction", *(f"probability {label}" for label in range(class_count))]
    assert "probabilities" not in get_json("predict data.csv m --no-probability")

    run_command("tune data.csv -k linear --folds 2 --probability --save tuned")
    assert np.shape(get_json("predict data.csv tuned --probability")["probabilities"]) == expected.shape
    estimator = sa.SVC(probability=True).fit(points * [1, 100], labels)
    sa.save(estimator, "estimator")
    expected = estimator.predict_proba(points * [1, 100])
    assert get_json("predict data.csv estimator --target kind")["probabilities"] == pytest.approx(expected)

    run_command("solve data.csv --save uncalibrated")
    assert "Train it with --probability" in run_command("predict data.csv uncalibrated --probability", 2).stderr
    assert "--save" in run_command("solve data.csv --probability", 2).stderr
    assert "not msvm" in run_command("solve data.csv -f msvm --probability --save m", 2).stderr


@pytest.mark.parametrize("options", ["-t 0", "-t 2", "-s 1 -t 1", "-s 2", "-s 3", "-s 4 -t 0"])
def test_libsvm_model_predicts_as_libsvm_does(options):
    # svmutil.svm_predict overflows its buffer of decision values for nu_svc with more than two classes.
    points, labels = blobs(2 if "-s 1" in options else 3, spread=2)
    dump_svmlight_file(points, labels, "train", zero_based=False)
    svmutil.svm_save_model("model", svmutil.svm_train(*svmutil.svm_read_problem("train"), f"-q {options}"))
    model = svmutil.svm_load_model("model")
    new_points = points + 0.3
    write_csv("labeled.csv", append_labels(new_points, labels))
    write_csv("unlabeled.csv", new_points.tolist(), ["u", "v"])
    dump_svmlight_file(new_points, labels, "test", zero_based=False)
    dump_svmlight_file(np.c_[new_points, np.ones(len(labels))], labels, "wider", zero_based=False)
    dump_svmlight_file(new_points[:, :1], labels, "narrower", zero_based=False)
    for path in "test", "wider", "narrower", "labeled.csv", "unlabeled.csv":
        rows = svmutil.svm_read_problem("test" if path.endswith(".csv") else path)
        expected = svmutil.svm_predict(*rows, model, "-q")[0]
        assert get_json(f"predict {path} model")["predictions"] == pytest.approx(expected, abs=1e-9), path


def test_precomputed_libsvm_model_ignores_the_serial_numbers():
    points, labels = blobs(spread=1.5)
    dump_svmlight_file(np.c_[np.arange(1, len(labels) + 1), points @ points.T], labels, "gram")
    rows = svmutil.svm_read_problem("gram")
    model = svmutil.svm_train(svmutil.svm_problem(*rows, isKernel=True), "-q -t 4")
    svmutil.svm_save_model("model", model)
    assert get_json("predict model gram")["predictions"] == svmutil.svm_predict(*rows, model, "-q")[0]
