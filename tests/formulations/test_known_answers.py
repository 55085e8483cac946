"""Exact answers, on every solver that takes the problem, and the inputs that break other tools."""

import numpy as np
import pytest
import svmatlas as sa
from known import FIELD, KNOWN, build_problem, parse_number, parse_ranges
from numpy.testing import assert_allclose

ROUTES = [("auto", None), ("smo", None)] + [(s, f) for s in ("osqp", "highs", "clarabel") for f in ("primal", "dual")]
VARIABLES = ("w", "b", "alpha", "rho", "coef", "center", "R2", "labels")


def is_supported(problem, solver, form):
    """Only Clarabel has cones, and none of the three has integer variables with a quadratic cost."""
    if hasattr(problem, "labelings"):
        return form is None
    needs_cone = problem.name == "power_hinge" or (problem.name, form) == ("enclosing_sphere", "primal")
    return solver not in ("osqp", "highs") or not needs_cone


@pytest.mark.parametrize(("solver", "form"), ROUTES)
@pytest.mark.parametrize("case", KNOWN)
def test_known_answer(case, solver, form):
    problem, expected = build_problem(KNOWN[case]), KNOWN[case]["expected"]
    if not is_supported(problem, solver, form):
        with pytest.raises(sa.Unsupported):
            sa.solve(problem, solver, form)
        return
    solution = sa.solve(problem, solver, form)
    assert solution.status == expected["status"]
    if solution.status != "optimal":
        with pytest.raises(sa.NoClassifier, match=solution.status):
            solution.predict(problem.X)
        return
    optimum = parse_number(expected["objective"])
    assert solution.certificate.lower <= optimum <= solution.certificate.upper
    assert solution.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)
    slack = 1e-6 if form is None else 2e-3  # a gap δ pins variables down to √δ only; our own routes go further
    for name in set(VARIABLES) & set(expected):
        low, high = parse_ranges(expected[name])
        value = getattr(solution, name)
        assert np.all((low - slack <= value) & (value <= high + slack)), name


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("case", [name for name in FIELD if "error" not in FIELD[name]["expected"]])
def test_field_case(case, solver):
    problem, expected = build_problem(FIELD[case]), FIELD[case]["expected"]
    solution = sa.solve(problem, solver)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected["objective"], rel=1e-6, abs=1e-9)
    assert solution.degenerate == expected.get("trivial", False)
    for name in {"w", "b", "rho", "center", "alpha", "support", "nu_min"} & set(expected):
        assert_allclose(getattr(solution, name), expected[name], rtol=1e-5, atol=1e-6)
    if "decision_values" in expected:
        assert_allclose(solution.decision_function(problem.X), expected["decision_values"], rtol=1e-5)
    if "b_interval" in expected:
        assert solution.b == pytest.approx(np.mean(expected["b_interval"]))
    if "query" in expected:
        assert solution.predict(expected["query"]).tolist() == expected["prediction"]
    if "labels" in expected:
        assert solution.labels.tolist() == expected["labels"][len(problem.y) :]


def test_zero_weight_rows_with_a_precomputed_kernel():
    linear, expected = build_problem(FIELD["zero-weight-rows"]), FIELD["zero-weight-rows"]["expected"]
    gram = linear.X @ linear.X.T
    solution = sa.solve(linear.replace(X=gram, kernel=sa.Precomputed()))
    assert solution.support.tolist() == expected["support"]
    assert_allclose(solution.decision_function(gram), expected["decision_values"], rtol=1e-6)


def test_an_indefinite_kernel_is_rejected_or_only_stationary():
    case = FIELD["sigmoid-indefinite"]
    with pytest.raises(sa.IndefiniteKernel, match=r"-1\.2315.*allow_indefinite") as refusal:
        build_problem(case)
    z, gram = refusal.value.witness, sa.Sigmoid(1, 1)(case["X"], case["X"])
    assert z @ gram @ z == pytest.approx(case["expected"]["min_eigenvalue"])
    solution = sa.solve(build_problem(case, allow_indefinite=True))
    assert (solution.status, solution.certificate.ok) == ("stationary", False)
    assert max(residual.value for residual in solution.certificate.residuals.values()) < 1e-6


def test_inseparable_data_give_a_point_in_both_hulls():
    problem = build_problem(FIELD["hard-margin-inseparable"])
    solution = sa.solve(problem)
    assert solution.status == "infeasible"
    weights = solution.witness.weights
    for members in (problem.y > 0, problem.y < 0):
        assert weights[members].min() >= 0 and weights[members].sum() == pytest.approx(1)
        assert_allclose(weights[members] @ problem.X[members], solution.witness.point)


def test_nu_above_its_range_gives_the_range_and_never_certifies():
    problem = build_problem(FIELD["nu-above-maximum"])
    solution = sa.solve(problem)
    assert (solution.status, solution.nu_max) == ("unbounded", 0.5)
    assert "nu ≤ 0.5" in solution.witness.reason
    at_limit = sa.solve(problem.replace(nu=0.5))
    assert not sa.certify(problem, alpha=at_limit.alpha, b=at_limit.b, rho=at_limit.rho).ok


@pytest.mark.parametrize("seed", range(10))
def test_the_raw_cubic_kernel_certifies_in_any_row_order(seed):
    case = FIELD["cubic-kernel-raw-feature"]
    problem, order = build_problem(case), np.random.default_rng(seed).permutation(6)
    solution = sa.solve(problem.replace(X=problem.X[order], y=problem.y[order]))
    assert solution.objective == pytest.approx(case["expected"]["objective"], rel=1e-6)
    alone = sa.certify(solution.problem, alpha=solution.alpha, b=solution.b)
    assert alone.lower <= case["expected"]["objective"] + 1e-9 and alone.gap < 1e-5
