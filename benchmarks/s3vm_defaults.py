"""The accuracy of S3VC's defaults and of their alternatives, relative to SVC on the labelled rows alone.

python benchmarks/s3vm_defaults.py DATA [--seeds N] [--work-limit UNITS] [--settings NAME ...]

DATA holds s3vm/*.npz and the sets in OTHER_SETS. A trial draws up to 250 rows, keeps 10 or 30 of their labels, and
scores `predict` on the rest, with a Gaussian or a linear kernel. Even seeds stratify the labelled rows by class, and
odd seeds draw them at random. The search ends at a work limit, so the results repeat.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import svmatlas as sa
from datasets import list_datasets, load_dataset, standardize_columns
from svmatlas.learn.semi_supervised import compute_balance
from svmatlas.solvers.branch_and_bound import nodes

OTHER_SETS = ("banana", "ionosphere", "pima", "spambase", "svmguide1", "svmguide3")
ROW_COUNT = 250
LABELED_COUNTS = (10, 30)
KERNELS = ("rbf", "linear")
FIRST_SEED = 100
UNLABELED = -1


def build_settings(labels, unlabeled_count):
    """The keywords of S3VC for each setting, given the 0/1 labels of the labelled rows."""
    settings = {"default": {}, "unbalanced": {"balance": None, "C_unlabeled": 1.0}}
    for standard_errors in (0, 1):
        balance = compute_balance(labels.mean(), len(labels), unlabeled_count, standard_errors)
        settings[f"{standard_errors} s.e."] = {"balance": balance}
    settings["C*=C"] = {"C_unlabeled": 1.0}
    settings["C*=0.3l/u"] = {"C_unlabeled": 0.3 * len(labels) / unlabeled_count}
    return settings


def draw_rows(y, labeled_count, seed):
    """The indices of the labelled rows, which hold both classes, and of the unlabelled rows."""
    rng = np.random.default_rng([seed, labeled_count])
    while True:
        rows = rng.permutation(len(y))[:ROW_COUNT]
        labeled = rows[:labeled_count]
        if seed % 2 == 0:
            positive_count = round(labeled_count * y.mean())
            positives = rows[y[rows] == 1][:positive_count]
            labeled = np.append(positives, rows[y[rows] == 0][: labeled_count - positive_count])
        if np.ptp(y[labeled]):
            return labeled, rows[~np.isin(rows, labeled)]


def run_trial(X, y, labeled, unlabeled, kernel, setting_names):
    """One record for each setting: its accuracy gain over SVC in points, and whether it predicts a single class."""
    baseline = sa.SVC(kernel=kernel).fit(X[labeled], y[labeled]).score(X[unlabeled], y[unlabeled])
    rows = np.append(labeled, unlabeled)
    partial_labels = np.append(y[labeled], np.full(len(unlabeled), UNLABELED))
    settings = build_settings(y[labeled], len(unlabeled))
    for name in setting_names or settings:
        predicted = sa.S3VC(kernel=kernel, **settings[name]).fit(X[rows], partial_labels).predict(X[unlabeled])
        gain = 100 * (np.mean(predicted == y[unlabeled]) - baseline)
        yield {"setting": name, "gain": gain, "is_constant": np.ptp(predicted) == 0}


def run_trials(data_directory, seed_count, setting_names):
    sources = [(data_directory / "s3vm", name) for name in list_datasets(data_directory / "s3vm")]
    sources += [(data_directory, name) for name in OTHER_SETS]
    for directory, name in sources:
        X, labels, _ = load_dataset(directory, name)
        X = standardize_columns(X)
        y = (labels == labels.max()).astype(int)
        for seed, labeled_count, kernel in product(range(FIRST_SEED, FIRST_SEED + seed_count), LABELED_COUNTS, KERNELS):
            for record in run_trial(X, y, *draw_rows(y, labeled_count, seed), kernel, setting_names):
                yield record | {"data": name}


def print_summary(records):
    gains = records.pivot_table("gain", "data", "setting", sort=False)
    by_setting = records.groupby("setting")
    gains.loc["mean"] = by_setting["gain"].mean()
    gains.loc["standard error"] = by_setting["gain"].sem()
    gains.loc["single-class fits"] = by_setting["is_constant"].sum()
    gains.loc["trials"] = by_setting.size()
    print(gains.round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--work-limit", type=float, default=0.2, help=f"a default fit has {nodes.WORK_LIMIT:g}")
    parser.add_argument("--settings", nargs="+", help="the columns to compute; all by default")
    arguments = parser.parse_args()
    nodes.WORK_LIMIT = arguments.work_limit
    warnings.simplefilter("ignore", sa.NotCertifiedWarning)
    print_summary(pd.DataFrame(run_trials(arguments.data_directory, arguments.seeds, arguments.settings)))
