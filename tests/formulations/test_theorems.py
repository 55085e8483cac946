"""The theorems of Erästö (2001), appendix A, as properties."""

import numpy as np
import pytest
import svmatlas as sa
from hypothesis import Phase, assume, find, given, settings
from hypothesis import strategies as st
from svmatlas.verify.strategies import WELL_CONDITIONED, problems

HINGE_FORMULATIONS = ("hard_margin", "soft_margin")
POSSIBLE_CASES = {"hard_margin": {1, 2}, "soft_margin": {1, 2, 3}, "squared_hinge": {1}, "power_hinge": {1}}
POSSIBLE_CASES |= {"enclosing_sphere": {1, 2, 3}}
FINITE_C = st.sampled_from([1.0, 0.5, 10.0, 0.125, 0.01])


def generate_problems(name, kinds=WELL_CONDITIONED, **keywords):
    return problems(name, kinds, **keywords)


def compute_outputs(solution, problem):
    """Return ⟨w, φ(x)⟩ at the rows of `problem`, which determines w."""
    return solution.decision_function(problem.X[problem.rows]) - solution.b


def approx_scaled(values, tolerance=1e-6):
    return pytest.approx(values, abs=tolerance * (1 + np.abs(values).max()))


def delete_row(problem, row):
    is_retained = np.arange(len(problem.y)) != row
    assume(len(set(problem.y[is_retained])) == 2)
    return problem.replace(X=problem.X[is_retained], y=problem.y[is_retained])


def solve_accurately(problem):
    return sa.uniqueness(problem).solution


@pytest.mark.parametrize("name", [*HINGE_FORMULATIONS, "msvm"])
@given(data=st.data(), seed=st.integers(0, 99), fraction=st.floats(0, 1))
def test_25_optimal_value_is_independent_of_the_start_and_the_optimal_set_is_convex(name, data, seed, fraction):
    problem = data.draw(generate_problems(name))
    result = sa.uniqueness(problem)
    first, second = result.solution, result.witness or result.solution
    start = {"alpha": np.random.default_rng(seed).exponential(size=first.alpha.shape)}
    assert sa.solve(problem, warm_start=start).objective == approx_scaled(first.objective, 2e-6)
    common_names = (first.variables.keys() & second.variables.keys()) - {"degenerate"}
    convex_combination = {
        key: first.variables[key] + fraction * (second.variables[key] - first.variables[key]) for key in common_names
    }
    certificate = sa.certify(problem, **convex_combination)
    assert [certificate.lower, certificate.upper] == approx_scaled([first.objective] * 2)


@pytest.mark.parametrize("name", HINGE_FORMULATIONS)
@given(data=st.data(), fraction=st.floats(0, 1))
def test_26_all_dual_optima_give_the_same_w_and_exactly_the_b_interval_is_optimal(name, data, fraction):
    problem = data.draw(generate_problems(name, kinds=("tied", "duplicated", "balanced")))
    result = sa.uniqueness(problem)
    alpha = (result.witness or result.solution).alpha
    b_lower, b_upper = result.b_interval
    points = problem.X[problem.rows]
    g = problem.kernel(points, points) @ (problem.signs * alpha[problem.rows])
    assert g == approx_scaled(compute_outputs(result.solution, problem))
    assert sa.certify(problem, tol=1e-5, alpha=alpha, b=b_lower + fraction * (b_upper - b_lower)).ok
    for suboptimal_b in (b_lower - 0.1, b_upper + 0.1) if problem.fit_intercept else ():
        assert not sa.certify(problem, tol=1e-9, alpha=alpha, b=suboptimal_b).ok


@given(generate_problems("hard_margin", solvable=False, kernel=sa.Linear(), fit_intercept=True))
def test_27_both_problems_are_solvable_or_the_dual_is_unbounded(problem):
    solution = sa.solve(problem)
    assert sa.solve(sa.SoftMargin(problem.X, problem.y)).status == "optimal"
    assert (solution.status == "optimal") == (sa.solve(sa.RLP(problem.X, problem.y)).objective < 1e-9)
    if solution.status != "optimal":
        ray = solution.witness.weights  # along it Σα grows while w stays 0
        assert solution.status == "infeasible"
        assert ray.min() >= 0 < ray.sum()
        assert np.append(problem.X.T @ (problem.signs * ray), problem.signs @ ray) == approx_scaled(0.0, 1e-12)


@given(
    generate_problems("soft_margin", "separable", C=np.inf),
    st.sampled_from([1, 1.5, 100]),
    st.sampled_from([0.9, 0.5, 0.01]),
)
def test_28_and_29_soft_margin_equals_hard_margin_iff_C_is_at_least_the_threshold(hard, factor_above, factor_below):
    result = sa.uniqueness(hard)
    soft = solve_accurately(hard.replace(C=factor_above * result.C_threshold))
    assert compute_outputs(soft, hard) == approx_scaled(compute_outputs(result.solution, hard))
    assert soft.objective == pytest.approx(result.solution.objective)
    if factor_above > 1:
        assert soft.b == approx_scaled(result.solution.b)
        assert soft.xi == approx_scaled(0.0)
    below_threshold = solve_accurately(hard.replace(C=factor_below * result.C_threshold))
    assert below_threshold.certificate.upper < result.solution.certificate.lower


@pytest.mark.parametrize("name", HINGE_FORMULATIONS)
@given(data=st.data())
def test_30_the_multipliers_of_the_primal_solve_the_dual(name, data):
    problem = data.draw(generate_problems(name, kernel=sa.Linear()))
    primal = problem.primal()
    dual = problem.dual()
    value = primal.solve("CLARABEL")
    alpha = primal.constraints[0].dual_value
    dual.var_dict["alpha"].value = alpha
    assert max(np.max(constraint.violation()) for constraint in dual.constraints) <= 1e-6 * (1 + alpha.max())
    assert dual.objective.value == approx_scaled(value, 1e-5)


@given(generate_problems("nu_svm"))
def test_nu_lies_between_the_fractions_of_margin_errors_and_of_support_vectors(problem):
    solution = solve_accurately(problem)
    assume(not solution.degenerate)
    xi = solution.xi[problem.rows]
    alpha = solution.alpha[problem.rows]
    assert problem.shares[xi > 1e-6 * solution.rho].sum() <= problem.nu + 1e-9
    assert problem.shares[alpha > 0].sum() >= problem.nu - 1e-9


@given(generate_problems("nu_svm", kernel=sa.Linear()))
def test_nu_is_a_soft_margin_exactly_above_nu_min(problem):
    solution = solve_accurately(problem)
    assert solution.degenerate == (problem.nu <= problem.nu_min + 1e-9)
    if not solution.degenerate:
        weights = {key: problem.keywords[key] for key in ("sample_weight", "class_weight")}
        soft = sa.SoftMargin(problem.X, problem.y, C=1 / (problem.weights.sum() * solution.rho), **weights)
        assert sa.certify(soft, **{key: solution.variables[key] / solution.rho for key in ("alpha", "w", "b")}).ok


@pytest.mark.parametrize("name", POSSIBLE_CASES)
@given(data=st.data())
def test_only_the_possible_cases_occur(name, data):
    problem = data.draw(generate_problems(name))
    result = sa.uniqueness(problem)
    assert result.case in ({1, 2} if problem.is_hard else POSSIBLE_CASES[name])
    if name == "soft_margin" and result.case == 3:  # no α is free, so the costs of the two classes' vectors balance
        alpha = result.solution.alpha[problem.rows]
        costs = problem.C * problem.weights
        assert np.minimum(alpha, costs - alpha) == approx_scaled(0.0, 1e-8 * costs.max())
        assert (problem.signs * costs)[alpha > costs / 2].sum() == approx_scaled(0.0, 1e-8 * costs.max())


@pytest.mark.parametrize("case", [1, 2, 3, 4])
def test_all_four_cases_occur_for_nu(case):
    strategy = generate_problems(
        "nu_svm", ("plain", "duplicated", "balanced"), kernel=sa.Linear(), max_rows=4, max_features=1
    )
    search_settings = settings(max_examples=500, derandomize=True, phases=[Phase.generate])
    example = find(strategy, lambda problem: sa.uniqueness(problem).case == case, settings=search_settings)
    result = sa.uniqueness(example)
    assert result.witness is None if case == 1 else sa.certify(result.problem, **result.witness.variables).ok


@given(generate_problems("hard_margin"), st.data())
def test_deleting_a_point_changes_a_hard_margin_exactly_when_it_is_essential(problem, data):
    result = sa.uniqueness(problem)
    row = data.draw(st.integers(0, len(problem.y) - 1))
    before = result.solution
    after = solve_accurately(delete_row(problem, row))
    if row in result.essential:
        assert after.decision_function(problem.X[[row]]) * problem.signs[row] < 1 - 1e-8
    else:
        assert after.decision_function(problem.X) == approx_scaled(before.decision_function(problem.X))
    if problem.kernel == sa.Linear():
        assert len(result.essential) <= problem.X.shape[1] + 1


@given(generate_problems("soft_margin", C=FINITE_C, sample_weight=None, class_weight=None), st.data())
def test_deleting_an_inessential_point_keeps_the_w_of_a_soft_margin(problem, data):
    result = sa.uniqueness(problem)
    inessential_rows = np.setdiff1d(problem.rows, result.essential).tolist()
    assume(inessential_rows)
    after = sa.uniqueness(delete_row(problem, data.draw(st.sampled_from(inessential_rows))))
    assert compute_outputs(after.solution, problem) == approx_scaled(compute_outputs(result.solution, problem))
    assert after.b_interval[0] - 1e-6 <= result.solution.b <= after.b_interval[1] + 1e-6


def test_deleting_an_inessential_point_may_widen_the_b_interval():
    problem = sa.SoftMargin([[-1], [1], [2]], [-1, 1, 1], C=0.25)
    assert sa.uniqueness(problem).essential.tolist() == [0, 1]
    assert sa.uniqueness(problem).b_interval == pytest.approx((0, 0.5))
    assert sa.uniqueness(problem.replace(sample_weight=[1, 1, 0])).b_interval == pytest.approx((-0.5, 0.5))
