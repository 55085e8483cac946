"""Time and peak memory of `crosscheck` with its defaults: python benchmarks/crosscheck.py DATA_DIRECTORY [--all]

Each case runs once in a new process, after a warm-up that loads the compiled code. C = 1, nu = 0.5 and gamma = 1/d,
on standardised features (a9a's are binary). A regression predicts the label plus noise. Memory is the largest sum of
the resident sizes of the process and its workers, sampled every 50 ms. With --all, every convex formulation runs on
every data set, which takes about an hour.
"""

import argparse
import itertools
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import svmatlas as sa
from datasets import load_dataset, standardize_columns
from svmatlas.core.tasks import REGRESSION

SAMPLING_SECONDS = 0.05
WARM_UP_ROWS = 700
KERNELS = ("linear", "rbf")
SIZES = [("spambase", 3000), ("a9a", 3000), ("ijcnn1", 50_000), ("a9a", 50_000)]
DEFAULT_CASES = [
    ("spambase", 3000, "soft_margin", "linear"),
    ("spambase", 3000, "soft_margin", "rbf"),
    ("spambase", 3000, "squared_hinge", "rbf"),
    ("spambase", 3000, "l1_svm", "rbf"),
    ("a9a", 3000, "epsilon_svr", "rbf"),
    ("a9a", 3000, "one_class", "rbf"),
    ("ijcnn1", 50_000, "soft_margin", "rbf"),
    ("ijcnn1", 50_000, "squared_hinge", "linear"),
    ("a9a", 50_000, "soft_margin", "linear"),
    ("a9a", 50_000, "soft_margin", "rbf"),
]


def build_problem(directory, data_name, row_count, formulation_name, kernel_name):
    X, y, _ = load_dataset(directory, data_name)
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:row_count]
    X = standardize_columns(X)[rows]
    y = y[rows]
    formulation = sa.catalogue[formulation_name]
    kernel = sa.Linear() if kernel_name == "linear" else sa.RBF(1 / X.shape[1])
    if not formulation.task.requires_targets:
        return formulation(X, kernel=kernel)
    if formulation.task is REGRESSION:
        y = y + 0.3 * rng.normal(size=len(y))
    return formulation(X, y, kernel=kernel)


def run_case(directory, data_name, row_count, formulation_name, kernel_name):
    """Print the table cells of one case, except for its memory."""
    sa.solve(build_problem(directory, data_name, WARM_UP_ROWS, formulation_name, kernel_name), time_limit=1)
    problem = build_problem(directory, data_name, int(row_count), formulation_name, kernel_name)
    start = time.perf_counter()
    check = sa.crosscheck(problem)
    seconds = time.perf_counter() - start
    scope = next(row for row in check.rows if row.solver == "clarabel").describe_scope()
    certified_count = sum(row.is_global and row.is_conclusive for row in check.rows)
    cells = [data_name, f"{len(problem.rows):,}", formulation_name, kernel_name, check.outcome, scope, certified_count]
    print(*cells, f"{seconds:.1f}", sep=" | ")


def measure_resident_bytes(process):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            total += member.memory_info().rss
    return total


def measure_case(directory, case):
    """Return the table row of `case`, which runs in a child process."""
    command = [sys.executable, "-W", "ignore", __file__, directory, "--case", *map(str, case)]
    peak_bytes = 0
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, measure_resident_bytes(process))
            time.sleep(SAMPLING_SECONDS)
        cells = process.stdout.read().strip() or f"{case} raised an exception"
    return f"| {cells} | {peak_bytes / 1e9:.2f} |"


def list_all_cases():
    names = [name for name, formulation in sa.catalogue.items() if "dual" in formulation.forms]
    return [(*size, name, kernel) for size, name, kernel in itertools.product(SIZES, names, KERNELS)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--case", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        run_case(arguments.directory, *arguments.case)
        sys.exit()
    print("| Data | Rows | Formulation | Kernel | Outcome | Back ends solved | Certify all rows | Seconds | GB |")
    print("|---|--:|---|---|---|---|--:|--:|--:|")
    for case in list_all_cases() if arguments.all else DEFAULT_CASES:
        print(measure_case(arguments.directory, case), flush=True)
