"""The three linear programs: their solvers, their certificates, and ill-conditioned inputs."""

import numpy as np
import pytest
import svmatlas as sa
from scipy import sparse
from scipy.optimize import linprog
from svmatlas.solvers.lp import driver
from svmatlas.solvers.lp.interior_point import solve_with_interior_point
from svmatlas.solvers.lp.proximal import solve_with_proximal_steps
from svmatlas.solvers.lp.simplex import solve_with_simplex
from svmatlas.solvers.monitor import SolveMonitor

LP_FORMULATIONS = [sa.L1SVM, sa.RLP, sa.SVMinimizingLP]
REGULARIZED_FORMULATIONS = [sa.L1SVM, sa.SVMinimizingLP]
NATIVE_SOLVERS = ["auto", "smo"]
METHODS = [solve_with_interior_point, solve_with_simplex, solve_with_proximal_steps]


def make_noisy_data(row_count=60, feature_count=4, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    return X, np.where(X[:, 0] - X[:, 1] + noise * rng.normal(size=row_count) > 0, 1, -1)


def get_coefficients(solution):
    return solution.variables[solution.problem.coefficient_name]


def compute_reference_optimum(problem):
    """Solve the primal of `problem` with SciPy, independently of the library's solvers."""
    X = sparse.csr_array(problem.X).toarray()
    y = np.asarray(problem.y, float)
    F = X if isinstance(problem.kernel, sa.Linear) else problem.kernel(X, X)
    F = problem.kernel(X, X) * y if isinstance(problem, sa.SVMinimizingLP) else np.hstack([F, -F])
    l1_weight, C = (0, 1) if isinstance(problem, sa.RLP) else (1, problem.C)
    costs = np.r_[np.full(F.shape[1], l1_weight), 0, 0, np.full(len(y), C)]
    return linprog(costs, -np.column_stack([F * y[:, None], y, -y, np.eye(len(y))]), -np.ones(len(y))).fun


def solve_certified(problem, solver="auto"):
    solution = sa.solve(problem, solver)
    assert solution.status == "optimal"
    return solution


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(1.0), sa.Polynomial(2), sa.Sigmoid(1.0, -1.0)], ids=repr)
@pytest.mark.parametrize("formulation", LP_FORMULATIONS)
def test_every_solver_reaches_the_reference_optimum(formulation, kernel):
    X, y = make_noisy_data(40, 3)
    problem = formulation(X, y, kernel=kernel)
    expected = pytest.approx(compute_reference_optimum(problem), rel=1e-6, abs=1e-9)
    for solver, form in [("auto", None), ("smo", None), ("highs", "primal"), ("highs", "dual"), ("clarabel", "primal")]:
        solution = sa.solve(problem, solver, form)
        assert (solution.status, solution.objective) == ("optimal", expected)
        assert np.maximum(1 - y * solution.decision_function(X), 0) == pytest.approx(solution.xi, abs=1e-6)
        assert sa.certify(problem, **solution.variables).ok


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["sparse", "gaussian", "product"])
def test_each_method_converges_with_column_generation(method, shape):
    X, y = make_noisy_data(200, 3)
    if shape == "sparse":
        problem = sa.L1SVM(sparse.hstack([X, sparse.random_array((200, 600), density=0.02, rng=0)]), y, C=3)
    else:
        problem = sa.SVMinimizingLP(X, y, C=3, kernel=sa.RBF(0.5) if shape == "gaussian" else sa.Linear())
    iterates = method(problem.box_lp(), 1e-6, SolveMonitor())
    candidates = (candidate for iterate in iterates for candidate in problem.from_box_lp(iterate))
    candidate = next(candidate for candidate in candidates if sa.certify(problem, **candidate).ok)
    assert sa.certify(problem, **candidate).objective == pytest.approx(compute_reference_optimum(problem), rel=1e-6)
    magnitudes = np.abs(candidate[problem.coefficient_name])
    assert (magnitudes == 0).mean() > 0.7
    assert magnitudes[magnitudes > 0].min() > 1e-6


def test_smo_uses_no_other_method(monkeypatch):
    for name in ("solve_with_interior_point", "solve_with_simplex"):
        monkeypatch.setattr(driver, name, None)
    solve_certified(sa.L1SVM(*make_noisy_data()), "smo")


@pytest.mark.parametrize("solver", NATIVE_SOLVERS)
def test_crossover_zeroes_one_of_two_duplicate_features(solver):
    X, y = make_noisy_data(400, 10)
    w = solve_certified(sa.L1SVM(np.column_stack([X, X[:, 0]]), y, C=0.05), solver).w
    assert np.count_nonzero(w[[0, -1]]) == 1
    assert np.count_nonzero(w) < 9


@pytest.mark.parametrize("solver", NATIVE_SOLVERS)
@pytest.mark.parametrize("C", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("transform", ["offset", "units", "tiny", "huge", "dependent"])
def test_l1_svm_is_certified_on_badly_scaled_data(transform, C, solver):
    for noise in (0.0, 1.0):
        X, y = make_noisy_data(80, 4, noise)
        transformed = {
            "offset": X + 1e8,
            "units": X * [1e6, 1e-6, 1, 1e3],
            "tiny": X * 1e-8,
            "huge": X * 1e8,
            "dependent": np.column_stack([X, X[:, 0] + X[:, 1], np.ones(80)]),
        }
        solve_certified(sa.L1SVM(transformed[transform], y, C=C), solver)


@pytest.mark.parametrize("solver", NATIVE_SOLVERS)
@pytest.mark.parametrize("row_count", [50, 1000])
def test_rlp_is_invariant_to_scaling_offsets_and_dependent_columns(row_count, solver):
    X, y = make_noisy_data(row_count)
    expected = pytest.approx(compute_reference_optimum(sa.RLP(X, y)), rel=1e-6)
    for transformed in (X * [1e9, 1e-9, 1, 1], X + 1e6, np.column_stack([X, X[:, 0] + X[:, 1], np.ones(row_count)])):
        assert solve_certified(sa.RLP(transformed, y), solver).objective == expected
    precomputed = solve_certified(sa.RLP(X[:50] @ X[:50].T, y[:50], kernel=sa.Precomputed()), solver)
    assert precomputed.objective == pytest.approx(compute_reference_optimum(sa.RLP(X[:50], y[:50])))


@pytest.mark.parametrize("scale", [1.0, 1e3, 1e8])
def test_linear_sv_minimizing_lp_is_certified_on_large_values(scale):
    X, y = make_noisy_data(100)
    solution = solve_certified(sa.SVMinimizingLP(X * scale, y, C=100))
    assert len(solution.support) <= 4
    assert solution.w == pytest.approx(X.T @ (y * solution.coef) * scale)


@pytest.mark.parametrize("solver", NATIVE_SOLVERS)
def test_rlp_rescales_a_separator_whose_margins_are_within_rounding_of_zero(solver):
    x = [1.446, 0.102, 0.327, 1.136, -0.176, 0.579, -0.379, -1.019, 0.376, -0.512, 0.827, -0.789, -0.745, 0.268]
    y = [-1, -1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, -1, -1]
    assert solve_certified(sa.RLP(np.c_[x], y, kernel=sa.RBF(gamma=0.5)), solver).objective == 0


@pytest.mark.parametrize("solver", [*NATIVE_SOLVERS, "highs", "clarabel"])
def test_separable_rlp_has_the_optimum_zero(solver):
    X, y = make_noisy_data(noise=0)
    solution = solve_certified(sa.RLP(X, y), solver)
    assert (solution.certificate.lower, solution.certificate.upper) == (0, 0)
    assert (solution.predict(X) == y).all()


def test_nearly_feasible_alpha_gives_no_invalid_lower_bound():
    assert sa.certify(sa.RLP([[0], [1e-9]], [-1, 1]), w=[0], b=0, alpha=[1, 1]).lower == 0
    x = np.arange(1.0, 7)
    y = np.array([1, -1] * 3)
    alpha = sa.solve(sa.RLP(x[:, None], y)).alpha
    X = np.column_stack([x, x + y * 2.0**-44])  # separable by the difference of the columns
    assert sa.certify(sa.RLP(X, y), w=[0, 0], b=0, alpha=alpha).lower == 0
    assert sa.certify(sa.L1SVM(X, y, C=1e20), w=[0, 0], b=0, alpha=alpha * 1e20).lower <= 2.0**45


@pytest.mark.parametrize("kernel", [sa.Polynomial(2, 0.125), sa.Polynomial(2, 1e-20), sa.Polynomial(2, 1, 0)], ids=repr)
def test_lower_bound_accounts_for_monomials_lost_to_rounding(kernel):
    X = [[1e9 + step, 1] for step in range(3)]  # a parabola separates these, and a line does not
    assert sa.certify(sa.RLP(X, [1, -1, 1], kernel=kernel), coef=[0, 0, 0], b=1, alpha=[0.5, 1, 0.5]).lower == 0


def test_rlp_certifies_a_constant_kernel_matrix():
    y = np.arange(400) % 3 == 0
    solution = solve_certified(sa.RLP(np.ones((400, 20)), y, kernel=sa.Polynomial(3)))
    assert solution.objective == pytest.approx(2 * y.sum())


def test_gaussian_rlp_has_loss_only_on_conflicting_duplicates():
    X, y = make_noisy_data(20)
    problem = sa.RLP(np.vstack([X, X[:3]]), np.r_[y, -y[:3]], kernel=sa.RBF(1.0))
    assert solve_certified(problem).objective == pytest.approx(6)
    nearly_constant = sa.RLP(X, y, kernel=sa.RBF(1e-12))
    assert sa.certify(nearly_constant, coef=np.zeros(20), b=0, alpha=sa.solve(sa.RLP(X, y)).alpha).lower == 0


@pytest.mark.parametrize("formulation", LP_FORMULATIONS)
def test_perturbed_candidates_fail_with_valid_objective_bounds(formulation):
    problem = formulation(*make_noisy_data())
    rng = np.random.default_rng(1)
    solution = solve_certified(problem)
    name = problem.coefficient_name
    optimal_variables = {name: get_coefficients(solution), "b": solution.b, "alpha": solution.alpha}
    for variable, value in optimal_variables.items():
        for noise_scale in (1e-2, 1.0):
            perturbed = value + noise_scale * rng.normal(size=np.shape(value))
            certificate = sa.certify(problem, **optimal_variables | {variable: perturbed})
            assert not certificate.ok
            assert certificate.lower <= solution.certificate.upper
            assert certificate.upper >= solution.certificate.lower
    with pytest.raises(sa.InvalidInput, match=name):
        sa.certify(problem, alpha=solution.alpha, b=solution.b)


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.Polynomial(2)], ids=repr)
@pytest.mark.parametrize("formulation", LP_FORMULATIONS)
def test_integer_weights_equal_repeated_rows(formulation, kernel):
    X, y = make_noisy_data(50, 2)
    counts = np.arange(50) % 3
    weighted = solve_certified(formulation(sparse.csr_array(X), y, sample_weight=counts, kernel=kernel))
    repeated = solve_certified(formulation(X.repeat(counts, axis=0), y.repeat(counts), kernel=kernel))
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-6)
    assert counts[weighted.support].all()


@pytest.mark.parametrize("solver", [*NATIVE_SOLVERS, "highs"])
@pytest.mark.parametrize("formulation", REGULARIZED_FORMULATIONS)
def test_hard_margin_is_solved_or_proved_infeasible(formulation, solver):
    X, y = make_noisy_data(noise=0)
    hard = solve_certified(formulation(X, y, C=np.inf), solver)
    assert hard.objective == pytest.approx(compute_reference_optimum(formulation(X, y, C=1e5)), rel=1e-6)
    X, y = make_noisy_data(noise=3)
    infeasible = sa.solve(formulation(X + 1e5, y, C=np.inf), solver)
    assert infeasible.status == "infeasible"
    weights = infeasible.witness.weights
    assert weights.min() >= 0
    assert [weights[y > 0].sum(), weights[y < 0].sum()] == pytest.approx([1, 1])
    assert X.T @ (y * weights) == pytest.approx(0, abs=1e-9)


def test_nonnegative_coefficients_can_make_separable_rows_infeasible():
    gram = -np.eye(2)
    y = [1, -1]
    assert sa.solve(sa.SVMinimizingLP(gram, y, C=np.inf, kernel=sa.Precomputed())).status == "infeasible"
    assert solve_certified(sa.L1SVM(gram, y, C=np.inf, kernel=sa.Precomputed())).objective == pytest.approx(2)


@pytest.mark.parametrize("solver", NATIVE_SOLVERS)
@pytest.mark.parametrize("formulation", LP_FORMULATIONS)
def test_time_limit_returns_valid_objective_bounds(formulation, solver):
    problem = formulation(*make_noisy_data(500, 10))
    with pytest.warns(sa.NotCertifiedWarning):
        stopped = sa.solve(problem, solver, time_limit=0)
    assert stopped.status == "limit"
    assert stopped.certificate.lower <= solve_certified(problem).objective <= stopped.certificate.upper < np.inf


@pytest.mark.parametrize("formulation", LP_FORMULATIONS)
def test_proofs_agree_with_certificates(formulation):
    solution = solve_certified(formulation(*make_noisy_data(20, 2)))
    proof = sa.prove(solution.problem, solution)
    assert proof.lower <= proof.upper
    assert [float(proof.lower), float(proof.upper)] == pytest.approx([solution.objective] * 2, rel=1e-9)


def test_invalid_keywords_are_named_in_the_error():
    with pytest.raises(sa.InvalidInput, match="class_averaged"):
        sa.RLP(*make_noisy_data(), class_averaged="yes")
    with pytest.raises(sa.InvalidInput, match=r"^C must be"):
        sa.L1SVM(*make_noisy_data(), C=0)
