"""CPU seconds for `uniqueness` on 2,000 real rows with duplicates, and for `prove` on 500, beside the solve.

python benchmarks/verifiers.py DATA_DIRECTORY [NAME]
"""

import sys
import time

import numpy as np
import svmatlas as sa
from datasets import load_dataset, standardize_columns


def sample_rows(X, y, row_count):
    """Draw standardised rows, a fifth of them duplicates."""
    rng = np.random.default_rng(0)
    indices = rng.permutation(len(y))[: row_count * 4 // 5]
    indices = np.concatenate([indices, rng.choice(indices, row_count - len(indices))])
    return standardize_columns(X[indices]), y[indices]


def generate_problems(X, y):
    gaussian = sa.RBF(1 / X.shape[1])
    for kernel in (sa.Linear(), gaussian):
        yield sa.SoftMargin(X, y, kernel=kernel)
        yield sa.NuSVM(X, y, nu=0.3, kernel=kernel)
    yield sa.SoftMargin(X, y, kernel=sa.Polynomial(3, 1 / X.shape[1]))
    # Near-duplicate rows make this matrix numerically singular, so it needs a ridge to be provable.
    yield sa.SoftMargin(gaussian(X, X) + 1e-9 * (gaussian(X, X) == 1), y, kernel=sa.Precomputed())
    yield sa.EnclosingSphere(X, C=0.01, kernel=gaussian)
    yield sa.L1SVM(X, y)
    yield sa.RLP(X, y)


def time_call(task, *arguments):
    start = time.process_time()
    result = task(*arguments)
    return result, time.process_time() - start


def compute_all_ranges(problem, solution):
    result = sa.uniqueness(problem, solution)
    str(result)  # computes every range
    return f"case {result.case}, tolerance {result.tolerance:.0e}, {len(result.essential)} essential"


def compute_proved_gap(problem, solution):
    return f"gap {sa.prove(problem, solution).gap:.0e}"


if __name__ == "__main__":
    X, y, _ = load_dataset(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "spambase")
    for name, task, row_count in (("uniqueness", compute_all_ranges, 2000), ("prove", compute_proved_gap, 500)):
        for problem in generate_problems(*sample_rows(X, y, row_count)):
            solution, solve_seconds = time_call(sa.solve, problem)
            kernel = type(problem.kernel).__name__
            result, seconds = time_call(task, problem, solution)
            times = f"{seconds:6.2f} s, solve {solve_seconds:5.2f} s, ratio {seconds / solve_seconds:6.1f}"
            print(f"{name:<10} {problem.name:<16} {kernel:<11} {times}  {result}", flush=True)
