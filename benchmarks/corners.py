"""The verifiers, MSVM and S3VM at extreme C and gamma: python benchmarks/corners.py DATA_DIRECTORY

Each job runs once, after a small warm-up, on 200 and on 2,000 rows of spambase (`MSVM`: of segment) with a Gaussian
kernel. The usual setting is C = 10 and gamma = 1/d. `S3VM` gets a tenth of the labels. An asterisk marks a result that
is not certified, or not proved.
"""

import sys
import time
import warnings

import svmatlas as sa
from datasets import load_preprocessed

PARAMETER_SETTINGS = {"usual": (10, 1), "C = 10,000": (1e4, 1), "gamma / 1,000": (10, 1e-3), "gamma × 100": (10, 100)}


def is_gap_proved(problem):
    return sa.prove(problem, sa.solve(problem)).gap <= 1e-6


def build_s3vm(X, y, **keywords):
    labeled_count = len(y) // 10
    return sa.S3VM(X[:labeled_count], y[:labeled_count], X_unlabeled=X[labeled_count:], **keywords)


JOBS = {
    "`crosscheck`": ("spambase", sa.SoftMargin, lambda problem: sa.crosscheck(problem).ok),
    "`uniqueness`": ("spambase", sa.SoftMargin, sa.uniqueness),
    "`prove`": ("spambase", sa.SoftMargin, is_gap_proved),
    "`leave_one_out`": ("spambase", sa.SoftMargin, sa.leave_one_out),
    "`MSVM`": ("segment", sa.MSVM, lambda problem: sa.solve(problem).status == "optimal"),
    "`S3VM`": ("spambase", build_s3vm, lambda problem: sa.solve(problem).status == "optimal"),
}


def time_job(job, problem):
    """Return a table cell: the seconds that `job` takes, with an asterisk or the error type if it fails."""
    start = time.perf_counter()
    try:
        annotation = "" if job(problem) is not False else "\\*"
    except sa.SvmAtlasError as error:
        annotation = f" ({type(error).__name__})"
    return f"{time.perf_counter() - start:.2g}{annotation}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| Job | Rows | {' | '.join(PARAMETER_SETTINGS)} |\n|---|{'--:|' * (1 + len(PARAMETER_SETTINGS))}")
    for title, (name, formulation, job) in JOBS.items():
        X, y = load_preprocessed(sys.argv[1], name, binary=False)
        job(formulation(X[:50], y[:50], kernel=sa.RBF(1 / X.shape[1])))
        for row_count in (200, 2000):
            settings = (
                {"C": C, "kernel": sa.RBF(gamma_factor / X.shape[1])} for C, gamma_factor in PARAMETER_SETTINGS.values()
            )
            cells = [time_job(job, formulation(X[:row_count], y[:row_count], **keywords)) for keywords in settings]
            print(f"| {title} | {row_count:,} | {' | '.join(cells)} |", flush=True)
