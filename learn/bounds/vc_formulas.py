"""Generalisation bounds for finite classes and VC classes. Erästö (2001), section 3.

The class of classifiers must be fixed before the data are seen. lg is the logarithm to base 2.

>>> print(vc_bound(n=10_000, V=10, training_error=0.02))
true error ≤ 0.1152 with probability 0.95, by (3.18)
"""

from math import e, log, sqrt
from math import log2 as lg
from numbers import Real

import numpy as np
from scipy.special import gammaln, logsumexp

from .bound import DEVIATION, ERROR, EXCESS, Bound, require_condition, validate_counts, validate_eta

MAX_SHATTER_TERMS = 100_000


def log_shatter(n: int, V: int) -> float:
    """Return ln Σᵢ₌₀ⱽ binom(n, i), which bounds the log of the number of labellings of n points. Lemma 1.

    Parameters
    ----------
    n : int
        The number of points.
    V : int
        The VC dimension of the class.
    """
    validate_counts(n=n, V=V)
    if n <= V:
        return n * log(2)
    first_term = max(0, V - MAX_SHATTER_TERMS) if n > 4 * V else 0  # the earlier terms underflow
    i = np.arange(first_term, V + 1, dtype=np.float64)
    return float(logsumexp(gammaln(n + 1.0) - gammaln(i + 1) - gammaln(n - i + 1)))


def excess_error(deviation: Bound) -> Bound:
    """Bound the excess error of the empirical risk minimiser over the best classifier in its class. Theorem 1.

    Parameters
    ----------
    deviation : Bound
        A result of `finite_deviation` or `shatter_deviation`.
    """
    require_condition(getattr(deviation, "quantity", None) == DEVIATION, "a uniform deviation", deviation=deviation)
    return Bound(f"Theorem 1 and {deviation.source}", EXCESS, 2 * deviation.value, deviation.confidence)


def finite_deviation(n: int, N: int, eta: float = 0.05) -> Bound:
    """Bound the deviation of true from training error, uniformly over a finite class. Theorem 2.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    N : int
        The number of classifiers in the class.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n, N=N)
    return Bound("Theorem 2", DEVIATION, sqrt((log(2 * N) - log(eta)) / (2 * n)), 1 - eta)


def finite_realizable(n: int, N: int, eta: float | None = 0.05) -> Bound:
    """Bound the error of the empirical risk minimiser in a finite class that has a perfect classifier. Theorem 3.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    N : int
        The number of classifiers in the class.
    eta : float or None
        The probability that the bound fails. None bounds the expected error.
    """
    validate_counts(n=n, N=N)
    if eta is None:
        return Bound("Theorem 3", "expected true error", (1 + log(N)) / n, None)
    validate_eta(eta)
    return Bound("Theorem 3", ERROR, (log(N) - log(eta)) / n, 1 - eta)


def glivenko_cantelli(n: int, eta: float = 0.05) -> Bound:
    """Bound the largest error of the empirical distribution function of real numbers. Theorem 4.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n)
    return Bound("Theorem 4", "largest |Fₙ − F|", sqrt(32 * log(8 * (n + 1) / eta) / n), 1 - eta)


def shatter_deviation(n: int, V: int, eta: float = 0.05) -> Bound:
    """Bound the uniform deviation over a VC class. Theorems 5 and 6; its `excess_error` is (3.11).

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n, V=V)
    return Bound("Theorems 5 and 6", DEVIATION, sqrt(32 * (log(8 / eta) + log_shatter(n, V)) / n), 1 - eta)


def shatter_realizable(n: int, V: int, eta: float = 0.05) -> Bound:
    """Bound the error of the empirical risk minimiser in a VC class that has a perfect classifier. Theorem 7.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n, V=V)
    return Bound("Theorem 7", ERROR, 2 / n * (lg(2 / eta) + log_shatter(2 * n, V) / log(2)), 1 - eta)


def vc_bound(n: int, V: int, training_error: float = 0.0, eta: float = 0.05) -> Bound:
    """Bound the true error of every classifier of a VC class simultaneously. (3.18).

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    training_error : float
        The fraction of the training rows that are misclassified.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n, V=V)
    require_condition(
        isinstance(training_error, Real) and 0 <= float(training_error) <= 1,
        "0 ≤ training_error ≤ 1",
        training_error=training_error,
    )
    require_condition(n >= V, "n ≥ V", n=n, V=V)
    return Bound("(3.18)", ERROR, training_error + sqrt((V * log(2 * e * n / V) + log(4 / eta)) / n) + 1 / n, 1 - eta)


def vc_consistent(n: int, V: int, eta: float = 0.05) -> Bound:
    """Bound the true error of any classifier of a VC class that has no training errors. Theorem 11.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n, V=V)
    require_condition(n >= V, "n ≥ V", n=n, V=V)
    return Bound("Theorem 11", ERROR, 2 / n * (V * lg(2 * e * n / V) + lg(2 / eta)), 1 - eta)


def hoeffding(n: int, eta: float = 0.05) -> Bound:
    """Bound the training error minus the true error of one classifier fixed in advance. (3.25).

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    eta : float
        The probability that the bound fails.
    """
    validate_eta(eta)
    validate_counts(n=n)
    return Bound("(3.25)", "training − true error", sqrt(-log(eta) / (2 * n)), 1 - eta)


def vc_excess(n: int, V: int, eta: float = 0.05) -> Bound:
    """Bound the excess error of the empirical risk minimiser in a VC class. Theorem 12.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    eta : float
        Half the probability that the bound fails.
    """
    value = vc_bound(n, V, 0.0, eta).value + hoeffding(n, eta).value
    require_condition(eta < 0.5, "eta < 1/2", eta=eta)
    return Bound("Theorem 12", EXCESS, value, 1 - 2 * eta)
