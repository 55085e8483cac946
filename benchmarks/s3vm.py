"""S3VM: proofs beside SCIP, and local search at scale beside the supervised SVM.

python benchmarks/s3vm.py DATA [INSTANCES]

DATA holds s3vm/*.npz and the larger sets. INSTANCES is a JSON list of instances, each with its rows and
parameters; without it, instances of the same shapes are drawn at random.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import svmatlas as sa
from datasets import load_dataset, standardize_columns

SHAPES = [  # data, labelled, unlabelled, C, gamma
    ("2moons", 4, 40, 10.0, 2.0),
    ("2moons", 4, 200, 10.0, 2.0),
    ("art100", 10, 40, 1.0, None),
    ("heart", 26, 30, 1.0, 1 / 13),
    ("art100", 10, 90, 1.0, None),
    ("heart", 26, 60, 1.0, 1 / 13),
]
SEARCH_TIMEOUT_SECONDS = 12
SCIP_TIMEOUT_SECONDS = 2
LOCAL_SEARCH_TIMEOUT_SECONDS = 5


def split_rows(y, labeled_count, unlabeled_count):
    """Draw the indices of the labelled rows, half from each class, and of the unlabelled rows."""
    order = np.random.default_rng(0).permutation(len(y))
    labeled_rows = np.concatenate([order[y[order] == label][: labeled_count // 2] for label in np.unique(y)])
    return labeled_rows, order[~np.isin(order, labeled_rows)][:unlabeled_count]


def draw_problem(X, y, labeled_count, unlabeled_count, **keywords):
    labeled_rows, unlabeled_rows = split_rows(y, labeled_count, unlabeled_count)
    positive_count = int(np.sum(y[unlabeled_rows] == y.max()))
    return sa.S3VM(
        X[labeled_rows],
        y[labeled_rows],
        X_unlabeled=X[unlabeled_rows],
        balance=(positive_count, positive_count),
        **keywords,
    ), y[unlabeled_rows]


def generate_instances(data_directory, instance_path):
    if instance_path is None:
        for name, labeled_count, unlabeled_count, C, gamma in SHAPES:
            X, y, _ = load_dataset(data_directory / "s3vm", name)
            kernel = sa.RBF(gamma) if gamma else sa.Linear()
            problem, _ = draw_problem(X, y, labeled_count, unlabeled_count, C=C, kernel=kernel)
            yield f"{name}-{labeled_count}-{unlabeled_count}", problem
        return
    for case in json.loads(Path(instance_path).read_text(encoding="utf-8"))["instances"]:
        X, y, _ = load_dataset(data_directory / "s3vm", case["data"])
        gamma = case["params"]["kernel"].get("gamma")
        keywords = case["params"] | {"kernel": sa.RBF(gamma) if gamma else sa.Linear()}
        yield case["id"], sa.S3VM(X[case["labeled"]], y[case["labeled"]], X_unlabeled=X[case["unlabeled"]], **keywords)


def solve_with_scip(problem):
    """Return whether SCIP proves optimality without bounds from our branch and bound, and its seconds."""
    import cvxpy as cp

    program = problem.primal()
    start = time.perf_counter()
    try:
        program.solve("SCIP", scip_params={"limits/time": SCIP_TIMEOUT_SECONDS})
    except cp.SolverError:
        return False, time.perf_counter() - start
    return program.status == "optimal", time.perf_counter() - start


def compare_global_solves(data_directory, instance_path):
    for name, problem in generate_instances(data_directory, instance_path):
        solution = sa.solve(problem, time_limit=SEARCH_TIMEOUT_SECONDS)
        is_proved, seconds = solve_with_scip(problem)
        bounds = f"[{solution.certificate.lower:.5f}, {solution.certificate.upper:.5f}]"
        ratio = (
            f"{'' if is_proved else 'over '}{seconds / solution.seconds:.1f}x" if solution.status == "optimal" else "-"
        )
        scip_summary = f"SCIP {'proved' if is_proved else 'unproved'} {seconds:.1f} s"
        summary = f"{solution.status:<8} {bounds:<22} {solution.seconds:5.2f} s"
        print(f"{name:<14} {summary}   {scip_summary:<20} {ratio}", flush=True)


def generate_large_data_sets(data_directory):
    from sklearn.datasets import make_moons

    yield "moons", *make_moons(5100, noise=0.2, random_state=0), sa.RBF(2.0)
    X, y, _ = load_dataset(data_directory, "svmguide1")
    yield "svmguide1", standardize_columns(X), y, sa.RBF(0.25)


def compare_accuracies(data_directory):
    for name, X, y, kernel in generate_large_data_sets(data_directory):
        problem, true_labels = draw_problem(X, y, 100, 5000, C=10.0, C_unlabeled=1.0, kernel=kernel)
        solution = sa.solve(problem, time_limit=LOCAL_SEARCH_TIMEOUT_SECONDS)
        supervised = sa.solve(sa.SoftMargin(problem.X, problem.y, C=problem.C, kernel=kernel))
        accuracies = (
            np.mean(solution.labels == true_labels),
            np.mean(supervised.predict(problem.X_unlabeled) == true_labels),
        )
        print(
            f"{name:<14} 100 + {len(true_labels)} rows: "
            f"objective {solution.objective:.6g} in {solution.seconds:.1f} s, "
            f"accuracy {accuracies[0]:.1%}, supervised {accuracies[1]:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sa.solve(sa.S3VM([[-3], [4]], [-1, 1], X_unlabeled=np.linspace(-2, 2, 12)[:, None], balance=(3, 9)))  # compile
    compare_global_solves(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
    compare_accuracies(Path(sys.argv[1]))
