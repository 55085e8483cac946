"""The plain cvxpy functions, parametrised forms, and the typed contract of a formulation."""

import inspect
import pickle
import subprocess
import sys
from dataclasses import dataclass, fields

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from click.testing import CliRunner
from svmatlas import extend
from svmatlas.cli.commands.catalogue import show
from svmatlas.core.model import Model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(14, 2))
Y = np.where(X[:, 0] + RNG.normal(size=14) > 0, 1, -1)
KEYWORDS = {"power_hinge": {"p": 3}, "s3vm": {"X_unlabeled": X[:3] + 0.3, "C_unlabeled": 0.5}}
SCALARS = {
    "nu": (0.7, 0.8),
    "C": (0.05, 3.0),
    "C_unlabeled": (2.0, 0.25),
    "epsilon": (0.0, 0.3),
    "quantile": (0.2, 0.9),
}


def build_problem(name, offset=0.0, **keywords):
    keywords = KEYWORDS.get(name, {}) | keywords
    if name == "s3vm":
        keywords["X_unlabeled"] = keywords["X_unlabeled"] + offset
    if name == "enclosing_sphere":
        return sa.EnclosingSphere(X + offset, C=0.5, **keywords)
    if name == "one_class":
        return sa.OneClass(X + offset / 10 + 1, **keywords)
    return sa.catalogue[name](X + offset, np.sign(X[:, 0]) if name == "hard_margin" else Y, **keywords)


def solve_program(program):
    return program.solve(cp.SCIP if program.is_mixed_integer() else cp.CLARABEL, enforce_dpp=True)


@pytest.mark.parametrize("name", sa.catalogue)
def test_reference_script_solves_every_form_to_one_optimum(name, capsys):
    script = CliRunner().invoke(show, [name, "--code"]).output
    assert "svmatlas" not in script
    assert inspect.getsource(inspect.getmodule(sa.catalogue[name]).build_primal) in script
    exec(script, {})
    lines = [line for line in capsys.readouterr().out.splitlines() if not line.startswith(" ")]
    assert {line.split(":")[0] for line in lines} >= set(sa.catalogue[name].forms)
    assert all(": optimal," in line for line in lines)
    objectives = [float(line.split()[-1]) for line in lines]
    assert abs(objectives[0]) > 1e-3
    assert objectives == pytest.approx([objectives[0]] * len(lines), abs=1e-5)


@pytest.mark.parametrize("name", sa.catalogue)
def test_forms_call_the_reference_functions(name, monkeypatch):
    problem = build_problem(name, kernel=sa.RBF(0.5))
    for form in problem.forms:
        monkeypatch.setattr(inspect.getmodule(problem), f"build_{form}", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            getattr(problem, form)()


@pytest.mark.parametrize("options", [{"offset": 20.0}, {"kernel": sa.RBF(0.5)}], ids=["offset", "rbf"])
@pytest.mark.parametrize("name", sa.catalogue)
def test_parametrized_forms_are_dpp_and_resolve(name, options):
    problem = build_problem(name, **options)
    scalars = SCALARS.keys() & problem.keywords.keys()
    for form in problem.forms:
        program = getattr(problem, form)(parametrized=True)
        assert program.param_dict.keys() == scalars
        for index in range(2):
            values = {scalar: SCALARS[scalar][index] for scalar in scalars}
            for scalar, value in values.items():
                program.param_dict[scalar].value = value
            expected = sa.solve(problem.replace(**values)).objective
            assert solve_program(program) == pytest.approx(expected, rel=1e-4, abs=1e-6), (form, values)


def test_default_solve_and_extend_do_not_import_cvxpy():
    code = "import sys, svmatlas.extend, svmatlas as sa; sa.solve(sa.SoftMargin([[0], [1]], [0, 1]))"
    subprocess.run([sys.executable, "-c", code + "; assert 'cvxpy' not in sys.modules"], check=True)


@pytest.mark.parametrize("name", sa.catalogue)
def test_contract_of_each_formulation(name):
    problem = build_problem(name)
    protocols = (extend.ReducesToBoxQP, extend.ReducesToBoxLP, extend.ReducesToLabelings)
    assert sum(isinstance(problem, protocol) for protocol in protocols) == 1
    assert problem.has_unique_w == isinstance(problem, extend.ReducesToBoxQP)
    assert problem.is_convex == (name != "s3vm")
    solution = sa.solve(problem)
    assert solution.model.task is problem.task
    assert solution.certificate.residual_kinds.keys() == solution.certificate.residuals.keys()
    assert solution.certificate.assumptions == ()
    is_unchanged = sa.solve(build_problem(name, offset=3.0)).objective == pytest.approx(solution.objective, abs=1e-7)
    assert is_unchanged == problem.is_translation_invariant
    assert "Parameters" not in problem.statement()
    arguments = {field.name for field in fields(problem) if field.init and not field.kw_only} | problem.keywords.keys()
    assert all(f"\n{argument} : " in inspect.getdoc(problem) for argument in arguments)


def test_subclass_with_another_statement_does_not_inherit_the_loss():
    class Renamed(sa.SquaredHinge):
        pass

    @dataclass(frozen=True, eq=False, repr=False)
    class Altered(sa.SquaredHinge):
        def box_qp(self):
            return self.build_signed_qp(1.0)

    assert Renamed(X, Y).margin_loss.is_squared_hinge
    assert not Renamed.supports_batching
    assert Altered(X, Y).margin_loss is None
    with pytest.raises(TypeError, match="compute_objective_bounds"):
        type("Outdated", (sa.SoftMargin,), {"evidence": None})


def test_witness_fields():
    witness = sa.solve(sa.HardMargin([[0], [1], [1]], [-1, -1, 1])).witness
    assert (witness.kind, witness.rows.tolist()) == ("hulls_intersect", [1, 2])
    assert "(rows 7, 9)" in witness.describe(np.array([3, 9, 7]))
    unbounded = sa.NuSVM([[0], [1], [2]], [-1, -1, 1], nu=0.9)
    assert sa.solve(unbounded).witness.parameter == "nu"
    assert 0.9 not in unbounded.get_parameter_range("nu")


def test_projected_float32_gram_is_an_assumption(tmp_path):
    with pytest.warns(UserWarning, match="float32 Gram matrix"):
        problem = sa.SoftMargin((X @ X.T).astype(np.float32), Y, kernel=sa.Precomputed())
    solution = sa.solve(problem)
    assert solution.certificate.assumptions == ("projected_gram",)
    assert "assuming that the float32" in str(solution.certificate)
    assert pickle.loads(pickle.dumps(solution.certificate)) == solution.certificate
    sa.save(solution, tmp_path / "model.npz")
    assert sa.load(tmp_path / "model.npz").certificate == solution.certificate


def test_numerical_rank_is_an_assumption_only_for_dependent_features():
    dependent = np.column_stack([X, X @ [0.1, 0.7]])
    assert sa.solve(sa.RLP(dependent, Y)).certificate.assumptions == ("numerical_rank",)
    assert sa.solve(sa.RLP(X, Y)).certificate.assumptions == ()


def test_regression_model_predicts_decision_values():
    model = Model(sa.Linear(), 1, np.zeros(0), 10.0, np.array([2.0]), np.zeros(1), task_name="regression")
    predictions = pickle.loads(pickle.dumps(model)).predict([[0], [1]])
    assert predictions.tolist() == [10, 12]
    assert model.task.compute_error([10, 14], predictions, sample_weight=[3, 1]) == 1
    with pytest.raises(sa.InvalidInput, match="y"):
        model.task.validate_targets([1, np.nan], 2)
