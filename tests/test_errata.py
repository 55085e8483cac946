"""Each printed formula of docs/errata.md fails where the corrected one holds. Test names give the entry number."""

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from pytest import approx
from svmatlas.learn import bounds
from svmatlas.learn.bounds.leave_one_out import leave_one_out_bounds
from svmatlas.learn.multiclass.fit import fit_multiclass
from svmatlas.learn.multiclass.output_scaling import compute_output_scales
from svmatlas.learn.multiclass.voting import clipped

TWO_POINTS = [[-1.0], [1.0]], [-1, 1]
COLLINEAR_MSVM = sa.MSVM([[0], [1], [3]], [0, 1, 2], C=np.inf)
FOUR_POINTS = np.array([[3.0], [0], [-1], [-3]]), [1, 1, -1, -1]


def minimize_cost(cost, *constraints):
    return cp.Problem(cp.Minimize(cost), list(constraints)).solve("CLARABEL")


@pytest.mark.parametrize("problem", [sa.HardMargin([[0], [2]], [-1, 1]), sa.SoftMargin([[0], [2]], [-1, 1], C=10)])
def test_1_and_30_bias_is_the_mean_residual(problem):
    solution = sa.solve(problem)
    g = problem.X @ solution.w
    assert not sa.certify(problem, alpha=solution.alpha, b=-g.mean() / 2).ok
    assert solution.b == approx(np.mean(problem.signs - g))


def test_2_complementarity_adds_b():
    problem = sa.HardMargin(*TWO_POINTS)
    solution = sa.solve(problem)
    assert problem.signs * (problem.X @ solution.w * solution.b) == approx([0, 0])
    assert problem.signs * (problem.X @ solution.w + solution.b) == approx([1, 1])


def test_3_the_clipped_output_is_the_identity_inside_the_margin():
    assert clipped([-2, 0.25, 2]).tolist() == [-1, 0.25, 1] != np.sign([-2, 0.25, 2]).tolist()


def test_4_and_33_bounded_multiplier_implies_neither_slack_nor_non_unique_b():
    result = sa.uniqueness(sa.SoftMargin(*TWO_POINTS, C=0.5))
    assert result.solution.alpha == approx([0.5, 0.5])
    assert result.solution.xi == approx([0, 0])
    assert result.b_interval == approx((0, 0))


def test_5_slacks_are_not_negative():
    w, b, xi = cp.Variable(), cp.Variable(), cp.Variable(3)
    assert (
        minimize_cost(w**2 / 2 + cp.sum(xi), cp.multiply([-1, 1, 1], np.array([-1, 1, 2]) * w + b) >= 1 - xi) == -np.inf
    )
    assert sa.solve(sa.S3VM(*TWO_POINTS, X_unlabeled=[[2]])).objective == approx(0.5)


def test_6_the_expansion_includes_the_labels():
    X, y = np.array([[1.0], [2]]), np.array([1, -1])
    a, b, xi = cp.Variable(2, nonneg=True), cp.Variable(), cp.Variable(2, nonneg=True)
    assert minimize_cost(cp.sum(a) + 10 * cp.sum(xi), cp.multiply(y, X @ X.T @ a + b) >= 1 - xi) == approx(20)
    assert sa.solve(sa.SVMinimizingLP(X, y, C=10)).objective == approx(1)


def test_7_the_norm_runs_over_the_features():
    X, y = np.eye(3)[[2, 2]] * [[-1], [1]], np.array([-1, 1])
    w, b, xi = cp.Variable(3), cp.Variable(), cp.Variable(2, nonneg=True)
    assert minimize_cost(cp.norm1(w[: len(y)]) + cp.sum(xi), cp.multiply(y, X @ w + b) >= 1 - xi) == approx(0, abs=1e-7)
    assert sa.solve(sa.L1SVM(X, y)).objective == approx(1)


def test_8_output_scale_solves_the_least_squares_problem():
    X, codes = np.eye(3), np.arange(3)
    classifier = fit_multiclass(sa.HardMargin, X, codes, scheme="ovr").classifier
    b = classifier.b + 0.5
    f = classifier.model.decision_function(X)[:, 0] + b[0]
    targets = np.array([1, -1, -1])
    optimal_scale = 1 / np.linalg.lstsq(f[:, None], targets)[0][0]
    assert targets @ f / f.sum() != approx(optimal_scale)
    assert compute_output_scales("least_squares", classifier.model, b, X, codes, np.ones(3))[0] == approx(optimal_scale)


def test_9_and_10_each_constraint_compares_two_outputs_on_one_class():
    first, second = np.array([[0.0], [1]]), np.array([[3.0], [4], [5]])
    solution = sa.solve(sa.MSVM(np.vstack([first, second]), [0, 0, 1, 1, 1], C=np.inf))
    with pytest.raises(ValueError, match="broadcast"):
        first @ solution.w[0] - second @ solution.w[1]
    assert min(first @ (solution.w[0] - solution.w[1]) + solution.b[0] - solution.b[1]) == approx(1)


def test_11_and_15_multiclass_prediction_is_the_argmax_of_w_x_plus_b():
    solution = sa.solve(COLLINEAR_MSVM)
    g = COLLINEAR_MSVM.X @ solution.w.T
    assert (g - solution.b).argmax(axis=1).tolist() == [2, 2, 2]
    assert (4 * g + solution.b).argmax(axis=1).tolist() == [0, 2, 2]
    assert solution.predict(COLLINEAR_MSVM.X).tolist() == [0, 1, 2]


def test_12_the_blocks_are_identities():
    X = np.array([[1.0, -1], [-1, 1]])
    w, b = cp.Variable((2, 2)), cp.Variable()
    cost = (cp.sum_squares(np.ones((2, 2)) @ (w[0] - w[1])) + cp.sum_squares(w)) / 2
    assert minimize_cost(cost, cp.multiply([1, -1], X @ (w[0] - w[1]) + b) >= 1) == approx(1 / 8)
    assert sa.solve(sa.MSVM(X, [0, 1], C=np.inf)).objective == approx(3 / 8)


def test_13_the_factor_of_the_multiclass_dual():
    dual = COLLINEAR_MSVM.dual()
    alpha = cp.Variable((3, 3), nonneg=True)
    B = cp.diag(cp.sum(alpha, axis=1)) - alpha
    constraints = cp.diag(alpha) == 0, cp.sum(B, axis=0) == 0
    printed_cost = cp.sum_squares(COLLINEAR_MSVM.X.T @ B) / (2 * (3 - 1)) - cp.sum(alpha)
    assert -minimize_cost(printed_cost, *constraints) == approx(14 / 3)
    assert dual.solve("CLARABEL") == approx(28 / 3) == COLLINEAR_MSVM.primal().solve("CLARABEL")


def test_14_the_inner_sum_of_the_multiclass_dual():
    solution = sa.solve(COLLINEAR_MSVM)
    x = COLLINEAR_MSVM.X[:, 0]
    u = solution.alpha
    triples = [(i, j, m) for i, j, m in np.ndindex(3, 3, 3) if j != i]

    def compute_term(i, j, m):
        return u[i, j] * u[i, m] * x[i] ** 2 - (2 * u[i, m] * x[i] - u[m, i] * x[m]) * u[j, i] * x[j]

    assert sum(compute_term(i, j, m) for i, j, m in triples if m != j) == approx(-640 / 9)
    assert u.sum() - sum(compute_term(i, j, m) for i, j, m in triples if m != i) / 8 == approx(solution.objective)


@pytest.mark.parametrize(
    ("kernel", "x", "eigenvalue"),
    [(sa.Sigmoid(1, 0), [1, 2], -0.091), (sa.Logistic(1), [0, 1], -0.085), (sa.Logistic(-1), [1, 3], -0.166)],
)
def test_16_and_41_these_kernels_are_not_mercer(kernel, x, eigenvalue):
    with pytest.raises(sa.IndefiniteKernel) as raised:
        sa.SoftMargin(np.c_[x], [-1, 1], kernel=kernel)
    assert raised.value.min_eigenvalue == approx(eigenvalue, abs=5e-4)


def test_17_jaakkola_haussler_requires_a_classifier_without_bias():
    printed = leave_one_out_bounds(sa.HardMargin(*FOUR_POINTS))["jaakkola_haussler"]
    assert (printed.value, printed.guaranteed, sa.leave_one_out(sa.HardMargin(*FOUR_POINTS)).errors) == (1, False, 2)
    no_intercept = sa.HardMargin(np.column_stack([FOUR_POINTS[0], np.ones(4)]), FOUR_POINTS[1], fit_intercept=False)
    corrected = leave_one_out_bounds(no_intercept)["jaakkola_haussler"]
    assert corrected.guaranteed
    assert corrected.value >= sa.leave_one_out(no_intercept).errors


def test_18_the_step_function_is_1_at_zero():
    problem = sa.HardMargin(np.eye(4), [1, 1, -1, -1], fit_intercept=False)
    assert np.count_nonzero(sa.solve(problem).alpha.round(9) - 1 > 0) == 0
    assert leave_one_out_bounds(problem)["jaakkola_haussler"].value == sa.leave_one_out(problem).errors == 4


def test_19_support_vectors_bound_the_leave_one_out_rate_and_not_the_risk():
    X, y = np.array([[-1.0], [1], [-2], [2], [-3], [3]]), [-1, 1] * 3
    solution = sa.solve(sa.HardMargin(X, y))
    risk = np.mean(solution.predict([*X, *[[9]] * 6]) != [*y, *[-1] * 6])  # half of the distribution is unsampled
    assert sa.leave_one_out(solution).error_rate <= leave_one_out_bounds(solution)["support_vectors"].rate < risk


@pytest.mark.parametrize("X", [FOUR_POINTS[0] / 10, np.eye(4)])
def test_20_radius_margin_bound_is_R2_times_the_squared_norm(X):
    solution = sa.solve(sa.HardMargin(X, FOUR_POINTS[1]))
    R2 = sa.solve(sa.EnclosingSphere(X)).R2
    rate = sa.leave_one_out(solution).error_rate
    squared_norm = solution.w @ solution.w
    # The printed formula, and the same with the margin inverted but without the factor 4.
    assert min(4 * R2 / squared_norm, R2 * squared_norm / 4) < rate
    assert rate <= leave_one_out_bounds(solution)["radius_margin"].rate == approx(R2 * squared_norm, rel=1e-5)


def test_21_the_sphere_squares_the_distance():
    center, R2 = cp.Variable(), cp.Variable()
    assert minimize_cost(R2, cp.abs(np.array([0, 4]) - center) <= R2) == approx(2)
    assert approx(4) == sa.solve(sa.EnclosingSphere([[0], [4]])).R2


def solve_printed_nu_svm(x, y, reward, cost):
    w, b, rho, xi = cp.Variable(), cp.Variable(), cp.Variable(nonneg=True), cp.Variable(len(y), nonneg=True)
    margins = cp.multiply(y, np.ravel(x) * w + b) >= rho - xi
    return minimize_cost(w**2 / 2 - reward * rho + cost * cp.sum(xi), margins), margins.dual_value


def test_22_and_24_rho_is_a_variable_with_negative_cost():
    assert solve_printed_nu_svm(*TWO_POINTS, reward=-0.5, cost=0.5)[0] == approx(0, abs=1e-7)
    assert sa.solve(sa.NuSVM(*TWO_POINTS, nu=0.5)).objective == approx(-1 / 8)


def test_23_nu_averages_the_slacks():
    X, y = [[-2], [-1], [1], [3]], [-1, -1, 1, 1]
    assert np.mean(solve_printed_nu_svm(X, y, reward=0.75, cost=1)[1] > 1e-6) == 0.5
    assert len(sa.solve(sa.NuSVM(X, y, nu=0.75)).support) / 4 >= 0.75


def test_25_and_26_the_dimension_of_margin_classifiers():
    angles = 2 * np.pi * np.arange(3) / 3
    triangle = np.column_stack([np.cos(angles), np.sin(angles)])  # of radius 1, and shattered
    norm = max(np.linalg.norm(sa.solve(sa.HardMargin(triangle, np.arange(3) == i)).w) for i in range(3))
    assert np.floor(norm**2) + 1 == 2 == min(100, 1) + 1  # rounded down; capped by a sample of one
    assert bounds.margin_dimension(1, norm, 2) == 3 == bounds.margin_dimension(1, 10, 2)


def test_28_the_wolfe_dual_constrains_w_by_alpha():
    problem = sa.SoftMargin(*TWO_POINTS, C=0.25)
    alpha = sa.solve(problem).alpha
    lagrangian = [w**2 / 2 - alpha @ (problem.signs * problem.X[:, 0] * w - 1) for w in (0.5, 100)]
    assert lagrangian[1] > 1000
    assert problem.wolfe_dual().solve("CLARABEL") == approx(3 / 8) == lagrangian[0]


def test_29_and_31_b_fills_an_interval_and_the_slack_is_one_minus_the_margin():
    problem = sa.SoftMargin(*TWO_POINTS, C=0.25)
    assert sa.uniqueness(problem).b_interval == approx((-0.5, 0.5))
    solution = sa.solve(problem)
    f = solution.decision_function(problem.X)
    assert (-problem.signs * (f - 1))[0] == approx(-1.5)
    assert solution.xi == approx(1 - problem.signs * f) == [0.5, 0.5]


def test_32_non_unique_b_implies_unique_alpha_even_with_duplicate_rows():
    problem = sa.SoftMargin([[-1], [-1], [1], [1]], [-1, -1, 1, 1])
    assert [sa.uniqueness(problem.replace(C=C)).case for C in (1 / 8, 1 / 4, 1 / 2)] == [3, 1, 2]


def test_34_non_unique_b_balances_costs_and_not_counts():
    result = sa.uniqueness(sa.SoftMargin([[-1], [1], [2]], [-1, 1, 1], sample_weight=[0.1, 0.05, 0.05]))
    assert result.b_interval == approx((-0.75, 0.5))
    assert result.essential.tolist() == [0, 1, 2]


def test_35_a_single_class_makes_b_non_unique():
    w = cp.Variable()
    x = np.array([-1, 1])
    assert [minimize_cost(w**2 / 2 + cp.sum_squares(cp.pos(1 - x * w - b))) for b in (1, 5)] == approx([0, 0], abs=1e-7)
    with pytest.raises(sa.InvalidInput, match="one class"):
        sa.SquaredHinge(np.c_[x], [1, 1])


def test_36_singular_q_allows_non_unique_alpha():
    result = sa.uniqueness(sa.HardMargin([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1]))
    np.testing.assert_allclose(result.alpha_ranges, [[0, 0.5]] * 4)


def test_37_the_logarithm_has_base_2():
    n, V, eta = 1000, 5, 0.05

    def compute_failure_probability(epsilon):
        return 2 * (2 * np.e * n / V) ** V * 2 ** (-epsilon * n / 2)

    printed_bound = 2 / n * (V * np.log2(2 * np.e * n / V) + np.log(2 / eta))
    assert compute_failure_probability(printed_bound) == approx(0.155, abs=1e-3)
    assert compute_failure_probability(bounds.vc_consistent(n, V, eta).value) == approx(eta)


def test_38_a_lower_bound_on_an_error_is_a_probability():
    assert np.log(1 / 0.01) / 1 > 1
    with pytest.raises(sa.InvalidInput):
        bounds.lower_error(1, 2, 0.01)
    assert (1 - bounds.lower_error(100, 2, 0.01).value) ** 100 == approx(0.01)


def test_39_the_luckiness_functions_are_exchanged():
    n, U, eta = 1e9, 1, 0.05
    k = 1297 * U
    eta_fraction = eta / 4
    power = (2 * np.e * n / (9 * U)) ** (9 * U)
    quotient = (k * np.log2(8 * np.e * n / k) * np.log2(32 * n * (4 * n + 2)) + 2 * np.log2(2 / eta_fraction)) / (2 * n)

    def evaluate_theorem_20(fraction, labelings):
        return 2 / n * (np.ceil(np.log2(labelings)) + np.log2(4 / eta)) + 4 * fraction * np.log2(4 * n)

    assert power > 1 > quotient  # as printed: more than the whole sample, and fewer than one labelling
    assert evaluate_theorem_20(power, quotient) > 1e70
    corrected = bounds.luckiness_bound(n, U, "margin", eta, in_advance=True)
    assert corrected.value == approx(evaluate_theorem_20(quotient, power), rel=1e-12)
    assert not corrected.vacuous


def test_40_essential_vectors_may_exceed_the_dimension():
    assert len(sa.uniqueness(sa.HardMargin(*TWO_POINTS)).essential) == 2
