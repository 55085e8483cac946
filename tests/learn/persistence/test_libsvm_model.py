"""LIBSVM itself reads what we write, and must agree."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import svmatlas as sa
from libsvm import svmutil
from samples import blobs, problem_of
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from svmatlas.core.libsvm.model import SVM_TYPES
from svmatlas.core.model import Model
from svmatlas.files.libsvm_model import load_libsvm
from svmatlas.learn.multiclass.fit import fit_multiclass
from svmatlas.learn.multiclass.voting import Classifier
from svmatlas.learn.persistence.libsvm import save_libsvm
from svmatlas.learn.persistence.native import SavedModel

TEST_ROWS = blobs(3, seed=1, rows=40)[0]
each_kernel = pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5), sa.Polynomial(2, 0.3)], ids=repr)


@pytest.fixture
def predict_with_libsvm(tmp_path):
    def predict(fitted, rows=TEST_ROWS, base=1, **options):
        save_libsvm(fitted, tmp_path / "m", **options)
        model = svmutil.svm_load_model(str(tmp_path / "m"))
        labels, _, values = svmutil.svm_predict([], [dict(enumerate(row, base)) for row in rows], model, "-q")
        return labels, np.array(values), model

    return predict


@each_kernel
@pytest.mark.parametrize("name", sa.catalogue)
def test_every_formulation(name, kernel, predict_with_libsvm):
    solution = sa.solve(problem_of(name, kernel))
    if name == "enclosing_sphere" and kernel != sa.RBF(0.5):
        with pytest.raises(sa.Unsupported, match="only under the RBF"):
            predict_with_libsvm(solution)
        return
    labels, values, model = predict_with_libsvm(solution)
    expected = solution.decision_function(TEST_ROWS)
    assert labels == pytest.approx(solution.predict(TEST_ROWS), abs=1e-9)
    default_type = {"classification": "c_svc", "novelty_detection": "one_class", "regression": "epsilon_svr"}
    expected_type = {"nu_svm": "nu_svc", "nu_svr": "nu_svr"}.get(name, default_type[solution.model.task.name])
    assert SVM_TYPES[model.get_svm_type()] == expected_type
    assert values[:, 0] == pytest.approx(expected if expected.ndim == 1 else expected[:, 0] - expected[:, 1], abs=1e-6)
    if name in ("soft_margin", "one_class", "epsilon_svr", "nu_svr"):
        assert model.get_nr_sv() == len(solution.support)


@each_kernel
@pytest.mark.parametrize("classes", [2, 4])
def test_pairs_and_estimators(classes, kernel, predict_with_libsvm):
    X, y = blobs(classes, rows=40)
    fit = fit_multiclass(sa.SoftMargin, X, y, kernel=kernel)
    _, values, model = predict_with_libsvm(fit, X=X)
    assert values == pytest.approx(fit.classifier.compute_outputs(TEST_ROWS), abs=1e-6)
    assert model.get_nr_sv() == len(fit.support)
    svc = sa.SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    assert predict_with_libsvm(svc)[1].squeeze() == pytest.approx(svc.decision_function(TEST_ROWS), abs=1e-6)
    for estimator in sa.MSVC(kernel=kernel), sa.SVC(kernel=kernel, multiclass="ovr", scaling="std"):
        assert predict_with_libsvm(estimator.fit(X, y))[0] == estimator.predict(TEST_ROWS).tolist()


@each_kernel
def test_constrained_model(kernel, predict_with_libsvm):
    X, y = blobs()
    constraint = sa.DecisionConstraint(TEST_ROWS[:2], lb=2)
    solution = sa.solve(sa.SoftMargin(X, y, kernel=kernel, constraints=[constraint]))
    assert predict_with_libsvm(solution)[1][:, 0] == pytest.approx(solution.decision_function(TEST_ROWS), abs=1e-6)


@each_kernel
@pytest.mark.parametrize(
    ("name", "svm_type"),
    [
        ("NuSVC", "nu_svc"),
        ("OneClassSVM", "one_class"),
        ("SVR", "epsilon_svr"),
        ("QuantileSVR", "epsilon_svr"),
        ("NuSVR", "nu_svr"),
    ],
)
def test_estimator_of_each_type(name, svm_type, kernel, predict_with_libsvm, tmp_path):
    X, y = blobs(rows=30)
    X = X + 3
    rows = TEST_ROWS + 3
    estimator = getattr(sa, name)(kernel=kernel).fit(X, y)
    labels, values, model = predict_with_libsvm(estimator, rows)
    assert SVM_TYPES[model.get_svm_type()] == svm_type
    assert labels == pytest.approx(estimator.predict(rows), abs=1e-6)
    assert values[:, 0] == pytest.approx(getattr(estimator, "decision_function", estimator.predict)(rows), abs=1e-6)
    if name != "QuantileSVR":  # the file is also an optimum of LIBSVM's own problem
        assert sa.audit(tmp_path / "m", X, y, tol=1e-3).ok


def test_precomputed_sigmoid_and_zero_based(predict_with_libsvm, tmp_path):
    X, y = blobs()
    kernel = sa.Sigmoid(0.1, -1.0)
    solution = sa.solve(sa.L1SVM(X, y, kernel=kernel, C=10))
    assert predict_with_libsvm(solution, base=0, index_base=0)[1][:, 0] == pytest.approx(
        solution.decision_function(TEST_ROWS)
    )
    solution = sa.solve(sa.SoftMargin(X @ X.T, y, kernel=sa.Precomputed()))
    rows = np.column_stack([np.ones(len(TEST_ROWS)), TEST_ROWS @ X.T])
    assert predict_with_libsvm(solution, rows, base=0)[1][:, 0] == pytest.approx(
        solution.decision_function(TEST_ROWS @ X.T)
    )


@pytest.mark.parametrize("index_base", [0, 1])
def test_a_loaded_model_keeps_its_index_base(index_base, predict_with_libsvm, tmp_path):
    X, y = blobs()
    dump_svmlight_file(X, y, str(tmp_path / "data.libsvm"), zero_based=index_base == 0)
    data = sa.read_data(tmp_path / "data.libsvm")
    solution = sa.solve(sa.SoftMargin(data.X, data.y, kernel=sa.RBF(0.5)))
    sa.save(solution, tmp_path / "m.svm", layout=data.layout)
    loaded = sa.load(tmp_path / "m.svm")
    expected = pytest.approx(solution.decision_function(TEST_ROWS))
    assert predict_with_libsvm(loaded, base=index_base)[1][:, 0] == expected
    assert predict_with_libsvm(loaded, base=1 - index_base, index_base=1 - index_base)[1][:, 0] == expected
    with pytest.raises(sa.InvalidInput, match="index_base must be 0 or 1, not 2"):
        predict_with_libsvm(loaded, index_base=2)


@pytest.mark.parametrize("boundary", [0.0, 3.0, -2.0])
@pytest.mark.parametrize("labels", [[-1, 1], [7, 2]])
def test_zero_output_gives_the_larger_label(boundary, labels, predict_with_libsvm):
    solution = sa.solve(sa.SoftMargin([[boundary - 1], [boundary + 1]], labels))
    w = np.sign(np.diff(labels)).astype(float)
    exact_variables = {"w": w, "b": -boundary * w[0], "alpha": np.array([0.5, 0.5])}
    solution = replace(solution, variables=solution.variables | exact_variables)
    rows = [[boundary - 2**-40], [boundary], [boundary + 2**-40]]
    assert solution.decision_function(rows)[1] == 0
    assert (
        predict_with_libsvm(solution, rows)[0] == solution.predict(rows).tolist() == [labels[0], max(labels), labels[1]]
    )


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_multiclass_ties_give_the_lowest_index(scheme, predict_with_libsvm):
    X, y = blobs(3)
    fit = fit_multiclass(sa.SoftMargin, X[:, :1], y)
    # Both schemes have the boundaries x = 1 and x = 3.
    w, b = {"ovo": ([-1, -1, -1], [1, 2, 3]), "ovr": ([-1, 0, 1], [1, 0, -3])}[scheme]
    model = Model(sa.Linear(), 1, np.arange(3), 0.0, np.array([w], dtype=float), np.zeros(1))
    saved = replace(SavedModel.from_fitted(fit), predictor=Classifier(model, np.array(b, dtype=float), scheme))
    rows = [[0.0], [1.0], [2.0], [3.0], [4.0]]
    assert predict_with_libsvm(saved, rows)[0] == saved.predict(rows).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("mixture", [[[2, 0], [0, 1]], [[0, 1], [1, 0]]])
def test_a_two_class_mixture_is_exported(mixture, predict_with_libsvm):
    saved = SavedModel.from_fitted(fit_multiclass(sa.SoftMargin, *blobs()))
    saved = replace(saved, predictor=replace(saved.predictor, scheme="ovr", mixture=np.array(mixture, dtype=float)))
    assert predict_with_libsvm(saved)[1][:, 0] == pytest.approx(saved.decision_function(TEST_ROWS))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labels": ["a", "b"]}, "integers"), ({"labels": [0.5, 1]}, "integers"), ({"kernel": sa.RBF((1, 2))}, "gamma")],
)
def test_unsupported_labels_and_kernels_raise(options, message, tmp_path):
    with pytest.raises(sa.Unsupported, match=message):
        save_libsvm(sa.solve(problem_of("soft_margin", **options)), tmp_path / "m")
    assert not list(tmp_path.iterdir())


def train_and_save(path, options, X, y):
    """Train LIBSVM, save the model to `path`, and return it as LIBSVM loads it."""
    model = svmutil.svm_train(y.tolist(), [dict(enumerate(row, 1)) for row in X.tolist()], f"-q {options}")
    svmutil.svm_save_model(str(path), model)
    return svmutil.svm_load_model(str(path))


# svm_predict allocates one decision value for any nu_svc model, so it overflows with more than two classes.
@pytest.mark.parametrize("kernel_options", ["-t 0", "-t 1 -d 2 -r -1", "-t 2", "-t 3 -g 0.1"])
@pytest.mark.parametrize(
    ("type_options", "class_count"),
    [("-s 0", 1), ("-s 0", 2), ("-s 0 -b 1", 4), ("-s 1", 2), ("-s 2", 2), ("-s 3", 3), ("-s 3 -p 99", 3), ("-s 4", 3)],
)
def test_loaded_file_predicts_as_libsvm(type_options, class_count, kernel_options, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    y = np.resize([3, 7, -2, 0][:class_count], 40)
    reference = train_and_save(tmp_path / "m", f"{type_options} {kernel_options}", X, y)
    model = pickle.loads(pickle.dumps(load_libsvm(tmp_path / "m")))
    for feature_count in (2, 3, 5):  # a row may lack features of the model, or have others
        rows = rng.normal(size=(60, feature_count))
        labels, _, values = svmutil.svm_predict([], [dict(enumerate(row, 1)) for row in rows], reference, "-q")
        for convert_matrix in (np.array, sparse.csr_array):
            assert model.predict(convert_matrix(rows)) == pytest.approx(labels, abs=1e-9)
        if class_count > 1:
            assert model.compute_outputs(rows) == pytest.approx(np.array(values), abs=1e-8)
        if class_count == 2:
            assert (model.classes[(model.decision_function(rows) > 0).astype(int)] == labels).all()


TINY_MODEL = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 1\nlabel 7 2\nnr_sv 1 0\nSV\n0.5 1:2\n"


def test_loaded_file_index_base_zero_output_and_precomputed_kernel(tmp_path):
    path = tmp_path / "m"
    path.write_text(TINY_MODEL)
    assert load_libsvm(path).predict([[1], [1.5]]).tolist() == [2, 7]
    assert load_libsvm(path, index_base=0).predict([[9, 0], [0, 9]]).tolist() == [2, 7]
    path.write_text(TINY_MODEL.replace("linear", "precomputed").replace("1:2", "0:2"))
    assert load_libsvm(path).predict([[9, 0], [0, 9]]).tolist() == [2, 7]
    with pytest.raises(sa.InvalidInput, match="uses column 1"):
        load_libsvm(path).predict([[9]])


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("rho 1", "rho nan", "not finite"),
        ("rho 1", "rho 1 2", "rho must have 1 number"),
        ("0.5 1:2", "", "lists 0 of 1"),
        ("0.5 1:2", "0.5 0.5 1:2", "needs 1 coefficient"),
        ("1:2", "1:x", "support vector 0"),
        ("1:2", "-1:2", "Feature -1"),
        ("linear", "rbf", "gamma must have 1 number"),
        ("c_svc", "svc", "svm_type must be one of"),
        ("label 7 2", "label 7 7", "distinct"),
        ("SV", "", "not a LIBSVM model"),
    ],
)
def test_corrupted_file_raises(old, new, pattern, tmp_path):
    (tmp_path / "m").write_text(TINY_MODEL.replace(old, new))
    with pytest.raises(sa.InvalidInput, match=pattern):
        load_libsvm(tmp_path / "m")
