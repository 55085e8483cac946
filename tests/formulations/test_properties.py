"""What must hold for every formulation. A new catalogue entry is tested here without a line being added.

Drawing a problem costs more than solving it, so each test checks several properties of one.
"""

import math

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from hypothesis import assume, given, note, reject
from hypothesis import strategies as st
from scipy import sparse
from svmatlas.core.tasks import CLASSIFICATION
from svmatlas.solvers.cvxpy_backend import BACKEND_SETTINGS, BACKENDS, run_backend
from svmatlas.solvers.solve import solve_without_warning
from svmatlas.verify.reproduce import source_of
from svmatlas.verify.strategies import ILL_CONDITIONED, WELL_CONDITIONED, make_minimal_instance, planted, problems

TIME_LIMIT = 10  # seconds; it only ends a solve that does not converge
SOLVED_STATUSES = ("optimal", "optimal_inaccurate")  # the value is checked in both cases
SIGNED_MULTIPLIERS = ("ls_svm", "quantile_svr")  # α and ξ belong to equality constraints
seeds = st.integers(0, 999)


def parametrize_formulations(condition=lambda problem: True):
    return pytest.mark.parametrize(
        "name", [name for name, entry in sa.catalogue.items() if condition(make_minimal_instance(entry))]
    )


def has_dual(problem):
    return "dual" in problem.forms


def has_unique_w(problem):
    return hasattr(problem, "box_qp")


def draw_problem(data, name, kinds=WELL_CONDITIONED, **options):
    problem = data.draw(problems(name, kinds, **options))
    note(source_of(problem))
    return problem


def estimate_coefficient_scale(problem):
    """For a Gaussian LP that interpolates the labels at any cost, the Gram matrix's condition number. Else 1."""
    interpolates = hasattr(problem, "box_lp") and (problem.is_hard or problem.l1_weight == 0)
    if not (interpolates and isinstance(problem.kernel, sa.RBF)):
        return 1.0
    distinct_rows = np.unique(sparse.csr_array(problem.X).toarray(), axis=0)
    return np.linalg.cond(problem.kernel(distinct_rows, distinct_rows))


def is_beyond_float64(solution):
    """The first limit in docs/linear-programs.md. The bounds must still agree with an exact proof."""
    if solution.status != "inaccurate" or estimate_coefficient_scale(solution.problem) < 1e10:
        return False
    assert_overlap(solution.certificate, sa.prove(solution.problem, solution))
    return True


def solve_and_check(problem, solver="auto", tol=1e-6):
    solution = solve_without_warning(problem, solver, tol=tol)
    if is_beyond_float64(solution):
        reject()
    assert solution.status == "optimal", f"{source_of(problem)}\n{solution.certificate}"
    return solution


def get_variables(solution):
    return {name: value for name, value in solution.variables.items() if name in solution.problem.get_variable_shapes()}


def is_certified(problem, variables):
    return sa.certify(problem, **variables).ok


def assert_overlap(first, second, slack=0.0):
    assert first.lower <= second.upper + slack and second.lower <= first.upper + slack, f"{first}\n{second}"


def assert_same_optimum(solution, other):
    # Rebuilding a problem may round its weights, hence the slack.
    assert_overlap(solution.certificate, solve_and_check(other).certificate, slack=1e-13 * abs(solution.objective))


def assert_same_w(reference, candidate):
    """The objective is strongly convex in w, so the gaps bound ‖Δw‖, and that bounds how f − b may differ."""
    problem, gaps = reference.problem, [s.certificate.upper - s.certificate.lower for s in (reference, candidate)]
    reach = sum(math.sqrt(2 * max(gap, 0) / getattr(problem, "sigma", 1)) for gap in gaps)
    diameter = 2 * math.sqrt(np.diag(problem.kernel(problem.X, problem.X)).max())
    difference = reference.decision_function(problem.X) - candidate.decision_function(problem.X)
    assert np.ptp(difference, axis=0).max() <= 2 * reach * diameter + 1e-9


def with_rows(problem, rows):
    per_row = {name: getattr(problem, name, None) for name in ("X", "y", "sample_weight")}
    return problem.replace(**{name: value[rows] for name, value in per_row.items() if value is not None})


def run_clarabel(program, **settings):
    """The back end's own status. Its numbers pass through none of our certificates."""
    return run_backend(program, "CLARABEL", TIME_LIMIT, BACKEND_SETTINGS["CLARABEL"][0] | settings)


def test_an_rlp_whose_optimum_exceeds_float64_is_inaccurate():
    solution = solve_without_warning(sa.RLP(np.arange(20)[:, None] / 4, np.arange(20) % 2, kernel=sa.RBF(0.125)))
    assert is_beyond_float64(solution)
    assert solution.certificate.lower == 0  # the optimum, since a Gaussian kernel separates any distinct rows


@parametrize_formulations()
@given(st.data())
def test_a_planted_optimum_is_found(name, data):
    problem, variables = data.draw(planted(name))
    solution = solve_and_check(problem, tol=1e-9)
    assert_overlap(solution.certificate, sa.certify(problem, **variables))
    for unique in {"w", "center"} & variables.keys() if has_unique_w(problem) else ():
        assert solution.variables[unique] == pytest.approx(variables[unique], abs=1e-4)


@parametrize_formulations()
@given(st.data())
def test_smo_closes_the_gap_and_meets_kkt(name, data):
    solution = solve_and_check(draw_problem(data, name), "smo")
    certificate = solution.certificate
    assert certificate.upper - certificate.lower <= 1e-6 * abs(solution.objective) + 1e-9
    assert solution.alpha.min() >= 0 or name in SIGNED_MULTIPLIERS
    scale = max(1.0, abs(solution.objective), solution.alpha.max())
    assert all(value <= 1e-4 * scale for value, _ in certificate.residuals.values()), certificate


@parametrize_formulations(has_dual)
def test_every_solver_agrees(name):
    statuses = []

    @given(st.data(), st.sampled_from(BACKENDS), st.sampled_from(["primal", "dual"]))
    def compare_solvers(data, backend, form):
        reference = solve_and_check(problem := draw_problem(data, name), "smo")
        try:
            candidate = solve_without_warning(problem, backend, form, time_limit=TIME_LIMIT)
        except sa.Unsupported:
            assert backend != "clarabel", "Clarabel supports every convex form"
            return
        statuses.append(candidate.status)
        assert candidate.status in ("optimal", "inaccurate", "limit")
        assert_overlap(reference.certificate, candidate.certificate)
        if has_unique_w(problem) and candidate.status == "optimal":
            assert_same_w(reference, candidate)

    compare_solvers()
    # Only certified bounds are narrow enough for an overlap to mean agreement.
    assert statuses.count("optimal") > 0.75 * len(statuses), statuses


def solve_accurately(program, accuracy):
    """Clarabel can stop short of `accuracy` on a degenerate vertex, which an active-set method finds."""
    status = run_clarabel(program, **accuracy)
    if status == "solver_error" and program.is_qp():
        return run_backend(program, "HIGHS", TIME_LIMIT, {"qp_regularization_value": 0.0})
    return status


@parametrize_formulations(has_dual)
@given(st.data(), st.sampled_from(["primal", "dual"]), seeds)
def test_the_cvxpy_forms_reach_the_optimum_and_no_feasible_point_passes_it(name, data, form, seed):
    problem, generator = draw_problem(data, name), np.random.default_rng(seed)
    solution, program = solve_and_check(problem), getattr(problem, form)()
    objective = solution.objective
    # A constraint's violation moves the value by that times its multiplier, which must stay below 1e-6.
    assume(estimate_coefficient_scale(problem) < 1e6)
    accuracy = {"tol_feas": 1e-12} if hasattr(problem, "box_lp") else {}
    assert solve_accurately(program, accuracy) in SOLVED_STATUSES
    assert program.value == pytest.approx(objective, rel=1e-5, abs=1e-6)

    distance = sum(cp.sum_squares(v - generator.normal(size=v.shape)) for v in program.variables())
    assert solve_accurately(cp.Problem(cp.Minimize(distance), program.constraints), accuracy) in SOLVED_STATUSES
    for variable in program.variables():
        if variable.name() in ("xi", "alpha") and name not in SIGNED_MULTIPLIERS:  # a power of −1e-12 is NaN
            variable.value = np.maximum(variable.value, 0)
    excess = (objective - program.objective.value) * (1 if form == "primal" else -1)
    assert excess <= max(1e-5, 1e-5 * abs(objective))


@parametrize_formulations()
@given(st.data(), seeds)
def test_the_optimum_is_invariant_to_row_order_storage_and_label_names(name, data, seed):
    solution = solve_and_check(problem := draw_problem(data, name))
    shuffled = with_rows(problem, np.random.default_rng(seed).permutation(len(problem.X)))
    assert_same_optimum(solution, shuffled)
    assert_same_optimum(solution, problem.replace(X=sparse.csr_array(problem.X)))
    if has_unique_w(problem) and not (problem.X % 1).any() and not isinstance(problem.kernel, sa.RBF):  # K is exact
        assert_same_optimum(solution, problem.replace(X=problem.kernel(problem.X, problem.X), kernel=sa.Precomputed()))
    if problem.task is not CLASSIFICATION:
        return
    changes = {"y": -problem.y}
    if isinstance(getattr(problem, "class_weight", None), dict):
        changes["class_weight"] = {-label: weight for label, weight in problem.class_weight.items()}
    if getattr(problem, "balance", None):
        changes["balance"] = [len(problem.X_unlabeled) - end for end in problem.balance[::-1]]
    assert_same_optimum(solution, swapped := problem.replace(**changes))
    if has_dual(problem) and solution.alpha.ndim == 1:
        # A non-negative `coef` is multiplied by the labels, so it stays as it is.
        signed_names = {"w", "b", "expansion", "dual_coef"} | (
            set() if getattr(problem, "has_nonnegative_coefficients", False) else {"coef"}
        )
        assert is_certified(swapped, {k: -v if k in signed_names else v for k, v in get_variables(solution).items()})


@parametrize_formulations(lambda problem: hasattr(problem, "sample_weight"))
@given(st.data(), seeds)
def test_a_weight_is_a_number_of_repeats(name, data, seed):
    problem = draw_problem(data, name, sample_weight=None)
    counts = np.random.default_rng(seed).integers(0, 3, len(problem.X))
    counts[np.unique(getattr(problem, "y", [0]), return_index=True)[1]] += 1
    weighted, repeated = (
        problem.replace(sample_weight=counts),
        with_rows(problem, np.arange(len(counts)).repeat(counts)),
    )
    if weighted.detect_infeasibility() or repeated.detect_infeasibility():
        assert solve_without_warning(weighted).status == solve_without_warning(repeated).status
    else:
        assert_same_optimum(solution := solve_and_check(weighted), repeated)
        assert not np.isin(solution.support, np.flatnonzero(counts == 0)).any()


@parametrize_formulations(has_dual)
@given(st.data(), seeds, st.sampled_from([1.0, 1e-3, 1e-7, 1e-12, 1e3]))
def test_objective_bounds_are_valid_on_ill_conditioned_data(name, data, seed, noise):
    problem, generator = draw_problem(data, name, ILL_CONDITIONED), np.random.default_rng(seed)
    # The cases of docs/limits.md may exceed the precision of float64, but their objective bounds stay valid.
    squares_the_spread = isinstance(problem.kernel, sa.Linear) and "coef" in problem.get_variable_shapes()
    is_limited = isinstance(problem.kernel, sa.Polynomial) or squares_the_spread
    solution = solve_without_warning(problem, time_limit=TIME_LIMIT) if is_limited else solve_and_check(problem)
    assert np.isfinite(solution.certificate.lower) and solution.variables
    perturbed = {
        k: v + noise * generator.normal(size=np.shape(v)) for k, v in get_variables(solution).items() if k != "b"
    }
    perturbed["b"] = solution.b if solution.b is None else solution.b * (1 + noise)
    assert_overlap(solution.certificate, sa.certify(problem, **perturbed))


@parametrize_formulations(has_dual)
@given(st.data(), st.sampled_from([0.99, 1.01, 0.5, 2, 0, -1]), st.sampled_from([1e-2, -1, 1e3]), st.integers(1, 6))
def test_corrupted_solutions_are_not_certified(name, data, factor, shift, iterations):
    solution = solve_and_check(problem := draw_problem(data, name))
    optimum, margin = solution.objective, 1e-4 * max(1, abs(solution.objective))
    assert is_certified(problem, get_variables(solution))
    if abs(optimum) > 1e-9:  # at an optimum of 0, a multiple of α can be optimal too
        assert not is_certified(problem, get_variables(solution) | {"alpha": factor * solution.alpha})

    program = problem.primal()
    if run_clarabel(program, max_iter=iterations) == "user_limit" and program.constraints[0].dual_value is not None:
        early = sa.certify(problem, **problem.expand_to_original_rows(next(problem.from_primal(program))))
        assert_overlap(solution.certificate, early)
        assert not early.ok or early.objective == pytest.approx(optimum, rel=3e-6, abs=1e-9)

    if "b" in program.var_dict:  # b may fill an interval, so the primal says whether the moved one is wrong
        b = solution.b + shift * (np.linspace(-1, 1, len(solution.b)) if np.ndim(solution.b) else 1)
        pinned = cp.Problem(program.objective, [*program.constraints, program.var_dict["b"] == b])
        # Clarabel is a witness only if it finds the optimum, which may need coefficients of 1e10.
        is_witness = run_clarabel(program) == "optimal" and program.value <= optimum + margin
        status = run_clarabel(pinned)
        if is_witness and (status == "infeasible" or (status == "optimal" and pinned.value > optimum + margin)):
            assert not is_certified(problem, get_variables(solution) | {"b": b})


@parametrize_formulations(
    lambda problem: has_dual(problem) and type(problem).detect_infeasibility is not sa.Formulation.detect_infeasibility
)
@given(st.data())
def test_no_optimum_is_reported_exactly_when_there_is_none(name, data):
    hard = {"C": np.inf} if np.inf in (make_minimal_instance(sa.catalogue[name]).get_parameter_range("C") or ()) else {}
    problem = draw_problem(data, name, solvable=False, kernel=sa.Linear(), **hard)
    claim = run_backend(problem.primal(), "CLARABEL", TIME_LIMIT, {})
    assume(claim in ("optimal", "infeasible", "unbounded"))
    assert solve_without_warning(problem).status == claim
