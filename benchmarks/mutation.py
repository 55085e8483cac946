"""The fraction of mutants of a textbook SMO that `conformance` detects.

python benchmarks/mutation.py [--sample N] [--seed N] [--small]

Every cosmic-ray operator that takes no arguments is applied at every position in `shrinking_smo.py`. A mutant is
relevant if it fails on real data: a solve that the original certifies is not certified, raises, or exceeds its CPU
limit. It is detected if it fails in the same sense on the problems of a default `conformance` run.
"""

import argparse
import difflib
import random
import signal
import time
import warnings
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import svmatlas as sa
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names
from sklearn import datasets
from sklearn.preprocessing import scale
from svmatlas.verify.conformance.generation import generate_examples

SUBJECT_SOURCE = Path(__file__).with_name("shrinking_smo.py").read_text(encoding="utf-8")
CPU_LIMIT_FACTOR = 20  # times the original's CPU time on the same problem
MIN_CPU_SECONDS = 0.25


def load_solver(source):
    namespace = {}
    exec(source, namespace)
    return namespace["solve"]


def generate_mutants():
    """Yield the source of each mutant."""
    for name in operator_names():
        operator_class = get_operator(name)
        if not operator_class.arguments():
            for occurrence in count():
                if (source := mutate_code(SUBJECT_SOURCE, operator_class(), occurrence)) is None:
                    break
                yield source


def build_real_problems():
    """Return problems on the four classification data sets that ship with scikit-learn, quickest first."""
    iris, iris_labels = datasets.load_iris(return_X_y=True)
    wine, wine_labels = datasets.load_wine(return_X_y=True)
    cancer, cancer_labels = datasets.load_breast_cancer(return_X_y=True)
    digits, digit_labels = datasets.load_digits(return_X_y=True)
    cancer_signs = 2 * cancer_labels - 1
    return [
        sa.SoftMargin(iris, 2 * (iris_labels == 2) - 1, C=10),
        sa.SoftMargin(scale(wine), 2 * (wine_labels == 1) - 1, kernel=sa.Polynomial(3, 0.1, 0.5)),
        sa.SoftMargin(scale(iris), 2 * (iris_labels == 1) - 1, C=100, kernel=sa.RBF(0.25)),
        sa.SoftMargin(scale(cancer), cancer_signs, C=0.01, sample_weight=2 - cancer_labels),
        sa.SoftMargin(scale(cancer), cancer_signs, C=10, kernel=sa.RBF(1 / 30)),
        sa.SoftMargin(scale(cancer), cancer_signs),
        sa.SoftMargin(digits / 16, 2 * (digit_labels % 2) - 1, kernel=sa.RBF(0.1)),
    ]


@cache
def measure_cpu_limit(problem):
    solver = load_solver(SUBJECT_SOURCE)
    start = time.process_time()
    answer = solver(problem)
    seconds = time.process_time() - start
    assert sa.certify(problem, **answer).ok, f"The original fails on {problem!r}."
    return max(MIN_CPU_SECONDS, CPU_LIMIT_FACTOR * seconds)


def raise_timeout(*_):
    raise TimeoutError


def find_first_failure(source, problems):
    """Return the kind of the mutant's first failure, or None. A CPU timer makes timeouts independent of load."""

    def solve_with_cpu_limit(problem):
        signal.setitimer(signal.ITIMER_PROF, measure_cpu_limit(problem))
        try:
            return load_solver(source)(problem)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    options = {"max_examples": 0, "max_failures": 1, "shrink": False, "time_limit": float("inf")}
    for failure in sa.conformance(solve_with_cpu_limit, problems=problems, **options).failures:
        return "timeout" if failure.reason.startswith("TimeoutError") else failure.kind
    return None


def format_mutation(source):
    lines = difflib.unified_diff(SUBJECT_SOURCE.splitlines(), source.splitlines(), n=0, lineterm="")
    return "\n".join(list(lines)[2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="test only this many mutants, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of the sample and of the conformance problems")
    parser.add_argument("--small", action="store_true", help="use only the small conformance problems")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # mutants overflow, divide by zero and compare strings by identity
    signal.signal(signal.SIGPROF, raise_timeout)
    mutants = list(dict.fromkeys(generate_mutants()))
    sample = random.Random(arguments.seed).sample(mutants, arguments.sample) if arguments.sample else mutants
    real_problems = build_real_problems()
    examples = generate_examples("soft_margin", arguments.seed)
    generated_problems = [example.problem for example in examples if example.is_small or not arguments.small]
    for problem in real_problems + generated_problems:
        measure_cpu_limit(problem)

    relevant_counts = Counter()
    detected_counts = Counter()
    for source in sample:
        if real_failure := find_first_failure(source, real_problems):
            relevant_counts[real_failure] += 1
            if find_first_failure(source, generated_problems):
                detected_counts[real_failure] += 1
            else:
                print(f"Undetected, {real_failure} on real data:\n{format_mutation(source)}", flush=True)
    print(f"{len(sample)} of {len(mutants)} mutants tested\n\n| On real data | Mutants | Detected |\n|---|--:|--:|")
    for kind, relevant_count in relevant_counts.most_common():
        print(f"| {kind} | {relevant_count} | {detected_counts[kind]} |")
    print(f"| any failure | {relevant_counts.total()} | {detected_counts.total()} |")


if __name__ == "__main__":
    main()
