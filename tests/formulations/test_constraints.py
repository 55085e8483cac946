"""Linear constraints: every route against an independent cvxpy model, soundness, witnesses and bad input."""

import pickle
from dataclasses import dataclass, replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
import svmatlas as sa
from svmatlas import DecisionConstraint, WeightConstraint
from svmatlas.core.constraints import dependencies, feasible_point
from svmatlas.formulations.base.constrained import programs
from svmatlas.formulations.base.constrained.reduction import ConstraintVariables
from svmatlas.learn.selection.shared_gram import create_shared_gram
from svmatlas.verify.problem_file import decode_problem, encode_problem
from svmatlas.verify.reproduce import source_of

ROW_COUNT = 30
rng = np.random.default_rng(0)
X = rng.normal(size=(ROW_COUNT, 3))
SIGNAL = X @ [1, -1, 0.5]
TARGETS = SIGNAL + 0.5 * rng.normal(size=ROW_COUNT)
Y = np.where(TARGETS > 0, 1, -1)
POINTS = rng.normal(size=(4, 3))
GROUPS = np.digitize(X[:, 0], [-0.5, 0.5])
NAMES = [name for name, entry in sa.catalogue.items() if entry.supports_constraints]


def build_mean_difference(first, second):
    return (first == GROUPS) / np.sum(first == GROUPS) - (second == GROUPS) / np.sum(second == GROUPS)


MEAN_DIFFERENCE = build_mean_difference(2, 0)
FAIR = DecisionConstraint(X, MEAN_DIFFERENCE, -0.1, 0.1)
NONNEGATIVE = WeightConstraint(np.eye(3), lb=0)


def compute_laplacian_kernel(A, B):
    return np.exp(-np.abs(A[:, None] - B).sum(axis=2) / 3)


KERNELS = {
    "linear": sa.Linear(),
    "gaussian": sa.RBF(0.5),
    "wide_gaussian": sa.RBF(1e-3),
    "polynomial": sa.Polynomial(2),
    "callable": compute_laplacian_kernel,
}
CONSTRAINTS = {
    "fair": [FAIR],
    "equal_means": [DecisionConstraint(X, MEAN_DIFFERENCE, 0, 0)],
    "redundant_means": [
        DecisionConstraint(X, [build_mean_difference(*pair) for pair in [(0, 1), (1, 2), (0, 2)]], 0, 0)
    ],
    "new_points": [DecisionConstraint(POINTS, lb=0.5)],
    "interpolation": [DecisionConstraint(POINTS[:2], lb=[0.3, -0.2], ub=[0.3, -0.2]), FAIR],
    "no_interior": [DecisionConstraint(POINTS[:1], lb=0.25), DecisionConstraint(POINTS[:1], ub=0.25)],
    "repeated_point": [DecisionConstraint(POINTS[[0, 0, 1]], [0.1, 0.2, -1], lb=1)],
    "weak_intercept": [DecisionConstraint(X, MEAN_DIFFERENCE + 1e-4 / ROW_COUNT, ub=-0.2)],
    "loose": [DecisionConstraint(POINTS, lb=-1e6, ub=1e6)],
}


def build_problem(name, constraints, rows=X, **keywords):
    formulation = sa.catalogue[name]
    y = TARGETS if formulation.task.name == "regression" else Y
    return formulation(rows, y, constraints=constraints, **keywords)


def compute_row_values(solution, constraint):
    if isinstance(constraint, WeightConstraint):
        return constraint.A @ solution.w
    values = solution.decision_function(constraint.X)
    return values if constraint.A is None else constraint.A @ values


def check_solution(solution):
    """Assert that the model satisfies the constraints, and that each multiplier belongs to a binding bound."""
    assert solution.status == "optimal"
    for constraint, mu in zip(solution.problem.constraints, solution.constraint_multipliers, strict=True):
        values = compute_row_values(solution, constraint)
        assert np.all((constraint.lb - 1e-5 <= values) & (values <= constraint.ub + 1e-5))
        slacks = np.select([mu > 0, mu < 0], [values - constraint.lb, constraint.ub - values])
        assert np.abs(mu * slacks).max() <= 1e-5 * max(solution.objective, 1)


def solve_reference(kernel, constraints, C=1.0):
    """Return the soft margin's optimum by Clarabel, from a model that shares no code with the library."""
    points = np.vstack([X, *(constraint.X for constraint in constraints)])
    eigenvalues, eigenvectors = np.linalg.eigh(kernel(points, points))
    features = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, eigenvalues > 1e-13]
    w = cp.Variable(features.shape[1])
    f = features @ w + cp.Variable()
    rows = []
    start = ROW_COUNT
    for constraint in constraints:
        values = f[start : start + len(constraint.X)]
        values = values if constraint.A is None else constraint.A @ values
        start += len(constraint.X)
        rows += [values >= constraint.lb.clip(-1e3), values <= constraint.ub.clip(max=1e3)]
    loss = cp.sum(cp.pos(1 - cp.multiply(Y, f[:ROW_COUNT])))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * loss), rows).solve(cp.CLARABEL)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("case", CONSTRAINTS)
def test_soft_margin_matches_an_independent_model(case, kernel):
    problem = sa.SoftMargin(X, Y, kernel=KERNELS[kernel], constraints=CONSTRAINTS[case])
    solution = sa.solve(problem)
    check_solution(solution)
    assert solution.objective == pytest.approx(solve_reference(KERNELS[kernel], CONSTRAINTS[case]), rel=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", ["fair", "interpolation"])
def test_crosscheck_and_prove(name, case):
    problem = build_problem(name, CONSTRAINTS[case], kernel=sa.RBF(0.5))
    report = sa.crosscheck(problem)
    assert report.ok
    assert [row.status for row in report.rows if row.solver in ("smo", "clarabel")] == ["optimal"] * 3
    solution = report.rows[0].solution
    check_solution(solution)
    proof = sa.prove(problem, solution)
    assert proof.gap < 1e-6
    assert solution.certificate.lower <= proof.upper
    assert proof.lower <= solution.certificate.upper
    assert solution.objective > sa.solve(problem.replace(constraints=None)).certificate.upper


def draw_problem(name, seed):
    """Return a feasible problem: the bounds hold at a planted model with dyadic values, some with equality."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(-4, 5, (20, 3)) / 2
    w = rng.integers(1, 4, 3) * rng.choice([-1, 1], 3)
    rows = rows[rows @ w != 0]
    is_regression = sa.catalogue[name].task.name == "regression"
    y = rows @ w + rng.normal(size=len(rows)) if is_regression else np.sign(rows @ w)
    points = rng.integers(-4, 5, (5, 3)) / 2
    A = rng.integers(-2, 3, (5, 5)) / 2
    widths = rng.choice([0, 0.25, np.inf], (4, 5))
    weight_values = A[:2, :3] @ (2 * w)
    decision_values = A @ points @ (2 * w)
    keywords = {}
    if name != "hard_margin":
        keywords = {"C": rng.choice([0.1, 10]), "sample_weight": np.append([1] * 8, rng.integers(0, 3, len(y) - 8))}
    if "fit_intercept" in sa.catalogue[name].__dataclass_fields__ and seed % 3 == 0:
        keywords["fit_intercept"] = False
    offset = 2.0**20 * (seed % 3 == 1)
    convert = scipy.sparse.csr_array if seed % 2 else np.array
    constraints = [
        WeightConstraint(convert(A[:2, :3]), weight_values - widths[0, :2], weight_values + widths[1, :2]),
        DecisionConstraint(points + offset, convert(A), decision_values - widths[2], decision_values + widths[3]),
    ]
    return sa.catalogue[name](convert(rows + offset), y, constraints=constraints, **keywords)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(6))
def test_random_problems_agree_with_clarabel_and_exact_bounds(name, seed):
    problem = draw_problem(name, seed)
    solution = sa.solve(problem)
    check_solution(solution)
    proof = sa.prove(problem, solution)
    assert proof.gap < 1e-6
    assert problem.primal().solve(cp.CLARABEL) == pytest.approx(solution.objective, rel=1e-5)
    assert problem.dual().solve(cp.CLARABEL) == pytest.approx(solution.objective, rel=1e-5)

    # The bounds at any candidate contain the optimum, in float64 and in rationals.
    rng = np.random.default_rng(seed)
    for scale in (1e-9, 1e-3, 1):
        candidate = {
            key: solution.variables[key] + scale * rng.normal(size=np.shape(solution.variables[key]))
            for key in ["alpha", "mu", "w"] + ["b"] * problem.has_intercept
        }
        certificate = sa.certify(problem, **candidate)
        for bounds in (certificate, sa.prove(problem, candidate)):
            assert bounds.lower <= proof.upper
            assert bounds.upper >= proof.lower
        assert scale < 1e-3 or not certificate.ok


def test_known_answer_and_multiplier_signs():
    problem = sa.SoftMargin([[-1], [1]], [-1, 1], C=10, constraints=[WeightConstraint([1], ub=0.5)])
    solution = sa.solve(problem)
    assert solution.w == 0.5
    assert Fraction(81, 8) in sa.prove(problem, solution)
    assert solution.constraint_multipliers[0] == pytest.approx([-19.5])
    solution = sa.solve(problem.replace(constraints=WeightConstraint([1], lb=2)))
    assert solution.objective == pytest.approx(2)
    assert solution.constraint_multipliers[0] == pytest.approx([2])
    assert sa.solve(problem.replace(constraints=None)).constraint_multipliers == []


def test_multiplier_is_the_derivative_of_the_optimum():
    problem = sa.SquaredHinge(X, Y, constraints=[FAIR])
    solution = sa.solve(problem, tol=1e-11)
    relaxed = sa.solve(problem.replace(constraints=[replace(FAIR, ub=0.1001)]), tol=1e-11)
    assert (relaxed.objective - solution.objective) / 1e-4 == pytest.approx(solution.mu[0], rel=1e-3)


def test_bounds_on_weights_hold_exactly():
    solution = sa.solve(sa.SoftMargin(X, Y, constraints=[WeightConstraint(np.eye(3), 0, 0.3), FAIR]))
    check_solution(solution)
    assert solution.w.min() == 0
    assert solution.w.max() <= 0.3


def test_unconstrained_optimum_does_not_certify():
    problem = sa.SoftMargin(X, Y, constraints=[FAIR])
    free = sa.solve(problem.replace(constraints=None))
    certificate = sa.certify(problem, w=free.w, b=free.b, alpha=free.alpha, mu=[0])
    assert not certificate.ok
    assert certificate.upper >= sa.solve(problem).certificate.lower
    assert certificate.residuals["lb ≤ Gw + cb ≤ ub"].value > 1


def test_certify_takes_a_primal_point_alone():
    problem = sa.SoftMargin(X, Y, constraints=[NONNEGATIVE, FAIR])
    solution = sa.solve(problem)
    assert sa.certify(problem, w=solution.w, b=solution.b).ok
    assert sa.certify(problem, alpha=solution.alpha, mu=solution.mu, b=solution.b).ok
    with pytest.raises(sa.InvalidInput, match="'mu'"):
        sa.certify(problem, alpha=solution.alpha, b=solution.b)


def test_intercept_coefficient_of_rounding_size_is_not_taken_as_zero():
    """0.1 + 0.2 − 0.3 is 2.8e-17, so with w = 0 a huge b satisfies the constraint."""
    tiny_sum = DecisionConstraint(POINTS[:3], [0.1, 0.2, -0.3], lb=1)
    problem = sa.SoftMargin(X, Y, constraints=[WeightConstraint(np.eye(3), 0, 0), tiny_sum])
    with pytest.warns(sa.NotCertifiedWarning):
        assert sa.solve(problem).status == "inaccurate"
    assert sa.prove(problem, {"w": np.zeros(3), "b": 4e16}).upper < np.inf


def test_rows_dependent_only_to_rounding_give_no_false_claim():
    row = np.array([0.1, 0.7, 0.3])
    problem = sa.SoftMargin(X, Y, constraints=[WeightConstraint([row, 3 * row], [1, 3], [1, 3])])
    with pytest.warns(sa.NotCertifiedWarning):
        solution = sa.solve(problem)
    assert solution.certificate.upper == np.inf
    assert row @ solution.w == pytest.approx(1)
    check_solution(sa.solve(problem.replace(constraints=[WeightConstraint([row, 3 * row], [1, 3])])))


@pytest.mark.parametrize("name", NAMES)
def test_precomputed_kernel_with_a_point_of_weight_zero(name):
    kernel = sa.RBF(0.5)
    gram = kernel(X, X)
    weights = {} if name == "hard_margin" else {"sample_weight": np.arange(ROW_COUNT) % 3}
    stored = build_problem(name, [DecisionConstraint(gram[:2], lb=1.5)], gram, kernel=sa.Precomputed(), **weights)
    direct = build_problem(name, [DecisionConstraint(X[:2], lb=1.5)], kernel=kernel, **weights)
    solution = sa.solve(stored)
    expected = sa.solve(direct)
    assert solution.status == expected.status
    if expected.status != "infeasible":
        check_solution(solution)
        assert solution.decision_function(kernel(POINTS, X)) == pytest.approx(
            expected.decision_function(POINTS), abs=1e-4
        )


@pytest.mark.parametrize("name", ["soft_margin", "squared_hinge", "nu_svr"])
def test_decomposition_solver_with_a_kernel(name):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(900, 4))
    y = rows[:, 0] + rng.normal(size=900)
    is_member = rows[:, 0] > 0
    constraints = [
        DecisionConstraint(rows, is_member / is_member.sum() - ~is_member / (~is_member).sum(), -0.1, 0.1),
        DecisionConstraint(rng.normal(size=(5, 4)), lb=0.5),
    ]
    formulation = sa.catalogue[name]
    y = y if formulation.task.name == "regression" else y > 0
    check_solution(sa.solve(formulation(rows, y, kernel=sa.RBF(0.3), constraints=constraints)))


def test_regression_with_a_large_target_offset_or_no_loss():
    constraint = DecisionConstraint(POINTS, lb=0.5)
    expected = sa.solve(sa.EpsilonRegression(X, TARGETS, constraints=[constraint]))
    shifted = sa.EpsilonRegression(X, TARGETS + 1e6, constraints=[replace(constraint, lb=1e6 + 0.5)])
    for solver in ("auto", "clarabel"):
        assert sa.solve(shifted, solver).objective == pytest.approx(expected.objective, rel=1e-6)
    flat = sa.solve(sa.EpsilonRegression(X, TARGETS, epsilon=100, constraints=[replace(constraint, lb=50)]))
    check_solution(flat)
    assert flat.objective == 0


INFEASIBLE_CONSTRAINTS = {
    "weights": (
        [NONNEGATIVE, FAIR, WeightConstraint([0.1, 0.2, 0.3], ub=-1)],
        "constraints[0] (rows 0, 1, 2) together",
    ),
    "means": ([FAIR, replace(FAIR, lb=0.2, ub=1)], "constraints[0] (row 0) together with constraints[1] (row 0)"),
    "one_ulp": ([WeightConstraint([1, 2, 3], ub=1), WeightConstraint([1, 2, 3], lb=1 + 2**-52)], "constraints[1]"),
    "zero_row": ([FAIR, WeightConstraint(np.zeros(3), lb=1)], "constraints[1] (row 0)."),
    "collinear": ([DecisionConstraint(np.outer([0, 1, 2], [1, 1, 1]), lb=[0, 1, 0], ub=[0, 1, 0])], "(rows 0, 1, 2)"),
}


@pytest.mark.parametrize("name", ["soft_margin", "squared_hinge", "nu_svr"])
@pytest.mark.parametrize("case", INFEASIBLE_CONSTRAINTS)
def test_infeasible_constraints_are_named(name, case):
    constraints, expected_text = INFEASIBLE_CONSTRAINTS[case]
    problem = build_problem(name, constraints)
    solution = sa.solve(problem)
    assert solution.status == "infeasible"
    assert solution.witness.kind == "inconsistent_constraints"
    assert expected_text in solution.witness.reason
    combination = np.zeros(4)
    for constraint, mu in zip(constraints, solution.witness.constraint_multipliers, strict=True):
        if isinstance(constraint, WeightConstraint):
            combination[:3] += mu @ constraint.A
        else:
            coef = mu if constraint.A is None else mu @ constraint.A
            combination += coef @ np.column_stack([constraint.X, np.ones(len(coef))])
    assert combination == pytest.approx(0, abs=1e-12)
    with pytest.raises(sa.NoClassifier, match="infeasible"):
        solution.predict(X)


def test_constraints_that_contradict_a_hard_margin():
    problem = sa.HardMargin(X, np.sign(SIGNAL), constraints=[NONNEGATIVE])
    for solver in ("auto", "clarabel"):
        witness = sa.solve(problem, solver).witness
        assert "constraints[0]" in witness.reason
        assert "the hard margin" in witness.reason
        assert len(witness.rows)
    assert sa.solve(sa.HardMargin(X, Y, constraints=[FAIR])).status == "infeasible"


def test_nearly_parallel_constraints_are_not_called_infeasible():
    constraints = [WeightConstraint([1, 1, 0], ub=0), WeightConstraint([1, 1 + 2**-52, 0], lb=1)]
    with pytest.warns(sa.NotCertifiedWarning):
        assert sa.solve(sa.SoftMargin(X, Y, constraints=constraints)).status == "inaccurate"


def test_false_rays_are_rejected():
    system = sa.SoftMargin(
        X, Y, constraints=[WeightConstraint([[1, 0, 0]] * 2, [0, -np.inf], [1, 0])]
    ).constraint_system
    for ray in ([1, -1], [-1, 1], [1, 0], [0, 0], [np.nan, 1]):
        assert dependencies.prove_inconsistency(system, np.array(ray, dtype=float)) is None


def plant_missing_projection(monkeypatch):
    monkeypatch.setattr(feasible_point._Restoration, "restore_feasibility", lambda self: (self.start, 0.0))
    plant_wrong_reduction(monkeypatch)


def plant_wrong_reduction(monkeypatch):
    extend = ConstraintVariables.extend_box_qp

    def extend_with_wider_bounds(self, qp, *arguments):
        extended = extend(self, qp, *arguments)
        return replace(extended, linear=np.append(qp.linear, 2 * extended.linear[qp.size :]))

    monkeypatch.setattr(ConstraintVariables, "extend_box_qp", extend_with_wider_bounds)


def plant_wrong_primal(monkeypatch):
    constrain = programs.constrain_primal
    monkeypatch.setattr(programs, "constrain_primal", lambda program, G, *rest: constrain(program, G / 4, *rest))


def plant_wrong_dual(monkeypatch):
    constrain = programs.constrain_dual
    monkeypatch.setattr(
        programs, "constrain_dual", lambda dual, K, p, c, lb, ub, *rest: constrain(dual, K, p, c, lb, 4 * ub, *rest)
    )


@pytest.mark.parametrize(
    ("plant_fault", "expected_statement"),
    [
        (plant_missing_projection, "certificate"),
        (plant_wrong_reduction, "reduction"),
        (plant_wrong_primal, "primal"),
        (plant_wrong_dual, "dual"),
    ],
)
def test_crosscheck_finds_planted_faults(monkeypatch, plant_fault, expected_statement):
    plant_fault(monkeypatch)
    report = sa.crosscheck(sa.SoftMargin(X, Y, constraints=[FAIR]))
    assert [entry.statement for entry in report.disagreements][:1] == [expected_statement]


def test_copies_files_and_exports(tmp_path):
    problem = sa.SoftMargin(X, Y, kernel=sa.RBF(0.5), constraints=CONSTRAINTS["interpolation"])
    solution = sa.solve(problem)
    loaded = pickle.loads(pickle.dumps([solution, sa.solve(problem.replace(C=2))]))
    assert loaded[0].constraint_multipliers[0] == pytest.approx(solution.constraint_multipliers[0])
    check_solution(sa.solve(loaded[1].problem, warm_start=solution))
    for rebuilt in (loaded[0].problem, decode_problem(encode_problem(problem)), eval(source_of(problem))):
        assert sa.solve(rebuilt).objective == pytest.approx(solution.objective)
    sa.save(solution, tmp_path / "model.npz")
    assert sa.load(tmp_path / "model.npz").decision_function(POINTS[:2]) == pytest.approx([0.3, -0.2], abs=1e-6)
    for form in ("primal", "dual"):
        exported = sa.export(problem, tmp_path / f"{form}.npz", form)
        assert exported.A.shape[0] > sa.export(problem.remove_constraints(), tmp_path / "free.npz", form).A.shape[0]
        program = getattr(problem, form)(parametrized=True)
        program.param_dict["C"].value = 2
        assert program.solve(cp.CLARABEL, enforce_dpp=True) == pytest.approx(loaded[1].objective, rel=1e-6)


def test_lemmas_of_the_unconstrained_problem_are_not_applied():
    problem = sa.SoftMargin(X, Y, constraints=CONSTRAINTS["new_points"])
    assert problem.margin_loss is None
    assert problem.build_batch(np.arange(ROW_COUNT), np.array([0, ROW_COUNT]), Y > 0) is None
    wide = sa.SoftMargin(np.tile(X, (40, 1)), np.tile(Y, 40), kernel=sa.RBF(1), constraints=[FAIR])
    assert create_shared_gram(wide.remove_constraints(), 100) is not None
    assert create_shared_gram(wide, 100) is None
    refits = [sa.solve(problem.replace(sample_weight=1 - row)) for row in np.eye(ROW_COUNT)]
    expected = sum(refit.predict(X)[row] != Y[row] for row, refit in enumerate(refits))
    assert sa.leave_one_out(problem).errors == expected
    with pytest.raises(sa.Unsupported, match="constraints"):
        sa.uniqueness(problem)
    with pytest.raises(sa.Unsupported, match="constraints"):
        problem.wolfe_dual()


def test_formulations_without_constraints_name_those_with():
    @dataclass(frozen=True, eq=False, repr=False)
    class Altered(sa.SoftMargin):
        def box_qp(self):
            return self.build_signed_qp(1.0)

    for formulation in (sa.NuSVM, sa.MSVM, sa.L1SVM, sa.RLP, Altered):
        with pytest.raises(sa.Unsupported, match=f"{formulation.__name__} takes no constraints.*SoftMargin"):
            formulation(X, Y, constraints=[FAIR])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: WeightConstraint(np.eye(2), [0, 2], 1), "lb exceeds ub in row 1"),
        (lambda: WeightConstraint(np.eye(2), [0, 0, 0]), r"lb must be a number or have shape \(2,\)"),
        (lambda: WeightConstraint(np.eye(2), ub=np.nan), "ub has NaN"),
        (lambda: WeightConstraint(np.eye(2), lb=np.inf), "lb is inf"),
        (lambda: WeightConstraint(np.eye(2), lb="low"), "lb has 'low'"),
        (lambda: WeightConstraint([1, np.nan]), "A has NaN"),
        (lambda: WeightConstraint(1.0), "A must be a vector or a matrix"),
        (lambda: DecisionConstraint([[np.inf]]), "X has infinity"),
        (lambda: DecisionConstraint(X, [1, -1]), "A has 2 columns, but needs one for each of the 30 rows"),
        (lambda: sa.SoftMargin(X, Y, constraints=[WeightConstraint([1, 1])]), r"constraints\[0\].A has 2 columns"),
        (lambda: sa.SoftMargin(X, Y, constraints=[FAIR, DecisionConstraint([[1]])]), r"constraints\[1\].X has 1 col"),
        (lambda: sa.SoftMargin(X, Y, kernel=sa.RBF(1), constraints=[NONNEGATIVE]), r"needs kernel=Linear\(\)"),
        (lambda: sa.SoftMargin(X, Y, constraints=[cp.Variable() >= 0]), r"constraints\[0\] must be.*extract_model"),
        (
            lambda: sa.SoftMargin(X @ X.T, Y, kernel=sa.Precomputed(), constraints=[DecisionConstraint(POINTS @ X.T)]),
            "not a row of the Gram matrix.*sample_weight 0",
        ),
    ],
)
def test_bad_input_names_the_argument(build, message):
    with pytest.raises(sa.InvalidInput, match=message):
        build()


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_equality_under_an_ill_conditioned_hard_margin(fit_intercept):
    rows = np.random.default_rng(2).normal(size=(ROW_COUNT, 5))
    y = rows[:, 0] + rows[:, 1] * rows[:, 2] > 0
    constraints = [DecisionConstraint(rows, MEAN_DIFFERENCE, 0, 0)]
    check_solution(
        sa.solve(sa.HardMargin(rows, y, kernel=sa.RBF(1e-3), fit_intercept=fit_intercept, constraints=constraints))
    )


def test_large_sparse_problem_matches_its_dense_copy():
    rng = np.random.default_rng(3)
    rows = scipy.sparse.random_array((6000, 40), density=0.1, rng=rng, format="csr")
    y = rows @ rng.normal(size=40) + 0.3 * rng.normal(size=6000) > 0
    means = np.where(y, 1 / y.sum(), -1 / (~y).sum())
    constraints = [WeightConstraint(scipy.sparse.eye_array(40), lb=0), DecisionConstraint(rows, means, lb=1)]
    solution = sa.solve(sa.SoftMargin(rows, y, constraints=constraints))
    check_solution(solution)
    assert solution.constraint_multipliers[1] > 0
    dense = sa.solve(sa.SoftMargin(rows.toarray(), y, constraints=constraints))
    assert dense.objective == pytest.approx(solution.objective, rel=2e-6)


def test_search_on_epsilon_respects_the_time_limit():
    problem = sa.NuRegression(X, TARGETS, constraints=CONSTRAINTS["new_points"])
    with pytest.warns(sa.NotCertifiedWarning):
        solution = sa.solve(problem, time_limit=0)
    assert solution.status == "limit"
    assert solution.certificate.lower <= sa.solve(problem).objective <= solution.certificate.upper
