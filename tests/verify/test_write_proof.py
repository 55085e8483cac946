"""`write_proof`: the checker accepts its tight claims, and rejects every alteration that makes one false."""

import copy
import json
from itertools import cycle

import numpy as np
import pytest
import svmatlas as sa
from sklearn.datasets import load_iris
from svmatlas.verify.check_proof import ProofError, check_proof
from svmatlas.verify.problem_file import decode_problem

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 2))
NOISY = np.where(X[:, 0] + RNG.normal(size=24) > 0, 1, -1)
SEPARABLE = np.where(X[:, 0] > 0.1 * X[:, 1], 1, -1)
THREE_CLASSES = np.digitize(X[:, 0], [-0.5, 0.4])
WEIGHTS = RNG.uniform(0.1, 3, size=24) * (np.arange(24) != 3)
TARGETS = 10 + X[:, 0] + RNG.normal(size=24)
LOSS = [sa.LossTerm(-1, 1, 1, 2), sa.LossTerm(0.5, -1, np.inf, 1), sa.LossTerm(-2, 0)]
KERNELS = {"linear": sa.Linear(), "polynomial": sa.Polynomial(2, 0.7, 0.3), "rbf": sa.RBF([0.6, 1.1])}
CASES = {
    "hard_margin": lambda **options: sa.HardMargin(X, SEPARABLE, **options),
    "soft_margin": lambda **options: sa.SoftMargin(X, NOISY, C=0.7, sample_weight=WEIGHTS, **options),
    "no_intercept": lambda **options: sa.SoftMargin(X, NOISY, fit_intercept=False, class_weight="balanced", **options),
    "all_at_bounds": lambda **options: sa.SoftMargin(X, NOISY, C=1e-3, class_weight="balanced", **options),
    "squared_hinge": lambda **options: sa.SquaredHinge(X, NOISY, C=3, sample_weight=WEIGHTS, **options),
    "power_hinge": lambda **options: sa.PowerHinge(X, NOISY, p=1.7, sample_weight=WEIGHTS, **options),
    "nu_svm": lambda **options: sa.NuSVM(X, SEPARABLE, nu=0.4, sample_weight=WEIGHTS, **options),
    "l1_svm": lambda **options: sa.L1SVM(X, NOISY, C=2, sample_weight=WEIGHTS, **options),
    "hard_l1_svm": lambda **options: sa.L1SVM(X, SEPARABLE, C=np.inf, **options),
    "rlp": lambda **options: sa.RLP(X, NOISY, sample_weight=WEIGHTS, **options),
    "averaged_rlp": lambda **options: sa.RLP(X[np.arange(24) % 20], NOISY, class_averaged=True, **options),
    "sv_minimizing_lp": lambda **options: sa.SVMinimizingLP(X, NOISY, C=2, sample_weight=WEIGHTS, **options),
    "msvm": lambda **options: sa.MSVM(X, np.arange(24) % 3, sample_weight=WEIGHTS, **options),
    "hard_msvm": lambda **options: sa.MSVM(X, THREE_CLASSES, C=np.inf, regularizer="pairwise", **options),
    "hard_sphere": lambda **options: sa.EnclosingSphere(X, **options),
    "soft_sphere": lambda **options: sa.EnclosingSphere(X, C=0.1, sample_weight=WEIGHTS, **options),
    "point_sphere": lambda **options: sa.EnclosingSphere(X, C=0.01, **options),
    "ls_svm": lambda **options: sa.LeastSquaresSVM(X, NOISY, C=2, sample_weight=WEIGHTS, **options),
    "piecewise_margin": lambda **options: sa.PiecewiseMargin(X, NOISY, loss=LOSS, sample_weight=WEIGHTS, **options),
    "piecewise_regression": lambda **options: sa.PiecewiseRegression(X, TARGETS, loss=LOSS, C=2, **options),
    "epsilon_svr": lambda **options: sa.EpsilonRegression(X, TARGETS, epsilon=0.3, sample_weight=WEIGHTS, **options),
    "nu_svr": lambda **options: sa.NuRegression(X, TARGETS, nu=0.4, sample_weight=WEIGHTS, **options),
    "quantile_svr": lambda **options: sa.QuantileRegression(X, TARGETS, quantile=0.7, **options),
    "one_class": lambda **options: sa.OneClass(X + 2, nu=0.3, sample_weight=WEIGHTS, **options),
}
HARD_CASES = {
    "hard_margin": sa.HardMargin,
    "no_intercept": lambda X, y, **options: sa.HardMargin(X, y, fit_intercept=False, **options),
    "l1_svm": lambda X, y, **options: sa.L1SVM(X, y, C=np.inf, sample_weight=WEIGHTS, **options),
    "sv_minimizing_lp": lambda X, y, **options: sa.SVMinimizingLP(X, y, C=np.inf, **options),
    "msvm": lambda X, y, **options: sa.MSVM(X, y + (y > 0) * (np.arange(24) % 2), C=np.inf, **options),
}


@pytest.fixture
def make_proof(tmp_path):
    def write_and_read(problem, solution=None):
        path = tmp_path / "proof.json"
        sa.write_proof(problem, sa.solve(problem) if solution is None else solution, path)
        return json.loads(path.read_text())

    return write_and_read


def is_accepted(proof):
    try:
        return check_proof(json.dumps(proof)).startswith("PROVED")
    except ProofError:
        return False


def assert_tight(proof, solution):
    claim = proof["claim"]
    assert is_accepted(proof)
    assert claim["lower"] <= solution.certificate.upper
    assert claim["upper"] >= solution.certificate.lower
    assert claim["upper"] - claim["lower"] <= 1e-5 * abs(solution.objective) + 1e-20


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("case", CASES)
def test_bounds_are_tight_and_cannot_be_narrowed(case, kernel, make_proof):
    problem = CASES[case](kernel=KERNELS[kernel])
    solution = sa.solve(problem)
    proof = make_proof(problem, solution)
    assert_tight(proof, solution)
    claim = proof["claim"]
    assert not is_accepted(proof | {"claim": claim | {"lower": np.nextafter(claim["lower"], np.inf)}})
    assert not is_accepted(proof | {"claim": claim | {"upper": np.nextafter(claim["upper"], -np.inf)}})
    multipliers = {"multipliers": proof["candidate"]["multipliers"]}
    assert not is_accepted(proof | {"claim": {"kind": "infeasible"}, "candidate": multipliers})


def generate_altered_problems(problem):
    """Yield copies of an encoded problem with one datum or parameter changed."""
    paths = [("X", row, row % 2) for row in range(0, 24, 3)]
    paths += [(key, row) for key in ("y", "sample_weight") if problem[key] for row in range(0, 24, 5)]
    paths += [(key, name) for key in ("parameters", "kernel") for name in problem[key] if name != "name"]
    for *parents, key in paths:
        altered = copy.deepcopy(problem)
        container = altered
        for parent in parents:
            container = container[parent]
        value = container[key]
        if parents == ["y"] and isinstance(value, int):
            container[key] = next(label for label in problem["y"] if label != value)
        elif key == "loss":
            value[0]["offset"] += 0.25
        elif isinstance(value, str):
            container[key] = {"inf": 0.05, "full": "pairwise", "pairwise": "full"}[value]
        elif isinstance(value, int):
            container[key] = not value if isinstance(value, bool) else value + 1
        elif parents == ["sample_weight"]:
            container[key] = 0.0 if problem["formulation"] != "hard_margin" and value else 1.0
        else:
            container[key] = (np.array(value) * 1.25).tolist()
        yield altered


@pytest.mark.parametrize(("case", "kernel"), list(zip(CASES, cycle(KERNELS), strict=False)))
def test_altered_problem_is_rejected_if_the_claim_is_false(case, kernel, make_proof):
    proof = make_proof(CASES[case](kernel=KERNELS[kernel]))
    false_count = 0
    for altered in generate_altered_problems(proof["problem"]):
        solution = sa.solve(decode_problem(altered))
        bounds = solution.certificate
        if solution.witness or bounds.lower > proof["claim"]["upper"] or bounds.upper < proof["claim"]["lower"]:
            false_count += 1
            assert not is_accepted(proof | {"problem": altered})
    assert false_count > 0


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("case", HARD_CASES)
def test_infeasibility(case, kernel, make_proof):
    rows = X[np.arange(24) % 20] if kernel == "rbf" else X
    proof = make_proof(HARD_CASES[case](rows, NOISY, kernel=KERNELS[kernel]))
    assert "the problem is infeasible" in check_proof(json.dumps(proof))
    separable_rows = np.column_stack([proof["problem"]["y"], 0.01 * X[:, 1]]).tolist()
    assert not is_accepted(proof | {"problem": proof["problem"] | {"X": separable_rows}})


def test_unboundedness(make_proof):
    proof = make_proof(sa.NuSVM(X[:4], [0, 1, 1, 1], nu=0.6, kernel=sa.RBF(1)))
    assert "the problem is unbounded" in check_proof(json.dumps(proof))
    proof["problem"]["parameters"]["nu"] = 0.5
    assert not is_accepted(proof)


@pytest.mark.parametrize("kernel", ["linear", "polynomial"])
def test_degenerate_nu(kernel, make_proof):
    claim = make_proof(sa.NuSVM(X, NOISY, nu=0.05, kernel=KERNELS[kernel]))["claim"]
    assert -1e-20 < claim["lower"] <= 0 == claim["upper"]


def test_separable_rlp_has_the_exact_optimum_zero(make_proof):
    rows, labels = load_iris(return_X_y=True)
    claim = make_proof(sa.RLP(rows, labels == 1, kernel=sa.Polynomial(2)))["claim"]
    assert claim["lower"] == claim["upper"] == 0


def test_ill_conditioned_polynomial(make_proof):
    problem = sa.SoftMargin(30 * X + 100, NOISY, C=100, kernel=sa.Polynomial(2))
    solution = sa.solve(problem)
    assert_tight(make_proof(problem, solution), solution)


@pytest.mark.parametrize("case", ["soft_margin", "nu_svm", "rlp", "l1_svm", "msvm", "soft_sphere"])
def test_inaccurate_candidate_gives_true_bounds(case, make_proof):
    problem = CASES[case]()
    solution = sa.solve(problem)
    names = problem.get_variable_shapes().keys() & solution.variables.keys()
    noisy = {name: solution.variables[name] for name in names - {"degenerate"}}
    noisy["alpha"] = noisy["alpha"] + 0.1 * np.random.default_rng(1).normal(size=noisy["alpha"].shape)
    claim = make_proof(problem, noisy)["claim"]
    assert claim["lower"] < solution.certificate.lower <= claim["upper"]


def test_five_hundred_rows(make_proof):
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(500, 10))
    problem = sa.SoftMargin(rows, rows[:, 0] + 0.3 * rng.normal(size=500) > 0, kernel=sa.RBF(0.02), C=10)
    solution = sa.solve(problem)
    assert_tight(make_proof(problem, solution), solution)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (sa.SoftMargin(X @ X.T, NOISY, kernel=sa.Precomputed()), "Precomputed"),
        (sa.L1SVM(X, NOISY, kernel=sa.Sigmoid(1, 0)), "Sigmoid"),
        (sa.S3VM(X, NOISY, X_unlabeled=X[:2]), "s3vm"),
        (sa.NuSVM(X[:5], [0, 0, 1, 1, 1], nu=0.8), "nu = nu_max"),  # the float 0.8 exceeds 4/5
    ],
)
def test_refusal_names_the_cause_and_keeps_the_file(problem, message, tmp_path):
    path = tmp_path / "proof.json"
    path.write_text("earlier")
    with pytest.raises(sa.Unsupported, match=message):
        sa.write_proof(problem, sa.solve(problem), path)
    assert path.read_text() == "earlier"


def test_solution_of_another_problem_gives_no_false_claim(make_proof):
    with pytest.raises(sa.Unsupported, match="Farkas"):
        make_proof(sa.HardMargin(X, SEPARABLE), sa.solve(sa.HardMargin(X, NOISY)))
    with pytest.raises(sa.Unsupported, match="hard constraint"):
        make_proof(sa.HardMargin(X, NOISY), sa.solve(sa.HardMargin(X, SEPARABLE)))
    with pytest.warns(sa.NotCertifiedWarning, match="wider"):
        make_proof(sa.SoftMargin(X, NOISY, C=10), sa.solve(sa.SoftMargin(X, NOISY)))


def test_a_one_class_optimum_of_zero_is_proved(make_proof):
    problem = sa.OneClass(X, nu=0.3)
    assert_tight(make_proof(problem), sa.solve(problem))


MEAN_DIFFERENCE = np.where(X[:, 0] > 0, 1 / np.sum(X[:, 0] > 0), -1 / np.sum(X[:, 0] <= 0))[None]
CONSTRAINTS = {
    "weights": ([sa.WeightConstraint(-np.eye(2), lb=0)], ["linear"]),
    "fairness": ([sa.DecisionConstraint(X, A=MEAN_DIFFERENCE, lb=-0.1, ub=0.1)], KERNELS),
    "new_points": ([sa.DecisionConstraint(X[:2] + 1, ub=-2), sa.DecisionConstraint(X[5:6], lb=-9)], KERNELS),
    "equality": ([sa.DecisionConstraint(X, A=MEAN_DIFFERENCE, lb=0.25, ub=0.25)], ["linear", "polynomial"]),
}


@pytest.mark.parametrize("case", ["soft_margin", "epsilon_svr"])
@pytest.mark.parametrize(("name", "kernel"), [(name, k) for name, (_, kernels) in CONSTRAINTS.items() for k in kernels])
def test_constrained_problems_are_proved(name, kernel, case, make_proof):
    problem = CASES[case](kernel=KERNELS[kernel], constraints=CONSTRAINTS[name][0])
    assert_tight(make_proof(problem), sa.solve(problem))


def test_contradictory_constraints_are_proved_infeasible(make_proof):
    constraints = [sa.DecisionConstraint(X[:1], lb=2), sa.DecisionConstraint(X[:1], ub=1)]
    proof = make_proof(sa.SoftMargin(X, NOISY, constraints=constraints))
    assert proof["claim"] == {"kind": "infeasible"} and is_accepted(proof)
