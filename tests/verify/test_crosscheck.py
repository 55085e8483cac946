"""The cross-check: its routes, and that it tells a wrong answer from a second right one."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import svmatlas as sa
from known import KNOWN, build_problem
from svmatlas.solvers import cvxpy_backend
from svmatlas.solvers.branch_and_bound import nodes

module = import_module("svmatlas.verify.crosscheck.routes")


def alter_solutions(monkeypatch, solver, change):
    """Make the cross-check see `change(solution)` from one solver."""
    original_solve = module.solve_without_warning

    def solve_and_alter(problem, name, *arguments, **options):
        solution = original_solve(problem, name, *arguments, **options)
        return change(solution) if name == solver else solution

    monkeypatch.setattr(module, "solve_without_warning", solve_and_alter)


def scale_bounds(factor):
    def change(solution):
        certificate = solution.certificate
        return replace(
            solution,
            certificate=replace(certificate, lower=factor * certificate.lower, upper=factor * certificate.upper),
        )

    return change


@pytest.mark.parametrize("name", KNOWN)
def test_known_answers_agree_whether_or_not_they_are_unique(name):
    check = sa.crosscheck(build_problem(KNOWN[name]))
    assert check and not check.unconfirmed, str(check)
    assert check.rows[0].status == KNOWN[name]["expected"]["status"]
    if case := KNOWN[name]["expected"].get("uniqueness_case"):
        assert ("not unique" in check.agreement) == (case > 1) and check.agreement in str(check)


def test_only_linear_programs_get_both_of_highs_methods():
    rows = {(row.solver, row.form): row.status for row in sa.crosscheck(build_problem(KNOWN["l1_sparse"])).rows}
    assert all(rows[solver, form] == "optimal" for solver in ("highs", "highs-ipm") for form in ("primal", "dual"))
    quadratic = build_problem(KNOWN["soft_overlap"])
    assert "highs-ipm" not in {row.solver for row in sa.crosscheck(quadratic).rows}
    with pytest.raises(sa.Unsupported, match="linear programs"):
        sa.solve(quadratic, "highs-ipm")


@pytest.mark.parametrize("solver", ["HIGHS", "HIGHS-IPM"])
def test_each_highs_method_is_the_one_that_runs(solver):
    X = np.random.default_rng(0).normal(size=(40, 4))
    program = sa.L1SVM(X, np.arange(40) % 2).primal()
    assert cvxpy_backend.run_backend(program, solver, 10, {}) == "optimal"
    assert (program.solver_stats.extra_stats.ipm_iteration_count > 0) == (solver == "HIGHS-IPM")


def test_disjoint_objective_bounds_contradict(monkeypatch):
    alter_solutions(monkeypatch, "osqp", scale_bounds(1.001))
    check = sa.crosscheck(build_problem(KNOWN["soft_overlap"]))
    assert not check.ok and all("osqp" in message for message in check.contradictions) and "NOT ok" in str(check)


def test_a_w_farther_off_than_its_gap_allows_contradicts(monkeypatch):
    alter_solutions(monkeypatch, "osqp", lambda s: replace(s, variables=s.variables | {"alpha": 0.99 * s.alpha}))
    check = sa.crosscheck(build_problem(KNOWN["hard_two_points"]))
    assert not check.ok and all("apart" in message for message in check.contradictions)


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_a_unique_but_loosely_fixed_bias_is_no_contradiction(tol, monkeypatch):
    problem = sa.SoftMargin([[-1], [1]], [-1, 1], C=0.25, sample_weight=[1, 1 + 1e-6])

    def reset_bias(solution):
        certificate, variables = problem.compute_certificate(solution.variables | {"b": 0.0}, tol)
        assert certificate.ok
        return replace(solution, certificate=certificate, variables=variables)

    alter_solutions(monkeypatch, "smo", reset_bias)
    assert sa.crosscheck(problem, tol).ok


def test_a_search_is_compared_with_enumeration_scip_and_the_convex_back_ends():
    pytest.importorskip("pyscipopt")
    check = sa.crosscheck(build_problem(KNOWN["s3vm_hard"]))
    assert [row.solver for row in check.rows if row.is_global] == ["smo", "enumerate"]
    assert "2 of 9 routes certify" in check.verdict and "7 more checked one labelling only" in check.verdict
    assert [row.status for row in check.rows] == ["optimal"] * 9


def test_without_scip_the_other_routes_suffice(monkeypatch):
    monkeypatch.setattr("cvxpy.installed_solvers", lambda: ["OSQP", "HIGHS", "CLARABEL"])
    check = sa.crosscheck(build_problem(KNOWN["s3vm_hard"]))
    assert check.ok and check.rows[2].status == "unsupported" and "svmatlas[mip]" in check.rows[2].note


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_search_with_false_objective_bounds_is_caught(factor, monkeypatch):
    alter_solutions(monkeypatch, "smo", scale_bounds(factor))
    assert sa.crosscheck(build_problem(KNOWN["s3vm_soft_balanced"])).contradictions


def test_confirming_one_labelling_proves_no_optimum(monkeypatch):
    monkeypatch.setattr(nodes, "WORK_LIMIT", 0.0)
    monkeypatch.setattr("cvxpy.installed_solvers", lambda: ["OSQP", "HIGHS", "CLARABEL"])
    X = np.random.default_rng(0).normal(size=(24, 2))
    check = sa.crosscheck(sa.S3VM(X[:4], [0, 1, 0, 1], X_unlabeled=X[4:], balance=(10, 10)))
    assert sum(row.status == "optimal" for row in check.rows) >= 2
    assert not check.ok and not check.contradictions and "no route proved" in check.verdict


@pytest.mark.parametrize("name", ["nu_regular", "nu_neither_unique"])
def test_highs_certifies_a_primal_with_a_singular_hessian(name):
    assert sa.solve(build_problem(KNOWN[name]), "highs", "primal").status == "optimal"


def test_a_solver_without_a_timeout_option_runs_in_a_subprocess_that_is_killed(monkeypatch):
    monkeypatch.setattr(cvxpy_backend, "_get_timeout_options", lambda solver, seconds: {})
    problem = build_problem(KNOWN["soft_overlap"])
    assert sa.solve(problem, "clarabel", "primal").status == "optimal"
    monkeypatch.setattr("svmatlas.solvers.cvxpy_subprocess.STARTUP_SECONDS", 0.0)
    with pytest.warns(sa.NotCertifiedWarning):
        assert sa.solve(problem, "clarabel", "primal", time_limit=0.01).status == "limit"
