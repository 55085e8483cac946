"""No estimator changes its input silently or crashes on it, whatever container the input comes in."""

import numpy as np
import pandas as pd
import pytest
import svmatlas as sa
from scipy import sparse

ESTIMATORS = [sa.SVC, sa.NuSVC, sa.L1SVC, sa.RLPClassifier, sa.LPSVC, sa.MSVC, sa.S3VC, sa.SVDD]
CLASSIFIERS = ESTIMATORS[:-1]
X = np.array([[0.0, 1], [1, 1], [3, 0], [4, 0]])
Y = [0, 0, 1, 1]
LARGE_INTEGERS = np.arange(4) + 2**60


def make_malformed(layout):
    matrix = sparse.csr_array(X).asformat(layout)
    indices = matrix.col if layout == "coo" else matrix.indices
    indices[-1] = 10**8
    return matrix


BAD_MATRICES = {
    "masked": lambda: np.ma.masked_equal(X, 3),
    "masked float32": lambda: np.ma.masked_equal(X.astype(np.float32), 3),
    "large int64": lambda: np.column_stack([LARGE_INTEGERS, Y]),
    "large integers in lists": lambda: [[value, 0.5] for value in LARGE_INTEGERS.tolist()],
    "large integers in a frame": lambda: pd.DataFrame({0: LARGE_INTEGERS, 1: X[:, 0]}),
    "large integers in CSC": lambda: sparse.csc_array(np.column_stack([LARGE_INTEGERS, Y])),
    "malformed CSR": lambda: make_malformed("csr"),
    "malformed CSC": lambda: make_malformed("csc"),
    "malformed COO": lambda: make_malformed("coo"),
}
BAD_LABELS = {
    "NaN in a list": ["a", "b", np.nan, np.nan],
    "NaN in an object array": np.array(["a", "a", np.nan, np.nan], dtype=object),
    "NaN in a series": pd.Series(["a", "a", np.nan, np.nan]),
    "masked": np.ma.masked_array(Y, [0, 1, 0, 0]),
    "text and numbers": ["a", "a", 1, 1],
    "large integers among floats": [2**60, 2**60 + 1, 0.0, 0.0],
}


@pytest.mark.parametrize("case", BAD_MATRICES)
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_fit_and_predict_reject_a_matrix_that_conversion_would_change(estimator_class, case):
    with pytest.raises(sa.InvalidInput):
        estimator_class().fit(BAD_MATRICES[case](), Y)
    model = estimator_class().fit(X, Y)
    for method in (model.predict, model.decision_function):
        with pytest.raises(sa.InvalidInput):
            method(BAD_MATRICES[case]())


@pytest.mark.parametrize("case", BAD_LABELS)
@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_fit_rejects_labels_that_conversion_would_change(estimator_class, case):
    with pytest.raises(sa.InvalidInput):
        estimator_class().fit(X, BAD_LABELS[case])


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_fit_rejects_masked_weights(estimator_class):
    with pytest.raises(sa.InvalidInput, match="sample_weight"):
        estimator_class().fit(X, Y, np.ma.masked_equal([1, 1, 1, 9], 9))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_a_boolean_matrix_with_repeated_indices_equals_its_dense_form(estimator_class, container):
    matrix = container((np.ones(5, bool), [0, 0, 1, 2, 3], [0, 2, 3, 4, 5]), shape=(4, 4))
    model = estimator_class(tol=1e-9).fit(matrix, Y)
    expected = estimator_class(tol=1e-9).fit(matrix.toarray(), Y)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, abs=1e-9)
    np.testing.assert_allclose(model.decision_function(matrix), model.decision_function(matrix.toarray()), atol=1e-12)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_large_integer_labels_stay_distinct(estimator_class):
    labels = [2**60, 2**60, 2**60 + 1, 2**60 + 1]
    assert estimator_class().fit(X, labels).predict(X).tolist() == labels
