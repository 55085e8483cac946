"""What is particular to single formulations: their other forms, their reductions, and changing them."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

X, SPECIES = (part[::3] for part in load_iris(return_X_y=True))
Y = SPECIES == 2


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5)])
@pytest.mark.parametrize(("formulation", "y"), [(sa.SoftMargin, Y), (sa.MSVM, SPECIES)])
def test_the_wolfe_dual_keeps_w_and_reaches_the_optimum(formulation, y, kernel):
    problem = formulation(X, y, C=2, kernel=kernel)
    wolfe, solution = problem.wolfe_dual(), sa.solve(problem)
    assert wolfe.solve("CLARABEL") == pytest.approx(solution.objective, rel=1e-6)
    if solution.w is not None:
        assert_allclose(wolfe.var_dict["w"].value, solution.w, atol=1e-4)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_named_variables_accept_additional_constraints(offset):
    problem = sa.SoftMargin(X + offset, Y)
    primal, free = problem.primal(), sa.solve(problem)
    w, b = primal.var_dict["w"], primal.var_dict["b"]
    value = cp.Problem(primal.objective, [*primal.constraints, w >= 0]).solve("CLARABEL")
    assert free.w.min() < -0.01 and w.value.min() > -1e-8 and value > free.objective + 1e-3
    assert sa.certify(problem, w=w.value, b=b.value).upper == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize(("regularizer", "kappa"), [("full", 3), ("pairwise", 2)])
def test_msvm_on_two_classes_equals_the_soft_margin(regularizer, kappa):
    joint = sa.solve(sa.MSVM(X, Y, C=3, regularizer=regularizer, kernel=sa.RBF(0.5)))
    binary = sa.solve(sa.SoftMargin(X, Y, C=6 / kappa, kernel=sa.RBF(0.5)))
    assert joint.objective == pytest.approx(kappa / 2 * binary.objective, rel=1e-6)
    assert_allclose(joint.decision_function(X) @ [-1, 1], binary.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(("regularizer", "kappa"), [("full", 4), ("pairwise", 3)])
def test_msvm_equals_weston_and_watkins_rescaled(regularizer, kappa):
    w, b, xi = cp.Variable((3, 4)), cp.Variable(3), cp.Variable((len(X), 3), nonneg=True)
    margins = [
        (w[r] - w[s]) @ X[i] + b[r] - b[s] >= 1 - xi[i, s] for i, r in enumerate(SPECIES) for s in {0, 1, 2} - {r}
    ]
    theirs = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 / kappa * cp.sum(xi)), margins).solve("CLARABEL")
    ours = sa.solve(sa.MSVM(X, SPECIES, C=2, regularizer=regularizer))
    assert ours.objective == pytest.approx(kappa * theirs, rel=1e-6)
    assert_allclose(ours.w, w.value, atol=1e-4)


def test_an_inseparable_multiclass_problem_has_a_checked_witness():
    solution = sa.solve(sa.MSVM([[0], [1], [2], [3]], [0, 1, 2, 0], C=np.inf))
    weights = solution.witness.weights
    B = np.eye(3)[[0, 1, 2, 0]] * weights.sum(axis=1)[:, None] - weights
    assert solution.status == "infeasible" and weights.sum() == pytest.approx(1)
    assert_allclose(np.array([[1, 1, 1, 1], [0, 1, 2, 3]]) @ B, 0, atol=1e-14)


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5), sa.RBF(1e-8), sa.Polynomial(2), lambda A, B: A @ B.T])
def test_the_hard_sphere_holds_every_point_and_no_distant_one(kernel):
    solution = sa.solve(sa.EnclosingSphere(X, kernel=kernel))
    assert np.all(solution.predict(X) == 1) and np.all(solution.predict(X + 20) == -1)
    assert_allclose(solution.decision_function(X[solution.support]), 0, atol=1e-6 * solution.R2)


def test_a_sphere_around_one_point_has_radius_zero():
    for kernel in (sa.Linear(), sa.RBF(1), sa.Polynomial(2)):
        solution = sa.solve(sa.EnclosingSphere([[0.1, 7]] * 3, kernel=kernel))
        assert solution.status == "optimal" and pytest.approx(0, abs=1e-10) == solution.R2


def test_a_problem_is_immutable_and_does_not_modify_its_input():
    rows = X.copy()
    problem = sa.SoftMargin(rows, np.where(Y, "virginica", "other"))
    before = sa.solve(problem)
    rows[:] = 0
    assert sa.solve(problem).objective == before.objective
    with pytest.raises(AttributeError):
        problem.C = 2
    with pytest.raises(ValueError, match="read-only"):
        problem.X[0, 0] = 1
    assert pickle.loads(pickle.dumps(before)).predict(X[[0, -1]]).tolist() == ["other", "virginica"]


def test_replace_gives_what_the_constructor_gives():
    problem = sa.NuSVM(X, Y, nu=0.3, kernel=sa.RBF(0.5))
    sa.solve(problem)
    assert sa.solve(problem.replace(nu=0.5)).objective == sa.solve(sa.NuSVM(X, Y, kernel=sa.RBF(0.5))).objective
    with pytest.raises(sa.InvalidInput, match="nu"):
        problem.replace(nu=-1.0)


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize(
    "problem",
    [
        sa.RLP([[3], [-1], [-1], [1], [1]], [1, -1, -1, 1, 1], class_weight="balanced"),
        sa.EnclosingSphere([[0, 3, 3], [0, 3, 3]], kernel=sa.Polynomial(3), C=10),
        sa.EnclosingSphere([[0], [0], [0]], kernel=sa.RBF(1), C=1, sample_weight=[2, 3, 1]),
        sa.NuSVM([[1, 1, 2], [0, 0, 1], [0, 1, 2], [0, 0, 1], [0, 0, 1]], [-1, -1, 1, 1, 1], nu=0.25),
        sa.NuSVM([[3, 3, 0], [1, -1, 1], [6, 6, 0], [0, 0, 0]], [-1, 1, 1, 1]),
        sa.NuSVM(
            [[3, 4], [-3, -2], [-3, -2], *[[0, 1]] * 4, [1, 2]], [-1, -1, *[1] * 6], nu=0.25, class_weight={1: 2.0}
        ),
    ],
    ids=repr,
)
def test_an_optimum_of_zero_is_certified_tightly(problem, solver):
    certificate = sa.solve(problem, solver, tol=1e-8).certificate
    assert -1e-20 <= certificate.lower <= 0 <= certificate.upper <= 1e-20


def test_a_slack_below_rounding_is_no_kkt_violation():
    problem = sa.PowerHinge([[0, 0], [0, 0], [0, 0], [0, 1], [1, 0]], [-1, -1, -1, -1, 1], C=10, p=1.25)
    solution = sa.solve(problem, tol=1e-8)
    assert solution.certificate.residuals["α = pCξᵖ⁻¹"].value < 1e-9
    assert sa.certify(problem, alpha=solution.alpha / 2, b=solution.b).residuals["α = pCξᵖ⁻¹"].value > 0.1


def test_a_subclass_without_a_reduction_is_solved_by_a_back_end():
    class WithoutReduction(sa.SoftMargin):
        box_qp = None

    problem = WithoutReduction([[-1], [1]], [-1, 1], C=0.25)
    solution = sa.solve(problem)
    assert (solution.status, solution.solver) == ("optimal", "clarabel")
    assert solution.objective == pytest.approx(0.375)
    with pytest.raises(sa.Unsupported, match="no box_qp"):
        sa.solve(problem, solver="smo")


@pytest.mark.parametrize("function", [sa.solve, sa.certify, sa.crosscheck, sa.prove, sa.uniqueness])
def test_error_for_a_raw_cvxpy_problem_names_the_alternatives(function):
    with pytest.raises(sa.InvalidInput, match=r"constraints=.*extract_model"):
        function(sa.SoftMargin([[-1], [1]], [-1, 1]).primal())
