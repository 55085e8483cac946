"""The problem file: every formulation survives strict JSON exactly, and a wrong file gets a clear error."""

import json

import numpy as np
import pytest
import svmatlas as sa
from scipy import sparse
from svmatlas.verify.problem_file import decode_problem, encode_problem

X = np.random.default_rng(0).normal(size=(8, 2))
LABELS = np.array(["no", "yes"] * 4)
WEIGHTS = np.array([0.1, 0, 2, 1, 1, 3, 1, 1])
PROBLEMS = [
    sa.HardMargin(X, LABELS, kernel=sa.RBF([0.3, 0.1]), fit_intercept=False),
    sa.SoftMargin(sparse.csr_array(X), LABELS, C=0.1, sample_weight=WEIGHTS, class_weight="balanced"),
    sa.SoftMargin(X @ X.T, LABELS, kernel=sa.Precomputed()),
    sa.SquaredHinge(X, LABELS, kernel=sa.Polynomial(3, 0.1, 0.7), class_weight={"yes": 3}),
    sa.PowerHinge(X, LABELS, p=1.7),
    sa.NuSVM(X, LABELS, nu=0.3, kernel=sa.RBF(1)),
    sa.L1SVM(X, LABELS, C=np.inf, kernel=sa.RBF(1)),
    sa.RLP(X, LABELS, class_averaged=True, sample_weight=WEIGHTS),
    sa.SVMinimizingLP(X, LABELS, kernel=sa.Sigmoid(0.5, -1)),
    sa.MSVM(X, list("cdabcabc"), regularizer="pairwise", sample_weight=WEIGHTS),
    sa.EnclosingSphere(X),
    sa.S3VM(X[:4], LABELS[:4], X_unlabeled=X[4:], C_unlabeled=0.3, balance=(1, 3), class_weight={"yes": 3}),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_round_trip_keeps_the_problem(problem):
    encoded = encode_problem(problem)
    decoded = decode_problem(json.loads(json.dumps(encoded, allow_nan=False)))
    assert type(decoded) is type(problem)
    assert decoded.kernel == problem.kernel
    assert np.array_equal(decoded.X, sparse.csr_array(problem.X).toarray())
    assert np.array_equal(decoded.weights, problem.weights)
    assert encode_problem(decoded) == encoded
    assert sa.solve(decoded).objective == pytest.approx(sa.solve(problem).objective, rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formulation": "svm"}, "formulation 'svm'"),
        ({"extra": 1}, "keys"),
        ({"kernel": {"name": "laplace"}}, "name 'laplace'"),
        ({"kernel": {"name": "rbf"}}, "gamma"),
        ({"parameters": {"c": 1}}, "'c'"),
        ({"parameters": {"X": [[1]]}}, "parameters"),
        ({"parameters": {"C": {"type": "Popen"}}}, "type 'Popen'"),
        ({"y": None}, "'y'"),
        ({"sample_weight": [1, 1]}, "sample_weight"),
    ],
)
def test_wrong_file_is_refused(changes, message):
    with pytest.raises(sa.InvalidInput, match=message):
        decode_problem(encode_problem(sa.SoftMargin(X, LABELS)) | changes)


def test_subclass_and_kernel_function_are_refused():
    class Edited(sa.SoftMargin):
        pass

    with pytest.raises(sa.Unsupported, match="Edited"):
        encode_problem(Edited(X, LABELS))
    with pytest.raises(sa.Unsupported, match="kernel"):
        encode_problem(sa.SoftMargin(X, LABELS, kernel=lambda A, B: A @ B.T))
