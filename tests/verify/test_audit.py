"""`audit` passes well-converged external models, and names the failed check of the others."""

import json

import known
import numpy as np
import pytest
import svmatlas as sa
from click.testing import CliRunner
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_iris, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from svmatlas.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TIGHT = {"tol": 1e-10}


def make_data(class_count=2):
    X, y = make_classification(60, 4, n_informative=3, n_redundant=0, n_classes=class_count, flip_y=0.1, random_state=1)
    X[50:] = X[:10]  # duplicate rows, which a model file does not distinguish
    y[50:] = y[:10]
    return X.round(3), np.array([7, -2, 3])[y]


WEIGHTS = np.resize([1, 2, 0.5, 0, 1, 3, 1], 60)
MODELS = [
    svm.SVC(**TIGHT),
    svm.SVC(kernel="linear", C=0.3, class_weight={7: 2}, **TIGHT),
    svm.SVC(kernel="poly", degree=2, gamma="auto", coef0=1, class_weight="balanced", **TIGHT),
    svm.NuSVC(nu=0.5, **TIGHT),
    svm.LinearSVC(class_weight="balanced", intercept_scaling=3, **TIGHT),
    svm.LinearSVC(loss="hinge", class_weight={7: 2}, fit_intercept=False, max_iter=10**6, random_state=0, **TIGHT),
    svm.OneClassSVM(nu=0.3, **TIGHT),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    ("class_count", "weights", "convert_matrix"),
    [(2, None, np.array), (2, WEIGHTS, np.array), (3, WEIGHTS + 1, sparse.csr_array)],
)
def test_a_converged_estimator_passes_and_a_perturbed_intercept_fails(model, class_count, weights, convert_matrix):
    X, y = make_data(class_count)
    model.fit(X := convert_matrix(X), y, sample_weight=weights)
    report = sa.audit(model, X, y, weights)
    assert report.ok and report.lower <= report.objective <= report.upper, report
    assert len(report.machines) == (1 if isinstance(model, svm.OneClassSVM) or class_count == 2 else 3)
    if getattr(model, "fit_intercept", True):
        model.intercept_ = model.intercept_ + 0.3
        assert not sa.audit(model, X, y, weights).ok


def test_the_objective_is_that_of_the_problem():
    X, y = make_data()
    report = sa.audit(svm.SVC(gamma=0.5, C=2, **TIGHT).fit(X, y), X, y)
    assert report.objective == pytest.approx(sa.solve(sa.SoftMargin(X, y, C=2, kernel=sa.RBF(0.5))).objective, rel=2e-6)


def test_precomputed_and_callable_kernels():
    X, y = make_data(3)
    K = sa.RBF(0.5)(X, X)
    assert sa.audit(svm.SVC(kernel="precomputed", **TIGHT).fit(K, y), K, y).ok
    assert sa.audit(svm.SVC(kernel=sa.RBF(0.5), **TIGHT).fit(X, y), X, y).ok


def test_pipelines_searches_frames_and_shuffled_rows():
    X, y = load_iris(return_X_y=True, as_frame=True)
    y = y.map(dict(enumerate("cab")))
    search = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC(**TIGHT)), {"svc__C": [0.5, 1]}, cv=2).fit(X, y)
    assert sa.audit(search, X, y).ok
    assert sa.audit(svm.SVC(**TIGHT).fit(X, y), X[::-1], y[::-1]).ok


@pytest.mark.parametrize("model", [svm.SVC(**TIGHT), svm.LinearSVC(**TIGHT)], ids=["SVC", "LinearSVC"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), make_pipeline(model)),
        lambda model: make_pipeline(make_pipeline(StandardScaler()), make_pipeline(MinMaxScaler(), model)),
        lambda model: make_pipeline("passthrough", make_pipeline(StandardScaler(), None, make_pipeline(model))),
        lambda model: make_pipeline(StandardScaler(), GridSearchCV(make_pipeline(MinMaxScaler(), model), {}, cv=2)),
    ],
)
def test_nested_pipelines_apply_every_transformer(wrap, model):
    X, y = make_data()
    X = 3 * X + 1
    pipeline = wrap(clone(model))
    with pytest.raises(sa.SvmAtlasError, match=r"not fitted|not GridSearchCV"):
        sa.audit(pipeline, X, y)
    pipeline.fit(X, y)
    assert sa.audit(pipeline, X, y).status == "certified"
    assert sa.audit(FrozenEstimator(pipeline), X, y).ok
    assert sa.audit(pipeline, X, y, WEIGHTS + 1).status == "wrong"


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(("class_count", "weights"), [(2, None), (2, WEIGHTS), (3, WEIGHTS + 1)])
def test_own_tolerance_is_distinguished_from_wrong(model, class_count, weights):
    X, y = make_data(class_count)
    model = clone(model).set_params(tol=1e-2).fit(X, y, sample_weight=weights)
    report = sa.audit(model, X, y, weights, tol=1e-11)
    assert report.status == "within_tolerance" and not report and "within its own tolerance" in str(report)
    model.tol = 1e-12  # the same coefficients do not meet this stopping rule
    report = sa.audit(model, X, y, weights, tol=1e-11)
    assert report.status == "wrong" and "Refit" not in str(report) and "float32" not in str(report)


def test_status_of_default_truncated_and_corrupted_fits():
    X, y = make_data()
    for C in (1, 1e4, np.inf):
        assert sa.audit(svm.SVC(C=C, gamma=2).fit(X, y), X, y).status == "within_tolerance"
    assert sa.audit(svm.SVC(tol=1.9).fit(X, y), X, y).status == "wrong"
    assert sa.audit(svm.SVC(max_iter=3).fit(X, y), X, y).status == "wrong"
    model = svm.SVC().fit(X, y)
    truncated = svm.SVC(max_iter=int(model.n_iter_[0]) - 3).fit(X, y)
    assert sa.audit(truncated, X, y).status == "inaccurate"
    model._intercept_ += 0.5  # it changes the predictions, and not the public coefficients
    assert sa.audit(model, X, y).status == "wrong"
    model = svm.SVC().fit(X, y)
    model.intercept_ += 0.005
    model._intercept_ -= 0.005
    assert sa.audit(model, X, y).status == "wrong"


@pytest.mark.parametrize("solver_tol", [1e-3, 1e-9])
@pytest.mark.parametrize(("offset", "is_float32_limited"), [(0, False), (100, True)])
def test_float32_is_named_exactly_where_refitting_fails(offset, is_float32_limited, solver_tol):
    X, y = make_data()
    X = X + offset
    report = sa.audit(svm.SVC(kernel="linear", tol=solver_tol).fit(X, y), X, y)
    assert ("float32" in str(report)) == is_float32_limited
    assert ("Refit with" in str(report)) == (not is_float32_limited and not report.ok)
    assert sa.audit(svm.SVC(kernel="linear", tol=1e-8).fit(X, y), X, y).ok != is_float32_limited


@pytest.mark.parametrize("is_feature_zero_used", [True, False])
def test_zero_based_models(is_feature_zero_used, tmp_path):
    svmutil = pytest.importorskip("libsvm.svmutil")
    X = np.array([[is_feature_zero_used, 1], [0, 3], [0.5, -9], [0, 9]], dtype=float)
    y = [-1, 1, -1, 1]
    rows = [{index: value for index, value in enumerate(row) if value} for row in X.tolist()]
    model_path = tmp_path / "model"
    model_path.write_text(MODEL_TEXT.replace("0.5 1:2\n-0.5", "0.5 1:3\n-0.5 1:1").replace("rho 1", "rho 2"))
    if is_feature_zero_used:
        model_path.write_text(MODEL_TEXT.replace("0.5 1:2\n-0.5", "0.4 1:3\n-0.4 0:1 1:1").replace("rho 1", "rho 1.4"))
        assert sa.audit(model_path, X, y, C=1).ok
    assert sa.audit(model_path, X, y, C=1, index_base=0).ok
    assert sa.audit(svmutil.svm_load_model(str(model_path)), rows, y, C=1).ok
    with pytest.raises(sa.InvalidInput, match=r"index_base=1|not a row of X"):
        sa.audit(model_path, X, y, C=1, index_base=1)
    dump_svmlight_file(X, y, str(tmp_path / "data.libsvm"), zero_based=True)
    result = CliRunner().invoke(main, ["audit", str(tmp_path / "data.libsvm"), str(model_path), "-C", "1", "--json"])
    assert result.exit_code == 0 and json.loads(result.stdout)["status"] == "certified"


def test_messages_name_the_failed_check():
    X, y = make_data(3)
    model = svm.SVC(**TIGHT).fit(X, y)
    model.intercept_[2] += 0.25
    text = str(sa.audit(model, X, y))
    assert "1 of 3 machines fail" in text and "classes 3 and 7" in text and "Only b is off" in text
    assert "max_iter = 3" in str(sa.audit(svm.SVC(max_iter=3).fit(X, y), X, y))
    inaccurate_model = svm.SVC(tol=1e-2).fit(X, y)
    assert (
        "bounds a gradient" in str(sa.audit(inaccurate_model, X, y)) and sa.audit(inaccurate_model, X, y, tol=0.02).ok
    )
    assert not sa.audit(svm.SVC(**TIGHT).fit(X, y), X, y, WEIGHTS + 1).ok


def test_decision_values_must_match_the_public_coefficients():
    X, y = make_data()
    model = svm.SVC(**TIGHT).fit(X, y)
    model._intercept_ += 0.5
    report = sa.audit(model, X, y)
    assert not report.ok and "differ by up to 0.5" in str(report)


def load_field_case(name):
    case = known.FIELD[name]
    return np.array(case["X"], dtype=float), np.array(case["y"]), case["sample_weight"]


@pytest.mark.parametrize(
    ("name", "model", "expected_text"),
    [
        ("linear-far-from-origin", svm.SVC(kernel="linear", max_iter=10**5), "above the optimum"),
        ("cubic-kernel-raw-feature", svm.SVC(kernel="poly", gamma=1, C=10, max_iter=10**5), "above the optimum"),
        ("sigmoid-indefinite", svm.SVC(kernel="sigmoid", gamma=1, coef0=1, C=10), "indefinite"),
        ("hard-margin-inseparable", svm.SVC(kernel="linear", C=np.inf, max_iter=1000), "not separable"),
        ("nu-below-minimum", svm.NuSVC(kernel="linear", nu=0.2), "nu_min"),
    ],
)
def test_wrong_models_from_the_field_are_flagged(name, model, expected_text):
    X, y, _ = load_field_case(name)
    report = sa.audit(model.fit(X, y), X, y)
    assert not report.ok and expected_text in str(report)


def test_rows_of_weight_zero_shift_the_support():
    X, y, weights = load_field_case("zero-weight-rows")
    report = sa.audit(svm.SVC(kernel="linear", **TIGHT).fit(X, y, weights), X, y, weights)
    assert report.ok and "support_ is wrong" in str(report)
    report = sa.audit(svm.SVC(kernel="precomputed", **TIGHT).fit(X @ X.T, y, weights), X @ X.T, y, weights)
    assert not report.ok and "wrong columns" in str(report)


def test_linear_svc_is_audited_with_its_penalised_bias():
    X, y, _ = load_field_case("squared-hinge-free-intercept")
    report = sa.audit(svm.LinearSVC(**TIGHT).fit(X, y), X, y)
    assert report.ok and "penalises its bias" in str(report) and "score 11.7" in str(report)


def test_nu_svc_ignores_class_weights():
    X, y = make_data()
    report = sa.audit(svm.NuSVC(nu=0.3, class_weight={7: 3}, **TIGHT).fit(X, y), X, y)
    assert not report.ok and "class_weight" in str(report)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("-t 0 -c 0.5", {"C": 0.5}),
        ("-t 1 -d 2 -r 1 -w7 2", {"C": 1, "class_weight": {7: 2}}),
        ("-s 1 -n 0.5", {"nu": 0.5}),
        ("-s 2 -n 0.3", {"nu": 0.3}),
        ("-t 4", {"C": 1}),
    ],
)
def test_libsvm_models_in_memory_and_on_disk(options, parameters, class_count, tmp_path):
    svmutil = pytest.importorskip("libsvm.svmutil")
    X, y = make_data(class_count)
    X = sa.RBF(0.5)(X, X) if options == "-t 4" else X
    rows = [dict(enumerate(row, 1)) | ({0: i + 1} if options == "-t 4" else {}) for i, row in enumerate(X.tolist())]
    model = svmutil.svm_train(svmutil.svm_problem(y, rows, isKernel=options == "-t 4"), f"-q -e 1e-10 {options}")
    svmutil.svm_save_model(str(path := tmp_path / "model"), model)
    for source in (model, path, svmutil.svm_load_model(str(path))):
        with_parameters = sa.audit(source, X, y, **parameters)
        inferred = sa.audit(source, X, y)
        assert with_parameters.ok and inferred.ok, f"{with_parameters}\n{inferred}"
    assert not sa.audit(
        path, X, y, **{name: value * 1.2 for name, value in parameters.items() if name != "class_weight"}
    ).ok
    model.rho[0] += 0.3
    assert not sa.audit(model, X if options == "-t 4" else rows, y).ok


MODEL_TEXT = (
    "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1\nlabel 1 -1\nnr_sv 1 1\nSV\n0.5 1:2\n-0.5\n"
)


def test_corrupted_file_returns_a_report_or_raises_svmatlas_error(tmp_path):
    path = tmp_path / "model"
    X = [[0], [2]]
    y = [-1, 1]
    path.write_text(MODEL_TEXT)
    assert sa.audit(path, X, y).ok
    path.write_text(MODEL_TEXT.replace("rho 1", "rho nan"))
    assert "no solution" in str(sa.audit(path, X, y))
    tokens = MODEL_TEXT.replace("\n", " \n ").split(" ")
    for index in range(len(tokens)):
        for replacement in ("", "x", "0", "-1", "nan", "1:nan", "9:1", "1:2:3", "é", "9" * 30, "1e308"):
            path.write_text(" ".join([*tokens[:index], replacement, *tokens[index + 1 :]]), encoding="utf-8")
            try:
                report = sa.audit(path, X, y)
            except sa.SvmAtlasError:
                continue
            assert not report.ok or report.objective == pytest.approx(0.5)


def test_bad_input_is_named():
    X, y = make_data()
    model = svm.SVC().fit(X, y)
    for arguments, error, pattern in [
        ((svm.SVC(), X, y), sa.InvalidInput, "not fitted"),
        ((model, X[:, :2], y), sa.InvalidInput, "2 columns"),
        ((model, X + 1, y), sa.InvalidInput, "not a row of X"),
        ((model, X, y + 1), sa.InvalidInput, "labels"),
        ((model, X), sa.InvalidInput, "y is needed"),
        (("no such file", X, y), sa.InvalidInput, "Cannot read"),
        ((svm.LinearSVR().fit(X, y), X, y), sa.Unsupported, "not LinearSVR"),
        ((svm.SVR().fit(X, y), X), sa.InvalidInput, "y is None"),
        ((svm.LinearSVC(penalty="l1").fit(X, y), X, y), sa.Unsupported, "l2"),
    ]:
        with pytest.raises(error, match=pattern):
            sa.audit(*arguments)


@pytest.mark.parametrize("class_count", [2, 3])
def test_intelex_models(class_count):
    accelerated = pytest.importorskip("sklearnex.svm")
    X, y = make_data(class_count)
    for model in (accelerated.SVC(class_weight={7: 2}, **TIGHT), accelerated.NuSVC(nu=0.5, **TIGHT)):
        report = sa.audit(model.set_params(max_iter=10**4).fit(X, y), X, y)
        assert report.ok, report
        assert not sa.audit(model, X, y, WEIGHTS + 1).ok


def test_sparse_support_vectors_may_lack_their_empty_last_columns():
    rows = sparse.csr_matrix([[0.0, 0], [1, 0], [3, 0], [9, 1]])
    labels = [0, 0, 1, 1]
    model = svm.SVC(kernel="linear", tol=1e-9).fit(rows, labels)
    model.support_vectors_ = model.support_vectors_[:, :1]
    assert sa.audit(model, rows, labels).ok
