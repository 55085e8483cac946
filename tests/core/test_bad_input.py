"""Invalid input raises an error that names the argument and the row."""

import numpy as np
import pandas as pd
import pytest
import svmatlas as sa
from scipy import sparse
from svmatlas.core.validation import as_matrix

X = np.array([[0.0, 1], [1, 0], [2, 2], [3, 1]])
Y = [0, 0, 1, 1]


def corrupt_entry(value):
    rows = X.copy()
    rows[2, 1] = value
    return rows


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": corrupt_entry(np.nan)}, "X has NaN at row 2, column 1"),
        ({"X": sparse.csc_array(corrupt_entry(-np.inf))}, "X has infinity at row 2, column 1"),
        ({"X": corrupt_entry(1e200)}, "row 2, column 1.*rescale"),
        ({"X": X * 1e-170}, "rescale X"),
        ({"X": pd.DataFrame({"a": [1, 2, "x", 4]})}, "X has 'x' at row 2, column 0"),
        ({"X": pd.DataFrame({"a": pd.array([1, 2, None, 4], "Int64")})}, "X has .* at row 2"),
        ({"X": X * 1j}, "complex"),
        ({"X": [[1, 2], [3], [4, 5], [6, 7]]}, "ragged"),
        ({"X": X[:, 0]}, "must be 2-D"),
        ({"X": X[:0], "y": []}, "X has no rows"),
        ({"y": Y[:3]}, "4 rows"),
        ({"y": [1, 1, 1, 1]}, "only one class"),
        ({"y": [0, 1, 2, 2]}, "row 2.*msvm"),
        ({"y": [0, np.nan, 1, 1]}, "y has nan at row 1"),
        ({"y": ["a", None, "b", "b"]}, "y has None at row 1"),
        ({"C": 0}, "C must be a positive"),
        ({"C": np.nan}, "C must be a positive"),
        ({"C": "1"}, "C must be a positive"),
        ({"sample_weight": [1, 1, -1, 1]}, "sample_weight is negative .* at row 2"),
        ({"sample_weight": [1, 1, 0, 0]}, "one class among the rows of positive weight"),
        ({"sample_weight": [1, 1]}, "sample_weight needs one value"),
        ({"class_weight": {7: 2}}, "class_weight names 7"),
        ({"kernel": "rbf"}, "kernel must be"),
        ({"kernel": sa.RBF([1, 2, 3])}, "gamma has 3 values but X has 2"),
        ({"kernel": lambda A, B: 1.0}, "4 × 4 matrix"),
        ({"kernel": sa.Precomputed()}, "square"),
        ({"X": np.triu(np.ones((4, 4))), "kernel": sa.Precomputed()}, "not symmetric: row 0, column 1"),
        ({"X": -np.eye(4), "kernel": sa.Precomputed()}, "eigenvalue -1"),
        ({"kernel": sa.Polynomial(2, coef0=-3)}, "not positive semidefinite"),
    ],
)
def test_invalid_problem_is_rejected(changes, message):
    with pytest.raises(sa.InvalidInput, match=message):
        sa.SoftMargin(**({"X": X, "y": Y} | changes))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda problem: sa.RBF(-1), "gamma must be positive"),
        (lambda problem: sa.Polynomial(1.5), "degree"),
        (lambda problem: sa.PowerHinge(X, Y, p=1), "p must exceed 1"),
        (lambda problem: sa.solve(problem, "simplex"), "Unknown solver 'simplex'.*clarabel"),
        (lambda problem: sa.solve(problem, form="wolfe"), "form must be"),
        (lambda problem: sa.solve(problem, tol=0), "tol"),
        (lambda problem: sa.solve(problem, n_jobs=0), "n_jobs"),
        (lambda problem: sa.solve(problem, warm_start={"alpha": [1]}), r"warm_start's alpha must have shape \(4,\)"),
        (lambda problem: sa.solve(problem).predict(X[:, :1]), "1 columns, but the model needs 2"),
        (lambda problem: sa.certify(problem, alpha=[0, 0, 0, 0]), "needs 'b'"),
        (lambda problem: sa.certify(problem, alpha=[0, np.nan, 0, 0], b=0), "alpha has NaN at row 1"),
        (lambda problem: sa.certify(problem, beta=1), "no variable 'beta'"),
    ],
)
def test_invalid_call_is_rejected(call, message):
    with pytest.raises(sa.InvalidInput, match=message):
        call(sa.SoftMargin(X, Y))


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("formulation", [sa.SoftMargin, sa.MSVM])
def test_oversized_cvxpy_form_error_names_an_alternative_solver(formulation, form):
    problem = formulation(np.arange(1e5)[:, None], np.arange(100_000) % 2, kernel=sa.RBF(1))
    with pytest.raises(sa.TooLarge, match='solver="smo"'):
        getattr(problem, form)()


def test_callable_kernel_above_row_limit_is_rejected_before_evaluation():
    with pytest.raises(sa.TooLarge, match="RBF"):
        sa.SoftMargin(np.zeros((100_000, 1)), np.arange(100_000) % 2, kernel=lambda A, B: 1 / 0)


ROUNDED = 2**53 + 1
ROWS_WITH_ROUNDED_INTEGER = [[0, 1], [1, 0], [2, ROUNDED], [3, 1]]


def corrupt_indices(sparse_format, attribute, index, value):
    matrix = sparse.csr_array(X).asformat(sparse_format)
    getattr(matrix, attribute)[index] = value
    return matrix


LOSSY_MATRICES = [
    (np.ma.masked_equal(corrupt_entry(-999), -999), "masked value at row 2, column 1"),
    (list(np.ma.masked_equal(corrupt_entry(-999), -999)), "masked value at row 2, column 1"),
    (np.array(ROWS_WITH_ROUNDED_INTEGER), f"{ROUNDED} at row 2, column 1"),
    (-np.array(ROWS_WITH_ROUNDED_INTEGER), f"-{ROUNDED} at row 2, column 1"),
    (np.full((4, 2), 2**64 - 1, np.uint64), "row 0, column 0"),
    (np.array(ROWS_WITH_ROUNDED_INTEGER, object), f"{ROUNDED} at row 2, column 1"),
    ([[0.5, 1], *ROWS_WITH_ROUNDED_INTEGER[1:]], f"{ROUNDED} at row 2, column 1"),
    (pd.DataFrame({"a": X[:, 0], "b": [1, 0, ROUNDED, 1]}), f"{ROUNDED} at row 2, column 1"),
    (pd.DataFrame({"a": X[:, 0], "b": pd.array([1, 0, ROUNDED, 1], "Int64")}), f"{ROUNDED} at row 2, column 1"),
    (corrupt_indices("csr", "indices", 1, 2), r"indices\[1\] is 2, outside the valid range 0 to 1"),
    (corrupt_indices("csr", "indices", 1, -1), r"indices\[1\] is -1"),
    (corrupt_indices("csc", "indices", 1, 10**8), "0 to 3"),
    (corrupt_indices("bsr", "indices", 0, 10**8), "indices"),
    (corrupt_indices("coo", "row", 1, 10**8), r"coords\[0\]\[1\]"),
    (corrupt_indices("coo", "col", 1, -5), r"coords\[1\]\[1\]"),
    (corrupt_indices("csr", "indptr", 1, 10**8), "indptr is malformed"),
    (corrupt_indices("csr", "indptr", 0, -1), "indptr is malformed"),
    (corrupt_indices("csr", "indptr", -1, 0), "indptr is malformed"),
    (corrupt_indices("csc", "indptr", -1, 10**8), "indptr is malformed"),
]


@pytest.mark.parametrize(("matrix", "message"), LOSSY_MATRICES, ids=range(len(LOSSY_MATRICES)))
def test_lossy_or_malformed_matrix_is_rejected_in_training_and_prediction(matrix, message):
    solution = sa.solve(sa.SoftMargin(X, Y))
    for call in (lambda rows: sa.SoftMargin(rows, Y), solution.predict, lambda rows: sa.RBF(1)(rows, X)):
        with pytest.raises(sa.InvalidInput, match=message):
            call(matrix)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": sparse.csc_array(np.array(ROWS_WITH_ROUNDED_INTEGER))}, f"{ROUNDED} at row 2, column 1"),
        ({"X": corrupt_indices("lil", "rows", 0, [7])}, "is 7, outside"),
        ({"y": np.ma.masked_equal([0, 0, 1, 9], 9)}, "y has a masked value at row 3"),
        ({"y": ["a", "a", np.nan, np.nan]}, "y has nan at row 2"),
        ({"y": pd.Series(["a", "a", None, "b"])}, "at row 2: not a label"),
        ({"y": np.array(["a", "a", None, "b"], np.dtypes.StringDType(na_object=None))}, "y has None at row 2"),
        ({"y": np.array([0, 0, np.inf, np.inf], object)}, "y has inf at row 2"),
        ({"y": [1, "1", "b", "b"]}, "use one type"),
        ({"y": [0.0, 0.0, ROUNDED - 1, ROUNDED]}, f"y has the integer {ROUNDED} at row 3"),
        ({"sample_weight": np.ma.masked_equal([1, 9, 1, 1], 9)}, "sample_weight has a masked value at row 1"),
        ({"sample_weight": [1.0, ROUNDED, 1, 1]}, "sample_weight has the integer"),
    ],
)
def test_lossy_conversion_is_rejected(changes, message):
    with pytest.raises(sa.InvalidInput, match=message):
        sa.SoftMargin(**({"X": X, "y": Y} | changes))


def test_lossless_input_is_accepted():
    assert as_matrix([[2**60, 2**53, 1e23]]).tolist() == [[2**60, 2**53, 1e23]]
    assert as_matrix(np.ma.masked_equal(X, -999)).tolist() == X.tolist()
    assert sa.SoftMargin(X, [ROUNDED - 1] * 2 + [ROUNDED] * 2).classes.tolist() == [ROUNDED - 1, ROUNDED]


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float32])
def test_repeated_sparse_indices_are_summed_as_in_toarray(dtype):
    data = np.full(4, 100).astype(dtype)
    compressed = (data, [0, 0, 0, 1], [0, 3, 4])
    coordinates = (data, ([0, 0, 0, 1], [0, 0, 0, 1]))
    for matrix in (sparse.csr_matrix(compressed), sparse.csc_array(compressed), sparse.coo_array(coordinates)):
        assert as_matrix(matrix).toarray().tolist() == matrix.toarray().tolist()
        assert len(matrix.data) == 4
