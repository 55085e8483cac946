from functools import partial

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from known import KNOWN, build_problem, parse_number, parse_ranges
from svmatlas.verify.strategies import WELL_CONDITIONED, problems
from svmatlas.verify.uniqueness import polytope
from svmatlas.verify.uniqueness.optimum import Optimum

SOLVABLE = [name for name, case in KNOWN.items() if case["expected"]["status"] == "optimal"]


@pytest.mark.parametrize("name", SOLVABLE)
def test_ranges_match_known_cases(name):
    problem = build_problem(KNOWN[name])
    expected = KNOWN[name]["expected"]
    if "labels" in expected:
        problem = problem.labeled_as(expected["labels"])
    result = sa.uniqueness(problem)
    assert result.case == expected["uniqueness_case"]
    assert result.tolerance == 1e-8
    for variable in expected.keys() & {"alpha", "w", "b", "rho", "coef", "center", "R2"}:
        expected_range = np.stack(parse_ranges(expected[variable]), axis=-1)
        np.testing.assert_allclose(result.range_of(variable), expected_range, atol=1e-8, err_msg=variable)
    if "essential" in expected:
        assert result.essential.tolist() == expected["essential"]
    if "C_threshold" in expected:
        assert result.C_threshold == pytest.approx(parse_number(expected["C_threshold"]))
    assert f"case {result.case}" in str(result)
    assert result.solution.status == "optimal"
    assert (result.witness is None) == (result.case == 1)
    if result.witness is not None:
        assert sa.certify(problem, **result.witness.variables).ok
        first, second = result.solution.variables, result.witness.variables
        differing_names = {key for key in first if not np.allclose(first[key], second[key], atol=1e-6)}
        assert ("alpha" in differing_names) == (result.case in (2, 4))
        assert bool(differing_names - {"alpha"}) == (result.case in (3, 4))


def build_optimal_face(program, optimum):
    """Return constraints for the optimal set of a cvxpy LP or QP: each quadratic term keeps its value at `optimum`."""
    variables = program.var_dict
    fixed_values = [variables[name] == value for name, value in optimum.items() if name in variables]
    cp.Problem(program.objective, [*program.constraints, *fixed_values]).solve("CLARABEL")
    for name in optimum.keys() & variables.keys():
        variables[name].value = optimum[name]
    constraints = list(program.constraints)

    def extract_linear_part(term):
        if term.is_affine():
            return term
        if isinstance(term, cp.QuadForm | cp.quad_over_lin):
            argument_value = term.args[1] @ term.args[0] if isinstance(term, cp.QuadForm) else term.args[0]
            constraints.append(argument_value == argument_value.value)
            return cp.Constant(0)
        return term.copy([extract_linear_part(argument) for argument in term.args])

    cost = extract_linear_part(program.objective.expr) * (1 if isinstance(program.objective, cp.Minimize) else -1)
    return [*constraints, cost <= cost.value + 1e-10 * abs(cost.value)]


def compute_lp_range(expression, constraints):
    programs = [cp.Problem(sense(expression), constraints) for sense in (cp.Minimize, cp.Maximize)]
    return [program.solve("SCIPY", scipy_options={"presolve": False}) for program in programs]


REDUCED_EXAMPLES = settings(max_examples=settings().max_examples // 3)  # each example compiles three cvxpy problems
INTEGER_KINDS = ("plain", "separable", "overlapping", "duplicated", "rank_deficient", "tied", "balanced")
POLYHEDRAL = ("hard_margin", "soft_margin", "nu_svm", "msvm", "enclosing_sphere", "rlp", "l1_svm", "sv_minimizing_lp")


@pytest.mark.parametrize("name", POLYHEDRAL)
@REDUCED_EXAMPLES
@given(data=st.data())
def test_ranges_match_lps_over_the_cvxpy_dual(name, data):
    problem = data.draw(problems(name, INTEGER_KINDS, kernel=sa.Linear()))
    result = sa.uniqueness(problem)
    dual = problem.dual()
    declared_entries = getattr(problem, "is_other_class", slice(None))
    alpha = result.solution.alpha[problem.rows][declared_entries]
    variable_ranges = result.alpha_ranges[problem.rows][declared_entries]
    index = data.draw(st.integers(0, len(alpha) - 1))
    expected = compute_lp_range(dual.var_dict["alpha"][index], build_optimal_face(dual, {"alpha": alpha}))
    assert variable_ranges[index] == pytest.approx(expected, abs=1e-5 * (1 + alpha.max()))


@pytest.mark.parametrize("name", ["soft_margin", "nu_svm", "rlp", "l1_svm", "sv_minimizing_lp"])
@REDUCED_EXAMPLES
@given(data=st.data())
def test_ranges_match_lps_over_the_cvxpy_primal(name, data):
    problem = data.draw(problems(name, INTEGER_KINDS, kernel=sa.Linear()))
    result = sa.uniqueness(problem)
    primal = problem.primal()
    optimum = problem.restrict_to_active_rows(result.solution.variables)
    variable_ranges = problem.restrict_to_active_rows(result.primal_ranges)
    optimum |= {"s": abs(optimum["w"])}
    variable = primal.var_dict[data.draw(st.sampled_from(sorted(variable_ranges.keys() & primal.var_dict.keys())))]
    index = data.draw(st.integers(0, variable.size - 1))
    expected = compute_lp_range(variable.flatten("C")[index], build_optimal_face(primal, optimum))
    assert variable_ranges[variable.name()].reshape(-1, 2)[index] == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", [name for name, formulation in sa.catalogue.items() if "dual" in formulation.forms])
@given(data=st.data())
def test_witness_is_an_alternative_optimum_within_the_ranges(name, data):
    problem = data.draw(problems(name, WELL_CONDITIONED, sparse=data.draw(st.booleans())))
    result = sa.uniqueness(problem)
    assert result.solution.status == "optimal"
    if result.witness is not None:
        assert result.witness.status == "optimal"
        for variable, variable_ranges in (result.primal_ranges | {"alpha": result.alpha_ranges}).items():
            value = result.witness.variables[variable]
            tolerance = 1e-6 * (1 + np.abs(value).max())
            assert np.all(variable_ranges[..., 0] - tolerance <= value)
            assert np.all(value <= variable_ranges[..., 1] + tolerance)


def test_b_limit_matches_power_hinge_with_p_near_1():
    X, y = [[-1], [1], [2]], [-1, 1, 1]
    weights = [0.1, 0.05, 0.05]
    result = sa.uniqueness(sa.SoftMargin(X, y, sample_weight=weights))
    power_hinge_b = sa.solve(sa.PowerHinge(X, y, sample_weight=weights, p=1.0001), tol=1e-12).b
    assert result.b_limit == pytest.approx(power_hinge_b, abs=1e-4)
    assert abs(result.b_limit - np.mean(result.b_interval)) > 1e-3


def test_gaussian_dual_is_non_unique_only_with_duplicate_rows():
    X, y = np.linspace(0, 1, 30)[:, None], np.arange(30) // 5 % 2
    problem = sa.SoftMargin(X, y, C=100, kernel=sa.RBF(20))
    original = sa.uniqueness(problem)
    row = int(np.argmax((original.solution.alpha > 0) & (original.solution.alpha < 100)))
    duplicated = sa.uniqueness(problem.replace(X=X[[*range(30), row]], y=y[[*range(30), row]]))
    assert (original.case, duplicated.case) == (1, 2)
    assert duplicated.alpha_ranges[30] == pytest.approx([0, original.solution.alpha[row]])
    assert duplicated.essential.tolist() == [i for i in original.essential if i != row]


def test_row_is_essential_if_its_multipliers_cannot_all_be_zero():
    problem = sa.MSVM([[-1], [1], [-1], [-1], [0], [-1]], [0, 1, 2, 2, 2, 0])
    result = sa.uniqueness(problem)
    dual = problem.dual()
    face = build_optimal_face(dual, {"alpha": result.solution.alpha[problem.is_other_class]})
    assert compute_lp_range(cp.sum(dual.var_dict["alpha"][8:10]), face)[0] > 1e-3
    assert not result.alpha_ranges[4, :, 0].any()
    assert 4 in result.essential


def test_result_uses_original_row_indices_for_any_warm_start():
    problem = sa.HardMargin([[9], [0], [2]], [1, -1, 1])
    weighted = sa.SoftMargin([[1], [0], [2]], [1, -1, 1], C=10, sample_weight=[0, 1, 2])
    for start in (None, sa.solve(weighted, "clarabel"), {"alpha": [0, 3, 1], "b": 4}):
        result = sa.uniqueness(weighted, start)
        assert result.essential.tolist() == [1, 2]
        np.testing.assert_allclose(result.alpha_ranges, [[0, 0], [0.5, 0.5], [0.5, 0.5]])
    assert result.C_threshold == sa.uniqueness(problem).C_threshold == pytest.approx(0.5)


def test_finite_C_threshold_requires_separable_data_and_hinge_loss():
    assert sa.uniqueness(sa.SoftMargin([[0], [1], [2]], [1, -1, 1])).C_threshold is None
    assert sa.uniqueness(sa.SquaredHinge([[0], [1]], [1, -1])).C_threshold == np.inf


def test_tol_determines_whether_a_nearly_active_constraint_is_active():
    problem = sa.HardMargin([[1, 1], [1 + 1e-6, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1])
    assert (sa.uniqueness(problem).case, sa.uniqueness(problem, tol=1e-4).case) == (1, 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("formulation", [sa.HardMargin, partial(sa.NuSVM, nu=0.1)])
def test_cancellation_does_not_make_a_unique_dual_non_unique(formulation, seed):
    points = np.random.default_rng(seed).normal(size=(14, 2))
    squared_norms = (points**2).sum(axis=1)
    labels = squared_norms > np.median(squared_norms)
    result = sa.uniqueness(formulation(1e-3 * points, labels, kernel=sa.Polynomial(2, 0.5)))
    assert result.dual_unique
    assert result.essential.tolist() == result.solution.support.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_witness_is_certified_when_C_far_exceeds_the_optimal_value(seed):
    points = 100 * np.random.default_rng(seed).uniform(size=(8, 8))
    problem = sa.SoftMargin(np.vstack([points, points]), np.resize([1, -1], 16), C=1e4, kernel=sa.Polynomial(2))
    result = sa.uniqueness(problem)
    assert (result.case, result.solution.status, result.witness.status) == (2, "optimal", "optimal")
    assert not np.allclose(result.witness.alpha, result.solution.alpha, atol=0)


def test_large_attained_tolerance_warns_and_is_unreliable(monkeypatch):
    problem = sa.SoftMargin([[-1], [1]], [-1, 1])
    assert sa.uniqueness(problem).reliable
    monkeypatch.setattr(Optimum, "tolerance", 0.1)
    with pytest.warns(sa.NotCertifiedWarning, match="unreliable"):
        assert not sa.uniqueness(problem).reliable
    assert "not compared" in sa.crosscheck(problem).agreement


def test_errors_name_their_cause():
    with pytest.raises(sa.NoClassifier, match="not separable"):
        sa.uniqueness(build_problem(KNOWN["hard_xor_linear"]))
    with pytest.raises(sa.Unsupported, match="labeled_as"):
        sa.uniqueness(build_problem(KNOWN["s3vm_hard"]))
    with pytest.raises(sa.Unsupported, match="indefinite"):
        sa.uniqueness(sa.SoftMargin([[1], [2]], [0, 1], kernel=sa.Sigmoid(1, 0), allow_indefinite=True))
    problem = build_problem(KNOWN["hard_two_points"])
    with pytest.raises(sa.InvalidInput, match="shape"):
        sa.uniqueness(problem, sa.solve(build_problem(KNOWN["soft_overlap"])))
    with pytest.raises(sa.InvalidInput, match="tol"):
        sa.uniqueness(problem, tol=1)
    with pytest.raises(sa.InvalidInput, match="has no 'rho'"):
        sa.uniqueness(problem).range_of("rho")


def test_lp_timeout_raises_too_large(monkeypatch):
    monkeypatch.setattr(polytope, "LP_TIMEOUT_SECONDS", 0.0)
    matrix = np.random.default_rng(0).normal(size=(30, 60))
    polyhedron = polytope.Polytope(matrix, -np.ones(30), np.ones(30), -np.ones(60), np.ones(60))
    with pytest.raises(sa.TooLarge, match="timed out"):
        polyhedron.maximize(np.ones(60))
