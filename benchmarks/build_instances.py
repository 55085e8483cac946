"""Build the test set in verify/instances/: the generated data, and an index with bounds from `prove`.

    python benchmarks/build_instances.py

Stored arrays are never redrawn. An instance whose problem changes under an existing name gets the next version.
"""

import itertools
import json
import math
from fractions import Fraction

import numpy as np
import svmatlas as sa
from svmatlas.solvers.solve import solve_without_warning
from svmatlas.verify.instances import catalogue, data_sets
from svmatlas.verify.problem_file import encode_value

MAX_PROVED_GAP = 1e-7
INF = math.inf
DEFINING_KEYS = ("formulation", "data_set", "kernel", "parameters", "checksum")


def generate_data_sets():
    """Return (X, y) or (X, y, sample_weight) by name. Random values are multiples of 1/256, which compress well."""
    rng = np.random.default_rng(2001)

    def quantize_values(values):
        return np.rint(values * 256) / 256

    def draw_blobs(row_count, feature_count, distance, class_count=2):
        y = np.arange(row_count) % class_count
        centers = rng.normal(size=(class_count, feature_count))
        centers *= distance / np.linalg.norm(centers[0] - centers[1])
        return quantize_values(centers[y] + rng.normal(size=(row_count, feature_count))), y

    def draw_rings(row_count):
        X = quantize_values(rng.normal(size=(row_count, 2)))
        return X, np.hypot(*X.T) + 0.15 * rng.normal(size=row_count) > 1.15

    def draw_curve(row_count, feature_count, noise):
        X = quantize_values(rng.uniform(-2, 2, (row_count, feature_count)))
        return X, quantize_values(np.sin(2 * X[:, 0]) + X[:, -1] / 2 + noise)

    X, y = draw_blobs(120, 4, 2.0)
    levels = np.array(list(itertools.product(range(4), range(4), range(3), range(3), range(3))))
    one_hot = np.hstack([np.eye(column.max() + 1)[column] for column in levels.T])
    outlier = X.copy()
    outlier[0, 1] = 9999
    curve_X, curve_y = draw_curve(150, 2, 0.2 * rng.normal(size=150))
    return {
        "two_points": ([[0], [2]], [-1, 1]),
        "xor": ([[-1, -1], [1, 1], [-1, 1], [1, -1]], [1, 1, -1, -1]),
        "square": ([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]),
        "conflict": ([[0], [1], [1], [2]], [-1, -1, 1, 1]),
        "zeros": (np.zeros((6, 2)), [-1, 1] * 3),
        "three_points": ([[0], [1], [3]], [0, 1, 2]),
        "constant_target": ([[0], [1], [2], [3]], [5, 5, 5, 5]),
        "overlap": (X, y),
        "repeated": (np.vstack([X[:60]] * 2), np.concatenate([y[:60], y[:50], 1 - y[50:60]])),
        "weighted": (X, y, 2.0 ** rng.integers(-10, 11, 120) * (np.arange(120) % 7 > 0)),
        "offset": (X + 2.0**20, y),
        "units": (X * 2.0 ** np.array([-12, 0, 6, 12]), y),
        "outlier": (outlier, y),
        "low_rank": (X[:, :2] @ rng.integers(-3, 4, (2, 20)), y),
        "wide": draw_blobs(40, 300, 3.0),
        "separable": draw_blobs(100, 5, 8.0),
        "rare_class": (draw_blobs(400, 4, 0.01)[0] + 2.0 * (np.arange(400) < 8)[:, None], np.arange(400) < 8),
        "rings": draw_rings(300),
        "parity": (one_hot, levels[:, :3].sum(axis=1) % 2),
        "five_classes": draw_blobs(150, 3, 3.0, class_count=5),
        "rings_2000": draw_rings(2000),
        "blobs_3000": draw_blobs(3000, 10, 3.0),
        "curve": (curve_X, curve_y),
        "curve_offset": (curve_X, curve_y + 2.0**20),
        "curve_repeated": (np.vstack([curve_X[:50]] * 2), curve_y[:100]),
        "heavy_tails": draw_curve(200, 3, rng.standard_cauchy(200)),
        "curve_2000": draw_curve(2000, 4, 0.1 * rng.normal(size=2000)),
    }


DATA_TAGS = {
    "zeros": ["zero_features"],
    "constant_target": ["constant_target"],
    "weighted": ["weights"],
    "offset": ["offset"],
    "curve_offset": ["offset"],
    "units": ["badly_scaled"],
    "breast_cancer": ["badly_scaled"],
    "wine:binary": ["badly_scaled"],
    "diabetes": ["badly_scaled"],
    "outlier": ["outliers"],
    "heavy_tails": ["outliers"],
    "low_rank": ["rank_deficient"],
    "parity": ["rank_deficient", "one_hot"],
    "rare_class": ["imbalanced"],
}
LINEAR = {"name": "linear"}
QUADRATIC = {"name": "polynomial", "degree": 2, "gamma": 1.0, "coef0": 1.0}
CUBIC = {"name": "polynomial", "degree": 3, "gamma": 0.125, "coef0": 0.5}
CANCER = "breast_cancer:standardized"
DIABETES = "diabetes:standardized"
HUBER_HINGE = [sa.LossTerm(-1, 1, 1, 2)]
RAMPED_HINGE = [sa.LossTerm(-1, 1), sa.LossTerm(-1, 0, INF, 2)]
HUBER = [sa.LossTerm(1, 0, 1, 1), sa.LossTerm(-1, 0, 1, 1)]
ASYMMETRIC = [sa.LossTerm(1, -0.25, 4), sa.LossTerm(-1, 0, INF, 1)]
LOSS_NAMES = {"huber_hinge": HUBER_HINGE, "ramped_hinge": RAMPED_HINGE, "huber": HUBER, "asymmetric": ASYMMETRIC}


def make_rbf_kernel(gamma):
    return {"name": "rbf", "gamma": gamma}


def generate_specifications():
    """Yield (formulation, data set, kernel, parameters)."""
    tiny = [
        ("two_points", LINEAR),
        ("square", LINEAR),
        ("xor", LINEAR),
        ("xor", QUADRATIC),
        ("conflict", make_rbf_kernel(1.0)),
    ]
    typical = [
        ("overlap", LINEAR),
        ("rings", make_rbf_kernel(1.0)),
        ("wine:standardized:binary", CUBIC),
        (CANCER, make_rbf_kernel(0.03125)),
    ]
    difficult = [(name, LINEAR) for name in ("repeated", "weighted", "offset", "units", "outlier", "low_rank", "wide")]
    large = [("rings_2000", make_rbf_kernel(2.0)), ("blobs_3000", LINEAR), ("digits:binary", make_rbf_kernel(2.0**-10))]
    curves = [
        ("curve", LINEAR),
        ("curve", make_rbf_kernel(1.0)),
        ("heavy_tails", CUBIC),
        (DIABETES, make_rbf_kernel(0.125)),
    ]
    difficult_curves = [(name, LINEAR) for name in ("constant_target", "curve_offset", "curve_repeated", "diabetes")]
    large_curves = [("curve_2000", make_rbf_kernel(0.25))]
    separable = [
        ("separable", LINEAR),
        ("wide", LINEAR),
        ("rings", make_rbf_kernel(64.0)),
        (CANCER, LINEAR),
        (CANCER, make_rbf_kernel(0.125)),
    ]
    other = [
        ("zeros", LINEAR),
        ("rare_class", make_rbf_kernel(0.25)),
        ("parity", make_rbf_kernel(0.25)),
        ("breast_cancer", LINEAR),
    ]
    multiclass = [
        ("three_points", LINEAR),
        ("iris", LINEAR),
        ("five_classes", make_rbf_kernel(0.5)),
        ("wine:standardized", CUBIC),
    ]
    points = [
        ("square", LINEAR),
        ("overlap", LINEAR),
        ("offset", LINEAR),
        ("rings", make_rbf_kernel(0.5)),
        ("repeated", CUBIC),
    ]
    unlabeled = [[0.5, 0.25], [1.5, 0.5], [1.0, 2.0], [0.75, -1.0], [3.0, 0.0]]
    groups = [
        ("hard_margin", [*tiny, *separable, ("overlap", LINEAR), ("offset", LINEAR)], [{}]),
        ("soft_margin", tiny + typical + difficult + other + large, [{"C": 1.0}]),
        ("soft_margin", typical + difficult[:1] + other[1:], [{"C": 2.0**-10}, {"C": 1024.0}]),
        (
            "soft_margin",
            [("overlap", LINEAR), ("rings", make_rbf_kernel(2.0**-7)), ("rings", make_rbf_kernel(1.0))],
            [{"C": 2.0**17}],
        ),
        ("soft_margin", [("two_points", LINEAR), ("square", LINEAR)], [{"C": 0.0625}]),
        ("soft_margin", typical[:2], [{"C": 1.0, "fit_intercept": False}]),
        ("squared_hinge", tiny[2:] + typical + difficult[:4] + large[:2], [{"C": 1.0}]),
        ("squared_hinge", typical[:2], [{"C": 1024.0}]),
        ("power_hinge", tiny[:1] + typical[:3], [{"C": 1.0, "p": 1.5}, {"C": 8.0, "p": 3.0}]),
        ("nu_svm", tiny + typical + difficult[:4] + large[:2], [{"nu": 0.5}]),
        ("nu_svm", [*typical[:2], ("rare_class", LINEAR)], [{"nu": 0.125}]),
        ("ls_svm", tiny[2:] + typical + difficult[1:3] + large[1:2], [{"C": 1.0}]),
        ("piecewise_margin", typical, [{"loss": HUBER_HINGE}, {"C": 16.0, "loss": RAMPED_HINGE}]),
        ("l1_svm", tiny[1:3] + typical[:2] + difficult + [(CANCER, LINEAR)] + large[1:2], [{"C": 1.0}]),
        ("l1_svm", tiny[2:3] + separable[:2], [{"C": INF}]),
        ("rlp", tiny[:3] + typical[:1] + difficult[:4] + large[1:2], [{}]),
        ("rlp", [("rare_class", LINEAR)], [{"class_averaged": True}]),
        ("sv_minimizing_lp", tiny + typical + difficult[:2], [{"C": 4.0}]),
        ("msvm", multiclass, [{"C": 1.0}, {"C": 64.0, "regularizer": "pairwise"}]),
        ("msvm", multiclass[:2], [{"C": INF}]),
        ("msvm", [("digits:400", make_rbf_kernel(2.0**-10))], [{"C": 1.0}]),
        ("enclosing_sphere", points, [{}, {"C": 0.0625}]),
        ("one_class", points + large[:1], [{"nu": 0.125}]),
        ("one_class", points[3:], [{"nu": 0.875}]),
        (
            "s3vm",
            [("square", LINEAR), ("square", make_rbf_kernel(0.5))],
            [{"X_unlabeled": unlabeled, "C": C} for C in (0.5, 16.0)],
        ),
        ("s3vm", [("square", LINEAR)], [{"X_unlabeled": unlabeled, "C": 1.0, "balance": [4, 4]}]),
        ("epsilon_svr", curves + difficult_curves + large_curves, [{"C": 1.0, "epsilon": 0.125}]),
        ("epsilon_svr", curves, [{"C": 1024.0, "epsilon": 0.0}]),
        ("nu_svr", curves + difficult_curves + large_curves, [{"C": 1.0, "nu": 0.25}]),
        ("quantile_svr", curves + difficult_curves[1:3], [{"C": 4.0, "quantile": 0.875}]),
        ("piecewise_regression", curves, [{"loss": HUBER}, {"C": 16.0, "loss": ASYMMETRIC}]),
    ]
    for formulation, cases, parameter_sets in groups:
        for (data_set, kernel), parameters in itertools.product(cases, parameter_sets):
            yield formulation, data_set, kernel, parameters


def format_name(formulation, data_set, kernel, parameters):
    settings = {"gamma": kernel["gamma"]} if kernel["name"] == "rbf" and kernel["gamma"] != 1 else {}
    settings |= {name: value for name, value in parameters.items() if name != "X_unlabeled"}
    if "loss" in settings:
        settings["loss"] = next(name for name, loss in LOSS_NAMES.items() if loss is settings["loss"])
    if "balance" in settings:
        settings["balance"] = "{}-{}".format(*settings["balance"])
    short_floats = {name: f"{value:.3g}" for name, value in settings.items() if isinstance(value, float) and value < 1}
    words = [f"{name}={value}" for name, value in (settings | short_floats).items()]
    kernel_name = f"poly{kernel['degree']}" if kernel["name"] == "polynomial" else kernel["name"]
    words = [word.removesuffix(".0") for word in words]
    return "/".join([formulation, data_set.replace(":", "-"), ",".join([kernel_name, *words])])


def prove_bounds(problem, solution):
    """Return exact bounds. An S3VM's are the least over its admissible labellings."""
    if problem.has_dual:
        proof = sa.prove(problem, solution)
        return proof.lower, proof.upper
    labelings = problem.labelings()
    proofs = [sa.prove(labelings.convex(signs)) for signs in labelings]
    return min(proof.lower for proof in proofs), min(proof.upper for proof in proofs)


def round_outward(value, direction):
    rounded = float(value)
    return rounded if (Fraction(rounded) - value) * direction >= 0 else math.nextafter(rounded, direction * INF)


def list_tags(entry, problem, solution):
    row_count, feature_count = problem.X.shape
    C = entry["parameters"].get("C", 1.0)
    conditions = {
        "tiny": row_count <= 10,
        "large": row_count >= 1000,
        "wide": feature_count > row_count,
        "duplicates": len(np.unique(problem.X, axis=0)) < row_count,
        "hard_constraints": problem.is_hard,
        "large_C": C != "inf" and C >= 1000,
        "small_C": C != "inf" and C <= 1e-3,
        "zero_optimum": entry["upper"] == 0,
        "nonconvex": not problem.has_dual,
    }
    if solution.status == "optimal" and problem.has_dual and row_count <= 600:
        optima = sa.uniqueness(problem, solution)
        conditions |= {"non_unique_primal": not optima.primal_unique, "non_unique_dual": not optima.dual_unique}
    return sorted([*DATA_TAGS.get(entry["data_set"], []), *(tag for tag, holds in conditions.items() if holds)])


def build_entry(formulation, data_set, kernel, parameters):
    entry = {"name": format_name(formulation, data_set, kernel, parameters), "version": 1}
    entry |= {"formulation": formulation, "data_set": data_set, "kernel": kernel}
    entry["parameters"] = {name: encode_value(value) for name, value in parameters.items()}
    entry["checksum"] = data_sets.load_data_set(data_set).compute_checksum()
    problem = catalogue.build_problem(entry)
    solution = solve_without_warning(problem, tol=1e-9)
    if solution.witness is not None:
        assert solution.witness.variables.get("is_exact", True), entry["name"]
        entry |= {"status": solution.status} | dict.fromkeys(("lower", "upper"), str(solution.objective))
    else:
        lower, upper = prove_bounds(problem, solution)
        if not upper - lower <= MAX_PROVED_GAP * max(abs(lower), abs(upper), 1e-20):
            print(f"{entry['name']}: the proved bounds {float(lower)!r} and {float(upper)!r} are far apart")
        entry |= {"status": "optimal", "lower": round_outward(lower, -1), "upper": round_outward(upper, 1)}
    return entry | {"row_count": problem.X.shape[0], "tags": list_tags(entry, problem, solution)}


def write_generated_data():
    arrays = {
        f"{name}.{field}": np.asarray(values, dtype=np.float64)
        for name, fields in generate_data_sets().items()
        for field, values in zip(data_sets.DataSet._fields, fields, strict=False)
    }
    if data_sets.GENERATED_DATA_PATH.exists():
        with np.load(data_sets.GENERATED_DATA_PATH) as archive:
            arrays |= archive
    np.savez_compressed(data_sets.GENERATED_DATA_PATH, **arrays)


def main():
    write_generated_data()
    lines = catalogue.INDEX_PATH.read_text(encoding="utf-8").splitlines() if catalogue.INDEX_PATH.exists() else []
    previous_entries = {entry["name"]: entry for entry in map(json.loads, lines)}
    entries = sorted(itertools.starmap(build_entry, generate_specifications()), key=lambda entry: entry["name"])
    assert len({entry["name"] for entry in entries}) == len(entries)
    for entry in entries:
        previous = previous_entries.get(entry["name"], entry)
        entry["version"] = previous["version"] + any(entry[key] != previous[key] for key in DEFINING_KEYS)
    catalogue.INDEX_PATH.write_text("".join(json.dumps(entry) + "\n" for entry in entries), encoding="utf-8")
    print(f"{len(entries)} instances")


if __name__ == "__main__":
    main()
