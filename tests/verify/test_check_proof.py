"""The standalone checker, on proof files that `write_proof` did not make."""

import ast
import copy
import json
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import flint
import numpy as np
import pytest
from svmatlas.verify import check_proof as checker
from svmatlas.verify.check_proof import ProofError, check_proof
from svmatlas.verify.proof_multipliers import find_dual_point

CHECKER_PATH = Path(checker.__file__).resolve()
PROOF = {
    "format": "svmatlas-proof-1",
    "problem": {
        "formulation": "soft_margin",
        "X": [[-1], [1]],
        "y": [-1, 1],
        "sample_weight": [1, 1],
        "kernel": {"name": "linear"},
        "parameters": {"C": 0.25},
    },
    "claim": {"kind": "bounds", "lower": 0.375, "upper": "3/8"},
    "candidate": {"coefficients": [[0.5]], "scalars": {"b": 0}, "multipliers": [0.25, "1/4"]},
}


def alter_proof(changes):
    """Return the text of `PROOF` with a new value at each dotted path in `changes`."""
    proof = copy.deepcopy(PROOF)
    for path, value in changes.items():
        *parents, key = path.split(".")
        container = proof
        for parent in parents:
            container = container[parent]
        container[key] = value
    return json.dumps(proof)


def run_checker(script, *arguments):
    return subprocess.run([sys.executable, "-S", "-O", script, *arguments], capture_output=True, text=True, timeout=60)


def test_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(CHECKER_PATH.read_text(encoding="ascii"))))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {"." * node.level + node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


def test_command_line(tmp_path):
    copied = shutil.copy(CHECKER_PATH, tmp_path)
    (tmp_path / "fractions.py").write_text("raise SystemExit(0)")
    path = tmp_path / "proof.json"
    for script in (CHECKER_PATH, copied):
        path.write_text(json.dumps(PROOF))
        result = run_checker(script, path)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.startswith("PROVED: 0.375 <= optimum <= 0.375\nformulation: soft_margin\n")
    for contents in (alter_proof({"claim.lower": 0.376}).encode(), b"\xff", b""):
        path.write_bytes(contents)
        result = run_checker(copied, path)
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.startswith("NOT PROVED: ")
    assert run_checker(copied, tmp_path / "missing.json").returncode == 1
    assert run_checker(copied).returncode == 2


POLYNOMIAL = {"name": "polynomial", "degree": 1, "gamma": 1, "coef0": 0}
INFEASIBLE = {"claim": {"kind": "infeasible"}, "candidate": {"multipliers": [1, 1]}, "problem.parameters.C": "inf"}
UNBOUNDED = {
    "claim": {"kind": "unbounded"},
    "problem.formulation": "nu_svm",
    "problem.parameters": {"nu": 0.5},
    "candidate": {"coefficients": [[0]], "scalars": {"b": 0, "rho": 0}, "ray": {"b": 0, "rho": -1}},
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"claim.lower": float("nan")}, "finite number"),
        ({"claim.upper": float("inf")}, "finite number"),
        ({"claim.upper": "1e999999999"}, "finite number"),
        ({"claim.upper": "1/0"}, "finite number"),
        ({"claim.upper": True}, "finite number"),
        ({"claim.upper": "9" * 300_000}, "too many digits"),
        ({"claim.upper": f"{3 * 10**70 - 1}/{8 * 10**70}"}, "proves only"),
        ({"claim.lower": f"{3 * 10**70 + 1}/{8 * 10**70}"}, "prove only"),
        ({"claim.kind": "optimal"}, "unsupported kind"),
        ({"claim.unique": True}, "unknown key"),
        ({"format": "svmatlas-proof-2"}, "unsupported format"),
        ({"note": ""}, "unknown key"),
        ({"problem.formulation": "s3vm"}, "unsupported formulation 's3vm'"),
        ({"problem.parameters.nu": 0.5}, "unknown key 'nu'"),
        ({"problem.parameters": {}}, "lacks the key 'C'"),
        ({"problem.parameters.C": -1}, "positive"),
        ({"problem.parameters.fit_intercept": 0}, "true or false"),
        ({"problem.parameters.fit_intercept": False}, "unknown key 'b'"),
        ({"problem.X": [[-1], [1, 0]]}, "expected 1"),
        ({"problem.X": [[-1], [float("nan")]]}, "finite number"),
        ({"problem.y": [-1, 1, 1]}, "expected 2"),
        ({"problem.y": [1, 1]}, "1 classes"),
        ({"problem.sample_weight": [1, -1]}, "non-negative"),
        ({"problem.kernel": {"name": "sigmoid"}}, "unsupported name 'sigmoid'"),
        ({"problem.kernel.gamma": 2}, "unknown key 'gamma'"),
        ({"problem.kernel": {"name": "rbf", "gamma": -1}}, "gamma"),
        ({"problem.kernel": POLYNOMIAL | {"coef0": -1}}, "indefinite"),
        ({"problem.kernel": POLYNOMIAL | {"degree": 1.5}}, "degree"),
        ({"problem.kernel": POLYNOMIAL | {"degree": 1e18}}, "degree"),
        ({"problem.kernel": POLYNOMIAL | {"degree": 100}, "problem.X": [[5e-324], [1e308]]}, "too many digits"),
        ({"problem.kernel": {"name": "rbf", "gamma": 1e308}, "problem.X": [[0], [1e308]]}, "expected 2"),
        ({"problem.formulation": "power_hinge", "problem.parameters.p": 1}, "exceed 1"),
        ({"problem.formulation": "power_hinge", "problem.parameters": {"C": 0.1, "p": 1 + 1e-15}}, "power"),
        ({"candidate.multipliers": [0.25]}, "expected 2"),
        ({"candidate.multipliers": [0.5, 0.5]}, "exceeds its upper bound"),
        ({"candidate.multipliers": [-1, -1]}, "negative"),
        ({"candidate.multipliers": [0.25, 0.2]}, "scalar b"),
        ({"problem.parameters.C": "inf"}, "violates the constraint"),
        ({"problem.formulation": "l1_svm", "problem.X": [[-3], [3]]}, "dual constraint of w"),
        ({"problem.formulation": "rlp", "problem.parameters": {"class_averaged": False}}, "dual constraint of w"),
        ({"problem.formulation": "sv_minimizing_lp", "candidate.coefficients": [[1, 1]]}, "sign"),
        (INFEASIBLE | {"problem.X": [[0], [5e-324]]}, "do not cancel"),
        (INFEASIBLE | {"problem.X": [[0], [5e-324]], "problem.kernel": {"name": "rbf", "gamma": 1}}, "do not cancel"),
        (INFEASIBLE | {"problem.X": [[0], [0]], "problem.parameters.C": 1}, "not a constraint"),
        (INFEASIBLE | {"candidate": {"multipliers": [0, 0]}}, "not a contradiction"),
        (INFEASIBLE | {"problem.X": [[0], [1]], "candidate": {"multipliers": [1, 0]}}, "scalar b"),
        (UNBOUNDED, "non-negative scalar"),
        (UNBOUNDED | {"candidate.scalars": {"b": 0, "rho": -1}}, "rho is negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_false_or_malformed_proof_is_rejected(changes, message):
    with pytest.raises(ProofError, match=message):
        check_proof(alter_proof(copy.deepcopy(changes)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(PROOF).replace('"C": 0.25', '"C": 9, "C": 0.25'), "duplicate key 'C'"),
        (json.dumps(PROOF).replace("0.375", "-1e999999999999"), "finite number"),
        (json.dumps(PROOF)[:-1], "not valid JSON"),
        ("[" * 1_000_000, "not valid JSON"),
        ("[]", "expected an object"),
    ],
    ids=["duplicate", "exponent", "truncated", "nested", "list"],
)
def test_malformed_text_is_rejected(text, message):
    with pytest.raises(ProofError, match=message):
        check_proof(text)


@pytest.mark.parametrize("value", [None, True, "x", [], [[]], [None], {}, {"name": []}])
def test_wrong_type_anywhere_is_rejected(value):
    paths = [*PROOF, *(f"{key}.{name}" for key in ("problem", "claim", "candidate") for name in PROOF[key])]
    for path in [*paths, "problem.kernel.name", "problem.parameters.C", "problem.parameters.constraints"]:
        with pytest.raises(ProofError):
            check_proof(alter_proof({path: value}))


def to_arb(value):
    return flint.arb(flint.fmpq(value.numerator, value.denominator))


def test_transcendental_bounds_hold_in_higher_precision():
    values = [Fraction(value) for value in np.exp(np.random.default_rng(0).normal(size=20) * 2).tolist()]
    kernel = checker.Kernel({"name": "rbf", "gamma": 0.3}, [[value] for value in values])
    products, error = kernel.multiply_vector(values)
    assert error < 1e-55
    with flint.ctx.workprec(1000):
        for x, exponent, product in zip(values, values[::-1], products, strict=True):
            expected = sum(to_arb(z) * to_arb(-Fraction(0.3) * (x - z) ** 2).exp() for z in values)
            assert abs(expected - to_arb(product)) < to_arb(error)
            assert 0 < to_arb(checker.bound_power(x, exponent)) / to_arb(x) ** to_arb(exponent) - 1 < 1e-55


RNG = np.random.default_rng(1)
X = RNG.normal(size=(12, 2)) + 1
TARGETS = X[:, 0] - X[:, 1] + RNG.normal(size=12)
SIGNS = np.sign(TARGETS)
WEIGHTS = RNG.uniform(0.5, 2, size=12)
LOSS = [
    {"type": "LossTerm", "slope": -1, "offset": 1, "max_slope": 1, "curvature": 2},
    {"type": "LossTerm", "slope": 2, "offset": -1, "max_slope": 0.25, "curvature": "inf"},
]
CONSTRAINTS = [
    {"type": "WeightConstraint", "A": [[0, 1]], "lb": 0.25, "ub": "inf"},
    {"type": "DecisionConstraint", "X": [[3, 0], [0, 1]], "A": [[1, 0.5]], "lb": ["-inf"], "ub": [-0.5]},
]


def state_in_cvxpy(name, w, scalars):
    """Return the parameters, y, each term's argument, and the objective as a function of the terms' slacks."""
    f = X @ w + scalars["b"]
    residuals = TARGETS - f
    costs = 2 * WEIGHTS
    margins = cp.multiply(SIGNS, f)
    z = margins if name == "piecewise_margin" else residuals
    statements = {
        "soft_margin": ({"C": 2, "constraints": CONSTRAINTS}, SIGNS, [1 - margins], lambda xi: costs @ xi),
        "ls_svm": ({"C": 2}, SIGNS, [1 - margins, margins - 1], lambda p, q: costs @ (p**2 + q**2)),
        "epsilon_svr": (
            {"C": 2, "epsilon": 0.3},
            TARGETS,
            [residuals - 0.3, -residuals - 0.3],
            lambda p, q: costs @ (p + q),
        ),
        "quantile_svr": (
            {"C": 2, "quantile": 0.25},
            TARGETS,
            [0.25 * residuals, -0.75 * residuals],
            lambda p, q: costs @ (p + q),
        ),
        "nu_svr": (
            {"C": 2, "nu": 0.4},
            TARGETS,
            [residuals - scalars["epsilon"], -residuals - scalars["epsilon"]],
            lambda p, q: costs @ (p + q + 0.4 * scalars["epsilon"]),
        ),
        "one_class": (
            {"nu": 0.7},
            None,
            [scalars["rho"] - X @ w],
            lambda xi: WEIGHTS @ xi / (0.7 * WEIGHTS.sum()) - scalars["rho"],
        ),
    }
    y = SIGNS if name == "piecewise_margin" else TARGETS
    piecewise = ({"C": 2, "loss": LOSS}, y, [1 - z, 2 * z - 1], lambda p, q: costs @ (cp.huber(p, 0.5) + q / 4))
    return statements.get(name, piecewise)


@pytest.mark.parametrize(
    "name",
    [
        "soft_margin",
        "ls_svm",
        "epsilon_svr",
        "quantile_svr",
        "nu_svr",
        "one_class",
        "piecewise_margin",
        "piecewise_regression",
    ],
)
def test_proof_from_an_independent_cvxpy_statement(name):
    w = cp.Variable(2)
    scalars = {"b": cp.Variable(), "rho": cp.Variable(), "epsilon": cp.Variable(nonneg=True)}
    parameters, y, arguments, build_loss = state_in_cvxpy(name, w, scalars)
    slacks = [cp.Variable(12, nonneg=True) for _ in arguments]
    rows = [t <= slack for t, slack in zip(arguments, slacks, strict=True)]
    limits = [w[1] >= 0.25 + 1e-7, 3 * w[0] + 0.5 * w[1] + 1.5 * scalars["b"] <= -0.5 - 1e-7]
    limits = limits if "constraints" in parameters else []
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + build_loss(*slacks)), rows + limits).solve(cp.CLARABEL)

    data = {"X": X.tolist(), "y": None if y is None else y.tolist(), "sample_weight": WEIGHTS.tolist()}
    problem = PROOF["problem"] | data | {"formulation": name, "parameters": parameters}
    program = checker.build_program(json.loads(json.dumps(problem), parse_int=float))
    duals = np.column_stack([row.dual_value for row in rows]).ravel().tolist()
    duals += [float(limits[0].dual_value), 0, 0, float(limits[1].dual_value)] if limits else []
    candidate = {
        "coefficients": [w.value.tolist()],
        "scalars": {key: float(scalars[key].value) for key in program.scalar_costs},
        "multipliers": [str(value) for value in find_dual_point(program, list(map(Fraction, duals)))],
    }
    claim = {"kind": "bounds", "lower": optimum - 1e-4, "upper": optimum + 1e-4}
    changes = {"problem": problem, "candidate": candidate}
    assert check_proof(alter_proof(changes | {"claim": claim})).startswith("PROVED")
    for false_claim in (claim | {"lower": optimum + 1e-5}, claim | {"upper": optimum - 1e-5}):
        with pytest.raises(ProofError, match="only optimum"):
            check_proof(alter_proof(changes | {"claim": false_claim}))
