"""Constrained linear SVMs beside Clarabel and ReHLine: python benchmarks/constraints.py [DATA_DIRECTORY]

Each time is the minimum of up to three runs after a warm-up, and includes building the problem. Clarabel gets the same
cvxpy model, once. ReHLine runs at its default tolerance. It has no free intercept, so it gets a constant feature.
"excess" is its model's relative excess over the certified optimum, and "violation" its largest constraint violation.
"""

import argparse
import time
import warnings
from functools import partial
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
import svmatlas as sa
from datasets import list_datasets, load_preprocessed
from scipy import sparse

DEFAULT_DATA_SETS = ("spambase", "ijcnn1", "a9a")
A9A_GROUP_COLUMN = 71  # sex
FAIRNESS_BOUND = 0.1
MAX_RUN_COUNT = 3
MAX_REPEAT_SECONDS = 2
CLARABEL_TIMEOUT_SECONDS = 20
REHLINE_MAX_ITERATIONS = 10_000
COLUMNS = "input", "seconds", "gap", "× unconstrained", "Clarabel", "ratio", "ReHLine", "ratio", "excess", "violation"


def measure_seconds(job, clock, max_run_count=MAX_RUN_COUNT):
    """Return the least time of `job` on `clock`, and its result."""
    times = []
    while len(times) < max_run_count and sum(times) < MAX_REPEAT_SECONDS:
        start = clock()
        result = job()
        times.append(clock() - start)
    return min(times), result


def build_mean_difference(name, X, w):
    """Split the rows by sex in a9a, and otherwise at the median of the feature with the largest weight in `w`."""
    column = X[:, [A9A_GROUP_COLUMN if name == "a9a" else np.abs(w).argmax()]]
    values = (column.toarray() if sparse.issparse(column) else column).ravel()
    is_member = values > np.median(values)
    return is_member / is_member.sum() - ~is_member / (~is_member).sum()


def solve_with_svmatlas(X, y, build_constraint=None):
    return sa.solve(sa.SoftMargin(X, y, constraints=build_constraint and [build_constraint()]))


def solve_with_clarabel(X, y, build_constraint):
    program = sa.SoftMargin(X, y, constraints=[build_constraint()]).primal()
    program.solve(cp.CLARABEL, time_limit=CLARABEL_TIMEOUT_SECONDS)
    return program.status


def solve_with_rehline(X, signs, A, offsets):
    """Return w and b for the hinge loss under A w + offsets ≥ 0."""
    from rehline import ReHLine

    features = np.column_stack([X.toarray() if sparse.issparse(X) else X, np.ones(len(signs))])
    A = np.column_stack([A, np.zeros(len(A))])
    model = ReHLine(U=-signs[None], V=np.ones((1, len(signs))), A=A, b=offsets, max_iter=REHLINE_MAX_ITERATIONS)
    model.fit(features)
    return model.coef_[:-1], model.coef_[-1]


def compare_with_rehline(solution, seconds, A, offsets, clock):
    """Return the last four cells of the row of `solution`, which took `seconds`."""
    if not find_spec("rehline"):
        return [""] * 4
    problem = solution.problem
    peer_seconds, (w, b) = measure_seconds(partial(solve_with_rehline, problem.X, problem.signs, A, offsets), clock)
    objective = w @ w / 2 + np.maximum(1 - problem.signs * (problem.X @ w + b), 0).sum()
    violation = max(-(A @ w + offsets).min(), 0.0)
    excess = objective / solution.objective - 1
    return [f"{peer_seconds:.3g}", f"{peer_seconds / seconds:.1f}", f"{excess:.0e}", f"{violation:.0e}"]


def benchmark_data_set(name, X, y, clock):
    free_seconds, free = measure_seconds(partial(solve_with_svmatlas, X, y), clock)
    mean_difference = build_mean_difference(name, X, free.w)
    normal = mean_difference @ X
    identity = np.eye(X.shape[1])
    cases = {
        "non-negative": (partial(sa.WeightConstraint, identity, lb=0), identity, np.zeros(len(identity))),
        "fairness": (
            partial(sa.DecisionConstraint, X, mean_difference, -FAIRNESS_BOUND, FAIRNESS_BOUND),
            np.array([normal, -normal]),
            np.full(2, FAIRNESS_BOUND),
        ),
    }
    for case, (build_constraint, A, offsets) in cases.items():
        seconds, solution = measure_seconds(partial(solve_with_svmatlas, X, y, build_constraint), clock)
        peer_seconds, status = measure_seconds(partial(solve_with_clarabel, X, y, build_constraint), clock, 1)
        prefix = "> " if status == "user_limit" else ""
        cells = [
            f"{name}, {case}",
            f"{seconds:.3g}",
            f"{solution.certificate.gap:.0e}",
            f"{seconds / free_seconds:.1f}",
        ]
        cells += [f"{prefix}{peer_seconds:.3g}", f"{prefix}{peer_seconds / seconds:.1f}"]
        cells += compare_with_rehline(solution, seconds, A, offsets, clock)
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", nargs="?")
    parser.add_argument("--sets", nargs="+", help="data sets to use instead of the usual ones")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time instead of elapsed time")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = load_preprocessed(None, "digits")
    for rows in (X, sparse.csr_array(X)):  # compile and import once
        build_constraint = partial(sa.DecisionConstraint, X[:2], lb=0, ub=0)
        solve_with_svmatlas(rows, y, build_constraint)
    solve_with_clarabel(X[:100], y[:100], build_constraint)

    available = list_datasets(arguments.data_directory)
    data_sets = arguments.sets or [name for name in DEFAULT_DATA_SETS if name in available] or available
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"| {' | '.join(COLUMNS)} |\n|---{'|--:' * (len(COLUMNS) - 1)}|")
    for name in data_sets:
        benchmark_data_set(name, *load_preprocessed(arguments.data_directory, name), clock)


if __name__ == "__main__":
    main()
