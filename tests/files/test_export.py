"""Each file is read back and solved, and must give the certified optimum."""

import cvxpy as cp
import highspy
import numpy as np
import pyscipopt
import pytest
import svmatlas as sa
from samples import blobs, problem_of
from scipy import sparse

NOT_QUADRATIC = {("power_hinge", "primal"), ("power_hinge", "dual"), ("enclosing_sphere", "primal"), ("s3vm", "dual")}


def read_text(path):
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    lp = highs.getLp()
    hessian = highs.getModel().hessian_
    size = lp.num_col_

    def to_dense_matrix(part, rows):
        return sparse.csc_array((part.value_, part.index_, part.start_), (rows, size)).toarray()

    half = to_dense_matrix(hessian, size) if hessian.dim_ else np.zeros((size, size))
    return {
        "sense": "maximize" if lp.sense_ == highspy.ObjSense.kMaximize else "minimize",
        "offset": lp.offset_,
        "P": half + np.tril(half, -1).T,
        "A": to_dense_matrix(lp.a_matrix_, lp.num_row_),
        "integer": np.array([kind == highspy.HighsVarType.kInteger for kind in lp.integrality_]),
        "names": lp.col_names_,
    } | {
        name: np.array(getattr(lp, part))
        for name, part in zip(
            ["q", "lower", "upper", "row_lower", "row_upper"],
            ["col_cost_", "col_lower_", "col_upper_", "row_lower_", "row_upper_"],
            strict=True,
        )
    }


def read_arrays(path):
    arrays = dict(np.load(path))
    parts = {m: (arrays[f"{m}_data"], arrays[f"{m}_indices"], arrays[f"{m}_indptr"]) for m in "PA"}
    return arrays | {m: sparse.csc_array(parts[m], arrays[f"{m}_shape"]).toarray() for m in "PA"}


def solve_file(path):
    """Return the optimum of a file, and the value of each column by name."""
    arrays = (read_arrays if path.suffix == ".npz" else read_text)(path)
    integer_columns = np.flatnonzero(arrays["integer"])
    sign = 1 if arrays["sense"] == "minimize" else -1
    x = cp.Variable(len(arrays["q"]), integer=(integer_columns,) if len(integer_columns) else False)
    limits = [
        (x, arrays["upper"]),
        (-x, -arrays["lower"]),
        (arrays["A"] @ x, arrays["row_upper"]),
        (-arrays["A"] @ x, -arrays["row_lower"]),
    ]
    constraints = [value[np.isfinite(top)] <= top[np.isfinite(top)] for value, top in limits if np.isfinite(top).any()]
    cost = cp.quad_form(x, cp.psd_wrap(sign * arrays["P"])) / 2 + sign * arrays["q"] @ x
    settings = (
        {"solver": cp.SCIP}
        if len(integer_columns)
        else {"solver": cp.CLARABEL, "tol_feas": 1e-10, "tol_gap_abs": 1e-10}
    )
    value = cp.Problem(cp.Minimize(cost), constraints).solve(**settings)
    return sign * value + arrays["offset"], dict(zip(arrays["names"], x.value, strict=True))


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5)], ids=repr)
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("name", sa.catalogue)
def test_exported_form_has_the_certified_optimum(name, form, kernel, tmp_path):
    problem = problem_of(name, kernel)
    if (name, form) in NOT_QUADRATIC:
        with pytest.raises(sa.Unsupported):
            sa.export(problem, tmp_path / "p.mps", form)
        assert not list(tmp_path.iterdir())
        return
    optimum = sa.solve(problem).objective
    for suffix in ("mps", "lp", "npz"):
        sa.export(problem, tmp_path / f"p.{suffix}", form)
        assert solve_file(tmp_path / f"p.{suffix}")[0] == pytest.approx(optimum, rel=1e-5, abs=1e-7), suffix


@pytest.mark.parametrize("suffix", ["mps", "lp", "npz"])
def test_export_preserves_sense_offset_and_matrix_variable_names(suffix, tmp_path):
    W = cp.Variable((2, 3), name="W")
    eta = cp.Variable(name="eta")
    target = np.arange(6.0).reshape(2, 3)
    program = cp.Problem(cp.Maximize(7 + eta - cp.sum_squares(W - target)), [2 * eta <= 3])
    sa.export(program, tmp_path / f"p.{suffix}")
    value, columns = solve_file(tmp_path / f"p.{suffix}")
    assert value == pytest.approx(8.5) and columns["W_1_0"] == pytest.approx(3) and columns["W_0_2"] == pytest.approx(2)


KEYWORDS = (
    "minimize minimise minimum min maximize maximum max subject to such that st s.t. st. bounds bound free end "
    "general generals gen integer integers int binary binaries bin semi semis semi-continuous sos sos1 s1 lazy user "
    "inf infinity nan e1 obj name objsense objname rows columns rhs rhs_v ranges range quadobj qmatrix qsection "
    "qcmatrix csection indicators sets gencons pwlobj usercuts lazycons endata marker 'marker' up lo fr r0 c0 "
    "max_x min_0 names bounded"
)
NAME_GROUPS = {
    "lower_case": KEYWORDS.split(),
    "upper_case": KEYWORDS.upper().split(),
    "characters": ["a b", "a-b", "a+b", "a:b", "α", "β", "1", "2x", "", "*", "$a", "\\a", "a\nb", "[a]", "a" * 5000],
    "clashes": ["a", "a", "a", "a__2", "A", "aux_0", "aux_1", "aux_9", "name", "x_name", "x_0", "_", "_"],
}


@pytest.mark.parametrize("suffix", ["mps", "lp", "npz"])
@pytest.mark.parametrize("is_integer", [False, True])
@pytest.mark.parametrize("group", NAME_GROUPS)
def test_variable_names_do_not_change_the_problem(group, is_integer, suffix, tmp_path):
    variables = [cp.Variable(name=name, integer=is_integer) for name in NAME_GROUPS[group]]
    x = cp.hstack(variables)
    targets = np.arange(1.0, x.size + 1)
    cost = -targets @ x if is_integer else cp.sum_squares(x - targets)
    program = cp.Problem(cp.Minimize(cost), [x <= targets - 1, x >= -3, cp.sum(x) <= targets.sum()])
    expected_objective = -targets @ (targets - 1) if is_integer else x.size
    path = tmp_path / f"p.{suffix}"
    standard = sa.export(program, path)

    arrays = (read_arrays if suffix == "npz" else read_text)(path)
    assert sorted(arrays["names"]) == sorted(set(standard.names))
    order = [list(arrays["names"]).index(name) for name in standard.names]
    for name in ("q", "lower", "upper"):
        assert np.array_equal(arrays[name][order], getattr(standard, name))
    assert np.array_equal(arrays["A"][:, order], standard.A.toarray())
    assert np.array_equal(arrays["P"][np.ix_(order, order)], standard.P.toarray())
    assert solve_file(path)[0] == pytest.approx(expected_objective)
    if is_integer and suffix != "npz":  # a reader that shares no code with the writer
        scip = pyscipopt.Model()
        scip.hideOutput()
        scip.readProblem(str(path))
        assert sorted(variable.name for variable in scip.getVars()) == sorted(standard.names)
        scip.optimize()
        assert scip.getObjVal() == pytest.approx(expected_objective)


def test_valid_names_are_kept(tmp_path):
    variables = [cp.Variable(name=name) for name in ("name", "x_name", "a b", "b", "b")]
    program = cp.Problem(cp.Minimize(sum(variables)), [variable >= 0 for variable in variables])
    assert sa.export(program, tmp_path / "p.lp").names.tolist() == ["x_name__2", "x_name", "a_b", "b", "b__2"]


def test_a_symmetric_variable_does_not_rename_other_columns(tmp_path):
    matrix = cp.Variable((3, 3), symmetric=True, name="M")
    scalar = cp.Variable(name="t")
    sa.export(cp.Problem(cp.Minimize(cp.sum(matrix) + scalar), [matrix >= 1, scalar >= 5]), tmp_path / "p.lp")
    objective, columns = solve_file(tmp_path / "p.lp")
    assert objective == pytest.approx(14) and columns["t"] == pytest.approx(5) and len(columns) == 7


@pytest.mark.parametrize("suffix", ["mps", "lp", "npz"])
def test_parameter_without_value_is_rejected(suffix, tmp_path):
    x = cp.Variable(name="x")
    cost = cp.Parameter(name="C")
    program = cp.Problem(cp.Minimize(cost * x + cost), [x >= 2])
    with pytest.raises(sa.InvalidInput, match="Parameter 'C' has no value"):
        sa.export(program, tmp_path / f"p.{suffix}")
    assert not list(tmp_path.iterdir())
    for cost.value in (3, 5):
        sa.export(program, tmp_path / f"p.{suffix}")
        assert solve_file(tmp_path / f"p.{suffix}")[0] == pytest.approx(3 * cost.value)


@pytest.mark.parametrize("unit", [1e-14, 1e17])
def test_text_formats_reject_unrepresentable_coefficients(unit, tmp_path):
    X, y = blobs()
    with pytest.raises(sa.Unsupported, match="npz"):
        sa.export(sa.RLP(X * unit, y), tmp_path / "p.mps")
    sa.export(sa.RLP(X * unit, y), tmp_path / "p.npz")


def test_invalid_arguments_are_rejected(tmp_path):
    problem = problem_of("soft_margin")
    for arguments, message in [
        ((problem, tmp_path / "p.qps"), "must end in"),
        ((problem, tmp_path / "p.lp", "both"), "form must be"),
        ((problem, tmp_path / "absent" / "p.lp"), "no directory"),
        ((sa.solve(problem), tmp_path / "p.lp"), "must be a formulation"),
    ]:
        with pytest.raises(sa.InvalidInput, match=message):
            sa.export(*arguments)
