"""Every command works through the formulation's task: classification, regression or novelty detection."""

import math
from pathlib import Path

import numpy as np
import pytest
import svmatlas as sa
from command_line import append_labels, get_json, run_command, write_columns, write_csv
from samples import blobs
from sklearn import metrics

REGRESSIONS = [name for name, formulation in sa.catalogue.items() if formulation.task.name == "regression"]
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
TARGETS = np.sin(3 * X[:, 0]) + 0.5 * X[:, 1] + RNG.normal(0, 0.05, 40)


@pytest.fixture(autouse=True)
def write_data_files(working_directory):
    write_csv("curve.csv", append_labels(X, TARGETS), ["u", "v", "height"])
    write_csv("two.csv", append_labels(*blobs(spread=1.5)))


def test_regression_errors_match_scikit_learn():
    trained = get_json("solve curve.csv -f piecewise_regression --save m")
    applied = get_json("predict curve.csv m")
    predictions = applied["predictions"]
    for result in trained, applied:
        assert result["rmse"] == pytest.approx(metrics.root_mean_squared_error(TARGETS, predictions))
        assert result["mae"] == pytest.approx(metrics.mean_absolute_error(TARGETS, predictions))
        assert result["r2"] == pytest.approx(metrics.r2_score(TARGETS, predictions))
        assert result["baseline_prediction"] == pytest.approx(TARGETS.mean())
        assert result["baseline_rmse"] == pytest.approx(TARGETS.std())
        assert result["better_than_baseline"] is True
    assert "RMSE" in run_command("predict curve.csv m -o out.xlsx").stdout


def test_regression_that_does_not_beat_the_mean_is_reported():
    write_columns("skewed.csv", u=np.arange(12) % 2 / 2, height=[0] * 10 + [100, 100])
    output = run_command("solve skewed.csv -f piecewise_regression").stdout
    assert "no better than always predicting 16.6667" in output
    assert "--class-weight" not in output


@pytest.mark.parametrize("name", REGRESSIONS)
def test_tune_follows_the_scale_of_the_targets(name):
    prices = [f"${200_000 + 50_000 * target:,.0f}" for target in TARGETS]
    write_columns("prices.csv", u=X[:, 0], v=X[:, 1], price=prices)
    result = get_json(f"tune prices.csv -f {name} --folds 4 --save m")
    assert result["best"]["kernel"] == "rbf"
    assert result["cross_validation"]["r2"] > 0.9
    assert get_json("predict prices.csv m")["r2"] > 0.95


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_is_crosschecked_and_exported(name):
    assert get_json(f"crosscheck curve.csv -f {name}")["ok"]
    assert get_json(f"export curve.csv -f {name} --form dual -o dual.mps")["kind"] == "QP"
    assert Path("dual.mps").stat().st_size


def test_loss_terms_reach_the_problem():
    for terms, name in ("-1,1", "soft_margin"), ("-1,1,inf,2", "squared_hinge"):
        expected = get_json(f"solve two.csv -f {name}")["objective"]
        assert get_json(f"solve two.csv -f piecewise_margin --loss {terms}")["objective"] == pytest.approx(expected)
    loss = [sa.LossTerm(1, -0.1, 2), sa.LossTerm(-1, 0, math.inf, 3)]
    expected = sa.solve(sa.PiecewiseRegression(X, TARGETS, loss=loss)).objective
    result = get_json("solve curve.csv -f piecewise_regression --loss 1,-0.1,2 --loss -1,0,inf,3")
    assert result["objective"] == pytest.approx(expected)


def test_show_gives_the_default_loss_as_options():
    options = get_json("show piecewise_regression")["options"]["--loss"]
    expected = get_json("solve curve.csv -f piecewise_regression")["objective"]
    assert get_json(f"solve curve.csv -f piecewise_regression {options}")["objective"] == expected


def test_loss_terms_apply_to_each_pair_of_classes():
    write_csv("three.csv", append_labels(*blobs(3)))
    expected = get_json("solve three.csv")["objective"]
    assert get_json("solve three.csv -f piecewise_margin --loss -1,1 --save m")["objective"] == pytest.approx(expected)
    assert get_json("tune three.csv -f piecewise_margin --loss -1,1 -k linear --folds 2")["error_rate"] < 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve two.csv -f piecewise_margin --loss hinge", "SLOPE,OFFSET"),
        ("solve two.csv -f piecewise_margin --loss 1", "SLOPE,OFFSET"),
        ("solve two.csv -f piecewise_margin --loss -1,1,inf", "--loss -1,1,inf: max_slope and curvature"),
        ("solve two.csv --loss -1,1", "piecewise_margin"),
        ("solve sklearn:iris -f piecewise_regression", "needs a number"),
        ("tune curve.csv -f piecewise_regression --metric f1", "rmse, mae"),
    ],
)
def test_usage_error_names_its_cause(arguments, message):
    assert message in run_command(arguments, 2).stderr


def test_quantile_regression_is_compared_by_the_pinball_loss():
    trained = get_json("solve curve.csv -f quantile_svr --quantile 0.9 -k rbf -C 10 --save m")
    applied = get_json("predict curve.csv m")
    constant_losses = [metrics.mean_pinball_loss(TARGETS, np.full(40, value), alpha=0.9) for value in TARGETS]
    for result in trained, applied:
        assert result["pinball"] == pytest.approx(metrics.mean_pinball_loss(TARGETS, applied["predictions"], alpha=0.9))
        assert result["baseline_pinball"] == pytest.approx(min(constant_losses))
    assert get_json("tune curve.csv -f quantile_svr --quantile 0.9 -k linear --folds 2")["metric"] == "pinball"


def test_one_class_model_counts_its_inliers():
    trained = get_json("solve curve.csv -f one_class --nu 0.25 -k rbf --save m")
    applied = get_json("predict curve.csv m")
    assert trained["data"]["features"] == 3
    assert trained["inside"] == applied["inside"] == applied["predictions"].count(1)
    assert 25 <= applied["inside"] <= 35


@pytest.mark.parametrize(
    ("path", "options"),
    [("two.csv", "-f ls_svm"), ("curve.csv", "-f epsilon_svr -k rbf"), ("curve.csv", "-f one_class -k rbf")],
)
def test_each_task_is_plotted_from_training_and_from_a_model_file(path, options, monkeypatch):
    run_command(f"plot {path} {options} -o trained.svg")
    run_command(f"solve {path} {options} --standardize --save m")
    monkeypatch.delattr("svmatlas.cli.training.fit_job")
    assert get_json(f"plot {path} m -o saved.svg")["status"] == "optimal"
    assert "<svg" in Path("trained.svg").read_text()
    assert "<svg" in Path("saved.svg").read_text()
    assert "-C is for training" in run_command(f"plot {path} m -C 2 -o saved.svg", 2).stderr


@pytest.mark.parametrize("options", ["-f epsilon_svr", "-f nu_svr", "-f one_class"])
def test_libsvm_model_file_predicts_as_the_native_one(options):
    run_command(f"solve curve.csv {options} --target height -k rbf --save m --save-libsvm libsvm.model")
    expected = get_json("predict curve.csv m --scores")["scores"]
    assert get_json("predict curve.csv libsvm.model --scores")["scores"] == pytest.approx(expected, abs=1e-9)
