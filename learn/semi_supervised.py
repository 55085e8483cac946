"""The defaults that `S3VC` and the command line add to `S3VM`. benchmarks/s3vm_defaults.py measures them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.validation import as_labels, as_weights, encode_labels
from ..formulations.s3vm import RelativeCost

AUTO_BALANCE = "auto"
BALANCE_STANDARD_ERRORS = 0.25  # half-width of the balance interval, in standard errors of the labelled class fraction


def apply_semi_supervised_defaults(
    problem_keywords: Mapping[str, Any], y: ArrayLike, unlabeled_count: int
) -> dict[str, Any]:
    """Fill in the default `balance` and `C_unlabeled` of an `S3VM`, from its labelled rows.

    The balance is an interval around the labelled class fractions. The cost gives all the unlabelled rows together
    the weight of the labelled ones, and is at most `C`. It is a `RelativeCost`, so it follows any change of `C`.

    Parameters
    ----------
    problem_keywords : mapping
        Keywords for `S3VM`. `balance` is filled in if it is absent or "auto", while `balance=None` means no
        constraint. `C_unlabeled` is filled in if it is absent or None. Both count `sample_weight`, and not
        `class_weight`.
    y : array-like
        The labels of the labelled rows only.
    unlabeled_count : int
        The number of rows in `X_unlabeled`.

    Returns
    -------
    dict
        A copy of `problem_keywords` to pass to `S3VM`.
    """
    keywords = dict(problem_keywords)
    balance = keywords.get("balance", AUTO_BALANCE)
    is_auto_balance = isinstance(balance, str) and balance == AUTO_BALANCE
    if is_auto_balance:
        keywords["balance"] = None
    labeled_count = len(np.atleast_1d(y))
    if not (labeled_count and unlabeled_count):
        return keywords
    weights = as_weights(keywords.get("sample_weight"), labeled_count)
    labeled_weight = float(weights.sum())
    if is_auto_balance:
        codes = encode_labels(as_labels(y, labeled_count))[1]
        positive_fraction = float(weights[codes == codes[weights > 0].max()].sum()) / labeled_weight
        sample_size = float(np.maximum(weights, weights > 0).sum())  # a row of weight below 1 is still one observation
        keywords["balance"] = compute_balance(positive_fraction, sample_size, unlabeled_count)
    if keywords.get("C_unlabeled") is None:
        keywords["C_unlabeled"] = RelativeCost(min(labeled_weight / unlabeled_count, 1.0))
    return keywords


def compute_balance(
    positive_fraction: float,
    sample_size: float,
    unlabeled_count: int,
    standard_errors: float = BALANCE_STANDARD_ERRORS,
) -> tuple[int, int]:
    """Bound the number of unlabelled rows in the larger class, rounding outwards.

    Parameters
    ----------
    positive_fraction : float
        The fraction of the labelled rows that have the larger label.
    sample_size : float
        The number of labelled rows.
    unlabeled_count : int
        The number of unlabelled rows.
    standard_errors : float
        The half-width of the interval, in standard errors of `positive_fraction`.

    Returns
    -------
    tuple of int
        The `balance` of an `S3VM`.
    """
    variance = max(positive_fraction * (1 - positive_fraction), 0.0) / sample_size
    half_width = standard_errors * math.sqrt(variance)
    lower = math.floor((positive_fraction - half_width) * unlabeled_count)
    upper = math.ceil((positive_fraction + half_width) * unlabeled_count)
    return max(lower, 0), min(upper, unlabeled_count)
