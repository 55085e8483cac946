"""`extract_model`: the decision function of a solved edit of `primal()`."""

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 2))
TARGETS = X @ [1, -1]
Y = np.where(TARGETS > 0, "high", "low")
POINTS = rng.normal(size=(6, 2))
KERNELS = {"linear": sa.Linear(), "gaussian": sa.RBF(0.5), "wide": sa.RBF(0.005), "polynomial": sa.Polynomial(2)}


def build_problem(name, offset=0.0, **keywords):
    formulation = sa.catalogue[name]
    if "sample_weight" in formulation.__dataclass_fields__:
        keywords["sample_weight"] = np.linspace(1, 2, len(X)) * (np.arange(len(X)) != 3)
    if "nu" in formulation.__dataclass_fields__:
        keywords["nu"] = 0.3
    if name == "power_hinge":
        keywords["p"] = 2
    if name == "s3vm":
        keywords["X_unlabeled"] = POINTS[:2] + offset
    targets = {"classification": [Y], "regression": [TARGETS + offset]}.get(formulation.task.name, [])
    return formulation(X + offset, *targets, **keywords)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", sorted(sa.catalogue.keys() - {"rlp", "s3vm"}))
def test_unedited_primal_gives_the_model_of_solve(name, kernel):
    problem = build_problem(name, kernel=KERNELS[kernel])
    program = problem.primal()
    program.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    model = problem.extract_model(program)
    expected = sa.solve(problem, tol=1e-8).decision_function(POINTS)
    assert model.task is problem.task
    assert model.decision_function(POINTS) == pytest.approx(expected, abs=2e-3 * np.abs(expected).max() + 1e-8)


@pytest.mark.parametrize("name", ["soft_margin", "epsilon_svr", "msvm", "l1_svm", "enclosing_sphere"])
def test_data_far_from_the_origin(name):
    problem = build_problem(name, offset=1e5)
    program = problem.primal()
    program.solve(cp.CLARABEL)
    expected = sa.solve(problem).decision_function(POINTS + 1e5)
    assert problem.extract_model(program).decision_function(POINTS + 1e5) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("name", ["rlp", "s3vm"])
def test_formulations_with_many_optima_separate_the_training_rows(name, kernel):
    problem = build_problem(name, kernel=KERNELS[kernel], **({"C": 100} if name == "s3vm" else {}))
    program = problem.primal()
    program.solve(cp.SCIP if name == "s3vm" else cp.CLARABEL)
    assert np.array_equal(problem.extract_model(program).predict(X[problem.rows]), Y[problem.rows])


@pytest.mark.parametrize("kernel", KERNELS)
def test_elastic_net_with_a_cone_predicts_and_saves(kernel, tmp_path):
    problem = sa.SoftMargin(X, Y, kernel=KERNELS[kernel], constraints=[sa.DecisionConstraint(POINTS[:1], lb=0.2)])
    primal = problem.primal()
    w = primal.var_dict["w"]
    program = cp.Problem(cp.Minimize(primal.objective.expr + cp.norm1(w) / 10), [*primal.constraints, cp.norm2(w) <= 1])
    program.solve(cp.CLARABEL)
    sa.save(problem.extract_model(program), tmp_path / "model.npz")
    saved = sa.load(tmp_path / "model.npz")
    assert saved.status == "uncertified"
    assert not saved.certificate.ok
    assert set(saved.predict(X)) <= {"high", "low"}
    margins = problem.signs * saved.decision_function(X)
    assert np.maximum(1 - margins, 0) == pytest.approx(primal.var_dict["xi"].value, abs=1e-5)
    assert saved.decision_function(POINTS[:1]) >= 0.2 - 1e-6


def test_unsolved_and_external_programs_are_rejected():
    problem = sa.SoftMargin(X, Y)
    primal = problem.primal()
    w = primal.var_dict["w"]
    with pytest.raises(sa.NoClassifier, match="not been solved"):
        problem.extract_model(primal)
    with pytest.raises(sa.InvalidInput, match=r"must be a solved cvxpy\.Problem"):
        problem.extract_model(sa.solve(problem))
    infeasible = cp.Problem(primal.objective, [*primal.constraints, w >= 1, w <= 0])
    infeasible.solve(cp.CLARABEL)
    with pytest.raises(sa.NoClassifier, match="infeasible"):
        problem.extract_model(infeasible)
    for program, message in [
        (problem.dual(), "no variable of this soft_margin"),
        (sa.SoftMargin(2 * X, Y).primal(), "no variable of this soft_margin"),
        (sa.SoftMargin(X, Y[::-1]).primal(), "no variable of this soft_margin"),
        (cp.Problem(cp.Minimize(cp.sum_squares(w))), "does not use the variable 'b'"),
        (cp.Problem(primal.objective, [*primal.constraints, *problem.primal().constraints]), "several calls"),
    ]:
        program.solve(cp.CLARABEL)
        with pytest.raises(sa.InvalidInput, match=message):
            problem.extract_model(program)
    primal.solve(cp.CLARABEL)
    assert np.array_equal(sa.SoftMargin(X, Y, C=2).extract_model(primal).w, w.value)
