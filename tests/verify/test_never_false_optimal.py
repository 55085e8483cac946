"""Adversarial problems and candidates: a float certificate must never contradict an exact proof."""

import numpy as np
import pytest
import svmatlas as sa
from hypothesis import given, reject
from hypothesis import strategies as st
from svmatlas.solvers.solve import solve_without_warning
from svmatlas.verify.strategies import problems

CONVEX = [name for name, formulation in sa.catalogue.items() if "dual" in formulation.forms]
TIMEOUT_SECONDS = 5  # it only ends a solve that does not converge


def generate_powers_of_ten(min_exponent, max_exponent):
    return st.just(1.0) | st.integers(min_exponent, max_exponent).map(lambda exponent: 10.0**exponent)


@st.composite
def generate_adversarial_problems(draw, name):
    """Draw large offsets, near-duplicate rows, outliers, extreme scales, C, weights and γ, and float32."""
    problem = draw(problems(name))
    X = problem.X.copy()
    changes = {}
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    X += rng.normal(size=X.shape) * draw(st.sampled_from([0, 0, 1e-15, 1e-12, 1e-8, 1e-4, 0.1]))
    X[-1] *= draw(st.sampled_from([1, 1, 1, 1e4, 1e8]))
    X += draw(st.just(0) | generate_powers_of_ten(3, 15))
    X *= draw(generate_powers_of_ten(-12, 12) | st.sampled_from([1, 1, 1e-50, 1e25]))
    if np.isfinite(getattr(problem, "C", np.inf)):
        changes["C"] = draw(generate_powers_of_ten(-12, 12))
    if "sample_weight" in problem.keywords and draw(st.integers(0, 4)) == 4:
        changes["sample_weight"] = 10.0 ** rng.uniform(-8, 8, len(X))
    if isinstance(problem.kernel, sa.RBF):
        changes["kernel"] = sa.RBF(draw(generate_powers_of_ten(-14, 6)))
    if np.abs(X).max() < 1e38 and draw(st.integers(0, 3)) == 3:
        X = X.astype(np.float32)
    try:
        problem = problem.replace(X=X, **changes)
    except sa.InvalidInput:
        reject()
    if problem.detect_infeasibility() is not None:
        reject()
    return problem


@st.composite
def generate_perturbed_candidates(draw, solution):
    """Draw the solution's variables, with some omitted and some perturbed out of the feasible set."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    candidate = {}
    for name, value in solution.variables.items():
        if name in ("xi", "degenerate") or (name in ("rho", "R2", "center") and draw(st.booleans())):
            continue
        relative_noise = draw(st.sampled_from([0, 1e-16, 1e-13, 1e-9, 1e-7, 1e-3, 1.0, 1e100]))
        magnitude = np.abs(value).max() if draw(st.booleans()) else np.abs(value)
        with np.errstate(over="ignore", invalid="ignore"):
            perturbation = relative_noise * (magnitude * rng.normal(size=np.shape(value)))
            candidate[name] = np.clip(value + perturbation, -1e300, 1e300)
    if "w" in candidate and "coef" not in candidate and solution.problem.needs_mercer and draw(st.booleans()):
        del candidate["w"]
    return candidate


def assert_consistent(certificate, *proofs):
    lower = max(proof.lower for proof in proofs)
    upper = min(proof.upper for proof in proofs)
    assert lower <= upper, "two proofs contradict each other"
    assert certificate.lower <= upper, "the lower bound is above the optimum"
    assert certificate.upper >= lower, "the upper bound is below the optimum"


def check_bounds_against_proofs(problem, data):
    solution = solve_without_warning(problem, time_limit=TIMEOUT_SECONDS)
    if solution.status in ("infeasible", "unbounded"):  # the noise can make a hard margin's classes overlap
        return solution
    assert solution.variables, f"status {solution.status!r} came without a candidate"
    proof = sa.prove(problem, solution)
    assert_consistent(solution.certificate, proof)
    candidate = data.draw(generate_perturbed_candidates(solution))
    assert_consistent(sa.certify(problem, **candidate), proof, sa.prove(problem, candidate))
    return solution


@pytest.mark.parametrize("name", CONVEX)
def test_certificate_bounds_contain_the_exact_optimum(name):
    statuses = []

    @given(st.data())
    def check_example(data):
        statuses.append(check_bounds_against_proofs(data.draw(generate_adversarial_problems(name)), data).status)

    check_example()
    # Infinite bounds contradict no proof, so a third must be certified. Up to half of the hard margins are not.
    assert statuses.count("optimal") > len(statuses) / 3, statuses


def test_an_unbounded_nu_is_never_certified():
    problem = sa.NuSVM([[-1], [1], [2], [3]], [-1, 1, 1, 1], nu=0.5)
    assert not sa.certify(problem.replace(nu=0.75), **sa.solve(problem).variables).ok


def test_data_whose_squares_underflow_are_rejected():
    with pytest.raises(sa.InvalidInput, match="rescale"):
        sa.EnclosingSphere([[0], [2e-170]])


ALTERNATING = np.array([1, -1, 1, -1, 1, -1])
BARELY_SEPARABLE = np.column_stack([np.arange(1, 7), np.arange(1, 7) + ALTERNATING * 2.0**-44])


@pytest.mark.parametrize(
    "problem", [sa.RLP(BARELY_SEPARABLE, ALTERNATING), sa.L1SVM(BARELY_SEPARABLE, ALTERNATING, C=1e20)], ids=repr
)
def test_nearly_equal_columns_are_not_treated_as_equal(problem):
    assert_consistent(
        solve_without_warning(problem).certificate, sa.prove(problem, {"w": [-(2.0**44), 2.0**44], "b": 0})
    )


def test_nearly_equal_polynomial_features_are_not_treated_as_equal():
    X = [[10001000.000000002], [10001001.999999998], [10001000.000000006]]
    problem = sa.RLP(X, [-1, 1, 1], kernel=sa.Polynomial(2, 0.125), class_averaged=True)
    assert solve_without_warning(problem).certificate.lower <= 0  # a quadratic separates any three distinct points
