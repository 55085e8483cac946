""" "infeasible", "unbounded" and `degenerate`, held against a simplex method in rational arithmetic."""

import math
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import pytest
import svmatlas as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from svmatlas.core.nullspace import NullSystem, prove_null_combination
from svmatlas.solvers.solve import solve_without_warning

HARD_FORMULATIONS = {
    "hard_margin": {},
    "soft_margin": {"C": np.inf},
    "squared_hinge": {"C": np.inf, "fit_intercept": False},
    "power_hinge": {"C": np.inf, "p": 1.5},
    "l1_svm": {"C": np.inf},
    "sv_minimizing_lp": {"C": np.inf},
    "msvm": {"C": np.inf},
    "s3vm": {"C": np.inf},
}
KERNELS = {
    "linear": sa.Linear(),
    "quadratic": sa.Polynomial(2),
    "homogeneous cubic": sa.Polynomial(3, gamma=0.5, coef0=0),
    "gaussian": sa.RBF(0.5),
    "precomputed": sa.Precomputed(),
}


def maximize_exactly(equalities, limits):
    """max Σx over 0 ≤ x ≤ limits with equalities @ x = 0, by Bland's rule in fractions."""
    count = len(limits)
    rows = [[sign * value for value in row] + [0] for row in equalities for sign in (1, -1)]
    rows += [[int(j == i) for j in range(count)] + [limit] for i, limit in enumerate(limits)]
    tableau = np.array([[Fraction(value) for value in row] for row in [*rows, [-1] * count + [0]]], dtype=object)
    nonbasic, basic = list(range(count)), list(range(count, count + len(rows)))
    while entering := [j for j in range(count) if tableau[-1, j] < 0]:
        column = min(entering, key=nonbasic.__getitem__)
        blocking = [i for i in range(len(rows)) if tableau[i, column] > 0]
        row = min(blocking, key=lambda i: (tableau[i, -1] / tableau[i, column], basic[i]))
        pivot, pivot_row, pivot_column = tableau[row, column], tableau[row].copy(), tableau[:, column].copy()
        tableau -= np.outer(pivot_column / pivot, pivot_row)
        tableau[row], tableau[:, column], tableau[row, column] = pivot_row / pivot, -pivot_column / pivot, 1 / pivot
        nonbasic[column], basic[row] = basic[row], nonbasic[column]
    return tableau[-1, -1]


def list_exact_features(X, kernel):
    """Vectors over the rows that span the kernel's functions."""
    columns = [[Fraction(value) for value in column] for column in X.T]
    if isinstance(kernel, sa.RBF):
        return [[int((row == other).all()) for other in X] for row in np.unique(X, axis=0)]
    if isinstance(kernel, sa.Polynomial):
        columns += [[1] * len(X)] * (kernel.coef0 > 0)
        products = combinations_with_replacement(columns, kernel.degree)
        return [[math.prod(values) for values in zip(*factors)] for factors in products]  # noqa: B905
    return columns


def compute_exact_overlap(X, y, kernel, has_intercept=True):
    """The largest mean of α in [0, 1] that gives w = 0. It is `nu_min`, and 0 just for separable rows."""
    features = list_exact_features(X, kernel) + [[1] * len(X)] * has_intercept
    equalities = [[int(sign) * value for sign, value in zip(y, feature, strict=True)] for feature in features]
    return maximize_exactly(equalities, [1] * len(X)) / len(X)


@st.composite
def draw_badly_scaled_rows(draw):
    """Small integers, then an outlier cell, columns in different units, and a perturbation in the last bits."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    row_count, feature_count = rng.integers(4, 10), rng.integers(1, 3)
    X = rng.integers(-3, 4, (row_count, feature_count)).astype(float)
    X += rng.choice([0, 0, 2.0**-50, 1e-9, 0.3]) * rng.integers(-2, 3, X.shape)
    if rng.random() < 0.6:
        X[rng.integers(row_count), rng.integers(feature_count)] = rng.choice([9999, -1e6, 1e12])
    X *= rng.choice([1, 1, 2.0**-30, 1e-8, 1e6], feature_count)
    return X, np.append([-1, 1], rng.choice([-1, 1], row_count - 2))


def prepare_input(X, kernel):
    """Return the argument X, and the rows and kernel for the exact reference."""
    if not isinstance(kernel, sa.Precomputed):
        return X, X, kernel
    X = np.rint(np.clip(X, -1e7, 1e7))  # so that the Gram matrix is exact
    return X @ X.T, X, sa.Linear()


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@pytest.mark.parametrize("name", HARD_FORMULATIONS)
@settings(max_examples=12)
@given(data=draw_badly_scaled_rows())
def test_infeasible_and_optimal_match_exact_separability(name, kernel, data):
    keywords = HARD_FORMULATIONS[name]
    argument, X, exact_kernel = prepare_input(data[0], kernel)
    solution = solve_without_warning(sa.catalogue[name](argument, data[1], kernel=kernel, **keywords))
    is_separable = compute_exact_overlap(X, data[1], exact_kernel, keywords.get("fit_intercept", True)) == 0
    assert solution.status != ("infeasible" if is_separable else "optimal")
    assert is_separable or solution.certificate.upper == np.inf


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
@settings(max_examples=40)
@given(data=draw_badly_scaled_rows(), nu=st.sampled_from([0.05, 0.2, 0.4, 0.5, 0.75]))
def test_degenerate_and_unbounded_match_the_exact_range_of_nu(kernel, data, nu):
    argument, X, exact_kernel = prepare_input(data[0], kernel)
    y = data[1]
    solution = solve_without_warning(sa.NuSVM(argument, y, nu=nu, kernel=kernel))
    decimal_nu = Fraction(str(nu))
    assert (solution.status == "unbounded") == (decimal_nu > Fraction(2 * int(min(sum(y > 0), sum(y < 0))), len(y)))
    is_degenerate = decimal_nu <= compute_exact_overlap(X, y, exact_kernel)
    assert is_degenerate or not solution.degenerate
    assert solution.status != "optimal" or solution.degenerate == is_degenerate
    if solution.certificate.gap == 0:
        assert max(abs(solution.certificate.lower), abs(solution.certificate.upper)) <= solution.certificate.allowance


def make_overlapping_classes(kind):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(120, 3)), np.arange(120) % 2
    one_hot = np.eye(4)[rng.integers(4, size=120)]
    variants = {
        "dense": X,
        "sparse": sparse.csr_array(X * (abs(X) > 0.5)),
        "outlier": np.vstack([[9999, 0, 1e12], X[1:]]),
        "units": X * [1e-9, 1, 1e9],
        "one-hot": np.hstack([X, one_hot]),
        "standardised one-hot": (one_hot - one_hot.mean(axis=0)) / one_hot.std(axis=0),
        "rounded sum": np.column_stack([X, X[:, 0] + X[:, 1]]),
        "proportions": abs(X) / abs(X).sum(axis=1, keepdims=True),
    }
    return variants[kind], y


@pytest.mark.parametrize(
    "kind", ["dense", "sparse", "outlier", "units", "one-hot", "standardised one-hot", "rounded sum", "proportions"]
)
def test_overlapping_classes_get_a_conclusive_status(kind):
    X, y = make_overlapping_classes(kind)
    for problem in (sa.HardMargin(X, y), sa.L1SVM(X, y, C=np.inf), sa.MSVM(X, np.arange(120) % 3, C=np.inf)):
        solution = sa.solve(problem)
        assert solution.status == "infeasible" and solution.witness.is_exact
    solution = sa.solve(sa.NuSVM(X, y, nu=0.2))
    assert solution.degenerate and solution.certificate.upper == 0
    assert -1e-30 * abs(X).max() ** 2 <= solution.certificate.lower <= 0


def test_a_rounded_gram_matrix_of_low_rank_states_its_assumption():
    X, y = make_overlapping_classes("dense")
    solution = sa.solve(sa.HardMargin(X @ X.T, y, kernel=sa.Precomputed()))
    assert solution.status == "infeasible" and not solution.witness.is_exact
    assert "assumes" in solution.witness.reason
    assert sa.solve(sa.NuSVM(X @ X.T, y, nu=0.2, kernel=sa.Precomputed())).degenerate


@pytest.mark.parametrize("gamma", [1e-2, 1e-4, 1e-7])
def test_a_stored_gaussian_kernel_is_never_infeasible(gamma):
    X, y = make_overlapping_classes("dense")
    gram = sa.RBF(gamma)(X[:, :1], X[:, :1])
    assert solve_without_warning(sa.HardMargin(gram, y, kernel=sa.Precomputed())).status == "inaccurate"


def test_an_outlier_cell_leaves_separable_rows_separable():
    y = np.tile([-1, 1], 30)
    X = np.random.default_rng(0).normal(size=(60, 30)).round(2)
    X[:, 0] = y * (1 + abs(X[:, 0]))
    X[0, 1] = 9999
    assert solve_without_warning(sa.HardMargin(X, y, kernel=sa.Polynomial(3))).status != "infeasible"
    assert not solve_without_warning(sa.NuSVM(X, y, nu=0.3, kernel=sa.Polynomial(3))).degenerate


@pytest.mark.parametrize("offset", [2.0**-52, 1e-300])
def test_a_combination_that_is_null_only_to_rounding_is_rejected(offset):
    """The point (1, offset) is off the segment from (0, 0) to (2, 0), however small the offset."""

    def prove_midpoint(height):
        space = sa.HardMargin([[0, 0], [2, 0], [1, height]], [1, 1, -1]).space
        directions = np.array([[1], [1], [-1]])
        system = NullSystem(space, np.arange(3), directions, np.full(3, np.inf), Fraction(2), Fraction(2), True)
        return prove_null_combination(system, np.array([0.5, 0.5, 1.0]))

    assert prove_midpoint(0.0) is not None
    assert prove_midpoint(offset) is None


def test_a_lower_bound_above_the_upper_one_is_an_error():
    class InflatedDual(sa.SoftMargin):
        def compute_objective_bounds(self, arithmetic, candidate):
            evidence = super().compute_objective_bounds(arithmetic, candidate)
            return type(evidence)(evidence.primal, evidence.dual + 1e-9, evidence.residuals)

    problem = InflatedDual([[-1], [1]], [-1, 1])
    with pytest.raises(sa.InconsistentBounds):
        sa.solve(problem)
    with pytest.raises(sa.InconsistentBounds):
        sa.certify(problem, alpha=[0.5, 0.5], b=0)


def test_a_certificate_is_true_only_if_it_holds():
    problem = sa.SoftMargin([[-1], [1]], [-1, 1])
    assert sa.certify(problem, alpha=[0.5, 0.5], b=0)
    assert not sa.certify(problem, alpha=[0, 0], b=5)
