"""`certify` on a candidate without `alpha`: an optimum passes, and any other point fails with true bounds."""

from dataclasses import replace

import numpy as np
import pytest
import svmatlas as sa
from samples import blobs, problem_of
from svmatlas.core.errors import InconsistentBounds
from svmatlas.verify.certify import certify_with_reference


def get_primal_variables(solution):
    problem = solution.problem
    names = problem.get_variable_shapes().keys() - {"alpha", "xi", "degenerate", "dual_coef"}
    variables = {name: value for name, value in solution.variables.items() if name in names}
    if not variables.keys() & {"w", "coef", "center", "expansion"}:
        variables["expansion"] = np.zeros((len(solution.alpha), *solution.model.coef.shape[1:]))
        variables["expansion"][solution.model.support] = solution.model.coef
    return variables


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        (name, kernel)
        for name in sa.catalogue
        for kernel in (sa.Linear(), sa.RBF(0.5))
        if kernel == sa.Linear() or name != "enclosing_sphere"  # only alpha states a kernel sphere's centre
    ],
    ids=str,
)
def test_primal_variables_suffice(name, kernel):
    problem = problem_of(name, kernel)
    solution = sa.solve(problem, tol=1e-8)
    variables = get_primal_variables(solution)
    certificate = sa.certify(problem, **variables)
    assert certificate.ok and certificate.lower <= solution.certificate.upper

    primal_name = next(name for name in ("coef", "w", "center", "expansion") if name in variables)
    perturbed = sa.certify(problem, **variables | {primal_name: 0.05 - variables[primal_name]})
    assert not perturbed.ok
    assert perturbed.lower <= solution.certificate.upper and perturbed.upper >= solution.certificate.lower
    assert perturbed.lower == pytest.approx(solution.objective, rel=1e-6, abs=1e-12)


def test_bounds_match_the_closed_form():
    problem = sa.SoftMargin([[-1], [5], [1]], [-1, -1, 1], sample_weight=[1, 0, 1])
    certificate = sa.certify(problem, w=[1.0], b=0.0, alpha=None)
    assert certificate.ok and max(residual.value for residual in certificate.residuals.values()) < 1e-9
    certificate = sa.certify(problem, w=[2.0], b=0.0)
    assert not certificate.ok and (certificate.lower, certificate.upper) == pytest.approx((0.5, 2))


def test_a_given_alpha_is_not_replaced():
    certificate = sa.certify(sa.SoftMargin([[-1], [1]], [-1, 1]), w=[1.0], b=0.0, alpha=[0, 0])
    assert not certificate.ok and certificate.lower == pytest.approx(0)


def test_problems_with_a_zero_optimum_or_none():
    X = [[0], [1], [2], [3]]
    y = [-1, 1, -1, 1]
    assert sa.certify(sa.NuSVM(X, y, nu=0.1), w=[0], b=0).ok
    assert not sa.certify(sa.NuSVM(X, y, nu=0.1), w=[0.1], b=0).ok
    assert not sa.certify(sa.HardMargin(X, y), w=[1], b=-1.5).ok
    assert not sa.certify(sa.NuSVM(X, [-1, 1, 1, 1], nu=0.9), w=[0], b=0).ok


def test_s3vm_without_alpha_is_compared_with_every_labelling():
    problem = sa.S3VM([[-2], [2]], [-1, 1], X_unlabeled=[[1]], balance=None)
    suboptimal = sa.solve(problem.labeled_as([-1]))
    certificate = sa.certify(problem, w=suboptimal.w, b=suboptimal.b, labels=[-1])
    assert not certificate.ok and certificate.lower == pytest.approx(2 / 9, rel=1e-6)


def test_a_reference_bound_above_the_candidate_is_an_error():
    problem = sa.SoftMargin([[-1], [1]], [-1, 1])
    reference = sa.solve(problem)
    reference = replace(reference, certificate=replace(reference.certificate, lower=0.6))
    with pytest.raises(InconsistentBounds):
        certify_with_reference(problem, {"w": np.ones(1), "b": 0.0}, 1e-6, reference)


def test_missing_primal_variables_are_not_filled_in():
    problem = sa.SoftMargin(*blobs())
    with pytest.raises(sa.InvalidInput, match="needs 'alpha'"):
        sa.certify(problem, b=0)
    with pytest.raises(sa.InvalidInput, match="needs 'b'"):
        sa.certify(problem, w=[0, 0])
