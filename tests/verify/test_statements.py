"""The cross-check names the statement that has a planted typo, and reports no correct one."""

from dataclasses import replace
from importlib import import_module

import cvxpy as cp
import numpy as np
import pytest
import svmatlas as sa
from svmatlas.solvers import cvxpy_backend
from svmatlas.verify.crosscheck import statements

X = np.random.default_rng(0).normal(size=(14, 2)) + np.arange(14)[:, None] % 2
Y = np.arange(14) % 2
UNLABELED = X[:4] + 0.3
ARGUMENTS = {
    "hard_margin": ((X + 4 * Y[:, None], Y), {}),
    "power_hinge": ((X, Y), {"p": 1.5}),
    "nu_svm": ((X, Y), {"nu": 0.8}),
    "msvm": ((X, np.arange(14) % 3), {}),
    "enclosing_sphere": ((X,), {"C": 0.3}),
    "one_class": ((X + 1,), {}),
    "s3vm": ((X, Y), {"X_unlabeled": UNLABELED, "balance": (0, 1)}),
}


@pytest.fixture
def clarabel_only(monkeypatch):
    """Leave out the back ends that spend their whole time limit on a wrong form."""
    monkeypatch.setattr(import_module("svmatlas.verify.crosscheck.routes"), "BACKENDS", ("clarabel",))


def build_altered(name, method, alter, **changes):
    """The catalogue's formulation `name`, with `alter` applied to what `method` returns."""
    base = sa.catalogue[name]

    def call_altered_method(self, *args, **kwargs):
        return alter(getattr(base, method)(self, *args, **kwargs))

    data, keywords = ARGUMENTS.get(name, ((X, Y), {}))
    return type("Altered", (base,), {method: call_altered_method})(*data, **keywords | changes)


def find_faulty_statements(problem, **options):
    check = sa.crosscheck(problem, **options)
    assert not check and "NOT ok" in check.verdict, str(check)
    return {disagreement.statement for disagreement in check.disagreements}


def add_to_objective(program, term):
    return cp.Problem(type(program.objective)(program.objective.expr + term), program.constraints)


def add_constraint(program, constraint):
    """Insert it second to last, as the formulations read multipliers from both ends of the list."""
    *leading, last = program.constraints
    constraints = [*leading, constraint, last] if len(leading) > 1 else [*leading, last, constraint]
    return cp.Problem(program.objective, constraints)


def scale_objective(program):
    return add_to_objective(program, 0.01 * program.objective.expr)


def penalize_variables(program):
    penalty = sum(cp.sum_squares(v) for v in program.variables() if not v.attributes["boolean"])
    return add_to_objective(program, penalty if isinstance(program.objective, cp.Minimize) else -penalty)


def make_infeasible(program):
    return add_constraint(program, cp.abs(cp.sum(program.variables()[0])) <= -1)


def make_unbounded(program):
    return add_to_objective(program, cp.Variable())


FORMS = [(name, form) for name, formulation in sa.catalogue.items() for form in formulation.forms]


@pytest.mark.parametrize("typo", [scale_objective, penalize_variables, make_infeasible, make_unbounded])
@pytest.mark.parametrize(("name", "form"), FORMS)
def test_a_typo_in_a_form_is_attributed_to_it(name, form, typo, clarabel_only):
    assert find_faulty_statements(build_altered(name, form, typo)) == {form}


def drop_half(program):
    return add_to_objective(program, cp.sum_squares(program.var_dict["w"]) / 2)


def drop_slack_bound(program):
    kept = [row for row in program.constraints if [v.name() for v in row.variables()] != ["xi"]]
    return cp.Problem(program.objective, kept)


def bound_w(program):
    return add_constraint(program, cp.abs(program.var_dict["w"]) <= 0.1)


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5)])
@pytest.mark.parametrize("typo", [drop_half, drop_slack_bound, bound_w])
def test_textbook_typos_in_the_soft_margin_primal(typo, kernel):
    assert find_faulty_statements(build_altered("soft_margin", "primal", typo, kernel=kernel), time_limit=2) == {
        "primal"
    }


def append_bound(program):
    return cp.Problem(program.objective, [*program.constraints, program.var_dict["alpha"] <= 0.1])


def reverse_sense(program):
    return cp.Problem(cp.Minimize(program.objective.expr), program.constraints)


@pytest.mark.parametrize(("name", "typo"), [("rlp", append_bound), ("soft_margin", reverse_sense)])
def test_a_form_that_cannot_be_read_or_is_not_convex_is_attributed(name, typo):
    assert find_faulty_statements(build_altered(name, "dual", typo)) == {"dual"}


def test_a_shifted_dual_is_caught_even_if_clarabel_times_out(monkeypatch):
    problem = build_altered("soft_margin", "dual", lambda program: add_to_objective(program, 100))
    assert "the dual form disagrees: it has the optimum 1" in sa.crosscheck(problem).verdict
    monkeypatch.setattr(statements, "iterate_enclosures", lambda *arguments: iter(()))
    assert find_faulty_statements(problem) == {"dual"}


def test_a_form_with_an_optimum_contradicts_a_witness():
    class Softened(sa.HardMargin):
        def primal(self):
            return sa.SoftMargin(self.X, self.y).primal()

    assert find_faulty_statements(Softened(X, Y)) == {"primal"}


def test_a_mixed_integer_form_without_its_balance_is_caught():
    pytest.importorskip("pyscipopt")

    def drop_balance(program):
        kept = [row for row in program.constraints if [v.name() for v in row.variables()] != ["z"]]
        return cp.Problem(program.objective, kept)

    assert find_faulty_statements(build_altered("s3vm", "primal", drop_balance, balance=(0, 0))) == {"primal"}


REDUCTION_TYPOS = {
    "box_qp": [
        lambda qp: replace(qp, linear=qp.linear + 0.5 * np.cos(np.arange(qp.size))),
        lambda qp: replace(
            qp, lower=qp.start - 1e-3 * (qp.lower < qp.start), upper=qp.start + 1e-3 * (qp.upper > qp.start)
        ),
    ],
    "box_lp": [
        lambda lp: replace(lp, costs=lp.costs * np.linspace(0.1, 3, len(lp.costs))),
        lambda lp: replace(lp, l1_weights=lp.l1_weights + 5),
    ],
    "labelings": [
        lambda task: replace(task, convex=lambda signs: task.convex(signs).replace(C=2.0)),
        lambda task: replace(task, max_positive_count=len(task.free)),
    ],
}


@pytest.mark.parametrize("index", range(2))
@pytest.mark.parametrize("name", sa.catalogue)
def test_a_typo_in_the_reduction_is_attributed_to_it(name, index, clarabel_only):
    method = next(method for method in REDUCTION_TYPOS if hasattr(sa.catalogue[name], method))
    assert find_faulty_statements(build_altered(name, method, REDUCTION_TYPOS[method][index])) == {"reduction"}


def test_a_search_that_omits_the_best_labeling_is_contradicted_by_scip():
    pytest.importorskip("pyscipopt")
    problem = build_altered("s3vm", "labelings", lambda task: replace(task, max_positive_count=0), balance=None)
    assert find_faulty_statements(problem) == {"reduction"}


def test_a_typo_in_reading_the_solvers_point_is_attributed_to_the_reduction():
    problem = build_altered("soft_margin", "from_box_qp", lambda candidate: candidate | {"b": -candidate["b"]})
    assert find_faulty_statements(problem) == {"reduction"}


@pytest.mark.parametrize("factor", [0.5, 2])
def test_objective_bounds_with_the_wrong_cost_is_attributed_to_the_certificate(factor):
    class WrongCost(sa.SoftMargin):
        def compute_objective_bounds(self, arithmetic, candidate):
            return sa.SoftMargin(self.X, self.y, C=factor * self.C).compute_objective_bounds(arithmetic, candidate)

    assert find_faulty_statements(WrongCost(X, Y)) == {"certificate"}


def shift_bounds(primal_shift, dual_shift):
    def shift_bounds(bounds):
        primal = None if bounds.primal is None else bounds.primal + primal_shift
        dual = None if bounds.dual is None else bounds.dual + dual_shift
        return replace(bounds, primal=primal, dual=dual)

    return shift_bounds


@pytest.mark.parametrize("shifts", [(0.5, 0), (0, 0.5), (0, -0.5), (0.5, 0.5)], ids=str)
@pytest.mark.parametrize("name", sa.catalogue)
def test_a_typo_in_the_objective_bounds_is_attributed_to_the_certificate(name, shifts, clarabel_only):
    assert find_faulty_statements(build_altered(name, "compute_objective_bounds", shift_bounds(*shifts))) == {
        "certificate"
    }


@pytest.mark.parametrize("name", sa.catalogue)
def test_the_unaltered_formulations_are_confirmed(name):
    check = sa.crosscheck(build_altered(name, "primal", lambda program: program))
    assert check and not check.unconfirmed, str(check)


@pytest.mark.parametrize("name", ["soft_margin", "squared_hinge", "l1_svm", "msvm"])
@pytest.mark.parametrize("C", [1e-6, 1e8])
def test_inaccurate_back_ends_on_badly_scaled_data_raise_no_disagreement(name, C):
    check = sa.crosscheck(sa.catalogue[name](X * [1e6, 1e-4] + [1e7, 0], Y, C=C), time_limit=0.2)
    assert not check.contradictions, str(check)


def test_an_optimum_of_zero_is_compared_absolutely():
    check = sa.crosscheck(sa.RLP(X, Y, kernel=sa.RBF(1.0)))
    assert check and check.rows[0].objective == 0, str(check)


def test_an_optimum_that_no_back_end_can_resolve_is_not_attributed_to_the_certificate(clarabel_only):
    assert not sa.crosscheck(sa.RLP(1e-5 * X, Y, kernel=sa.Polynomial(3)), time_limit=1).contradictions


def test_forms_that_time_out_are_reported_as_unconfirmed(monkeypatch):
    monkeypatch.setitem(cvxpy_backend.BACKEND_SETTINGS, "CLARABEL", [{"max_iter": 1}])
    monkeypatch.setitem(cvxpy_backend.BACKEND_SETTINGS, "OSQP", [{"max_iter": 1, "polishing": False}])
    monkeypatch.setitem(cvxpy_backend.BACKEND_SETTINGS, "HIGHS", [{"qp_iteration_limit": 1}])
    check = sa.crosscheck(sa.SoftMargin(X, Y))
    assert not check.contradictions and check.unconfirmed == ("primal", "dual")
