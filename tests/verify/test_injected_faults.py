"""Faults in the code that the solver and the certificate share must not end in "optimal" or "ok"."""

import sys

import numpy as np
import pytest
import svmatlas as sa
from scipy import sparse
from svmatlas.core.spaces.on_demand import OnDemandSpace
from svmatlas.solvers.solve import solve_without_warning

ROW_COUNT = 40
X = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
y = np.where(X[:, 0] + X[:, 1] ** 2 > 0.5, "yes", "no")
KERNELS = [sa.RBF(0.5), sa.Polynomial(7, gamma=0.1)]


def scale_gamma(monkeypatch, factor):
    scale_rows = OnDemandSpace._scale_rows

    def scale_rows_wrongly(space, rows):
        scaled = scale_rows(space, rows)
        return scaled._replace(values=scaled.values * np.sqrt(factor), row_offsets=scaled.row_offsets * factor)

    monkeypatch.setattr(OnDemandSpace, "_scale_rows", scale_rows_wrongly)


@pytest.mark.parametrize("factor", [2, 1 + 1e-7])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["soft_margin", "nu_svm", "l1_svm", "msvm", "s3vm"])
def test_a_wrong_gamma_in_the_compiled_kernel_is_detected(monkeypatch, name, convert, factor):
    scale_gamma(monkeypatch, factor)
    with pytest.raises(sa.KernelMismatch):
        sa.solve(sa.catalogue[name](convert(X), y, kernel=sa.RBF(0.5)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_wrong_gamma_is_detected_in_every_interface(monkeypatch, kernel):
    wide = np.random.default_rng(1).normal(size=(ROW_COUNT, 12))
    scale_gamma(monkeypatch, 2)
    with pytest.raises(sa.KernelMismatch):
        sa.solve(sa.EnclosingSphere(wide, kernel=kernel))
    with pytest.raises(sa.KernelMismatch):
        sa.crosscheck(sa.SoftMargin(wide, y, kernel=kernel))
    with pytest.raises(sa.KernelMismatch):
        sa.SVC(kernel=kernel).fit(wide, np.arange(ROW_COUNT) % 4)


def test_a_wrong_last_row_is_detected(monkeypatch):
    compute_product = OnDemandSpace.multiply_block

    def drop_last_row(space, rows, *arguments):
        return compute_product(space, rows, *arguments) * (rows != ROW_COUNT - 1)

    monkeypatch.setattr(OnDemandSpace, "multiply_block", drop_last_row)
    with pytest.raises(sa.KernelMismatch, match=f"row {ROW_COUNT - 1}"):
        sa.solve(sa.SoftMargin(X, y, kernel=sa.RBF(0.5)))


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("name", ["soft_margin", "l1_svm", "msvm", "enclosing_sphere"])
def test_the_cvxpy_forms_do_not_use_the_compiled_kernel(monkeypatch, name, form):
    def solve_form():
        data = [X] if name == "enclosing_sphere" else [X, y]
        return getattr(sa.catalogue[name](*data, kernel=sa.RBF(0.5)), form)().solve("CLARABEL")

    expected = solve_form()
    scale_gamma(monkeypatch, 2)
    assert solve_form() == pytest.approx(expected, rel=1e-9)


def patch_preparation(monkeypatch, name, alter):
    """Alter the result of the input check `name` wherever the formulations have imported it."""
    original = getattr(sa.core.validation, name)
    modules = [module for key, module in sys.modules.items() if key.startswith("svmatlas.formulations")]
    for module in filter(lambda module: name in vars(module), modules):
        monkeypatch.setattr(module, name, lambda *arguments: alter(original(*arguments)))


@pytest.mark.parametrize("class_weight", ["balanced", {"yes": 3}])
def test_wrong_weights_fail_the_cross_check(monkeypatch, class_weight):
    keywords = {"class_weight": class_weight, "sample_weight": np.arange(ROW_COUNT) % 3}
    assert sa.crosscheck(sa.SoftMargin(X, y, **keywords))
    patch_preparation(monkeypatch, "compute_class_factors", lambda factors: 1 / factors)
    check = sa.crosscheck(sa.SoftMargin(X, y, **keywords))
    assert not check and check.disagreements[0].statement == "input"


@pytest.mark.parametrize("formulation", [sa.SoftMargin, sa.MSVM])
def test_wrong_labels_fail_the_cross_check(monkeypatch, formulation):
    patch_preparation(monkeypatch, "encode_labels", lambda result: (result[0], np.roll(result[1], 1)))
    check = sa.crosscheck(formulation(X, y))
    assert not check and check.disagreements[0].statement == "input"


@pytest.mark.filterwarnings("ignore:.*float32")
@pytest.mark.parametrize("keywords", [{"C": 1e9, "p": 1.1}, {"C": np.inf, "p": 2}])
@pytest.mark.parametrize("seed", range(3))
def test_a_gram_matrix_that_rounding_made_indefinite_gives_ordered_bounds(seed, keywords):
    points = np.random.default_rng(seed).normal(size=(30, 2)).astype(np.float32)
    problem = sa.PowerHinge(points @ points.T, np.arange(30) % 2, kernel=sa.Precomputed(), **keywords)
    routes = [("smo", None), ("clarabel", "primal"), ("clarabel", "dual")]
    certificates = [solve_without_warning(problem, solver, form).certificate for solver, form in routes]
    assert max(each.lower for each in certificates) <= min(each.upper for each in certificates)
